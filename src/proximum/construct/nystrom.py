"""Approximate a kernel by a low-rank one."""

from dataclasses import replace
from typing import Any

import numpy as np

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.core.row_matching import checked_rows
from proximum.forms.block import Block, Pile
from proximum.forms.form import Form
from proximum.forms.low_rank import LowRank
from proximum.forms.properties import of_kernel_from
from proximum.types import Floats, Rows


def nystrom(
    prox: Any,
    *,
    landmarks: Any = 500,
    strata: Any = None,
    tol: float = 1e-8,
    rng: Any = None,
    n_jobs: int | None = None,
) -> Proximity:
    """Approximate a kernel from its columns at a few rows m, as P[:, m] P[m, m]⁺ P[m, :].

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A kernel, such as an in-bag proximity.
    landmarks : int or array_like of int, default 500
        How many rows to draw (at most all), or their positions.
    strata : array_like of shape (n,), optional
        Draw from each group in proportion to its size, and at least one.
    tol : float, default 1e-8
        Eigenvalues of P[m, m] below this share of the largest are dropped.
    rng : int or numpy.random.Generator, optional
        Source of the landmarks. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        In low-rank form.

    Examples
    --------
    >>> prox = proximum.as_proximity(model, X)
    >>> proximum.cka(prox, proximum.nystrom(prox, landmarks=30, strata=y, rng=0)) > 0.99
    True
    """
    given = checked_similarity(prox, "nystrom")
    tol = runtime.check_number(tol, "tol", 0, 1, low_allowed=True)
    rows = _landmarks(given, landmarks, strata, np.random.default_rng(rng))
    n, m, form = len(given), len(rows), given._form
    runtime.require_memory(8 * m * (n + 3 * m), "The Nyström factor", "Use fewer landmarks")
    with runtime.threads(n_jobs), runtime.serial_blas():
        if not form.properties.is_kernel:
            given._require_defined("The Nyström approximation")
        among = form.subset(rows)
        inner = among.to_numpy()
        values, vectors = runtime.interruptible(lambda: np.linalg.eigh(inner))
        if form.properties.is_indefinite or values[0] < -1e-7 * values[-1]:
            raise ValueError(
                "The Nyström approximation needs a kernel, and this proximity is not one. "
                "Use kind='inbag', or repair it with make_psd()."
            )
        kept = values > max(tol, m * np.finfo(float).eps) * values[-1]
        projection = np.ascontiguousarray(vectors[:, kept] / np.sqrt(values[kept]))
        factor = _project(form, rows, projection)
    source_diagonal = form.with_source_diagonal().diagonal()
    has_model = given._ensemble or given._origin.fingerprint  # or can get it back in `load`
    for_new_rows = (among, projection) if has_model and form.properties.is_kernel else (None, None)
    low_rank = LowRank(
        factor, factor, source_diagonal, *for_new_rows, of_kernel_from(form.properties)
    )
    return replace(given, _form=low_rank, _origin=replace(given._origin, landmarks=m))


def _project(form: Form, rows: Rows, projection: Floats) -> Floats:
    """P[:, rows] @ projection, from the landmarks' rows in compressed form."""
    n = form.shape[0]
    parts = [rows[span] for span in runtime.spans(len(rows), form.spans(sparse=True)[0].stop)]
    pile = Pile(0)
    for block in runtime.each(Form.whole_rows, (form,), parts, "Reading landmarks"):
        pile.add(*block)
    columns = Block(*pile.joined())
    out, spans = np.empty((n, projection.shape[1])), runtime.spans(n, 2048)
    shared = columns.to_scipy(n).T.tocsr(), projection / form.divisor
    return runtime.fill_here(_project_rows, shared, spans, out, "Projecting")


def _project_rows(columns: Any, projection: Floats, span: slice, out: Floats) -> None:
    block = columns[span]
    is_full = block.nnz > 0.1 * block.shape[0] * block.shape[1]
    out[...] = (block.toarray() if is_full else block) @ projection


def _landmarks(prox: Proximity, landmarks: Any, strata: Any, rng: np.random.Generator) -> Rows:
    n = len(prox)
    if np.ndim(landmarks):
        rows = np.unique(checked_rows(landmarks, n, "landmarks"))
        if strata is not None or not len(rows):
            raise ValueError("`landmarks` as positions must name a row, and takes no `strata`.")
        return rows
    count = min(runtime.check_count(landmarks, "landmarks"), n)
    groups = [np.arange(n)] if strata is None else prox._matcher().groups(strata, "strata")[0]
    if count < len(groups):
        raise ValueError(
            f"`landmarks` is {count:,} but `strata` has {len(groups):,} levels, which need one "
            "each. Use more landmarks or fewer levels."
        )
    shares = allocate(np.array([len(group) for group in groups]), count)
    drawn = [rng.choice(group, k, replace=False) for group, k in zip(groups, shares, strict=True)]
    return np.sort(np.concatenate(drawn)).astype(np.int64)


def allocate(sizes: Rows, count: int) -> Rows:
    """Share out `count` in proportion to `sizes` by largest remainder, at least one each."""
    quotas = sizes * count / sizes.sum()
    shares: Rows = np.maximum(quotas.astype(np.int64), 1)
    while shares.sum() > count:
        shares[np.argmax(np.where(shares > 1, shares - quotas, -np.inf))] -= 1
    shares[np.argsort(shares - quotas, kind="stable")[: count - shares.sum()]] += 1
    return shares

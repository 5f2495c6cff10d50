"""Approximate a kernel by a low-rank one."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.forms.block import Block, Pile
from proximum.forms.form import Form
from proximum.forms.low_rank import LowRank
from proximum.forms.properties import of_kernel_from
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Floats, ProximityLike, Rows, Seed, Selection

_STRIP = 512  # rows of the factor in one task
_SCRATCH_BYTES_PER_ROW = 32  # to compute one column of any form
_BYTES_PER_SPARSE_ENTRY = 48  # while the blocks are joined and transposed
_ROUNDED_ENTRIES = 0.01  # the share of the diagonal that a kernel read from a file may be off by


def nystrom(
    prox: ProximityLike,
    *,
    landmarks: int | Selection = 500,
    strata: ByRow | None = None,
    tol: float = 1e-8,
    rng: Seed = None,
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
        In low-rank form [1]_. Distances use the exact diagonal, which it keeps too.

    Raises
    ------
    ValueError
        If `prox` is not a kernel, as after `sparsify` has dropped entries.
    MemoryError
        If the factor would pass the memory budget.

    See Also
    --------
    make_psd : Turn a proximity into a kernel.
    sparsify : Keep the large entries instead.

    References
    ----------
    .. [1] C. K. I. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines",
       Advances in Neural Information Processing Systems 13, 2001.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> prox = proximum.as_proximity(RandomForestClassifier(50, random_state=0).fit(X, y), X)
    >>> proximum.cka(prox, proximum.nystrom(prox, landmarks=30, strata=y, rng=0)) > 0.98
    True
    """
    given = checked_similarity(prox, "nystrom")
    tol = runtime.check_number(tol, "tol", 0, 1, low_allowed=True)
    rows = _landmarks(given, landmarks, strata, np.random.default_rng(rng))
    n, m, form = len(given), len(rows), given._form
    if form.properties.is_thinned:
        raise ValueRefusal(
            "The Nyström approximation needs a kernel, and dropping entries leaves none.",
            "Use the proximity from before sparsify(), or repair this one with make_psd().",
        )
    n_bytes = 8 * m * (n + 3 * m)
    scratch_bytes = _SCRATCH_BYTES_PER_ROW * n
    runtime.require_memory(n_bytes + scratch_bytes, "The Nyström factor", "Use fewer landmarks")
    with runtime.threads(n_jobs), runtime.serial_blas():
        if not form.properties.is_kernel:
            given._require_defined("The Nyström approximation")
        among = form.subset(rows)
        projection = _inverse_root(among, tol)
        factor = _factor(form, rows, projection / form.divisor, runtime.budget() - n_bytes)
    has_model = given._ensemble or given._origin.fingerprint  # or can get it back in `load`
    takes_new_rows = has_model and form.properties.is_kernel
    low_rank = LowRank(
        left=factor,
        right=factor,
        source_diagonal=form.with_source_diagonal().diagonal(),
        landmarks=among if takes_new_rows else None,
        projection=projection if takes_new_rows else None,
        properties=of_kernel_from(form.properties),
    )
    # A kernel's approximation never passes its diagonal. The landmarks alone may look like one.
    if not form.properties.is_kernel:
        excess = low_rank.diagonal() - low_rank.source_diagonal
        if excess.max() > _ROUNDED_ENTRIES * low_rank.source_diagonal.max():
            raise _no_kernel()
    return replace(given, _form=low_rank, _origin=replace(given._origin, landmarks=m))


def _no_kernel() -> ValueRefusal:
    return ValueRefusal(
        "The Nyström approximation needs a kernel, and this proximity is not one.",
        "Use kind='inbag', or repair it with make_psd().",
    )


def _inverse_root(among: Form, tol: float) -> Floats:
    """Return R such that RR' is the pseudo-inverse of the landmarks' matrix."""
    inner = among.to_numpy()
    values, vectors = runtime.interruptible(lambda: np.linalg.eigh(inner))
    if among.properties.is_indefinite or values[0] < -1e-7 * values[-1]:
        raise _no_kernel()
    floor = max(tol, len(inner) * float(np.finfo(float).eps)) * values[-1]
    n_dropped = np.count_nonzero(values <= floor)  # they are in rising order
    return np.ascontiguousarray(vectors[:, n_dropped:] / np.sqrt(values[n_dropped:]))


def _factor(form: Form, rows: Rows, projection: Floats, spare_bytes: float) -> Floats:
    """Return the raw columns at `rows` times `projection`, within `spare_bytes` besides those."""
    n_entries = form.density * form.shape[0] * len(rows)
    if form.density < 0.1 and _BYTES_PER_SPARSE_ENTRY * n_entries < spare_bytes:
        return _factor_from_sparse(form, rows, projection)
    return _factor_in_place(form, rows, projection, spare_bytes)


def _factor_from_sparse(form: Form, rows: Rows, projection: Floats) -> Floats:
    """Return the factor, from a copy of the columns' non-zeros."""
    n = form.shape[0]
    parts = [rows[span] for span in runtime.spans(len(rows), form.spans(sparse=True)[0].stop)]
    pile = Pile(0)
    for block in runtime.each(Form.whole_rows, (form,), parts, "Reading landmarks"):
        pile.add(*block)
    columns = Block(*pile.joined()).to_scipy(n).T.tocsr()
    out, strips = np.empty((n, projection.shape[1])), runtime.spans(n, _STRIP)
    return runtime.fill_here(_project_sparse, (columns, projection), strips, out, "Projecting")


def _factor_in_place(form: Form, rows: Rows, projection: Floats, spare_bytes: float) -> Floats:
    """Return the factor, in the very memory that held the dense columns."""
    n, (m, rank) = form.shape[0], projection.shape
    form.prepare()
    at_once = max(1, int(spare_bytes / (_SCRATCH_BYTES_PER_ROW * n)))  # columns, over all threads
    n_threads = min(runtime.n_threads(), at_once)
    groups = [(slice(None), span) for span in runtime.spans(m, min(at_once / n_threads, 16))]
    out, strips = np.empty((n, m)), runtime.spans(n, _STRIP)
    with runtime.threads(n_threads):
        runtime.fill(_write_columns, (form, rows), groups, out, "Reading landmarks")
        runtime.fill_here(_project_in_place, (projection,), strips, out, "Projecting")
    if rank < m:  # close the gaps between the rows, from the top down
        for strip in strips:
            out.ravel()[strip.start * rank : strip.stop * rank] = out[strip, :rank].ravel()
        out.resize((n, rank), refcheck=False)
    return out


def _write_columns(form: Form, rows: Rows, part: tuple[slice, slice], out: Floats) -> None:
    out[...] = form.raw(rows[part[1]]).T


def _project_in_place(projection: Floats, strip: slice, out: Floats) -> None:
    out[:, : projection.shape[1]] = out @ projection


def _project_sparse(columns: csr_array, projection: Floats, strip: slice, out: Floats) -> None:
    out[...] = columns[strip] @ projection


def _landmarks(
    prox: Proximity, landmarks: int | Selection, strata: ByRow | None, rng: np.random.Generator
) -> Rows:
    """Return the sorted positions of the landmarks: those given, or a draw."""
    n = len(prox)
    if np.shape(landmarks):  # type: ignore[arg-type]
        rows = np.unique(prox._positions(landmarks, "landmarks"))
        if strata is not None or not len(rows):
            raise ValueRefusal("`landmarks` as positions must name a row, and takes no `strata`.")
        return rows
    count = min(runtime.check_count(landmarks, "landmarks"), n)
    groups = [np.arange(n)] if strata is None else prox._matcher().groups(strata, "strata")[0]
    if count < len(groups):
        raise ValueRefusal(
            f"`landmarks` is {count:,} but `strata` has {len(groups):,} levels, which need one "
            "each.",
            "Use more landmarks or fewer levels.",
        )
    shares = allocate(np.array([len(group) for group in groups]), count)
    drawn = [rng.choice(group, k, replace=False) for group, k in zip(groups, shares, strict=True)]
    return np.sort(np.concatenate(drawn)).astype(np.int64)


def allocate(sizes: Rows, count: int) -> Rows:
    """Return shares of `count` in proportion to `sizes`, by largest remainder and at least 1."""
    quotas = sizes * count / sizes.sum()
    shares: Rows = np.maximum(quotas.astype(np.int64), 1)
    while shares.sum() > count:
        shares[np.argmax(np.where(shares > 1, shares - quotas, -np.inf))] -= 1
    shares[np.argsort(shares - quotas, kind="stable")[: count - shares.sum()]] += 1
    return shares

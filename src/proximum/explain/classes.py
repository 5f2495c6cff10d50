"""The least and the most typical rows of each class."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.forms import Proximity
from proximum.forms.block import Rows
from proximum.forms.form import Floats, Form
from proximum.forms.from_matrices import checked_similarity
from proximum.forms.pairs import row_products
from proximum.geometry.gower import comparable


def outliers(prox: Any, y: Any = None, *, n_jobs: int | None = None) -> pd.Series:
    """Breiman's outlier score: how far each row is from the rest of its class.

    The raw score is n over the row's sum of squared proximities to its class. It is centred on the
    class median and divided by 1.4826 times the median absolute deviation or, where that is 0, by
    1.2533 times the mean absolute deviation.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    y : array_like of shape (n,), optional
        The class of each row. Default: one class.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series

    Examples
    --------
    >>> scores = proximum.outliers(proximum.as_proximity(model, X), y)
    >>> bool(scores.max() > 10)
    True
    """
    prox = checked_similarity(prox, "outliers")
    scores = np.empty(len(prox))
    with runtime.threads(n_jobs):
        for _, rows, form in _classes(prox, y, "An outlier score"):
            squares = row_products(form, form)[:, 0] + form.diagonal() ** 2
            raw = len(prox) / np.where(squares > 0, squares, 1)
            off = raw - np.median(raw)
            off[np.abs(off) < 1e-12 * raw] = 0  # rounding must not pass for spread
            scores[rows] = off / (1.4826 * np.median(abs(off)) or 1.2533 * abs(off).mean() or 1)
    return pd.Series(scores, prox.labels(), name="outlier_score")


def prototypes(prox: Any, y: Any = None, *, k: int = 1, n_jobs: int | None = None) -> pd.DataFrame:
    """The real rows that best stand for each class.

    They are picked one by one, each to raise most the summed proximity of the class to its nearest
    prototype. Ties go to the earlier row.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    y : array_like of shape (n,), optional
        The class of each row. Default: one class.
    k : int, default 1
        Prototypes for each class, or all of its rows if it has fewer.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        The columns ``class`` (None without `y`), ``rank`` (from 1), ``row`` (the label, or else
        the position) and ``coverage``: the class's mean proximity to its nearest prototype so far.

    Examples
    --------
    >>> found = proximum.prototypes(proximum.as_proximity(model, X), y)
    >>> y[found["row"]].tolist()
    [0, 1, 2]
    """
    prox = checked_similarity(prox, "prototypes")
    k = runtime.check_count(k, "k")
    with runtime.threads(n_jobs):
        found = [
            (level, rank, rows[pick], coverage)
            for level, rows, form in _classes(prox, y, "A prototype")
            for rank, (pick, coverage) in enumerate(_greedy(form, k), 1)
        ]
    table = pd.DataFrame(found, columns=["class", "rank", "row", "coverage"])
    return table.assign(row=prox.labels().take(table["row"]).to_flat_index())


def _classes(prox: Proximity, y: Any, job: str) -> Iterator[tuple[Any, Rows, Form]]:
    everyone = [np.arange(len(prox))], [None]
    groups, levels = everyone if y is None else prox.matcher().groups(y, "y")
    if len(groups) > max(20, len(prox) / 2):
        raise ValueError(
            f"`y` has {len(groups):,} values in {len(prox):,} rows, so it does not hold classes. "
            "Leave it out, or cut it into bands with pandas.qcut."
        )
    for rows, level in zip(groups, levels, strict=True):
        part = replace(prox, form=prox.form.subset(rows)) if len(groups) > 1 else prox
        part.require_defined(job)
        yield level, rows, comparable(part)


def _greedy(form: Form, k: int) -> Iterator[tuple[int, float]]:
    """A row's gain can only fall as prototypes are added, so most never need a second look."""
    n, step = form.shape[0], min(form.shape[0], 256)
    gains = form.row_sums()
    rounding = 1e-11 * np.abs(gains).max()
    stale, covered, picked = np.zeros(n, bool), np.full(n, -np.inf), np.zeros(n, bool)
    for rank in range(min(k, n)):
        while (stale & (gains >= gains.max() - rounding)).any():
            order = np.argsort(-np.where(stale, gains, -np.inf), kind="stable")
            rows = order[: min(step, np.count_nonzero(stale))]
            parts = [rows[span] for span in runtime.spans(len(rows), form.spans(True)[0].stop)]
            gains[rows] = np.concatenate(
                [*runtime.each(_gains, (form, covered), parts, "Prototypes")]
            )
            stale[rows], step = False, min(n, 2 * step)
        pick = int(np.argmax(gains >= gains.max() - rounding))
        covered = np.maximum(covered, form.values(np.array([pick]))[0])
        if rank == 0 and not form.is_nonnegative:
            gains[:] = np.inf  # a row's sum bounds its gain only if no entry is negative
        picked[pick], step = True, min(n, 256)
        gains[picked], stale = -np.inf, ~picked
        yield pick, float(covered.mean())


def _gains(form: Form, covered: Floats, rows: Rows) -> Floats:
    if not (form.is_sparse and form.is_nonnegative):
        return np.maximum(form.values(rows) - covered, 0).sum(axis=1)  # type: ignore[no-any-return]
    block = form.whole_rows(rows)
    return block.row_sums(np.maximum(block.data / form.divisor - covered[block.indices], 0))

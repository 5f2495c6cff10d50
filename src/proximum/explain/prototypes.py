"""The most typical rows of each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.explain.classes import by_class
from proximum.forms.form import Form
from proximum.types import Floats, Rows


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
            for level, rows, form in by_class(prox, y, "A prototype")
            for rank, (pick, coverage) in enumerate(_greedy(form, k), 1)
        ]
    table = pd.DataFrame(found, columns=["class", "rank", "row", "coverage"])
    return table.assign(row=prox._labels().take(table["row"]).to_flat_index())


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
        if rank == 0 and not form.properties.is_nonnegative:
            gains[:] = np.inf  # a row's sum bounds its gain only if no entry is negative
        picked[pick], step = True, min(n, 256)
        gains[picked], stale = -np.inf, ~picked
        yield pick, float(covered.mean())


def _gains(form: Form, covered: Floats, rows: Rows) -> Floats:
    if not (form.is_sparse and form.properties.is_nonnegative):
        return np.maximum(form.values(rows) - covered, 0).sum(axis=1)  # type: ignore[no-any-return]
    block = form.whole_rows(rows)
    return block.row_sums(np.maximum(block.data / form.divisor - covered[block.indices], 0))

"""The rows closest to each row."""

from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.forms import Proximity
from proximum.forms.block import Array, Block, Rows
from proximum.forms.form import Floats, Form, positions
from proximum.forms.from_matrices import checked
from proximum.forms.labels import index_of
from proximum.kernels.blocks import largest

_NEAREST = np.dtype([("column", np.int64), ("value", np.float64)])


def neighbors(
    prox: Any, X_new: Any = None, *, k: int = 10, n_jobs: int | None = None
) -> pd.DataFrame:
    """The k rows closest to each row, or to each new row.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    X_new : table, optional
        New rows, which need the model. Without it, each row's neighbours among the others.
    k : int, default 10
        A row gets fewer only if it has fewer defined pairs, or `sparsify` kept fewer. Ties go to
        the earlier row, so a row that shares a leaf with few others ends its list with zeros.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        The columns ``row`` and ``neighbor`` (labels, or else positions), ``rank`` (from 1) and
        ``proximity``. For "inbag" and "oob" also its binomial ``std_error``, which is NaN for
        trees that are not independent.

    Examples
    --------
    >>> found = proximum.neighbors(proximum.as_proximity(model, X), X[:1], k=2)
    >>> found[["row", "rank", "neighbor", "proximity"]]
       row  rank  neighbor  proximity
    0    0     1         0        1.0
    1    0     2       ...        1.0
    """
    prox = checked(prox, symmetric=False)
    k = runtime.check_count(k, "k")
    with runtime.threads(n_jobs):
        form = prox.form if X_new is None else prox.form.for_new(prox.leaves_of(X_new))
        rows, ranks, columns, values = nearest(form, k, skip_own=X_new is None)
    if prox.origin.threshold:  # what it dropped is unknown, not 0
        kept = values > 0
        rows, ranks, columns, values = rows[kept], ranks[kept], columns[kept], values[kept]
    labels = prox.index if X_new is None else index_of(X_new)
    table = {
        "row": rows if labels is None else labels.take(rows).to_flat_index(),
        "rank": ranks + 1,
        "neighbor": prox.labels().take(columns).to_flat_index(),
        "proximity": values,
    }
    if prox.origin.is_share_of_trees:
        table["std_error"] = np.sqrt(values * (1 - values) / _trials(prox, form, rows, columns))
    return pd.DataFrame(table, copy=False)


def nearest(form: Form, k: int, *, skip_own: bool) -> tuple[Rows, Rows, Rows, Floats]:
    """The row, rank, column and value of each neighbour, row by row."""
    k = min(k, form.shape[1])
    if k > 32:
        runtime.require_memory(80 * form.shape[0] * k, f"{k:,} neighbours of each row", "Lower `k`")
    out = np.empty((form.shape[0], k), _NEAREST)
    runtime.fill(_nearest, (form, skip_own), form.spans(form.is_sparse), out, "Finding neighbours")
    rows, ranks = np.nonzero(out["column"] >= 0)
    found = out[rows, ranks]
    values = found["value"] / form.divisor
    return rows, ranks, found["column"].copy(), -values if form.is_distance else values


def _trials(prox: Proximity, form: Form, rows: Rows, columns: Rows) -> Any:
    trials = prox.n_trees if prox.kind == "inbag" else form.trials(rows, columns)
    return np.nan if trials is None or not prox.origin.independent else trials


def _nearest(form: Form, skip_own: bool, span: slice, out: Array) -> None:
    rows, n = positions(span), form.shape[1]
    own = rows if skip_own else np.full(len(rows), -1)
    columns, values = np.full(out.shape, -1), np.full(out.shape, -np.inf)
    if form.is_sparse:
        block = form.whole_rows(rows)
        largest(*block, own, columns, values)
        if (short := values[:, -1] <= 0).any():
            largest(*_first_zeros(block, short, out.shape[1] + 1, n), own, columns, values)
    else:
        dense = -form.raw(rows) if form.is_distance else form.raw(rows)
        largest(np.arange(len(rows) + 1) * n, None, dense.ravel(), own, columns, values)
    out["column"], out["value"] = columns, values


def _first_zeros(block: Block, wanted: Array, count: int, n: int) -> Block:
    """At least `count` of the earliest columns that each wanted row does not list, as zeros."""
    lengths = np.diff(block.indptr)
    indptr = np.cumsum([0, *np.where(wanted, np.minimum(lengths + count, n), 0)])
    widths = np.diff(indptr)
    columns = np.arange(indptr[-1]) - np.repeat(indptr[:-1], widths)
    unlisted = np.ones(len(columns), bool)
    inside = block.indices < block.by_entry(widths)
    unlisted[block.by_entry(indptr[:-1])[inside] + block.indices[inside]] = False
    zeros = Block(indptr, columns.astype(np.uint32), np.zeros(len(columns), block.data.dtype))
    return zeros.where(unlisted)

"""The rows closest to each row."""

import numpy as np

from proximum import runtime
from proximum.forms.block import Block
from proximum.forms.form import Form, positions
from proximum.kernels.blocks import largest
from proximum.types import Array, Floats, Rows

_NEAREST = np.dtype([("column", np.int64), ("value", np.float64)])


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
    return rows, ranks, found["column"].copy(), -values if form.properties.is_distance else values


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
        dense = -form.raw(rows) if form.properties.is_distance else form.raw(rows)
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

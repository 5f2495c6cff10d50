"""The rows closest to each row."""

from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.forms.block import Block
from proximum.forms.form import Form, positions
from proximum.kernels.blocks import largest
from proximum.types import Array, Floats, Mask, Rows

_NEAREST = np.dtype([("column", np.int64), ("value", np.float64)])
_BYTES_PER_NEIGHBOUR = 80  # up to the finished table


class Neighbours(NamedTuple):
    """One entry for each neighbour, row by row and the closest first."""

    rows: Rows
    ranks: Rows  # from 0
    columns: Rows
    values: Floats

    def where(self, kept: Mask) -> "Neighbours":
        """Return the entries that `kept` marks."""
        return Neighbours(self.rows[kept], self.ranks[kept], self.columns[kept], self.values[kept])


def nearest(form: Form, k: int, *, skip_own: bool) -> Neighbours:
    """Return the k closest columns of each row, among defined pairs. Ties go to the earlier."""
    k = min(k, form.shape[1])
    if k > 32:  # fewer are not worth the look-up of the budget
        n_bytes = _BYTES_PER_NEIGHBOUR * form.shape[0] * k
        runtime.require_memory(n_bytes, f"{k:,} neighbours of each row", "Lower `k`")
    out = np.empty((form.shape[0], k), _NEAREST)
    runtime.fill(_fill, (form, skip_own), form.spans(form.is_sparse), out, "Finding neighbours")
    rows, ranks = np.nonzero(out["column"] >= 0)
    found = out[rows, ranks]
    values = found["value"] / form.divisor
    if form.properties.is_distance:
        values = -values
    return Neighbours(rows, ranks, columns=found["column"].copy(), values=values)


def largest_in_rows(form: Form, rows: Rows, k: int, *, skip_own: bool) -> tuple[Rows, Floats]:
    """Return the columns and raw values of the k closest to each of `rows`, a line for each.

    A distance is negated. A row with fewer defined pairs ends in the column -1 and -inf.
    """
    n = form.shape[1]
    own = rows if skip_own else np.full(len(rows), -1)
    columns = np.full((len(rows), k), -1)
    values = np.full((len(rows), k), -np.inf)
    if form.is_sparse:
        block = form.whole_rows(rows)
        largest(block.indptr, block.indices, block.data, own, columns, values)
        short = values[:, -1] <= 0  # the zeros that the block leaves out may belong in the list
        if short.any():
            zeros = _first_zeros(block, short, k + 1, n)  # one may be the row's own
            largest(zeros.indptr, zeros.indices, zeros.data, own, columns, values)
    else:
        dense = -form.raw(rows) if form.properties.is_distance else form.raw(rows)
        indptr = np.arange(len(rows) + 1) * n
        largest(indptr, None, dense.ravel(), own, columns, values)
    return columns, values


def _fill(form: Form, skip_own: bool, span: slice, out: Array) -> None:
    """Write the closest columns of the span's rows, and their raw values."""
    k = out.shape[1]
    out["column"], out["value"] = largest_in_rows(form, positions(span), k, skip_own=skip_own)


def _first_zeros(block: Block, wanted: Mask, count: int, n: int) -> Block:
    """Return as zeros at least `count` of the earliest columns that each wanted row leaves out."""
    # However the listed columns lie, that many unlisted ones are among the first `widths`.
    lengths = np.diff(block.indptr)
    widths = np.where(wanted, np.minimum(lengths + count, n), 0)
    indptr = np.cumsum([0, *widths])
    starts = indptr[:-1]
    columns = np.arange(indptr[-1]) - np.repeat(starts, widths)
    unlisted = np.ones(len(columns), bool)
    inside = block.indices < block.by_entry(widths)
    unlisted[block.by_entry(starts)[inside] + block.indices[inside]] = False
    zeros = Block(indptr, columns.astype(np.uint32), np.zeros(len(columns), block.data.dtype))
    return zeros.where(unlisted)

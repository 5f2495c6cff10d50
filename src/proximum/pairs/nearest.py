"""The rows closest to each row."""

from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.forms.block import Block
from proximum.forms.form import Form, positions
from proximum.kernels.nearest import largest, largest_counts, sort_heaps
from proximum.pairs.leaf_search import searched
from proximum.types import Array, Floats, Mask, Rows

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
    if (found := searched(form, min(k + skip_own, form.shape[1]))) is None:
        out = np.empty((2, form.shape[0], k), np.int64)  # the columns, then the values' bits
        parts = [(slice(None), span) for span in form.spans(form.is_sparse)]
        runtime.fill(_fill, (form, skip_own), parts, out, "Finding neighbours")
        columns, raw = out[0], out[1].view(np.float64)
    else:
        columns, raw = _without_own(*found) if skip_own else found
    n, width = columns.shape
    raw /= -form.divisor if form.properties.is_distance else form.divisor
    listed = Neighbours(
        rows=np.repeat(np.arange(n), width),
        ranks=np.tile(np.arange(width), n),
        columns=columns.ravel(),
        values=raw.ravel(),
    )
    return listed if (columns[:, -1:] >= 0).all() else listed.where(listed.columns >= 0)


def largest_in_rows(form: Form, rows: Rows, k: int, *, skip_own: bool) -> tuple[Rows, Floats]:
    """Return the columns and raw values of the k closest to each of `rows`, a line for each.

    A distance is negated. A row with fewer defined pairs ends in the column -1 and -inf.
    """
    n = form.shape[1]
    own = rows if skip_own else np.full(len(rows), -1)
    columns = np.full((len(rows), k), -1)
    values = np.full((len(rows), k), -np.inf)
    if form.dtype.kind == "u" and k > max(32, costs.COUNTING_SORT_FROM_SHARE * n):
        counts = form.raw(rows)
        largest_counts(counts, int(counts.max()), own, columns, values)
        return columns, values
    if form.is_sparse:
        block = form.whole_rows(rows)
        largest(block.indptr, block.indices, block.data, own, columns, values)
        short = values[:, 0] <= 0  # the zeros that the block leaves out may belong in the list
        if short.any():
            zeros = _first_zeros(block, short, k + 1, n)  # one may be the row's own
            largest(zeros.indptr, zeros.indices, zeros.data, own, columns, values)
    else:
        dense = -form.raw(rows) if form.properties.is_distance else form.raw(rows)
        indptr = np.arange(len(rows) + 1) * n
        largest(indptr, None, dense.ravel(), own, columns, values)
    sort_heaps(values, columns)
    return columns, values


def _without_own(columns: Rows, values: Floats) -> tuple[Rows, Floats]:
    """Return the lists without each row itself or, where it is not listed, without the last."""
    kept = columns != np.arange(len(columns))[:, None]
    kept[kept.all(axis=1), -1] = False
    return columns[kept].reshape(len(kept), -1), values[kept].reshape(len(kept), -1)


def _fill(form: Form, skip_own: bool, part: tuple[slice, slice], out: Array) -> None:
    """Write the closest columns of some rows, and their raw values."""
    found = largest_in_rows(form, positions(part[1]), out.shape[2], skip_own=skip_own)
    out[0], out[1].view(np.float64)[...] = found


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

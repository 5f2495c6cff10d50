"""Sums of a proximity held as leaves, from which the splits of a set of rows are scored.

Here `codes` is rows by trees, so that the leaves of one row lie together.
"""

import numpy as np

from proximum.kernels.intrinsics import prefetch
from proximum.kernels.jit import kernel
from proximum.types import Array

_ROWS_AHEAD = 8

u = np.uint64


@kernel
def sum_earlier(
    codes: Array, offsets: Array, weights: Array, order: Array, sums: Array, out: Array
) -> None:
    """Write to out[k] the proximity of row order[k] to all the rows before it in that order.

    `sums` holds the weight so far in each slot, so a long order can be given in parts.
    """
    n_trees, line = codes.shape[1], 64 // codes.itemsize
    for k in range(len(order)):
        ahead = np.int64(order[min(k + _ROWS_AHEAD, len(order) - 1)]) * n_trees
        for t in range(0, n_trees + line, line):
            prefetch(codes, ahead + t)
        row, total = u(order[k]), 0.0
        for t in range(n_trees):
            slot = u(offsets[t]) + u(codes[row, t])
            total += sums[slot]
            sums[slot] += weights[slot]
        out[k] = total


@kernel
def count_by_group(codes: Array, offsets: Array, rows: Array, groups: Array, counts: Array) -> None:
    """Add to counts[g, s] the rows of group g in slot s. groups[k] is that of rows[k]."""
    for k in range(len(rows)):
        row, group = u(rows[k]), u(groups[k])
        for t in range(codes.shape[1]):
            counts[group, u(offsets[t]) + u(codes[row, t])] += 1


@kernel
def add_to_later(
    top: int, indptr: Array, indices: Array, data: Array, ranks: Array, out: Array
) -> None:
    """The same from a strip of pairs: add each to out[r], r being the later rank of its rows."""
    for r in range(len(indptr) - 1):
        own = ranks[top + r]
        for k in range(u(indptr[r]), u(indptr[r + 1])):
            out[max(own, ranks[indices[k]])] += data[k]

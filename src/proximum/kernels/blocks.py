"""Work on blocks of rows, whatever made them.

A block is compressed rows (indptr, indices, data); `indices` is None where every column is there.
NaN is an undefined pair, and is stored like any other value that is not zero.
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def divide(values: Array, divisor: float, out: Array) -> None:
    """Write each value over the one divisor to `out`."""
    for k in range(len(values)):
        out[k] = values[k] / divisor


@kernel
def divide_each(values: Array, divisors: Array, out: Array) -> None:
    """Write each value over its own divisor to `out`; 0 over 0 is NaN."""
    for k in range(len(values)):
        out[k] = np.float64(values[k]) / np.float64(divisors[k])


@kernel
def compress(
    dense: Array, first: int, floors: Array, indptr: Array, indices: Array, data: Array
) -> None:
    """Keep the non-zeros from column floors[r] on, of rows that start at column `first`.

    `indices` and `data` need one place more than there are such entries.
    """
    end = u(0)
    for r in range(len(dense)):
        row, begin = dense[r, floors[r] - first :], end
        for j in range(len(row)):  # no branch: a zero's column is written, and then overwritten
            indices[end] = j
            end += u(row[j] != 0)
        for k in range(begin, end):
            data[k] = row[indices[k]]
            indices[k] += floors[r]
        indptr[r + 1] = end


@kernel
def unite(indptrs: Array, indices: Array, marks: Array, places: Array, indptr: Array) -> None:
    """Give the entries of several blocks a place for each distinct cell, row by row.

    `indptrs` has a row for each block, into the joined `indices`; `marks` is -1 for each column.
    """
    n_places = 0
    for r in range(indptrs.shape[1] - 1):
        row_start = n_places
        for block in range(len(indptrs)):
            for k in range(u(indptrs[block, r]), u(indptrs[block, r + 1])):
                places[k] = marks[indices[k]]
            for k in range(u(indptrs[block, r]), u(indptrs[block, r + 1])):
                is_new = places[k] < row_start  # a mark that an earlier row left
                places[k] = n_places if is_new else places[k]
                n_places += is_new
            for k in range(u(indptrs[block, r]), u(indptrs[block, r + 1])):
                marks[indices[k]] = places[k]
        indptr[r + 1] = n_places


@kernel
def dot_counts(a: Array, b: Array) -> int:
    """Return the exact inner product of unsigned counts, as long as it is below 2**63."""
    total = u(0)
    for k in range(len(a)):
        total += u(a[k]) * u(b[k])
    return np.int64(total)  # type: ignore[return-value]


@kernel
def sum_counts(a: Array) -> int:
    """Return the exact sum of unsigned counts."""
    total = u(0)
    for k in range(len(a)):
        total += u(a[k])
    return np.int64(total)  # type: ignore[return-value]


@kernel
def row_products(indptr: Array, a: Array, b: Array, out: Array) -> None:
    """Write each row's sums of a², ab and b², without the places where either is NaN."""
    for r in range(len(out)):
        aa = ab = bb = 0
        for k in range(u(indptr[r]), u(indptr[r + 1])):
            x, y = np.int64(1) * a[k], np.int64(1) * b[k]  # widens counts, keeps floats
            if x == x and y == y:  # neither is NaN
                aa, ab, bb = aa + x * x, ab + x * y, bb + y * y
        out[r, 0], out[r, 1], out[r, 2] = aa, ab, bb


@kernel
def tally(values: Array, counts: Array) -> None:
    """Add 1 to counts[v] for each value v."""
    for k in range(len(values)):
        counts[values[k]] += 1


@kernel
def add_excess(dense: Array, bars: Array, out: Array) -> None:
    """Add to out[j] by how much each row's entry j exceeds that row's bar, if it does."""
    for r in range(len(dense)):
        for j in range(len(out)):
            out[j] += max(np.float64(dense[r, j]) - bars[r], 0.0)

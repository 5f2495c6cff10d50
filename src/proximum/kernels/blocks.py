"""Work on blocks of rows, whatever made them.

A block is compressed rows (indptr, indices, data); `indices` is None where every column is there.
NaN is an undefined pair, and is stored like any other value that is not zero.
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one
_STRIDE = 128  # values that one vector test can pass over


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
def largest(
    indptr: Array, indices: Array | None, data: Array, own: Array, columns: Array, values: Array
) -> None:
    """Keep the largest entries of each row r but column own[r], ties to the earlier column.

    `columns` and `values` hold the best so far, and -1 and -inf where there is none yet.
    """
    last = columns.shape[1] - 1
    for r in range(len(columns)):
        best, best_at = values[r], columns[r]
        for start in range(indptr[r], indptr[r + 1], _STRIDE):
            stop = min(start + _STRIDE, indptr[r + 1])
            may_skip = indices is None and best_at[last] >= 0 and stop - start == _STRIDE
            if may_skip and not _any_above(data, u(start), data.dtype.type(best[last])):
                continue
            for k in range(start, stop):
                value = np.float64(data[u(k)])
                # Dense columns ascend, so there a tie always loses. NaN fails either test.
                if not (value > best[last] if indices is None else value >= best[last]):
                    continue
                column = k - indptr[r] if indices is None else np.int64(indices[k])
                if column == own[r] or (value == best[last] and column > best_at[last]):
                    continue
                place = last  # insert it, moving the entries that it beats down by one
                while place and (
                    value > best[place - 1]
                    or (value == best[place - 1] and column < best_at[place - 1])
                ):
                    best[place], best_at[place] = best[place - 1], best_at[place - 1]
                    place -= 1
                best[place], best_at[place] = value, column


@kernel
def _any_above(data: Array, start: np.uint64, bar: float) -> bool:
    """Return whether any of the _STRIDE values from `start` on is above `bar`."""
    found = False
    for k in range(_STRIDE):
        found |= data[start + u(k)] > bar
    return found

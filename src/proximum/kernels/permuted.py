"""Sums over the pairs of a fixed and a relabelled matrix, for many permutations at once.

The fixed side is compressed upper-triangle rows, from row `top` on. The moving side is `dense`,
whole rows from row `first` on. Under permutation p, fixed pair (i, j) meets moving pair
(forward[p, i], forward[p, j]), and `backward` is the inverse. Each moving row stays in cache while
the fixed rows that the permutations map onto it are walked.
"""

import numpy as np

from proximum.kernels.intrinsics import prefetch
from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index needs no check for a negative value
_RUN = 128  # entries between two requests for those that lie ahead

# The columns of a table with one row of sums for each permutation; a and c are fixed, b moves.
# SUM_AB and SUM_BC are whole sums. The others are the changes that undefined pairs make.
BOTH_UNDEFINED, SUM_A, SUM_B, SUM_C, SUM_AA, SUM_AB, SUM_AC, SUM_BB, SUM_BC, SUM_CC = range(10)
N_SUMS = 10

WIDTH = 64  # permutations that `add_within_groups` takes side by side


@kernel
def row_products(
    top: int,
    indptr: Array,
    indices: Array,
    data: Array,
    first: int,
    dense: Array,
    forward: Array,
    backward: Array,
    out: Array,
) -> None:
    """Write to out[r, p] the sum of fixed times moving in row r: exact, if both are counts.

    It is one function, because a call that takes arrays costs as much as fifty entries.
    """
    n_rows, n, line = len(indptr) - 1, dense.shape[1], 64 // dense.itemsize
    one = np.int64(1)  # as a factor it widens counts and keeps floats
    for r in range(len(dense)):
        for p in range(len(forward)):
            # Each permutation asks for eight cache lines of the next moving row.
            for j in range(p * 8 * line, min((p + 1) * 8 * line, n), line):
                prefetch(dense, (r + 1) * n + j)
            i = np.int64(backward[p, first + r]) - top
            later = np.int64(backward[min(p + 1, len(forward) - 1), first + r]) - top
            start, stop = (indptr[i], indptr[i + 1]) if 0 <= i < n_rows else (0, 0)
            following, total = indptr[later if 0 <= later < n_rows else 0], 0
            for run in range(start, stop, _RUN):
                # Near the end of this fixed row, ask for the start of the next permutation's.
                ahead = run + 2 * _RUN
                ahead = ahead if ahead < stop else following + max(0, ahead - stop - _RUN)
                for j in range(0, _RUN, 64 // indices.itemsize):
                    prefetch(indices, ahead + j)
                for j in range(0, _RUN, 64 // data.itemsize):
                    prefetch(data, ahead + j)
                k, end = u(run), u(min(run + _RUN, stop))
                while k + u(4) <= end:  # by hand: the compiler's own choice is slow vector gathers
                    k1, k2, k3 = k + u(1), k + u(2), k + u(3)
                    a, b = dense[r, forward[p, indices[k]]], dense[r, forward[p, indices[k1]]]
                    c, d = dense[r, forward[p, indices[k2]]], dense[r, forward[p, indices[k3]]]
                    pair = one * data[k] * a + one * data[k1] * b
                    total += pair + (one * data[k2] * c + one * data[k3] * d)
                    k += u(4)
                while k < end:
                    total += one * data[k] * dense[r, forward[p, indices[k]]]
                    k += u(1)
            out[r, p] = total


@kernel
def add_moments(
    top: int,
    indptr: Array,
    indices: Array,
    a: Array,
    c: Array,
    first: int,
    dense: Array,
    forward: Array,
    backward: Array,
    wanted: Array,
    out: Array,
) -> None:
    """Add to `out` the sums of the rows wanted[r, p], which hold undefined pairs, pair by pair.

    A pair that one side leaves undefined is taken out of the other side's sums.
    """
    for r in range(len(dense)):
        for p in range(len(forward)):
            if not wanted[r, p]:
                continue
            i, ab, cb = np.int64(backward[p, first + r]) - top, 0.0, 0.0
            for k in range(u(indptr[i]), u(indptr[i + 1])):
                x, z = np.float64(a[k]), np.float64(c[k])
                y = np.float64(dense[r, forward[p, indices[k]]])
                if not np.isnan(x + z + y):
                    ab += x * y
                    cb += z * y
                elif np.isnan(x + z) and np.isnan(y):
                    out[p, BOTH_UNDEFINED] += 1
                elif np.isnan(x + z):
                    out[p, SUM_B] -= y
                    out[p, SUM_BB] -= y * y
                else:
                    out[p, SUM_A] -= x
                    out[p, SUM_C] -= z
                    out[p, SUM_AA] -= x * x
                    out[p, SUM_AC] -= x * z
                    out[p, SUM_CC] -= z * z
            out[p, SUM_AB] += ab
            out[p, SUM_BC] += cb


@kernel
def shuffle(uniforms: Array, rows: Array, bounds: Array, scratch: Array, out: Array) -> None:
    """Turn each line of numbers in [0, 1) into a uniform permutation within blocks.

    Block b is rows[bounds[b]:bounds[b + 1]]. This is Fisher and Yates's shuffle, inside out.
    """
    for p in range(len(out)):
        for block in range(len(bounds) - 1):
            start = u(bounds[block])
            for k in range(start, u(bounds[block + 1])):
                out[p, k] = start + u(np.int64(uniforms[p, k] * np.int64(k - start + u(1))))
        for k in range(len(rows)):
            j = out[p, k]
            scratch[k] = scratch[j]
            scratch[j] = rows[k]
        for k in range(len(rows)):
            out[p, rows[k]] = scratch[k]


@kernel
def invert(forward: Array, backward: Array) -> None:
    """Write the inverse of each permutation into `backward`."""
    for p in range(len(forward)):
        for i in range(forward.shape[1]):
            backward[p, forward[p, i]] = i


@kernel
def side_by_side(columns: Array, forward: Array, out: Array) -> None:
    """Write columns[forward[p]] for each permutation p, next to each other, into `out`."""
    width = columns.shape[1]
    for top in range(0, len(out), 64):
        part = out[top : top + 64]
        for p in range(len(forward)):
            to = forward[p, top : top + 64]
            for c in range(width):
                for i in range(len(part)):
                    part[i, u(p * width + c)] = columns[to[i], c]


@kernel
def add_within_groups(
    top: int,
    indptr: Array,
    indices: Array,
    data: Array,
    groups: Array,
    weights: Array,
    run: int,
    sums: Array,
    out: Array,
) -> None:
    """Add to out[p] each pair whose rows have the same groups[:, p], times that group's weight.

    `sums` is zeroed scratch, of a type that holds the sum of `run` entries. The narrower it is,
    the more permutations go into a vector. `groups` and `sums` have WIDTH columns.
    """
    narrow, totals = sums.dtype.type, np.zeros(WIDTH)
    for r in range(len(indptr) - 1):
        i = u(top + r)
        for first in range(indptr[r], indptr[r + 1], run):
            k, stop = u(first), u(min(first + run, indptr[r + 1]))
            while k + u(4) <= stop:
                k1, k2, k3 = k + u(1), k + u(2), k + u(3)
                a, b, c, d = indices[k], indices[k1], indices[k2], indices[k3]
                w, x, y, z = narrow(data[k]), narrow(data[k1]), narrow(data[k2]), narrow(data[k3])
                for p in range(WIDTH):
                    own = groups[i, p]
                    one = narrow(w * (groups[a, p] == own)) + narrow(x * (groups[b, p] == own))
                    two = narrow(y * (groups[c, p] == own)) + narrow(z * (groups[d, p] == own))
                    sums[p] += narrow(one + two)
                k += u(4)
            while k < stop:
                a, w = indices[k], narrow(data[k])
                for p in range(WIDTH):
                    sums[p] += narrow(w * (groups[a, p] == groups[i, p]))
                k += u(1)
            for p in range(WIDTH):
                totals[p] += sums[p]
                sums[p] = 0
        for p in range(len(out)):
            out[p] += totals[p] * weights[groups[i, p]]
        totals[:] = 0

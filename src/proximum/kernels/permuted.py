"""Sums over the pairs of a fixed and a relabelled matrix, for many permutations at once.

The fixed side is compressed upper-triangle rows, from row `top` on. The moving side is `dense`,
whole rows from row `first` on. Under permutation p, fixed pair (i, j) meets moving pair
(forward[p, i], forward[p, j]), and `backward` is the inverse. Each moving row stays in cache while
the fixed rows that the permutations map onto it are walked.
"""

import numpy as np

from proximum.kernels.jit import Array, kernel

u = np.uint64


@kernel
def add_products(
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
    """Add the sum of fixed times moving to out[p]: exactly within a row, if both are counts."""
    for r in range(len(dense)):
        row = dense[r]
        for p in range(len(forward)):
            i, to = np.int64(backward[p, first + r]) - top, forward[p]
            if not 0 <= i < len(indptr) - 1:
                continue
            k, stop = u(indptr[i]), u(indptr[i + 1])
            total = 0
            while k + u(4) <= stop:  # by hand: the compiler's own choice is slow vector gathers
                k1, k2, k3 = k + u(1), k + u(2), k + u(3)
                total += (
                    _times(data[k], row[to[indices[k]]]) + _times(data[k1], row[to[indices[k1]]])
                ) + (
                    _times(data[k2], row[to[indices[k2]]]) + _times(data[k3], row[to[indices[k3]]])
                )
                k += u(4)
            while k < stop:
                total += _times(data[k], row[to[indices[k]]])
                k += u(1)
            out[p] += total


@kernel
def _times(a: int, b: int) -> int:
    return np.int64(1) * a * b  # type: ignore[return-value]  # widens counts, keeps floats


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
    out: Array,
) -> None:
    """The same for two fixed matrices `a` and `c` and a moving b, where pairs may be undefined.

    An undefined fixed pair is NaN in either. Each row of `out` gains: the number of pairs that are
    undefined on both sides; what pairs undefined on the other side take from the sums of a, b
    and c; the changes to the sums of a², ab, ac, b², bc and c², where ab and bc start from 0.
    """
    for r in range(len(dense)):
        row = dense[r]
        for p in range(len(forward)):
            i, to, sums = np.int64(backward[p, first + r]) - top, forward[p], out[p]
            if not 0 <= i < len(indptr) - 1:
                continue
            ab = cb = 0.0
            for k in range(u(indptr[i]), u(indptr[i + 1])):
                x, z, y = np.float64(a[k]), np.float64(c[k]), np.float64(row[to[indices[k]]])
                if not np.isnan(x + z + y):
                    ab += x * y
                    cb += z * y
                elif np.isnan(x + z) and np.isnan(y):
                    sums[0] += 1
                elif np.isnan(x + z):
                    sums[2] += y
                    sums[7] -= y * y
                else:
                    sums[1] += x
                    sums[3] += z
                    sums[4] -= x * x
                    sums[6] -= x * z
                    sums[9] -= z * z
            sums[5] += ab
            sums[8] += cb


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
    sums: Array,
    out: Array,
) -> None:
    """Add to out[p] each pair whose rows have the same groups[:, p], times that group's weight.

    `sums` is zeroed scratch, one for each p, of a type that holds the sum of a row.
    """
    for r in range(len(indptr) - 1):
        own, k, stop = groups[top + r], u(indptr[r]), u(indptr[r + 1])
        while k + u(4) <= stop:
            k1, k2, k3 = k + u(1), k + u(2), k + u(3)
            a, b, c, d = indices[k], indices[k1], indices[k2], indices[k3]
            w, x, y, z = data[k], data[k1], data[k2], data[k3]
            for p in range(len(sums)):
                sums[p] += (w * (groups[a, p] == own[p]) + x * (groups[b, p] == own[p])) + (
                    y * (groups[c, p] == own[p]) + z * (groups[d, p] == own[p])
                )
            k += u(4)
        while k < stop:
            a, w = indices[k], data[k]
            for p in range(len(sums)):
                sums[p] += w * (groups[a, p] == own[p])
            k += u(1)
        for p in range(len(sums)):
            out[p] += sums[p] * weights[own[p]]
            sums[p] = 0

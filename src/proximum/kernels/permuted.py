"""Sums over the pairs of a fixed and a relabelled matrix, for many permutations at once.

The fixed side is compressed upper-triangle rows, from row `top` on. The moving side is `dense`,
whole rows from row `first` on. Under permutation p, fixed pair (i, j) meets moving pair
(forward[p, i], forward[p, j]), and `backward` is the inverse. Each moving row stays in cache while
the fixed rows that the permutations map onto it are walked.
"""

import numpy as np

from proximum.kernels.intrinsics import prefetch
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
        for p in range(len(forward)):
            k, stop = _fixed_row(top, indptr, indices, data, first, dense, backward, r, p)
            out[p] += _row_product(indices, data, dense, forward, r, p, k, stop)


@kernel
def _fixed_row(
    top: int,
    indptr: Array,
    indices: Array,
    data: Array,
    first: int,
    dense: Array,
    backward: Array,
    r: int,
    p: int,
) -> tuple[np.uint64, np.uint64]:
    """The entries that meet moving row r under permutation p. It also fetches what comes next."""
    n_rows, line = len(indptr) - 1, 64 // dense.itemsize
    for j in range(p * 8 * line, min((p + 1) * 8 * line, dense.shape[1]), line):
        prefetch(dense, (r + 1) * dense.shape[1] + j)
    following = np.int64(backward[min(p + 1, len(backward) - 1), first + r]) - top
    if 0 <= following < n_rows:
        for ahead in range(2):
            prefetch(indices, indptr[following] + ahead * (64 // indices.itemsize))
            prefetch(data, indptr[following] + ahead * (64 // data.itemsize))
    i = np.int64(backward[p, first + r]) - top
    return (u(indptr[i]), u(indptr[i + 1])) if 0 <= i < n_rows else (u(0), u(0))


@kernel
def _row_product(
    indices: Array,
    data: Array,
    dense: Array,
    to: Array,
    r: int,
    p: int,
    k: np.uint64,
    stop: np.uint64,
) -> float:
    row, where = u(r), u(p)
    one, total = np.int64(1), 0  # a factor of one widens counts and keeps floats
    while k + u(4) <= stop:  # by hand: the compiler's own choice is slow vector gathers
        k1, k2, k3 = k + u(1), k + u(2), k + u(3)
        a, b = dense[row, to[where, indices[k]]], dense[row, to[where, indices[k1]]]
        c, d = dense[row, to[where, indices[k2]]], dense[row, to[where, indices[k3]]]
        total += (one * data[k] * a + one * data[k1] * b) + (
            one * data[k2] * c + one * data[k3] * d
        )
        k += u(4)
    while k < stop:
        total += one * data[k] * dense[row, to[where, indices[k]]]
        k += u(1)
    return total


@kernel
def add_moments(
    top: int,
    indptr: Array,
    indices: Array,
    a: Array,
    c: Array | None,
    first: int,
    dense: Array,
    forward: Array,
    backward: Array,
    out: Array,
) -> None:
    """The same for a fixed `a`, any fixed `c` and a moving b, where pairs may be undefined.

    Without `c`, read `a` for it. Each row of `out` gains: the number of pairs that are
    undefined on both sides; what pairs undefined on the other side take from the sums of a, b
    and c; the changes to the sums of a², ab, ac, b², bc and c², where ab and bc start from 0.
    """
    for r in range(len(dense)):
        for p in range(len(forward)):
            start, stop = _fixed_row(top, indptr, indices, a, first, dense, backward, r, p)
            ab = np.float64(_row_product(indices, a, dense, forward, r, p, start, stop))
            cb = np.float64(
                0 if c is None else _row_product(indices, c, dense, forward, r, p, start, stop)
            )
            if np.isnan(ab + cb):  # few rows have an undefined pair, so only those take care
                ab = cb = np.float64(0)
            else:
                stop = start
            for k in range(start, stop):
                x, y = np.float64(a[k]), np.float64(dense[r, forward[p, indices[k]]])
                z = x if c is None else np.float64(c[k])
                if not np.isnan(x + z + y):
                    ab += x * y
                    cb += z * y
                elif np.isnan(x + z) and np.isnan(y):
                    out[p, 0] += 1
                elif np.isnan(x + z):
                    out[p, 2] += y
                    out[p, 7] -= y * y
                else:
                    out[p, 1] += x
                    out[p, 3] += z
                    out[p, 4] -= x * x
                    out[p, 6] -= x * z
                    out[p, 9] -= z * z
            out[p, 5] += ab
            out[p, 8] += cb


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

"""Rows of a proximity, by adding to each leaf mate: the work is the number of mates.

Slot s of tree t holds the rows members[t, ranges[s, 0]:ranges[s, 1]]. Without `weights`
(block row by tree) a mate counts 1; `member_weights`, if given, is laid out like `members`.
"""

import numpy as np

from proximum.kernels.intrinsics import prefetch
from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def _fetch_ahead(lo: Array, hi: Array, members: Array, r: int, t: int) -> None:
    """Prefetch the mates of row r a few trees after t, as each tree's lie far from the last's."""
    t = min(t + 6, len(members) - 1)
    first, last = t * members.shape[1] + lo[r, t], t * members.shape[1] + hi[r, t] - 1
    for line in range(3):
        prefetch(members, max(first, last - line * (64 // members.itemsize)))


@kernel
def _share(amount: float, member_weights: Array | None, t: int, k: np.uint64) -> float:
    """Return what member k of tree t counts: `amount`, times its own weight if it has one."""
    return amount if member_weights is None else amount * member_weights[t, k]


@kernel
def find_mates(
    codes: Array, rows: Array, offsets: Array, ranges: Array, lo: Array, hi: Array
) -> None:
    """Note in lo[r, t] and hi[r, t] where the mates of rows[r] stand among tree t's members."""
    for r in range(len(rows)):
        for t in range(len(codes)):
            slot = u(offsets[t]) + u(codes[t, u(rows[r])])
            lo[r, t], hi[r, t] = ranges[slot, 0], ranges[slot, 1]


@kernel
def add_mates(
    lo: Array,
    hi: Array,
    members: Array,
    weights: Array | None,
    member_weights: Array | None,
    first: int,
    out: Array,
) -> None:
    """Sum what each mate j >= first of block row r counts in out[r, j - first]."""
    floor = u(first)
    for r in range(len(out)):
        for j in range(out.shape[1]):  # here, so that the row is in cache for what follows
            out[r, j] = 0
        for t in range(len(members)):
            _fetch_ahead(lo, hi, members, r, t)
            k, start = u(hi[r, t]), u(lo[r, t])
            amount = 1 if weights is None else weights[r, t]
            # Four loads before four stores: some processors hold a load until they know where
            # every earlier store goes.
            while k >= start + u(4) and members[t, k - u(4)] >= floor:
                k -= u(4)
                k1, k2, k3 = k + u(1), k + u(2), k + u(3)
                a, b, c, d = members[t, k], members[t, k1], members[t, k2], members[t, k3]
                out[r, a - floor] += _share(amount, member_weights, t, k)
                out[r, b - floor] += _share(amount, member_weights, t, k1)
                out[r, c - floor] += _share(amount, member_weights, t, k2)
                out[r, d - floor] += _share(amount, member_weights, t, k3)
            while k > start and members[t, k - u(1)] >= floor:
                k -= u(1)
                out[r, members[t, k] - floor] += _share(amount, member_weights, t, k)


@kernel
def list_mates(
    lo: Array,
    hi: Array,
    members: Array,
    weights: Array | None,
    member_weights: Array | None,
    floors: Array,
    sums: Array,
    indptr: Array,
    indices: Array,
    data: Array,
) -> None:
    """Write the rows of `add_mates` in compressed form: columns from floors[r] on, in any order.

    `sums` is scratch: a zero for each column. Amounts must be positive. Beyond its result,
    `indices` and `data` need room for all the mates of one row, repeats included.
    """
    end = u(0)
    for r in range(len(lo)):
        begin = listed = end
        for t in range(len(members)):  # list every mate, repeats included
            _fetch_ahead(lo, hi, members, r, t)
            k, start = u(hi[r, t]), u(lo[r, t])
            amount = 1 if weights is None else weights[r, t]
            while k > start and members[t, k - u(1)] >= floors[r]:
                k -= u(1)
                indices[listed] = members[t, k]
                data[listed] = _share(amount, member_weights, t, k)
                listed += u(1)
        for e in range(begin, listed):  # sum by column; a column's first entry is left with a 0
            before = sums[indices[e]]
            sums[indices[e]] = before + data[e]
            data[e] = before
        for e in range(begin, listed):  # keep those first entries
            is_new = data[e] == 0
            indices[end] = indices[e]
            end += u(is_new)
        for e in range(begin, end):  # give them their sums, and clear the scratch
            data[e] = sums[indices[e]]
            sums[indices[e]] = 0
        indptr[r + 1] = end

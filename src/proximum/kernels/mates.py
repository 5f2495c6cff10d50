"""Rows of a proximity, by adding to each leaf mate: the work is the number of mates.

Slot s of tree t holds the rows members[t, starts[s]:starts[s] + sizes[s]]. Without `weights`
(block row by tree) a mate counts 1; `member_weights`, if given, is laid out like `members`.
"""

import numpy as np

from proximum.kernels.jit import Array, kernel

u = np.uint64


@kernel
def find_mates(
    codes: Array, rows: Array, offsets: Array, starts: Array, sizes: Array, lo: Array, hi: Array
) -> None:
    """Note in lo[r, t] and hi[r, t] where the mates of rows[r] stand among tree t's members."""
    for t in range(len(codes)):
        for r in range(len(rows)):
            slot = u(offsets[t]) + u(codes[t, u(rows[r])])
            lo[r, t], hi[r, t] = starts[slot], starts[slot] + sizes[slot]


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
    """Add each mate j >= first of block row r to out[r, j - first]."""
    floor = u(first)
    for r in range(len(out)):
        row = out[r]
        for t in range(len(members)):
            mates, k, start = members[t], u(hi[r, t]), u(lo[r, t])
            amount = 1 if weights is None else weights[r, t]
            # Four loads before four stores: some processors hold a load until they know where
            # every earlier store goes.
            while member_weights is None and k >= start + u(4) and mates[k - u(4)] >= floor:
                k -= u(4)
                a, b, c, d = mates[k], mates[k + u(1)], mates[k + u(2)], mates[k + u(3)]
                row[a - floor] += amount
                row[b - floor] += amount
                row[c - floor] += amount
                row[d - floor] += amount
            while k > start and mates[k - u(1)] >= floor:
                k -= u(1)
                share = amount if member_weights is None else amount * member_weights[t, k]
                row[mates[k] - floor] += share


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
    """The same rows in compressed form, with the columns from floors[r] on, in no fixed order.

    `sums` is scratch: a zero for each column. Amounts must be positive. Beyond its result,
    `indices` and `data` need room for all the mates of one row, repeats included.
    """
    end = u(0)
    for r in range(len(lo)):
        begin = listed = end
        for t in range(len(members)):
            mates, k = members[t], u(hi[r, t])
            amount = 1 if weights is None else weights[r, t]
            while k > lo[r, t] and mates[k - u(1)] >= floors[r]:
                k -= u(1)
                indices[listed] = mates[k]
                data[listed] = amount if member_weights is None else amount * member_weights[t, k]
                listed += u(1)
        for e in range(begin, listed):
            before = sums[indices[e]]
            sums[indices[e]] = before + data[e]
            data[e] = before
        for e in range(begin, listed):
            is_new = data[e] == 0
            indices[end] = indices[e]
            end += u(is_new)
        for e in range(begin, end):
            data[e] = sums[indices[e]]
            sums[indices[e]] = 0
        indptr[r + 1] = end

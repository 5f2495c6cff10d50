"""How many pairs of rows share a leaf in both of two trees, in time linear in the rows."""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

LANES = 16  # trees of the second forest that are handled together
_RUN = 256  # rows fetched at a time

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def count_shared_pairs(
    members: Array, floors: Array, lanes: Array, offsets: Array, cells: Array, out: Array
) -> None:
    """Write to out[t, s] the pairs i < j together in tree t of `members` and tree s of `lanes`.

    Each line of `members` lists a tree's rows leaf by leaf, and floors[t, k] is the place in the
    flattened array where the leaf of members[t, k] starts. `lanes` holds codes as (row, tree), and
    `cells` a zero for each of their slots.

    A cell counts upwards from the floor of the current leaf. Whatever earlier leaves left in it
    is at most that floor, so no cell ever needs clearing.
    """
    run = np.empty((_RUN, LANES), lanes.dtype)
    codes, n = run.reshape(_RUN * LANES), members.shape[1]
    for t in range(len(members)):
        # Each row adds its floor and the earlier rows in its cell, so take the floors off first.
        below = np.int64(0)
        for k in range(n):
            below += np.int64(floors[t, k])
        for s in range(LANES):
            out[t, s] = -below
        for first in range(0, n, _RUN):
            rows, bases = members[t, first : first + _RUN], floors[t, first : first + _RUN]
            _fetch(lanes, rows, run)
            for s in range(0, LANES, 4):  # four trees at once: cells c, values v and sums n
                c0, c1 = cells[offsets[s] :], cells[offsets[s + 1] :]
                c2, c3 = cells[offsets[s + 2] :], cells[offsets[s + 3] :]
                n0 = n1 = n2 = n3 = 0
                for k in range(len(rows)):
                    at, base = u(k * LANES + s), bases[k]
                    a, b, c, d = codes[at], codes[at + u(1)], codes[at + u(2)], codes[at + u(3)]
                    v0, v1 = max(c0[a], base), max(c1[b], base)
                    v2, v3 = max(c2[c], base), max(c3[d], base)
                    c0[a], c1[b], c2[c], c3[d] = v0 + u(1), v1 + u(1), v2 + u(1), v3 + u(1)
                    n0, n1, n2, n3 = n0 + v0, n1 + v1, n2 + v2, n3 + v3
                out[t, s] += n0
                out[t, s + 1] += n1
                out[t, s + 2] += n2
                out[t, s + 3] += n3


@kernel
def _fetch(lanes: Array, rows: Array, run: Array) -> None:
    """Copy the lanes of `rows` to the start of `run`, eight bytes at a time."""
    source, target = lanes.view(np.uint64), run.view(np.uint64)
    width = LANES * lanes.itemsize // 8
    for k in range(len(rows)):
        for w in range(width):
            target[k, w] = source[rows[k], w]

"""Products with a proximity: sum values by leaf, then spread the totals back.

Slots are as in `index`. `totals` is scratch with a place for each slot of the largest tree.
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

WIDTH = 64  # columns that `square_totals` takes fastest
_RUN = 96  # rows of that width that fit the first-level cache

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def multiply(
    reference: Array,
    reference_weights: Array | None,
    query: Array,
    query_weights: Array | None,
    offsets: Array,
    leaf_weights: Array | None,
    v: Array,
    totals: Array,
    out: Array,
) -> None:
    """Add to each query row the totals of v over the reference rows in its leaves.

    A complex v is two columns for little more than the price of one.
    """
    n_in_fours = len(v) - len(v) % 4 if reference_weights is None else 0
    for t in range(len(reference)):
        absent = offsets[t + 1] - offsets[t] - 1
        for leaf in range(absent + 1):
            totals[leaf] = 0
        for four in range(u(n_in_fours // 4)):  # loads before stores, as in `mates`
            i = u(4) * four
            i1, i2, i3 = i + u(1), i + u(2), i + u(3)
            a, b, c, d = reference[t, i], reference[t, i1], reference[t, i2], reference[t, i3]
            totals[a] += v[i]
            totals[b] += v[i1]
            totals[c] += v[i2]
            totals[d] += v[i3]
        for k in range(u(n_in_fours), u(len(v))):
            share = v[k] if reference_weights is None else reference_weights[t, k] * v[k]
            totals[reference[t, k]] += share
        totals[absent] = 0  # rows that are absent from a tree share no leaf
        if leaf_weights is not None:
            for leaf in range(absent):
                totals[leaf] *= leaf_weights[u(offsets[t] + leaf)]
        for j in range(len(out)):
            total = totals[query[t, j]]
            out[j] += total if query_weights is None else query_weights[t, j] * total


@kernel
def square_totals(
    codes: Array, offsets: Array, leaf_weights: Array | None, V: Array, totals: Array, out: Array
) -> None:
    """Add v'Pv to `out` for each column v of V.

    Here `totals` is flat, starts as zeros and has room for all these trees, which take each run of
    rows in turn while it is in cache.
    """
    width, values = V.shape[1], V.reshape(V.size)
    for first in range(0, len(V), _RUN):
        rows = range(u(first), u(min(first + _RUN, len(V))))
        for t in range(len(codes)):
            base = u(offsets[t] - offsets[0])
            if width == WIDTH:  # a length that the compiler knows makes straight vector code
                for i in rows:
                    start = (base + u(codes[t, i])) * u(WIDTH)
                    for c in range(WIDTH):
                        totals[start + u(c)] += values[i * u(WIDTH) + u(c)]
            else:
                for i in rows:
                    start = (base + u(codes[t, i])) * u(width)
                    for c in range(width):
                        totals[start + u(c)] += V[i, c]
    n_slots = offsets[len(codes)] - offsets[0]
    for slot in range(n_slots):
        weight = 1.0 if leaf_weights is None else leaf_weights[offsets[0] + slot]
        for c in range(width):
            total = np.float64(totals[u(slot * width + c)])
            out[c] += weight * total * total
    for k in range(n_slots * width):  # leave zeros for the next call
        totals[k] = 0

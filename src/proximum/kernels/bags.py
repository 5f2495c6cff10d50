"""Counts of the trees that drew neither of two rows. A row's bits mark those that left it out."""

import numpy as np

from proximum.kernels.intrinsics import count_bits
from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def divide_by_trials(
    indptr: Array, indices: Array, shared: Array, own: Array, words: Array, out: Array
) -> None:
    """Write each entry of a block over the bits that `own[r]` shares with its column's `words`."""
    for r in range(len(own)):
        for k in range(u(indptr[r]), u(indptr[r + 1])):
            trials = u(0)
            for w in range(words.shape[1]):
                trials += count_bits(own[r, w] & words[indices[k], w])
            out[k] = np.float64(shared[k]) / np.float64(trials)


@kernel
def count_disjoint(words: Array, screen: Array, bounds: Array, first: int, stop: int) -> int:
    """Return the pairs that share no bit, of which the earlier row has a pattern in this range.

    The rows are sorted by their pattern, which is their first few bits: pattern p has the rows
    bounds[p]:bounds[p + 1]. Most pairs of patterns share a bit already, and most other pairs of
    rows share one of `screen`, which is one of their words.
    """
    count = 0
    for p in range(first, stop):
        for q in range(p, len(bounds) - 1):
            if p & q:
                continue
            for i in range(bounds[p], bounds[p + 1]):
                others, own = range(u(max(bounds[q], i + 1)), u(bounds[q + 1])), screen[i]
                n_close = 0
                for j in others:
                    n_close += (own & screen[j]) == 0
                if not n_close:
                    continue
                for j in others:
                    if (own & screen[j]) == 0:
                        common = u(0)
                        for w in range(words.shape[1]):
                            common |= words[i, w] & words[j, w]
                        count += common == 0
    return count

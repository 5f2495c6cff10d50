"""How the rows of one of two sets fall into the leaves when the rows are relabelled."""

import math

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

WIDTH = 64  # relabellings that are counted side by side, one in each byte
_RUN = 255  # rows that a byte can count
_NEGLIGIBLE = 1e-14  # against the chance of the likeliest count

u = np.uint64


@kernel
def count_marked(codes: Array, top: int, offsets: Array, marks: Array, counts: Array) -> None:
    """Add to counts[s, p] the rows top + i in slot s for which marks[i, p] is 1.

    `marks` has WIDTH bytes for each row. Eight of them are added as one word, which cannot carry
    from byte to byte within a run.
    """
    words = marks.view(np.uint64)
    most_slots = 0
    for t in range(len(codes)):
        most_slots = max(most_slots, offsets[t + 1] - offsets[t])
    small = np.zeros((most_slots, WIDTH), np.uint8)
    small_words = small.view(np.uint64)
    for first in range(0, len(marks), _RUN):
        for t in range(len(codes)):
            for i in range(u(first), u(min(first + _RUN, len(marks)))):
                leaf = codes[t, u(top) + i]
                for w in range(WIDTH // 8):
                    small_words[leaf, w] += words[i, w]
            for leaf in range(u(offsets[t + 1] - offsets[t])):
                slot = u(offsets[t]) + u(leaf)
                for p in range(WIDTH):
                    counts[slot, p] += small[leaf, p]
                    small[leaf, p] = 0


@kernel
def psi_term(in_a: float, in_b: float, total_a: float, total_b: float) -> float:
    """One leaf's part of the population stability index. The totals include the added halves."""
    share_a, share_b = (in_a + 0.5) / total_a, (in_b + 0.5) / total_b
    return (share_a - share_b) * math.log(share_a / share_b)


@kernel
def psi_beyond_chance(in_a: Array, in_b: Array) -> float:
    """A tree's population stability index, less its exact mean over all relabellings.

    A leaf's count is then hypergeometric. Its chances follow from that of the likeliest count by
    their ratios, outwards on both sides until they vanish.
    """
    n_a, n_b, halves = 0.0, 0.0, 0.0
    for leaf in range(len(in_a)):
        n_a += in_a[leaf]
        n_b += in_b[leaf]
        halves += 0.5 * (in_a[leaf] + in_b[leaf] > 0)
    total_a, total_b = n_a + halves, n_b + halves
    psi = 0.0
    for leaf in range(len(in_a)):
        size = float(in_a[leaf]) + float(in_b[leaf])
        if not size:
            continue
        likeliest = float(math.floor((size + 1) * (n_a + 1) / (n_a + n_b + 2)))
        chances, weighted = 1.0, psi_term(likeliest, size - likeliest, total_a, total_b)
        for step in (1.0, -1.0):
            x, chance = likeliest, 1.0
            while True:
                if step > 0:
                    chance *= (n_a - x) * (size - x) / ((x + 1) * (n_b - size + x + 1))
                else:
                    chance *= x * (n_b - size + x) / ((n_a - x + 1) * (size - x + 1))
                if chance < _NEGLIGIBLE:
                    break
                x += step
                chances += chance
                weighted += chance * psi_term(x, size - x, total_a, total_b)
        psi += psi_term(float(in_a[leaf]), float(in_b[leaf]), total_a, total_b) - weighted / chances
    return psi

"""Rows of a proximity, by comparing bits: the work does not grow with the size of a leaf.

Up to 15 leaves of each tree get the labels 1 to 15, and the rest 0. Bit p of the labels of 64
trees makes one word of plane p, so one population count compares two rows in 64 trees.
Planes are stored as (tile of rows, pair of words, word, plane, row in the tile).
"""

import numpy as np

from proximum.kernels.intrinsics import count_bits
from proximum.kernels.jit import kernel
from proximum.types import Array

N_LABELS = 15
TILE = 128  # rows whose planes stay in the first-level cache
TREES_PER_STEP = 128

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def pack_planes(codes: Array, offsets: Array, labels: Array, first: int, planes: Array) -> None:
    """Set the bits of the zeroed `planes`, whose first tile starts at row `first`."""
    found = np.empty(TILE, np.uint64)
    for tile in range(len(planes)):
        for t in range(len(codes)):
            rows = codes[t, first + tile * TILE : first + (tile + 1) * TILE]
            for j in range(len(rows)):
                found[j] = labels[u(offsets[t]) + u(rows[j])]
            for p in range(4):
                plane = planes[tile, t // 128, t // 64 % 2, p]
                for j in range(len(rows)):
                    plane[j] |= (found[j] >> u(p) & u(1)) << u(t % 64)


@kernel
def add_matches(query: Array, planes: Array, first: int, shared: Array, out: Array) -> None:
    """Add to out[r, j - first] the trees in which rows r and j have the same label, other than 0.

    `query` is (row, pair of words, word, plane); `shared` is scratch, TILE words for each row.
    """
    for tile in range(first // TILE, len(planes)):
        start, stop = max(first, tile * TILE), min(first + out.shape[1], (tile + 1) * TILE)
        for top in range(0, len(query), len(shared)):
            n_rows = min(len(shared), len(query) - top)
            for step in range(planes.shape[1]):
                theirs = planes[tile, step].reshape(8 * TILE)
                for r in range(n_rows):
                    mine, total = query[top + r, step], shared[r]
                    # The four planes of the first 64 trees are a0 to a3, and of the next b0 to b3.
                    a0, a1, a2, a3 = mine[0, 0], mine[0, 1], mine[0, 2], mine[0, 3]
                    b0, b1, b2, b3 = mine[1, 0], mine[1, 1], mine[1, 2], mine[1, 3]
                    a, b = a0 | a1 | a2 | a3, b0 | b1 | b2 | b3  # the trees with a label
                    for j in range(TILE):
                        unlike_a = (a0 ^ theirs[j]) | (a1 ^ theirs[j + TILE])
                        unlike_a |= (a2 ^ theirs[j + 2 * TILE]) | (a3 ^ theirs[j + 3 * TILE])
                        unlike_b = (b0 ^ theirs[j + 4 * TILE]) | (b1 ^ theirs[j + 5 * TILE])
                        unlike_b |= (b2 ^ theirs[j + 6 * TILE]) | (b3 ^ theirs[j + 7 * TILE])
                        total[j] += count_bits(a & ~unlike_a) + count_bits(b & ~unlike_b)
            for r in range(n_rows):
                row, total = out[top + r, start - first :], shared[r, start - tile * TILE :]
                for j in range(stop - start):
                    row[j] += total[j]
                for j in range(TILE):
                    shared[r, j] = 0

"""Find leaves without walking: each column rules some out, until one is left in every tree.

A set of a tree's leaves is a word with a bit for each.
"""

import numpy as np

from proximum.kernels.intrinsics import count_bits
from proximum.kernels.jit import kernel
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def leaves_below(children: Array, starts: Array, out: Array) -> None:
    """Write the leaves below both children of each split; tree t has starts[t]:starts[t + 1].

    A child is a later split of the same tree, or ~k for leaf k.
    """
    for t in range(len(starts) - 1):
        for split in range(starts[t + 1] - 1, starts[t] - 1, -1):
            for side in range(2):
                child = children[split, side]
                if child < 0:
                    out[split, side] = u(1) << u(~child)
                else:
                    out[split, side] = out[starts[t] + child, 0] | out[starts[t] + child, 1]


@kernel
def sift(lines: Array, table: Array, out: Array) -> None:
    """Write to out[i, t] the one leaf that table[line, t] holds for all of the lines[:, i]."""
    left = np.empty(table.shape[1], table.dtype)
    for i in range(len(out)):
        for t in range(len(left)):
            left[t] = table[lines[0, i], t]
        for column in range(1, len(lines)):
            line = u(lines[column, i])
            for t in range(len(left)):
                left[t] &= table[line, t]
        for t in range(len(left)):
            out[i, t] = count_bits(u(left[t]) - u(1))

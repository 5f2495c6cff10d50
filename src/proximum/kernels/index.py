"""The rows-by-leaf index.

Tree t owns the slots offsets[t] to offsets[t + 1] - 1: one for each leaf, then one for the rows
that are absent from the tree. Arrays over slots start at the first tree given.
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array


@kernel
def count_leaves(codes: Array, offsets: Array, sizes: Array) -> None:
    """Add the number of rows in each leaf to `sizes`; absent rows are not counted."""
    for t in range(len(codes)):
        tree = sizes[offsets[t] - offsets[0] : offsets[t + 1] - offsets[0]]
        for i in range(codes.shape[1]):
            tree[codes[t, i]] += 1
        tree[len(tree) - 1] = 0


@kernel
def sort_by_leaf(codes: Array, offsets: Array, cursors: Array, members: Array) -> None:
    """List each tree's rows leaf by leaf, in ascending order. `cursors` is where slots start."""
    for t in range(len(codes)):
        tree = cursors[offsets[t] - offsets[0] : offsets[t + 1] - offsets[0]]
        for i in range(codes.shape[1]):
            code = codes[t, i]
            members[t, tree[code]] = i
            tree[code] += np.uint32(1)

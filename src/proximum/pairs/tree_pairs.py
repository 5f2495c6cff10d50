"""Compare two forests tree by tree."""

import numpy as np

from proximum import runtime
from proximum.forms.form import Stored, lazy
from proximum.forms.leaves import Leaves
from proximum.kernels.tree_pairs import LANES, count_shared_pairs
from proximum.types import Array, Ints

_STEPS_PER_TASK = 2**28
_ROWS_PER_COPY = 4096  # few enough for a transpose to stay in cache


def shared_pairs(a: Leaves, b: Leaves) -> Ints:
    """Return, for tree t of `a` and s of `b`, how many pairs i < j share a leaf in both."""
    lanes = InLanes(b)
    _ = lanes.codes  # before several threads need them
    # Each task sorts its trees of `a` afresh, so that no index of a whole forest is ever held.
    is_large = a.n_rows * b.n_trees * LANES > _STEPS_PER_TASK
    trees = runtime.spans(a.n_trees, LANES // 2 if is_large else LANES)
    out = np.empty((a.n_trees, b.n_trees), np.int64)
    upper_only = a is b
    runtime.fill(_count, (a, lanes, upper_only), trees, out, "Comparing trees")
    if upper_only:
        return np.triu(out) + np.triu(out, 1).T
    return out


class InLanes(Stored):
    """The codes of a forest as (row, tree) for each group of trees, the last group padded."""

    def __init__(self, leaves: Leaves) -> None:
        self.leaves = leaves
        self.groups = runtime.spans(leaves.n_trees, LANES)
        padding = np.ones(-leaves.n_trees % LANES, np.int64)  # trees of a single leaf
        n_leaves = np.append(leaves.n_leaves, padding).reshape(-1, LANES)
        self.offsets = np.zeros((len(self.groups), LANES + 1), np.int64)  # of cells, in each group
        self.offsets[:, 1:] = n_leaves.cumsum(axis=1)

    @lazy
    def codes(self) -> Array:
        """Return the codes as (group, row, tree in the group)."""
        out = np.empty((len(self.groups), self.leaves.n_rows, LANES), self.leaves.codes.dtype)
        groups = runtime.spans(len(out), 1)
        with runtime.preparing():
            return runtime.fill_here(_transpose, (self.leaves,), groups, out, "Packing")


def _transpose(leaves: Leaves, group: slice, out: Array) -> None:
    """Write the codes of one group of trees, with 0 for the trees that pad it."""
    codes = leaves.codes[group.start * LANES : group.stop * LANES]
    out[0, :, len(codes) :] = 0
    for rows in runtime.spans(leaves.n_rows, _ROWS_PER_COPY):
        out[0, rows, : len(codes)] = codes[:, rows].T


def _count(a: Leaves, b: InLanes, upper_only: bool, trees: slice, out: Array) -> None:
    """Write the shared pairs of some trees of `a` with the trees of `b`."""
    some = a.of_trees(trees)
    members = some.members.astype(np.uint32)
    leaf_starts = np.cumsum(some.sizes, dtype=np.uint32) - some.sizes
    floors = np.repeat(leaf_starts, some.sizes).reshape(members.shape)
    counts = np.empty((some.n_trees, LANES), np.int64)
    out[...] = 0
    for group, codes, offsets in zip(b.groups, b.codes, b.offsets, strict=True):
        runtime.checkpoint()
        if upper_only and group.stop <= trees.start:
            continue
        cells = np.zeros(offsets[-1], np.uint32)
        count_shared_pairs(members, floors, codes, offsets, cells, counts)
        out[:, group] = counts[:, : group.stop - group.start]

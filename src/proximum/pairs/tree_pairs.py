"""Compare two forests tree by tree."""

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.forms.form import Stored, lazy
from proximum.forms.leaves import Leaves
from proximum.kernels.tree_pairs import LANES, count_shared_pairs
from proximum.types import Array

_STEPS_PER_TASK = 2**28


def shared_pairs(a: Leaves, b: Leaves) -> NDArray[np.int64]:
    """For tree t of `a` and tree s of `b`, how many pairs i < j share a leaf in both."""
    lanes = _InLanes(b)
    _ = lanes.codes  # before several threads need them
    # Each task sorts its trees of `a` afresh, so that no index of a whole forest is ever held.
    group = 8 if a.n_rows * b.n_trees > _STEPS_PER_TASK / LANES else LANES
    out = np.empty((a.n_trees, b.n_trees), np.int64)
    shared = a, lanes, a is b
    runtime.fill(_count, shared, runtime.spans(a.n_trees, group), out, "Comparing trees")
    return np.triu(out) + np.triu(out, 1).T if a is b else out


class _InLanes(Stored):
    """The codes of a forest as (row, tree) for each group of trees, the last group padded."""

    def __init__(self, leaves: Leaves) -> None:
        self.leaves, self.groups = leaves, runtime.spans(leaves.n_trees, LANES)
        padded = np.append(leaves.n_leaves, np.ones(-leaves.n_trees % LANES, np.int64))
        self.offsets = np.cumsum(np.pad(padded.reshape(-1, LANES), ((0, 0), (1, 0))), axis=1)

    @lazy
    def codes(self) -> Array:
        out = np.empty((len(self.groups), self.leaves.n_rows, LANES), self.leaves.codes.dtype)
        groups = runtime.spans(len(out), 1)
        return runtime.fill_here(_transpose, (self.leaves,), groups, out, "Packing")


def _transpose(leaves: Leaves, group: slice, out: Array) -> None:
    codes = leaves.codes[group.start * LANES : group.stop * LANES]
    out[0, :, len(codes) :] = 0
    for rows in runtime.spans(leaves.n_rows, 4096):
        out[0, rows, : len(codes)] = codes[:, rows].T


def _count(a: Leaves, b: _InLanes, upper_only: bool, trees: slice, out: Array) -> None:
    some = a.of_trees(trees)
    members, counts = some.members.astype(np.uint32), np.empty((some.n_trees, LANES), np.int64)
    floors = np.repeat(np.cumsum(some.sizes, dtype=np.uint32) - some.sizes, some.sizes)
    out[...] = 0
    for group, codes, offsets in zip(b.groups, b.codes, b.offsets, strict=True):
        runtime.checkpoint()
        if not upper_only or trees.start < group.stop:
            cells = np.zeros(offsets[-1], np.uint32)
            count_shared_pairs(
                members, floors.reshape(members.shape), codes, offsets, cells, counts
            )
            out[:, group] = counts[:, : group.stop - group.start]

"""The cost rule between the two row kernels, and the bit planes of the leaves that it picks."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from proximum import costs, runtime
from proximum.forms.leaves import Leaves
from proximum.kernels import planes
from proximum.kernels.planes import N_LABELS, TILE, TREES_PER_STEP
from proximum.types import Array, Rows

_ROWS_TOGETHER = 16

_found: WeakKeyDictionary[Leaves, "LargeLeaves | None"] = WeakKeyDictionary()


class LargeLeaves:
    """The largest leaves of each tree, which are compared as bits instead of being listed."""

    def __init__(self, leaves: Leaves, labels: Array) -> None:
        self.labels = labels
        self.other_ranges = leaves.ranges * (labels == 0)[:, None]
        self.planes = self.pack(leaves)

    def pack(self, leaves: Leaves) -> Array:
        """Return the bit planes of the labels of these rows' leaves."""
        n_tiles, n_steps = math.ceil(leaves.n_rows / TILE), _n_steps(leaves)
        out = aligned_zeros((n_tiles, n_steps, 2, 4, TILE), np.uint64)
        tiles = runtime.spans(n_tiles, 8)
        return runtime.fill_here(_pack, (leaves, self.labels), tiles, out, "Packing")

    def add_matches(self, query_planes: Array, rows: Rows, first: int, out: Array) -> None:
        """Add to raw rows the number of large leaves that each pair shares."""
        query = np.ascontiguousarray(query_planes[rows // TILE, :, :, :, rows % TILE])
        scratch = aligned_zeros((_ROWS_TOGETHER, TILE), np.uint64)
        planes.add_matches(query, self.planes, first, scratch, out)


def find_large_leaves(leaves: Leaves) -> LargeLeaves | None:
    """Return the large leaves, or None if adding to every mate is cheaper. The answer is kept."""
    if leaves not in _found:
        labels = _label(leaves) if leaves.n_rows >= costs.PLANES_FROM_ROWS else None
        _found[leaves] = None if labels is None else LargeLeaves(leaves, labels)
    return _found[leaves]


def steps_per_row(leaves: Leaves) -> float:
    """Return what a dense row of counts takes by the cheaper kernel, in additions to a mate."""
    saved = max(_saving(leaves, _large_slots(leaves)[0]), 0)
    return leaves.mates_per_row + (costs.PLAIN_CELL - saved) * leaves.n_rows


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    return np.ndarray(shape, dtype, room, start)


def _label(leaves: Leaves) -> Array | None:
    """Return each slot's rank among its tree's large leaves or 0, or None if they save no time."""
    slots, ranks = _large_slots(leaves)
    if not costs.choose("bit planes", _saving(leaves, slots) >= 0):
        return None
    labels = np.zeros(len(leaves.sizes), np.uint8)
    labels[slots] = ranks + 1
    return labels


def _large_slots(leaves: Leaves) -> tuple[Rows, Rows]:
    """Return the slots that bit planes would hold, and the rank of each in its tree."""
    slots = np.flatnonzero(leaves.sizes > leaves.n_rows // 256)
    trees = np.searchsorted(leaves.offsets, slots, side="right")
    slots = slots[np.lexsort((-leaves.sizes[slots].astype(np.int64), trees))]
    ranks = np.arange(len(slots)) - np.searchsorted(trees, trees)
    return slots[ranks < N_LABELS], ranks[ranks < N_LABELS]


def _saving(leaves: Leaves, slots: Rows) -> float:
    """Return the additions to a mate that planes of these slots save, for each pair of rows."""
    listed = np.square(leaves.sizes[slots] / leaves.n_rows).sum()
    return float(listed - costs.PLANE_STEP * _n_steps(leaves))


def _n_steps(leaves: Leaves) -> int:
    """Return the steps that it takes to compare two rows in all trees."""
    return math.ceil(leaves.n_trees / TREES_PER_STEP)


def _pack(leaves: Leaves, labels: Array, tiles: slice, out: Array) -> None:
    out[...] = 0
    planes.pack_planes(leaves.codes, leaves.offsets, labels, tiles.start * TILE, out)

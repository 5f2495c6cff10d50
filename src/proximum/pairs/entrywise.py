"""Products with the entrywise product of two forms, from their leaves and without a scan."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form
from proximum.forms.leaves import Leaves
from proximum.kernels import entrywise as kernels
from proximum.kernels.tree_pairs import LANES
from proximum.pairs.tree_pairs import InLanes
from proximum.types import Array, Floats


class _Side(NamedTuple):
    """A form whose raw entry (i, j) is scale[i] scale[j] times the weights of shared slots."""

    leaves: Leaves
    weights: Array
    scale: Floats | int

    @classmethod
    def of(cls, form: Form) -> "_Side | None":
        source, scale = form.unscaled()
        if (slots := source.shared_slots()) is None or not form.properties.symmetric:
            return None
        ones = np.ones(slots.query.offsets[-1], np.uint32)
        weights = ones if slots.weights is None else slots.weights
        return cls(slots.query, weights, 1 if scale is None else scale)


def entrywise_time(a: Form, b: Form, at_most: float) -> float:
    """Return the nanoseconds that `entrywise_times` takes for a column.

    It is infinite if the forms are no sums over leaves, or if it is plainly above `at_most`.
    """
    if at_most < costs.ENTRYWISE_START:
        return np.inf
    first, second = _Side.of(a), _Side.of(b)
    if first is None or second is None:
        return np.inf
    n, n_leaves = a.shape[0], int(first.leaves.n_leaves.max())
    n_slots = LANES * int(second.leaves.n_leaves.max())
    of_tree = _time(n, n_leaves, 1, n_slots)
    if n_slots * n_leaves <= costs.MOST_TABLE_CELLS:
        middle = first.leaves.n_trees // 2  # a booster's first trees are more alike than the rest
        group = next(_groups(first.leaves.of_trees(slice(middle, middle + LANES)), n_slots))
        of_tree = _time(n, group.n_cells, group.n_trees, n_slots) / group.n_trees
    n_lanes = -(-second.leaves.n_trees // LANES)
    passes = first.leaves.n_trees * ((n_lanes + 1) / 2 if a is b else n_lanes)
    return costs.ENTRYWISE_START + passes * of_tree


def entrywise_times(a: Form, b: Form, V: Array) -> Floats:
    """Return the product of V with the matrix of the raw entries of `a` times those of `b`.

    V holds floats, or ones as uint32, which for counts is exact and faster.
    """
    first, second = _Side.of(a), _Side.of(b)
    assert first is not None
    assert second is not None
    scale = first.scale * second.scale
    lanes = InLanes(second.leaves)
    _ = lanes.codes  # before several threads need them
    columns = scale * V.T
    dtype = np.result_type(columns, first.weights, second.weights)
    weights, lane_weights = first.weights.astype(dtype), _by_lane(second).astype(dtype)
    shared = first.leaves, weights, lanes, lane_weights, a is b, columns.astype(dtype, "C")
    blocks = runtime.spans(first.leaves.n_trees, LANES)
    if a is b:  # the first blocks take longest, so they alternate with the last
        blocks = [blocks[k // 2 if k % 2 else -1 - k // 2] for k in range(len(blocks))]
    total = reduce(np.add, runtime.each(_of_block, shared, blocks, "Comparing trees"))
    return (scale * total).T


class _Group(NamedTuple):
    """Some trees, and the cells of the rows that share a leaf in them all."""

    trees: slice
    cells: Array  # of each row
    n_cells: int

    @property
    def n_trees(self) -> int:
        return int(self.trees.stop - self.trees.start)


def _time(n: int, n_cells: float, n_trees: int, n_slots: int) -> float:
    """Return the nanoseconds that a group of trees takes against one group of lanes."""
    if n_trees == 1:
        return n * costs.ROW_IN_LANES_ALONE
    return n * costs.ROW_IN_LANES + n_cells * (n_trees + 1) * n_slots * costs.TABLE_CELL


def _groups(leaves: Leaves, n_slots: int) -> Iterator[_Group]:
    """Yield the trees in groups, each of which grows while that lowers its time for a tree."""
    n, group, least = leaves.n_rows, None, np.inf
    has_tables = leaves.n_leaves.max() * n_slots <= costs.MOST_TABLE_CELLS
    for t, (codes, n_codes) in enumerate(zip(leaves.codes, leaves.n_leaves, strict=True)):
        if group is not None and has_tables:
            wider = _refined(group, codes, n_codes)
            time = _time(n, wider.n_cells, wider.n_trees, n_slots) / wider.n_trees
            if time < least:
                group, least = wider, time
                continue
        if group is not None:
            yield group
        group = _refined(_Group(slice(t, t), np.zeros(n, np.uint32), 1), codes, n_codes)
        least = _time(n, group.n_cells, 1, n_slots)
    assert group is not None
    yield group


def _refined(group: _Group, codes: Array, n_codes: int) -> _Group:
    """Return the group with the next tree in it."""
    cells, numbers = np.empty_like(group.cells), np.zeros(group.n_cells * n_codes, np.uint32)
    n_cells = kernels.refine(group.cells, codes, n_codes, numbers, cells)
    return _Group(slice(group.trees.start, group.trees.stop + 1), cells, n_cells)


def _of_block(
    leaves: Leaves,
    weights: Array,
    other: InLanes,
    lane_weights: Array,
    is_square: bool,
    columns: Array,
    block: slice,
) -> Floats:
    """Return what some trees add to the product, with its columns as rows."""
    some, n = leaves.of_trees(block), leaves.n_rows
    weights = weights[leaves.offsets[block.start] :]
    if is_square:  # a later group of trees stands for its mirror image too
        lane_weights = lane_weights.copy()
        lane_weights[block.start // LANES + 1 :] *= 2
    n_slots, first_group = lane_weights.shape[1], block.start // LANES if is_square else 0
    out, members, lanes = np.zeros(columns.shape), np.empty(n, np.int64), other.codes[0].copy()
    for group in _groups(some, n_slots):
        bounds = np.zeros(group.n_cells + 1, np.int64)
        kernels.sort_by_cell(group.cells, bounds, members)
        offsets = some.offsets[group.trees.start : group.trees.stop + 1]
        slots = some.codes[group.trees].take(members[bounds[:-1]], axis=1).T + offsets[:-1]
        if group.n_trees == 1:
            add = partial(kernels.add_for_one_tree, bounds, weights[slots[:, 0]])
        else:
            own = (slots - offsets[0]).astype(np.uint32, order="C")
            of_slots = weights[offsets[0] : offsets[-1]]
            add = partial(kernels.add_for_several_trees, bounds, own, of_slots)
        values, sums = columns.take(members, axis=1), np.zeros(columns.shape)
        for codes, of_lanes in zip(
            other.codes[first_group:], lane_weights[first_group:], strict=True
        ):
            codes.take(members, axis=0, out=lanes, mode="clip")
            for v, total in zip(values, sums, strict=True):
                runtime.checkpoint()
                add(lanes, of_lanes, v, total)
        for total, of_members in zip(out, sums, strict=True):
            kernels.add_at(members, of_members, total)
    return out


def _by_lane(side: _Side) -> Floats:
    """Return the weights of the slots with a line for each group of lanes; 0 for the padding."""
    n_leaves = side.leaves.n_leaves
    padded = np.zeros((len(n_leaves) + -len(n_leaves) % LANES, n_leaves.max()))
    for t, count in enumerate(n_leaves):
        padded[t, :count] = side.weights[side.leaves.offsets[t] :][:count]
    by_code = padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1)
    return by_code.reshape(len(by_code), -1)

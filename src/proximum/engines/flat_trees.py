"""Binary trees packed for the compiled walker."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.engines.ensemble import code_dtype
from proximum.engines.structure import Branches
from proximum.kernels.walk import IN_FLIGHT, LEAF, node_dtype, pack_tree, walk
from proximum.types import Array, Codes, Floats

_WALKS_PER_TASK = 500_000
_ROWS_PER_TASK = 65_536


class Tree(NamedTuple):
    """One tree as arrays over its nodes, the root first. Leaves get their codes in node order.

    A row goes left if its value is at most the threshold. Bit 0 of `rule` sends NaN right. A NaN
    threshold marks a split on a factor, whose level k (1 to 62) goes right if bit k is set.
    """

    left: NDArray[np.int64]  # negative at a leaf
    right: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    rule: NDArray[Any]


class FlatTrees(runtime.Resident):
    """A copy of the splits of some trees, to be compared with data of the type `precision`.

    Nothing is checked here: links and features must be in range, and lead to leaves.
    """

    def __init__(self, trees: Sequence[Tree], precision: type[np.floating]) -> None:
        self.precision = precision
        self.n_leaves = np.array([(len(tree.left) + 1) // 2 for tree in trees], np.int64)
        self.starts = np.concatenate([[0], np.cumsum(self.n_leaves - 1)])
        self.nodes = np.zeros(self.starts[-1], node_dtype(precision))
        self.rules = np.zeros(self.starts[-1], trees[0].rule.dtype)
        # The node of the given tree that each leaf code stands for, one tree after another.
        self.leaf_starts = np.concatenate([[0], np.cumsum(self.n_leaves)])
        self.leaf_nodes = np.empty(self.leaf_starts[-1], np.uint32)
        groups = runtime.spans(len(trees), costs.NODES_PER_TASK / self.n_leaves.mean())
        with runtime.here():
            has_factors = list(runtime.each(self._pack, (trees,), groups, "Reading trees"))
        self.splits_factors = any(has_factors)

    def _pack(self, trees: Sequence[Tree], group: slice) -> bool:
        """Copy these trees, and tell whether any splits on a factor."""
        links = np.empty(2 * self.n_leaves[group].max(), np.uint32)
        starts = self.starts[group.start : group.stop + 1].tolist()
        leaf_starts = self.leaf_starts[group.start : group.stop + 1].tolist()
        for t, tree in enumerate(trees[group]):
            splits = slice(starts[t], starts[t + 1])
            leaf_nodes = self.leaf_nodes[leaf_starts[t] : leaf_starts[t + 1]]
            pack_tree(*tree, links, self.nodes[splits], self.rules[splits], leaf_nodes)
        packed = self.nodes[self.starts[group.start] : self.starts[group.stop]]
        return bool(np.isnan(packed["threshold"]).any())

    def leaves(self, X: NDArray[Any]) -> Codes:
        """The codes of the rows of a dense X, tree by row."""
        X = np.require(X, self.precision, ["C", "W", "A"])
        n_trees = len(self.n_leaves)
        plain = not (self.splits_factors or np.isnan(X).any())
        trees = runtime.spans(n_trees, _WALKS_PER_TASK / np.clip(len(X), 1, _ROWS_PER_TASK))
        parts = [(some, rows) for some in trees for rows in runtime.spans(len(X), _ROWS_PER_TASK)]
        out = np.empty((n_trees, len(X)), code_dtype(self.n_leaves))
        return runtime.fill(_walk_part, (self, X, plain), parts, out, "Finding leaves")

    def nodes_of(self, codes: Codes) -> Array:
        """The leaves with these codes, tree by row, as nodes of the trees that were given."""
        nodes: Array = self.leaf_nodes[self.leaf_starts[:-1, None] + codes]
        return nodes

    def branches(self) -> list[Branches]:
        """The shape of each tree. Its columns are the features of the trees that were given."""
        return [_branches(nodes) for nodes in np.split(self.nodes, self.starts[1:-1])]

    def split_points(self, most: int | None = None) -> dict[int, Floats]:
        """Each feature's distinct finite thresholds, sorted, among at `most` so many splits."""
        step = 1 if most is None else 1 + len(self.nodes) // most
        nodes = self.nodes[::step]
        finite = np.isfinite(nodes["threshold"])
        features, thresholds = nodes["feature"][finite], nodes["threshold"][finite]
        if not len(features):
            return {}
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(features.astype(np.min_scalar_type(features.max())), kind="stable")
        ends = np.cumsum(np.bincount(features))
        return {
            feature: np.unique(points).astype(np.float64)
            for feature, points in enumerate(np.split(thresholds[order], ends[:-1]))
            if len(points)
        }

    def fingerprint(self) -> str:
        """A digest of the splits."""
        digest = hashlib.sha256()
        for array in (self.starts, self.nodes, self.rules.astype(np.int64)):
            digest.update(array.data)
        return digest.hexdigest()


def _branches(splits: Array) -> Branches:
    """One packed tree with its splits first, in their order, and then its leaves by code."""
    n_splits = len(splits)
    parent = np.full(2 * n_splits + 1, -1, np.int32)
    for side in "left", "right":
        links = splits[side].astype(np.int64)
        children = np.where(links >= LEAF, links - LEAF + n_splits, links)
        parent[children] = np.arange(n_splits)
    column = np.full(len(parent), -1, np.int32)
    column[:n_splits] = splits["feature"]
    return Branches(parent, column, np.arange(n_splits, len(parent), dtype=np.int32))


def _walk_part(
    flat: FlatTrees, X: NDArray[Any], plain: bool, part: tuple[slice, slice], out: Codes
) -> None:
    """Write the codes of some rows in some trees. X is `plain` if no split needs its rule."""
    trees, rows = part
    starts = flat.starts[trees.start : trees.stop + 1]
    scratch = np.empty((3, IN_FLIGHT), np.uint32)
    codes = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    walk(X[rows], flat.nodes, None if plain else flat.rules, starts, scratch, codes)
    if codes is not out:
        out[...] = codes

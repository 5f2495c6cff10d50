"""Binary trees packed for the compiled walker."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.engines.ensemble import code_dtype
from proximum.kernels.walk import IN_FLIGHT, node_dtype, pack_tree, walk
from proximum.types import Codes

_NODES_PER_TASK = 100_000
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
        groups = runtime.spans(len(trees), _NODES_PER_TASK / self.n_leaves.mean())
        with runtime.here():
            self.splits_factors = any(
                [*runtime.each(self._pack, (trees,), groups, "Reading trees")]
            )

    def _pack(self, trees: Sequence[Tree], group: slice) -> bool:
        """Copy these trees, and tell whether any splits on a factor."""
        links = np.empty(2 * self.n_leaves[group].max(), np.uint32)
        for tree, start, stop in zip(
            trees[group], self.starts[group], self.starts[1:][group], strict=True
        ):
            pack_tree(*tree, links, self.nodes[start:stop], self.rules[start:stop])
        packed = self.nodes[self.starts[group.start] : self.starts[group.stop]]
        return bool(np.isnan(packed["threshold"]).any())

    def leaves(self, X: NDArray[Any]) -> Codes:
        """The codes of the rows of a dense X, tree by row."""
        X = np.require(X, self.precision, ["C", "W", "A"])
        n_trees, plain = len(self.n_leaves), not (self.splits_factors or np.isnan(X).any())
        trees = runtime.spans(n_trees, _WALKS_PER_TASK / np.clip(len(X), 1, _ROWS_PER_TASK))
        parts = [(some, rows) for some in trees for rows in runtime.spans(len(X), _ROWS_PER_TASK)]
        out = np.empty((n_trees, len(X)), code_dtype(self.n_leaves))
        return runtime.fill(_walk_part, (self, X, plain), parts, out, "Finding leaves")

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.starts, self.nodes, self.rules.astype(np.int64)):
            digest.update(array.data)
        return digest.hexdigest()


def _walk_part(
    flat: FlatTrees, X: NDArray[Any], plain: bool, part: tuple[slice, slice], out: Codes
) -> None:
    trees, rows = part
    starts = flat.starts[trees.start : trees.stop + 1]
    scratch = np.empty((3, IN_FLIGHT), np.uint32)
    codes = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    walk(X[rows], flat.nodes, None if plain else flat.rules, starts, scratch, codes)
    if codes is not out:
        out[...] = codes

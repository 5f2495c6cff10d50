"""The trees behind a proximity: their splits, their outputs and the rows in each leaf."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.core.proximity import Proximity
from proximum.engines import code_dtype
from proximum.engines.structure import Branches, Category, Outputs, Structure
from proximum.forms.leaves import Leaves
from proximum.forms.merges import Merges
from proximum.kernels import nodes
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Ints

COARSE_LEAVES = 16


class Tree(NamedTuple):
    """One tree, as the kernels of `kernels.nodes` take it."""

    branches: Branches
    slots: slice  # where its leaves stand in an array by slot
    merged: Ints
    values: Floats


@dataclass(frozen=True)
class ModelTrees:
    """The model's own trees, with `merges` if the proximity's are pruned."""

    structure: Structure
    outputs: Outputs | None
    leaves: Leaves
    sizes: Array  # by slot: the rows of `leaves` and any that were added
    merges: Merges | None
    weights: Floats  # each tree's share of the proximity

    @property
    def columns(self) -> Sequence[Hashable]:
        return self.structure.columns

    def tree(self, t: int) -> Tree:
        """Tree t."""
        n_leaves, start = int(self.leaves.n_leaves[t]), int(self.leaves.offsets[t])
        slots = slice(start, start + n_leaves)
        merged = np.arange(n_leaves) if self.merges is None else self.merges.lookup[slots]
        values = np.empty((n_leaves, 0)) if self.outputs is None else self.outputs.values[t]
        values = np.require(values, np.float64, ["C", "W"])
        return Tree(self.structure.trees[t], slots, merged.astype(np.int64), values)

    def spans(self) -> list[slice]:
        """The trees, cut into tasks by their number of nodes."""
        return runtime.spans(
            self.leaves.n_trees, costs.NODES_PER_TASK / (2 * self.leaves.n_leaves.mean())
        )

    def with_rows(self, new: Leaves) -> "ModelTrees":
        """The same trees, whose leaves count these rows too."""
        return replace(self, sizes=self.sizes + new.sizes)

    def pruned(self, most_leaves: int) -> "ModelTrees":
        """The same trees, each merged into at most this many leaves that hold rows."""
        with runtime.here():
            parts = runtime.each(_prune, (self, most_leaves), self.spans(), "Pruning trees")
            by_tree = [codes for part in parts for codes in part]
        n_leaves = np.array([codes.max() + 1 for codes in by_tree], np.int64)
        with_absent = [np.append(codes, n) for codes, n in zip(by_tree, n_leaves, strict=True)]
        lookup = np.concatenate(with_absent).astype(code_dtype(n_leaves))
        return replace(self, merges=Merges(lookup, n_leaves))

    def merged(self, leaves: Leaves) -> Leaves:
        """Leaves of the model's own trees, as leaves of these."""
        return leaves if self.merges is None else self.merges.apply(leaves)


def trees_of(prox: Proximity, call: str) -> ModelTrees:
    """The trees of a proximity, or a refusal that names the call and what it lacks."""
    if prox._ensemble is None:
        raise ValueRefusal(
            f"{call}() needs the model's trees, which this proximity does not hold.",
            "Build it with as_proximity(model, X), or attach the model with "
            "load(path, model=model).",
            code="no_trees",
        )
    weights = prox._form.weights_of_trees()
    if prox._model_leaves is None or weights is None:
        raise ValueRefusal(
            f"{call}() needs the leaves of the rows, which this proximity no longer holds.",
            "Use the one that as_proximity(model, X) returns.",
            code="no_trees",
        )
    if (structure := prox._ensemble.structure()) is None:
        raise ValueRefusal(
            f"{call}() needs the splits of the trees, which the engine {prox.engine} lacks.",
            "Give its Ensemble a structure() method.",
            code="no_trees",
        )
    if prox._columns is not None:
        made_up = structure.columns[len(prox._columns) :]
        structure = structure._replace(columns=[*prox._columns, *made_up])
    leaves = prox._model_leaves
    return ModelTrees(
        structure, prox._ensemble.outputs(), leaves, leaves.sizes, prox._merges, weights
    )


def trees_if_any(prox: Proximity) -> ModelTrees | None:
    """The trees of a proximity, or None for a call that can do without."""
    try:
        return trees_of(prox, "")
    except ValueRefusal as refusal:
        if refusal.code != "no_trees":
            raise
        return None


def own_columns_of(prox: Proximity, X: Any) -> Any:
    """The model's columns of X, in the order of its trees' columns; X without the model."""
    return X if prox._ensemble is None else prox._ensemble.own_columns(X)


def categories_of(prox: Proximity) -> dict[int, Category]:
    """The columns of X that the model reads as labels, by position; none without the model."""
    return {} if prox._ensemble is None else prox._ensemble.categories()


def require_splits(trees: ModelTrees, call: str) -> None:
    """Refuse trees that put all the rows in one leaf."""
    _require_parted(trees.leaves, trees.sizes, call)


def require_varying_model(prox: Proximity, call: str, new: Leaves | None = None) -> None:
    """The same for a call that needs no splits, over the rows of `prox` and any `new` ones."""
    if (leaves := prox._model_leaves) is not None:
        _require_parted(leaves, leaves.sizes if new is None else leaves.sizes + new.sizes, call)


def _require_parted(leaves: Leaves, sizes: Array, call: str) -> None:
    n_rows = sizes[: leaves.offsets[1]].sum()
    if np.count_nonzero(sizes == n_rows) == leaves.n_trees:
        raise ValueRefusal(
            f"{call}() has nothing to go on: the model is constant on these rows, as no tree "
            "separates any of them.",
            "Grow deeper trees, or give other rows.",
            code="constant",
        )


def _prune(trees: ModelTrees, most_leaves: int, span: slice) -> list[Ints]:
    found = []
    for t in range(span.start, span.stop):
        branches, slots, merged, values = trees.tree(t)
        sizes = trees.sizes[slots]
        found.append(
            nodes.prune(branches.parent, branches.leaf_nodes, merged, sizes, values, most_leaves)
        )
    return found

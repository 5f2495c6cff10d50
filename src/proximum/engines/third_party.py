"""Check what another author's engine returns, since the kernels trust their input."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.structure import (
    Branches,
    Category,
    LeafRecord,
    Outputs,
    Structure,
    column_labels,
)
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Codes, Floats, Link

_MOST = 2**31  # leaves in a tree, or draws of a row


class Checked(Ensemble):
    """An ensemble whose answers have the shapes, ranges and types that `Ensemble` promises."""

    def __init__(self, inner: Ensemble) -> None:
        self.inner = inner
        self.name = str(inner.name)
        self.independent = bool(inner.independent)
        names = inner.feature_names
        self.feature_names = None if names is None else [str(name) for name in names]
        self.n_features = inner.n_features if names is None else len(names)
        n_leaves = np.asarray(getattr(inner, "n_leaves", ()))
        if n_leaves.ndim != 1 or not n_leaves.size:
            raise self._broken("n_leaves", "a list with a number for each tree")
        self.n_leaves = self._whole("n_leaves", n_leaves, n_leaves.shape, 1).astype(np.int64)

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        shape = (len(self.n_leaves), X.shape[0])
        codes = self._whole("leaves", self.inner.leaves(X), shape, 0)
        if (beyond := np.flatnonzero(codes.max(axis=1) >= self.n_leaves)).size:
            tree = beyond[0]
            raise self._broken(
                "leaves", f"below n_leaves, which is {self.n_leaves[tree]} for tree {tree}"
            )
        return np.array(codes, code_dtype(self.n_leaves), order="C")

    def fingerprint(self) -> str:
        return str(self.inner.fingerprint())

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        bags = self.inner.bags(leaves, check_rows=check_rows)
        bags = self._whole("bags", bags, leaves.shape, 0)
        return np.array(bags, np.min_scalar_type(int(bags.max())), order="C")

    def training_weights(
        self, leaves: Codes, bags: NDArray[Any], sample_weight: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        weights = self.inner.training_weights(leaves, bags, sample_weight)
        if weights is bags:
            return bags
        weights = self._finite("training_weights", weights, leaves.shape)
        if weights.min() < 0 or weights[bags == 0].any():
            raise self._broken("training_weights", "0 out of bag and nowhere negative")
        return np.array(weights, np.float64, order="C")

    def leaf_values(self) -> list[NDArray[np.float64]]:
        return self._for_each_tree("leaf_values", self.inner.leaf_values())

    def values_digest(self) -> str | None:
        own = self.inner.values_digest()
        if own is not None:
            return str(own)
        try:
            values = self.inner.leaf_values()
        except ValueError:  # how an engine says that it has none
            return None
        return digest([np.asarray(tree) for tree in values])

    def structure(self) -> Structure | None:
        structure = self.inner.structure()
        if structure is None:
            return None
        columns, trees = list(structure.columns), list(structure.trees)
        of_x = column_labels(self.feature_names, self.n_features)
        if columns[: len(of_x)] != of_x:
            raise self._broken("structure", "one whose columns start with those of X, in order")
        if len(trees) != len(self.n_leaves):
            raise self._broken("structure", "one with branches for each tree")
        sizes = self.n_leaves.tolist()
        checked = [self._branches(t, n, len(columns)) for t, n in zip(trees, sizes, strict=True)]
        return Structure(columns, checked)

    def outputs(self) -> Outputs | None:
        outputs = self.inner.outputs()
        if outputs is None:
            return None
        n_outputs = np.size(outputs.base)
        base = self._finite("outputs", outputs.base, (n_outputs,)).astype(np.float64)
        values = self._for_each_tree("outputs", outputs.values)
        first = self._whole("outputs", outputs.first, self.n_leaves.shape, 0).astype(np.int64)
        if (first + [tree.shape[1] for tree in values] > n_outputs).any() or not n_outputs:
            raise self._broken("outputs", "such that trees add only to outputs that have a base")
        if outputs.link not in get_args(Link):
            raise self._broken("outputs", f"linked by one of {get_args(Link)}")
        classes = None if outputs.classes is None else list(outputs.classes)
        if classes is not None and len(classes) != n_outputs:
            raise self._broken("outputs", "given one class for each output, or none")
        return Outputs(values, first.tolist(), base, outputs.link, classes)

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        records = []
        given = self.inner.leaf_records(n_trees)
        for (sizes, values), n_leaves in zip(given, self.n_leaves[:n_trees].tolist(), strict=False):
            if sizes is not None:
                sizes = self._finite("leaf_records", sizes, (n_leaves,)).astype(np.float64)
            if values is not None:
                values = self._by_leaf("leaf_records", values, n_leaves)
            records.append(LeafRecord(sizes, values))
        return records

    def categories(self) -> dict[int, Category]:
        categories = {}
        for column, (labels, needs_dtype) in self.inner.categories().items():
            category = Category(None if labels is None else list(labels), bool(needs_dtype))
            categories[self._position("categories", column)] = category
        return categories

    def split_points(self) -> dict[int, Floats]:
        split_points = {}
        for column, given in self.inner.split_points().items():
            points = self._finite("split_points", given, (np.size(given),)).astype(np.float64)
            split_points[self._position("split_points", column)] = np.unique(points)
        return split_points

    def stored_matrix(self, kind: str) -> NDArray[np.float64]:
        matrix = np.array(self.inner.stored_matrix(kind), np.float64, order="C")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise self._broken("stored_matrix", f"square, not of shape {matrix.shape}")
        return matrix

    def _branches(self, tree: Branches, n_leaves: int, n_columns: int) -> Branches:
        """A copy of one tree's branches, which must be binary, with a leaf for each code."""
        n_nodes = max(np.size(tree.parent), 1)
        parent = self._whole("structure", tree.parent, (n_nodes,), -1).astype(np.int64)
        column = self._whole("structure", tree.column, (n_nodes,), -1).astype(np.int64)
        leaf_nodes = self._whole("structure", tree.leaf_nodes, (n_leaves,), 0).astype(np.int64)
        if (parent[1:] < 0).any() or (parent >= np.arange(n_nodes)).any():
            raise self._broken("structure", "trees with the root first and parents before children")
        n_children = np.bincount(parent[1:], minlength=n_nodes)
        if (n_children != np.where(column < 0, 0, 2)).any() or column.max() >= n_columns:
            raise self._broken("structure", "trees whose splits have two children and a column")
        is_leaf = np.isin(leaf_nodes, np.flatnonzero(column < 0))
        if not is_leaf.all() or len(np.unique(leaf_nodes)) < n_leaves:
            raise self._broken("structure", "trees with a leaf of its own for each code")
        return Branches(
            parent.astype(np.int32), column.astype(np.int32), leaf_nodes.astype(np.int32)
        )

    def _for_each_tree(self, what: str, given: Any) -> list[Floats]:
        """Copies of some arrays, which must be one of leaves by outputs for each tree."""
        trees = list(given)
        if len(trees) != len(self.n_leaves):
            raise self._broken(what, "one array of leaves by outputs for each tree")
        sizes = self.n_leaves.tolist()
        return [self._by_leaf(what, tree, n) for tree, n in zip(trees, sizes, strict=True)]

    def _by_leaf(self, what: str, given: Any, n_leaves: int) -> Floats:
        """A copy of one tree's array of leaves by outputs."""
        if np.ndim(given) != 2:
            raise self._broken(what, "one array of leaves by outputs for each tree")
        array = self._finite(what, given, (n_leaves, np.shape(given)[1]))
        return np.array(array, np.float64, order="C")

    def _position(self, what: str, column: Any) -> int:
        """A key that must be the position of a column of X."""
        n_columns = _MOST if self.n_features is None else self.n_features
        if not isinstance(column, int | np.integer) or not 0 <= column < n_columns:
            raise self._broken(what, f"keyed by the positions of columns of X, not by {column!r}")
        return int(column)

    def _finite(self, what: str, given: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """An answer as an array, which must hold finite numbers in this shape."""
        array = np.asarray(given)
        if array.shape != shape:
            raise self._broken(what, f"of shape {shape}, not {array.shape}")
        if array.dtype.kind not in "buif" or not np.isfinite(array).all():
            raise self._broken(what, "finite numbers")
        return array

    def _whole(self, what: str, given: Any, shape: tuple[int, ...], low: int) -> NDArray[Any]:
        """An answer as an array, which must hold whole numbers from `low` up in this shape."""
        array = self._finite(what, given, shape)
        fractional = array.dtype.kind == "f" and (array % 1).any()
        if fractional or int(array.min()) < low or int(array.max()) > _MOST:
            raise self._broken(what, f"whole numbers from {low} to {_MOST:,}")
        return array

    def _broken(self, what: str, rule: str) -> ValueRefusal:
        """The refusal of a member whose answer breaks a rule."""
        return ValueRefusal(f"The `{what}` of the engine {self.name} must be {rule}.")

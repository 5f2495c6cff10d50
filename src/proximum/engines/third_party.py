"""Check what another author's engine returns, since the kernels trust their input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.columns import check_columns
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.types import Codes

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

    def bags(self, leaves: Codes, *, check_rows: bool) -> NDArray[np.unsignedinteger[Any]]:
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
        values = [np.asarray(tree) for tree in self.inner.leaf_values()]
        if len(values) != len(self.n_leaves) or any(tree.ndim != 2 for tree in values):
            raise self._broken("leaf_values", "one array of leaves by outputs for each tree")
        return [
            self._finite("leaf_values", tree, (n, tree.shape[1])).astype(np.float64)
            for tree, n in zip(values, self.n_leaves.tolist(), strict=True)
        ]

    def stored_matrix(self, kind: str) -> NDArray[np.float64]:
        matrix = np.array(self.inner.stored_matrix(kind), np.float64, order="C")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise self._broken("stored_matrix", f"square, not of shape {matrix.shape}")
        return matrix

    def _finite(self, what: str, given: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        array = np.asarray(given)
        if array.shape != shape:
            raise self._broken(what, f"of shape {shape}, not {array.shape}")
        if array.dtype.kind not in "buif" or not np.isfinite(array).all():
            raise self._broken(what, "finite numbers")
        return array

    def _whole(self, what: str, given: Any, shape: tuple[int, ...], low: int) -> NDArray[Any]:
        array = self._finite(what, given, shape)
        fractional = array.dtype.kind == "f" and (array % 1).any()
        if fractional or int(array.min()) < low or int(array.max()) > _MOST:
            raise self._broken(what, f"whole numbers from {low} to {_MOST:,}")
        return array

    def _broken(self, what: str, rule: str) -> ValueError:
        return ValueError(f"The `{what}` of the engine {self.name} must be {rule}.")

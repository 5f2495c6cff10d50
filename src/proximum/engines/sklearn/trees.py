"""Trees in scikit-learn's own format, which its relatives use too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from proximum import costs
from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.ensemble import Ensemble
from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.registry import fitted
from proximum.engines.tables import as_floats, is_sparse, leaves_by_rows
from proximum.types import Codes

_CELLS_AT_ONCE = 2**24  # up to here X is converted whole, and the threads share out the trees


class Walked(Ensemble):
    """An estimator whose trees go through the compiled walker."""

    def __init__(self, model: Any, flat: FlatTrees) -> None:
        self.name = type(model).__name__
        self.feature_names, self.n_features = fitted_columns(model)
        self.flat, self.n_leaves = flat, flat.n_leaves
        if flat.nodes["feature"].max(initial=0) >= model.n_features_in_:
            raise ValueError(
                f"Some trees of this {self.name} split on columns that it no longer has, as after "
                "a warm start on fewer columns. Refit it from scratch."
            )

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        if X.shape[0] * X.shape[1] <= _CELLS_AT_ONCE:
            return self._walk(X)
        return leaves_by_rows(Walked._walk, self, X, costs.CELLS_PER_TASK / max(X.shape[1], 32))

    def fingerprint(self) -> str:
        return self.flat.fingerprint()

    def _walk(self, X: Any) -> Codes:
        return self.flat.leaves(self._numbers(X))

    def _numbers(self, X: Any) -> NDArray[Any]:
        return as_floats(X, self.flat.precision)


class SklearnTrees(Walked):
    """The `members` of a model, each fitted on all the columns or on its own `features`.

    It keeps their `tree_` objects, which a refit replaces and never changes.
    """

    def __init__(
        self, model: Any, members: Sequence[Any], features: Sequence[NDArray[Any]] | None = None
    ) -> None:
        self.trees = [member.tree_ for member in members]
        self.allows_nan = get_tags(members[0]).input_tags.allow_nan
        columns = [None] * len(members) if features is None else features
        super().__init__(model, FlatTrees(list(map(_splits, self.trees, columns)), np.float32))

    def _numbers(self, X: Any) -> NDArray[Any]:
        values = super()._numbers(X)
        if np.isfinite(values).all():
            return values
        if np.isinf(values).any():
            raise ValueError(
                f"X holds infinity or a number too large for float32, which {self.name} does not "
                "accept. Clip or remove those values."
            )
        if is_sparse(X) or not self.allows_nan:
            raise ValueError(
                f"X holds NaN, which {self.name} does not accept"
                f"{' in a sparse matrix' if self.allows_nan else ''}. Impute those values."
            )
        return values


def single_tree(model: Any) -> Ensemble:
    fitted(model, "tree_")
    return SklearnTrees(model, [model])


def at_leaves(tree: Any, field: str) -> NDArray[Any]:
    """A field of a `tree_`, in the order of the leaf codes."""
    values: NDArray[Any] = getattr(tree, field)[tree.children_left < 0]
    return values


def _splits(tree: Any, columns: NDArray[Any] | None) -> Tree:
    feature = tree.feature if columns is None else columns[tree.feature.clip(0)]
    nan_goes_right = (tree.missing_go_to_left == 0).view(np.uint8)
    return Tree(tree.children_left, tree.children_right, feature, tree.threshold, nan_goes_right)

"""Several models side by side, as one ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.registry import ensemble_of
from proximum.engines.sklearn.pipelines import steps_of
from proximum.engines.sklearn.trees import SklearnTrees
from proximum.engines.tables import is_frame
from proximum.types import Codes


class Committee(Ensemble):
    """The trees of all `members` of a model. With `features`, each sees only its own columns."""

    def __init__(
        self, model: Any, members: Sequence[Any], features: Sequence[NDArray[Any]] | None = None
    ) -> None:
        self.name = type(model).__name__
        self.feature_names, self.n_features = fitted_columns(model)
        self.members = [ensemble_of(member) for member in members]
        self.features = None if features is None else [columns.copy() for columns in features]
        self.n_leaves = np.concatenate([member.n_leaves for member in self.members])

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        if self.features is not None and is_frame(X):
            X = X.to_numpy()  # as Bagging does before it picks columns
        out = np.empty((len(self.n_leaves), X.shape[0]), code_dtype(self.n_leaves))
        first = 0
        for m, member in enumerate(self.members):
            codes = member.leaves(X if self.features is None else X[:, self.features[m]])
            out[first : first + len(codes)] = codes
            first += len(codes)
        return out

    def fingerprint(self) -> str:
        return digest([member.fingerprint() for member in self.members], self.features)


def trees_of(
    model: Any, members: Sequence[Any], features: Sequence[NDArray[Any]] | None = None
) -> Ensemble:
    """The members as one set of flat trees if no more than a sampler precedes each tree."""
    chains = [steps_of(member, samplers=False) for member in members]
    if all(len(steps) == 1 and hasattr(steps[0], "tree_") for steps in chains):
        return SklearnTrees(model, [steps[0] for steps in chains], features)
    return Committee(model, members, features)

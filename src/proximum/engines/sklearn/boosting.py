"""scikit-learn's GradientBoosting and AdaBoost, and their relatives in other libraries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn.several_models import Committee
from proximum.engines.sklearn.trees import SklearnTrees, at_leaves


class Boosted(SklearnTrees):
    """Trees whose values, each times its own `scale`, add up to the prediction."""

    def __init__(self, model: Any, members: Sequence[Any], scales: NDArray[np.float64]) -> None:
        super().__init__(model, members)
        self.allows_nan = get_tags(model).input_tags.allow_nan
        self.scales, self.votes = scales, is_classifier(members[0])

    def leaf_values(self) -> list[NDArray[np.float64]]:
        values = [at_leaves(tree, "value")[:, 0] for tree in self.trees]
        if self.votes:
            values = [_votes(shares) for shares in values]
        return [scale * tree for scale, tree in zip(self.scales, values, strict=True)]


def gradient_boosting(model: Any) -> Ensemble:
    members = fitted(model, "estimators_").ravel()
    scales = np.full(len(members), float(model.learning_rate))
    if hasattr(model, "_scale"):  # scikit-survival's dropout
        scales *= model._scale[: len(members)]
    return Boosted(model, list(members), scales)


def adaboost(model: Any) -> Ensemble:
    members = fitted(model, "estimators_")
    if not hasattr(members[0], "tree_"):
        return Committee(model, members)
    weights = model.estimator_weights_[: len(members)]  # it lists the rounds that never ran too
    return Boosted(model, members, weights / weights.sum())


def _votes(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """AdaBoost's vote of each leaf: 1 for its class, and -1 shared among the others."""
    n_classes = shares.shape[1]
    chosen = shares.argmax(axis=1)[:, None] == np.arange(n_classes)
    return np.where(chosen, 1, -1 / max(n_classes - 1, 1))

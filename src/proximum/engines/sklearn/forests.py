"""scikit-learn's forests and Bagging models, and those of other libraries that build on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proximum.engines.delegate import WithoutBags
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn.bagged_trees import Bagged
from proximum.engines.sklearn.draws import BaggingDraws, ForestDraws
from proximum.engines.sklearn.several_models import AveragedModels
from proximum.engines.sklearn.steps import is_sampler, steps_of
from proximum.engines.sklearn.trees import Averaged, SklearnTrees, WithoutMeans, at_leaves
from proximum.engines.structure import Outputs
from proximum.types import Array, Floats


class Isolating(WithoutMeans):
    """The trees of an IsolationForest. Its output is the logarithm of ``-score_samples``."""

    def __init__(self, model: Any, members: Sequence[Any], features: Sequence[Array]) -> None:
        super().__init__(model, members, features)
        self.n_draws = model.max_samples_

    def outputs(self) -> Outputs | None:
        if self.n_draws < 2:
            return None
        scale = -np.log(2) / (len(self.trees) * _expected_depth(np.array(self.n_draws)))
        values = []
        for tree in self.trees:
            depths = tree.compute_node_depths()[tree.children_left < 0] - 1
            values.append(scale * (depths + _expected_depth(at_leaves(tree, "n_node_samples"))))
        return Outputs([tree[:, None] for tree in values], [0] * len(values), np.zeros(1), "log")


def forest(model: Any, kind: type[SklearnTrees] = Averaged) -> Ensemble:
    """The ensemble of a forest, whose trees make a prediction as `kind` says."""
    members = fitted(model, "estimators_")
    inner = kind(model, members)
    inner.independent = True
    inner.check_apply(model)
    return Bagged(inner, inner.trees, ForestDraws(model, members), model.class_weight)


def forest_without_means(model: Any) -> Ensemble:
    """The ensemble of a forest of random trees or of survival trees."""
    return forest(model, WithoutMeans)


def quantile_forest(model: Any) -> Ensemble:
    """The ensemble of a forest that predicts quantiles, which no sum of leaves gives."""
    return forest(model, SklearnTrees)


def isolation_forest(model: Any) -> Ensemble:
    """The ensemble of an IsolationForest."""
    members = fitted(model, "estimators_")
    inner = Isolating(model, members, model.estimators_features_)
    inner.independent = True
    return Bagged(inner, inner.trees, BaggingDraws(model, members), None)


def bagging(model: Any) -> Ensemble:
    """The ensemble of a Bagging model, whose members may be trees or any other model we know."""
    members = fitted(model, "estimators_")
    chains = [steps_of(member, samplers=False) for member in members]
    last = [steps[-1] for steps in chains]
    ends_in_trees = all(hasattr(step, "tree_") for step in last)
    inner: Ensemble
    if ends_in_trees and all(len(steps) == 1 for steps in chains):
        inner = Averaged(model, last, model.estimators_features_)
    else:
        inner = AveragedModels(model, members, model.estimators_features_)
    if not ends_in_trees:
        return WithoutBags(inner, "its members are not single trees", "Bag single trees")
    inner.independent = True
    if any(map(is_sampler, steps_of(members[0]))):
        remedy = "Fit a BalancedRandomForestClassifier"
        return WithoutBags(inner, "each member resampled its bag", remedy)
    class_weight = getattr(last[0], "class_weight", None)
    return Bagged(inner, [step.tree_ for step in last], BaggingDraws(model, last), class_weight)


def _expected_depth(sizes: Array) -> Floats:
    """The mean number of random splits that isolate a row among so many, as the model has it."""
    many = np.maximum(sizes, 3)
    depths = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(sizes > 2, depths, sizes - 1)

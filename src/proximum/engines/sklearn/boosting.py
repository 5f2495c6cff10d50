"""scikit-learn's GradientBoosting and AdaBoost, and their relatives in other libraries."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn import private
from proximum.engines.sklearn.several_models import SeveralModels
from proximum.engines.sklearn.trees import SklearnTrees, at_leaves, output_classes
from proximum.engines.structure import Outputs
from proximum.types import Floats, Link

# scikit-learn's links: ours, and what the margin must be multiplied by to fit it.
_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1),
    "LogLink": ("log", 1),
    "LogitLink": ("logit", 1),
    "HalfLogitLink": ("logit", 2),
    "MultinomialLogit": ("softmax", 1),
}
_SURVIVAL_LINKS: dict[str, Link] = {"coxph": "identity", "squared": "log", "ipcwls": "log"}


class Boosted(SklearnTrees):
    """Trees whose values, each times its own `scale`, are their part in the prediction."""

    def __init__(self, model: Any, members: Sequence[Any], scales: Floats) -> None:
        super().__init__(model, members)
        self.allows_nan = get_tags(model).input_tags.allow_nan
        self.scales = scales

    def leaf_values(self) -> list[Floats]:
        return [
            scale * at_leaves(tree, "value")[:, 0]
            for scale, tree in zip(self.scales, self.trees, strict=True)
        ]

    def values_digest(self) -> str:
        return digest(super().values_digest(), self.scales)


class GradientBoosted(Boosted):
    """A GradientBoosting model, whose trees add to the margin of its `init`."""

    def __init__(self, model: Any) -> None:
        members = list(fitted(model, "estimators_").ravel())
        scales = np.full(len(members), float(model.learning_rate))
        if (dropout := private.dropout_scales(model)) is not None:
            scales *= dropout[: len(members)]
        super().__init__(model, members, scales)
        self.model = None
        if _is_constant(model.init_):
            self.model = copy(model)
            self.model.init_ = copy(model.init_)  # a refit reuses the user's own

    def outputs(self) -> Outputs | None:
        if self.model is None:
            return None
        base = private.initial_margin(self.model)
        return boosted_outputs(self.model, self.leaf_values(), base)


class Voting(Boosted):
    """An AdaBoost classifier, whose trees each vote for one class."""

    def leaf_values(self) -> list[Floats]:
        """Each tree's weight for the class of a leaf, and minus that shared among the others."""
        assert self.classes is not None
        against = -1 / max(len(self.classes) - 1, 1)
        values = []
        for scale, member in zip(self.scales, self.members, strict=True):
            chosen = member.classes_[at_leaves(member.tree_, "value")[:, 0].argmax(axis=1)]
            values.append(scale * np.where(chosen[:, None] == self.classes, 1, against))
        return values

    def outputs(self) -> Outputs | None:
        votes = self.leaf_values()
        n_classes = votes[0].shape[1]
        if n_classes == 1:
            return None
        if n_classes == 2:
            values = [2 * tree[:, 1:] for tree in votes]
        else:
            values = [tree / (n_classes - 1) for tree in votes]  # as predict_proba scales them
        return Outputs(
            values=values,
            first=[0] * len(values),
            base=np.zeros(values[0].shape[1]),
            link="logit" if n_classes == 2 else "softmax",
            classes=output_classes(self.classes),
        )


def adaboost(model: Any) -> Ensemble:
    """The ensemble of an AdaBoost model. A regressor predicts a median, so it has no outputs."""
    members = fitted(model, "estimators_")
    if not hasattr(members[0], "tree_"):
        return SeveralModels(model, members)
    weights = model.estimator_weights_[: len(members)]  # it lists the rounds that never ran too
    kind = Voting if hasattr(model, "classes_") else Boosted
    return kind(model, members, weights / weights.sum())


def boosted_outputs(model: Any, values: list[Floats], base: Floats) -> Outputs:
    """The outputs of gradient boosting, in which the trees of a round take the classes in turn."""
    link: Link
    if isinstance(model.loss, str) and model.loss in _SURVIVAL_LINKS:
        link, factor = _SURVIVAL_LINKS[model.loss], 1.0
    else:
        link, factor = _LINKS.get(private.link_name(model), ("unknown", 1))
    return Outputs(
        values=[factor * tree for tree in values],
        first=[t % len(base) for t in range(len(values))],
        base=factor * base,
        link=link,
        classes=output_classes(getattr(model, "classes_", None)),
    )


def _is_constant(init: Any) -> bool:
    """Whether the `init_` of a GradientBoosting model gives every row the same margin."""
    if isinstance(init, DummyClassifier):
        return bool(init.strategy != "stratified")
    return isinstance(init, DummyRegressor | str)

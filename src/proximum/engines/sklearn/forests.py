"""scikit-learn's forests and Bagging models, and those of other libraries that build on them."""

from typing import Any

from proximum.engines.delegate import WithoutBags
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn.bagged_trees import Bagged
from proximum.engines.sklearn.draws import Draws
from proximum.engines.sklearn.pipelines import is_sampler, steps_of
from proximum.engines.sklearn.several_models import trees_of
from proximum.engines.sklearn.trees import SklearnTrees

_NO_BOOTSTRAP = "every tree saw every row. Refit it with bootstrap=True"


def forest(model: Any) -> Ensemble:
    members = fitted(model, "estimators_")
    inner = SklearnTrees(model, members)
    inner.independent = True
    if model._n_samples_bootstrap is None:  # unlike `bootstrap`, set_params cannot change it
        settable = "bootstrap" in model.get_params(deep=False)
        reason = _NO_BOOTSTRAP if settable else "every tree saw every row. Fit a random forest"
        return WithoutBags(inner, reason)
    draws = Draws(model, [member.random_state for member in members])
    draws.shell.bootstrap = True
    return Bagged(inner, inner.trees, draws, model.class_weight)


def bagging(model: Any) -> Ensemble:
    members = fitted(model, "estimators_")
    inner = trees_of(model, members, model.estimators_features_)
    last = [steps_of(member)[-1] for member in members]
    if not all(hasattr(step, "tree_") for step in last):
        return WithoutBags(inner, "its members are not single trees. Bag single trees")
    inner.independent = True
    if any(map(is_sampler, steps_of(members[0]))):
        return WithoutBags(
            inner,
            "each member resampled its bag. Fit a BalancedRandomForestClassifier",
        )
    if len(model._seeds) != len(members):
        return WithoutBags(inner, "a warm start lost the earlier bags. Refit it from scratch")
    if not model.bootstrap and model._max_samples == model._n_samples:
        return WithoutBags(inner, _NO_BOOTSTRAP)
    draws = Draws(model, list(model._seeds))
    class_weight = getattr(last[0], "class_weight", None)
    return Bagged(inner, [step.tree_ for step in last], draws, class_weight)

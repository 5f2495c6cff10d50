"""Find the adapter for a model."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from proximum.engines.ensemble import Ensemble
from proximum.engines.third_party import Checked
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Model

Adapter = Callable[[Any], Any]

# Classes are named, not imported: a library is loaded only once one of its models has arrived.
_BUILT_IN = {
    "sklearn.BaseDecisionTree": "sklearn.trees.single_tree",
    "sklearn.BaseForest": "sklearn.forests.forest",
    "sklearn.RandomTreesEmbedding": "sklearn.forests.forest_without_means",
    "sklearn.IsolationForest": "sklearn.forests.isolation_forest",
    "sklearn.BaseBagging": "sklearn.forests.bagging",
    "sklearn.BaseGradientBoosting": "sklearn.boosting.GradientBoosted",
    "sklearn.BaseWeightBoosting": "sklearn.boosting.adaboost",
    "sklearn.BaseHistGradientBoosting": "sklearn.hist_boosting.hist_boosting",
    "sklearn.Pipeline": "sklearn.pipelines.pipeline",
    "sklearn.BaseSearchCV": "sklearn.wrappers.search",
    "sklearn.TransformedTargetRegressor": "sklearn.wrappers.transformed_target",
    "sklearn.FrozenEstimator": "sklearn.wrappers.frozen",
    "sklearn.CalibratedClassifierCV": "sklearn.wrappers.calibrated",
    "sksurv.SurvivalTree": "sklearn.trees.survival_tree",
    "sksurv.RandomSurvivalForest": "sklearn.forests.forest_without_means",
    "sksurv.ExtraSurvivalTrees": "sklearn.forests.forest_without_means",
    "quantile_forest.BaseForestQuantileRegressor": "sklearn.forests.quantile_forest",
    "imblearn.BalancedRandomForestClassifier": "sklearn.imblearn.balanced_forest",
    "xgboost.XGBModel": "xgboost.from_estimator",
    "xgboost.Booster": "xgboost.XGBoost",
    "lightgbm.LGBMModel": "lightgbm.from_estimator",
    "lightgbm.Booster": "lightgbm.LightGBM",
    "catboost.CatBoost": "catboost.CatBoost",
    "onnx.ModelProto": "onnx.graph.from_graph",
}
registered: dict[type, Adapter] = {}


def ensemble_of(model: Model) -> Ensemble:
    """The trees of a fitted model, as they are now."""
    if isinstance(model, Ensemble):
        return model if _is_ours(type(model)) else Checked(model)
    adapted = _adapter_for(model)(model)
    if adapted is None or adapted is model:
        returned = "None" if adapted is None else "the model itself"
        raise TypeRefusal(
            f"The adapter for {type(model).__name__} returned {returned}.",
            "It must return an Ensemble.",
        )
    return ensemble_of(adapted)


def fitted(model: Any, attribute: str) -> Any:
    """An attribute that the model has only once it is fitted."""
    if not hasattr(model, attribute):
        raise not_fitted(model)
    return getattr(model, attribute)


def not_fitted(model: Any) -> ValueRefusal:
    """The refusal of a model that has not been fitted."""
    return ValueRefusal(f"This {type(model).__name__} is not fitted.", "Call its fit method first.")


def _is_ours(kind: type) -> bool:
    """Whether proximum itself defines this class, whose answers then need no check."""
    home = kind.__module__
    return (
        home.startswith("proximum.") and getattr(import_module(home), kind.__name__, None) is kind
    )


def _adapter_for(model: Any) -> Adapter:
    """The adapter of the most specific of a model's classes that has one."""
    for base in type(model).__mro__:
        if base in registered:
            return registered[base]
        if path := _BUILT_IN.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            module, name = path.rsplit(".", 1)
            adapter: Adapter = getattr(import_module(f"proximum.engines.{module}"), name)
            return adapter
    if isinstance(model, type):
        raise TypeRefusal(
            f"`model` is the class {model.__name__}.", "Give a fitted instance of it."
        )
    raise TypeRefusal(
        f"{type(model).__name__} is not a tree model that proximum knows.",
        "Give a fitted tree ensemble (for a saved one, read_model(path)), or use "
        "register_engine or from_leaves.",
    )

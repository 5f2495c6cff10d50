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
_registered: dict[type, Adapter] = {}


def register_engine(model_type: type, adapter: Adapter) -> None:
    """Teach `as_proximity` another type of model.

    Parameters
    ----------
    model_type : type
        The class of the models, subclasses included. The most specific class wins, and a
        registered adapter takes the place of a built-in or earlier one.
    adapter : callable
        Takes a fitted model and returns an `Ensemble`, or a model of a type that is already
        supported. X is checked against the ensemble's `feature_names` and `n_features` before
        it sees it, and every array that it returns is checked before use.

    Raises
    ------
    TypeError
        If `model_type` is not a class, or `adapter` cannot be called.

    See Also
    --------
    Ensemble : What an adapter returns for a model with trees of its own.
    from_leaves : A proximity from leaf ids, without an adapter.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> import proximum
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> class Scorecard:
    ...     def __init__(self, forest):
    ...         self.forest = forest
    >>> proximum.register_engine(Scorecard, lambda card: card.forest)
    >>> proximum.as_proximity(Scorecard(model), X).n_trees
    20

    A model with trees of its own needs an `Ensemble`. Here each cut of a column is a tree:

    >>> class Cuts(dict):
    ...     pass
    >>> class CutTrees(proximum.Ensemble):
    ...     def __init__(self, cuts):
    ...         self.cuts, self.n_leaves = dict(cuts), np.full(len(cuts), 2)
    ...     def leaves(self, X):
    ...         return np.array([X[column] > cut for column, cut in self.cuts.items()])
    ...     def fingerprint(self):
    ...         return repr(self.cuts)
    >>> proximum.register_engine(Cuts, CutTrees)
    >>> cuts = Cuts({"petal length (cm)": 2.5, "petal width (cm)": 1.7})
    >>> proximum.as_proximity(cuts, X).block([0], [1, 50, 100])
    array([[1. , 0.5, 0. ]])
    """
    if not isinstance(model_type, type):
        raise TypeRefusal(
            f"`model_type` must be a class, not a {type(model_type).__name__} object."
        )
    if not callable(adapter):
        raise TypeRefusal(f"`adapter` must be a function of the model, not {adapter!r}.")
    _registered[model_type] = adapter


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
        if base in _registered:
            return _registered[base]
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

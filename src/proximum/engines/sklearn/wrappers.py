"""scikit-learn's estimators that hold a fitted model and hand X to it unchanged."""

from typing import Any

from sklearn.preprocessing import FunctionTransformer

from proximum.engines.delegate import WithoutBags, WithUnknownLink
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import ensemble_of, fitted
from proximum.engines.sklearn.several_models import SeveralModels
from proximum.runtime.refusals import ValueRefusal


def search(model: Any) -> Any:
    """The best model of a search."""
    if hasattr(model, "cv_results_") and not hasattr(model, "best_estimator_"):
        raise ValueRefusal(
            f"This {type(model).__name__} kept no fitted model.", "Fit it with refit=True."
        )
    return fitted(model, "best_estimator_")


def transformed_target(model: Any) -> Ensemble:
    """The ensemble inside a TransformedTargetRegressor, with outputs on the transformed scale."""
    inner = ensemble_of(fitted(model, "regressor_"))
    transformer = model.transformer_
    if isinstance(transformer, FunctionTransformer) and transformer.inverse_func is None:
        return inner
    return WithUnknownLink(inner)


def frozen(model: Any) -> Any:
    """The model inside a FrozenEstimator."""
    return model.estimator


def calibrated(model: Any) -> Ensemble:
    """The trees of all the models that a CalibratedClassifierCV holds."""
    members = [fold.estimator for fold in fitted(model, "calibrated_classifiers_")]
    # With a frozen model, every fold may hold that same model.
    if all(member is members[0] for member in members):
        return WithUnknownLink(ensemble_of(members[0]))
    return WithoutBags(
        SeveralModels(model, members),
        f"it holds {len(members)} models, each fitted on part of the rows",
        "Refit it with ensemble=False",
    )

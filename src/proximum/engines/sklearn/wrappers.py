"""scikit-learn's estimators that hold a fitted model and hand X to it unchanged."""

from typing import Any

from proximum.engines.delegate import WithoutBags
from proximum.engines.registry import fitted
from proximum.engines.sklearn.several_models import Committee


def search(model: Any) -> Any:
    if hasattr(model, "cv_results_") and not hasattr(model, "best_estimator_"):
        raise ValueError(
            f"This {type(model).__name__} kept no fitted model. Fit it with refit=True."
        )
    return fitted(model, "best_estimator_")


def transformed_target(model: Any) -> Any:
    return fitted(model, "regressor_")


def frozen(model: Any) -> Any:
    return model.estimator


def calibrated(model: Any) -> Any:
    members = [fold.estimator for fold in fitted(model, "calibrated_classifiers_")]
    # With a frozen model, every fold may hold that same model.
    if all(member is members[0] for member in members):
        return members[0]
    return WithoutBags(
        Committee(model, members),
        f"it holds {len(members)} models, each fitted on part of the rows. "
        "Refit it with ensemble=False",
    )

"""Models that transform X before their trees see it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.delegate import Delegate, WithoutBags
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import ensemble_of
from proximum.engines.tables import as_pandas, is_frame, is_sparse
from proximum.types import Codes


class Transformed(Delegate):
    """`inner` behind some fitted transformers."""

    def __init__(self, steps: Sequence[Any], inner: Ensemble) -> None:
        super().__init__(inner)
        self.steps = deepcopy(list(steps))
        self.feature_names, self.n_features = fitted_columns(steps[0])

    def leaves(self, X: Any) -> Codes:
        if self.n_features is not None:  # else the first step may take anything, such as texts
            X = check_columns(X, self.feature_names, self.n_features)
            named = is_frame(X) and isinstance(X.columns[0], str)
            if self.feature_names is not None and not named and not is_sparse(X):
                X = as_pandas(X, self.feature_names)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        for step in self.steps:  # on all rows at once, as in predict: a step may look across rows
            X = step.transform(X)
        leaves = self.inner.leaves(X)
        if leaves.shape[1] != n_rows:
            raise ValueError(
                f"The pipeline turned {n_rows:,} rows into {leaves.shape[1]:,}. "
                "Transform X yourself, and give the last step as the model."
            )
        return leaves

    def fingerprint(self) -> str:
        return digest(self.steps, self.inner.fingerprint())

    def bags(self, leaves: Codes, *, check_rows: bool) -> NDArray[np.unsignedinteger[Any]]:
        try:
            return super().bags(leaves, check_rows=check_rows)
        except ValueError as error:
            if check_rows and any(map(_cross_fits, self.steps)):
                super().bags(leaves, check_rows=False)  # raises if the rows were not the cause
                raise ValueError(
                    "The pipeline's TargetEncoder gave the trees other values in fit than it gives "
                    "now, so the training rows cannot be recognised. Use kind='inbag', or pass "
                    "check_rows=False if you are sure of X."
                ) from error
            raise


def pipeline(model: Any) -> Ensemble:
    *before, last = steps_of(model)
    ensemble = ensemble_of(last)
    if transformers := [step for step in before if not is_sampler(step)]:
        ensemble = Transformed(transformers, ensemble)
    if samplers := [type(step).__name__ for step in before if is_sampler(step)]:
        reason = f"its trees drew from the rows that {samplers[0]} made. Fit it without that step"
        return WithoutBags(ensemble, reason)
    return ensemble


def steps_of(model: Any, *, samplers: bool = True) -> list[Any]:
    """The steps of a pipeline and of those within it. Any other model is its own only step."""
    if not isinstance(model, Pipeline):
        return [model] if samplers or not is_sampler(model) else []
    active = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    parts = [*active, model.steps[-1][1]]
    return [step for part in parts for step in steps_of(part, samplers=samplers)]


def is_sampler(step: Any) -> bool:
    """Whether this is a step of imbalanced-learn's that acts in fit alone."""
    return hasattr(step, "fit_resample")


def _cross_fits(step: Any) -> bool:
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    return any(type(part).__name__ == "TargetEncoder" for part in (step, *parts))

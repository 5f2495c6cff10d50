"""Models that transform X before their trees see it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.delegate import Delegate, WithoutBags
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import ensemble_of
from proximum.engines.sklearn.lineage import Lineage, trace
from proximum.engines.sklearn.steps import is_sampler, steps_of
from proximum.engines.structure import (
    Category,
    Structure,
    column_labels,
    merged_categories,
    relabelled,
)
from proximum.engines.tables import with_names
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Codes, Floats


class Transformed(Delegate):
    """`inner` behind some fitted transformers."""

    def __init__(self, steps: Sequence[Any], inner: Ensemble) -> None:
        super().__init__(inner)
        self.steps = deepcopy(list(steps))
        self.feature_names, self.n_features = fitted_columns(steps[0])

    def leaves(self, X: Any) -> Codes:
        if self.n_features is not None:  # else the first step may take anything, such as texts
            X = check_columns(X, self.feature_names, self.n_features)
            X = with_names(X, self.feature_names)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        for step in self.steps:  # on all rows at once, as in predict: a step may look across rows
            X = step.transform(X)
        leaves = self.inner.leaves(X)
        if leaves.shape[1] != n_rows:
            raise ValueRefusal(
                f"The pipeline turned {n_rows:,} rows into {leaves.shape[1]:,}.",
                "Transform X yourself, and give the last step as the model.",
            )
        return leaves

    def fingerprint(self) -> str:
        return digest(self.steps, self.inner.fingerprint())

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        try:
            return super().bags(leaves, check_rows=check_rows)
        except ValueRefusal as refusal:
            if refusal.code == "not_training_rows" and any(map(_cross_fits, self.steps)):
                raise ValueRefusal(
                    "The pipeline's TargetEncoder gave the trees other values in training than it "
                    "gives now, so the training rows cannot be recognised.",
                    "Use kind='inbag', or pass check_rows=False if you are sure of X.",
                    code="not_training_rows",
                ) from refusal
            raise

    def structure(self) -> Structure | None:
        structure = self.inner.structure()
        if structure is None:
            return None
        labels = list(structure.columns)
        if self.inner.n_features is not None:
            labels[: self.inner.n_features] = [column.origin for column in self._lineage().columns]
        return relabelled(structure, labels, column_labels(self.feature_names, self.n_features))

    def categories(self) -> dict[int, Category]:
        columns, encoded = self._lineage()
        found = list(encoded.items())
        native = self.inner.categories()
        for j, column in enumerate(columns):
            if j in native and column.same_labels and column.position is not None:
                found.append((column.position, native[j]))
        return merged_categories(found)

    def split_points(self) -> dict[int, Floats]:
        return self._on_columns_of_x(self.inner.split_points())

    def some_split_points(self) -> dict[int, Floats]:
        return self._on_columns_of_x(self.inner.some_split_points())

    def _on_columns_of_x(self, inner: dict[int, Floats]) -> dict[int, Floats]:
        """Those of the split points of `inner` that meet the numbers in X unchanged."""
        points: dict[int, Floats] = {}
        for j, column in enumerate(self._lineage().columns):
            if j in inner and column.same_numbers and column.position is not None:
                points[column.position] = np.union1d(points.get(column.position, []), inner[j])
        return dict(sorted(points.items()))

    def _lineage(self) -> Lineage:
        """Where each column that `inner` takes comes from."""
        return trace(self.steps, self.inner.feature_names, self.inner.n_features)


def pipeline(model: Any) -> Ensemble:
    """The ensemble of a Pipeline's last step, behind the other steps."""
    *before, last = steps_of(model)
    ensemble = ensemble_of(last)
    if transformers := [step for step in before if not is_sampler(step)]:
        ensemble = Transformed(transformers, ensemble)
    if samplers := [type(step).__name__ for step in before if is_sampler(step)]:
        cause = f"its trees drew from the rows that {samplers[0]} made"
        return WithoutBags(ensemble, cause, "Fit it without that step")
    return ensemble


def _cross_fits(step: Any) -> bool:
    """Whether a step is or holds a TargetEncoder, whose `fit_transform` is not its `transform`."""
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    return any(type(part).__name__ == "TargetEncoder" for part in (step, *parts))

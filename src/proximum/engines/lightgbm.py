"""LightGBM's estimators and its Booster."""

import re
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proximum.engines.categories import categorical_columns, codes_among, encoded, needs_labels
from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted, not_fitted
from proximum.engines.tables import is_sparse, leaves_by_rows
from proximum.types import Codes

_SPLITS = "split_feature|threshold|decision_type|left_child|right_child|cat_threshold"


class LightGBM(Ensemble):
    """A Booster up to its best round, read from its text form."""

    def __init__(self, booster: Any, name: str = "lightgbm.Booster") -> None:
        if not booster.num_trees():
            raise not_fitted(booster)
        self.name, self.text = name, booster.model_to_string()
        self.booster = lightgbm.Booster(model_str=self.text)
        self.n_leaves = np.array(self._lines("num_leaves"), np.int64)
        names = self.booster.feature_name()
        self.n_features = len(names)
        if names != [f"Column_{position}" for position in range(len(names))]:
            self.feature_names = names
        self.labels = [pd.Index(labels) for labels in booster.pandas_categorical or ()]
        self.is_forest = "\naverage_output\n" in self.text
        self.independent = (
            self.is_forest
            and self.booster.num_model_per_iteration() == 1
            and self.booster.params.get("bagging_freq", 0) <= 1  # else trees share their bags
        )

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features, spelling=_as_stored)
        if len(categorical_columns(X)) != len(self.labels):
            raise needs_labels(self.name)
        return leaves_by_rows(LightGBM._predict, self, X)

    def fingerprint(self) -> str:
        splits = [np.array(line.split(), np.float64) for line in self._lines(_SPLITS)]
        return digest(splits, self.labels)

    def leaf_values(self) -> list[NDArray[np.float64]]:
        if self.is_forest:
            return super().leaf_values()
        if "1" in self._lines("is_linear"):
            raise ValueError(
                "tree_weights='variance' needs one value for each leaf, but with linear_tree=True "
                "a leaf holds a regression. Give an array with a weight for each tree."
            )
        return [np.array(line.split(), np.float64)[:, None] for line in self._lines("leaf_value")]

    def _lines(self, keys: str) -> list[str]:
        return re.findall(rf"\n(?:{keys})=(.*)", self.text)

    def _predict(self, X: Any) -> NDArray[Any]:
        # Always float64: LightGBM would round whole numbers to float32, unlike its thresholds.
        if is_sparse(X):
            values = X.astype(np.float64)
        else:
            coders = [partial(codes_among, labels) for labels in self.labels]
            values = encoded(X, dict(zip(categorical_columns(X), coders, strict=True)), np.float64)
        leaves = self.booster.predict(values, pred_leaf=True, num_threads=1)
        return np.reshape(leaves, (X.shape[0], -1)).T


def from_estimator(model: Any) -> Ensemble:
    return LightGBM(fitted(model, "booster_"), type(model).__name__)


def _as_stored(label: Any) -> str:
    return str(label).replace(" ", "_")

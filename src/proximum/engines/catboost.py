"""CatBoost's estimators."""

from typing import Any

import numpy as np
from catboost import CatBoostError
from numpy.typing import NDArray

from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import not_fitted
from proximum.engines.tables import as_pandas, is_frame, leaves_by_rows
from proximum.types import Codes


class CatBoost(Ensemble):
    """A copy of the model, which encodes its own categorical and text columns."""

    def __init__(self, model: Any) -> None:
        if not model.is_fitted():
            raise not_fitted(model)
        self.name, self.model = type(model).__name__, model.copy()
        self.n_leaves = self.model.get_tree_leaf_counts().astype(np.int64)
        self.columns = list(model.feature_names_)
        self.n_features = len(self.columns)  # `n_features_in_` is 0 once the model is reloaded
        if self.columns != [str(position) for position in range(self.n_features)]:
            self.feature_names = self.columns

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        return leaves_by_rows(CatBoost._predict, self, X)

    def fingerprint(self) -> str:
        return digest(self.n_leaves, self.model.get_leaf_values(), self.model.get_borders())

    def leaf_values(self) -> list[NDArray[np.float64]]:
        values = self.model.get_leaf_values().reshape(self.n_leaves.sum(), -1)
        return np.split(self.model.get_scale_and_bias()[0] * values, np.cumsum(self.n_leaves)[:-1])

    def _predict(self, X: Any) -> NDArray[Any]:
        table = as_pandas(as_pandas(X), self.columns) if is_frame(X) else X
        try:
            return np.transpose(self.model.calc_leaf_indexes(table, thread_count=1))
        except CatBoostError as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise ValueError(
                f"{self.name} refused X ({reason}). Give each column the type it had in fitting."
            ) from error

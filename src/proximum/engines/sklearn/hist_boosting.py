"""scikit-learn's HistGradientBoosting, whose trees are all private."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.registry import fitted
from proximum.engines.sklearn.pipelines import Transformed
from proximum.engines.sklearn.trees import Walked
from proximum.engines.tables import as_floats, as_pandas, leaves_by_rows
from proximum.types import Codes

_PROBES = 16


class OnNumbers(Walked):
    """A model without categorical columns, which the compiled walker can serve."""

    def __init__(self, model: Any, predictors: list[Any]) -> None:
        super().__init__(model, FlatTrees([_splits(p.nodes) for p in predictors], np.float64))
        self.values = _leaf_values(predictors)
        self._prove(model)

    def leaf_values(self) -> list[NDArray[np.float64]]:
        return self.values

    def _prove(self, model: Any) -> None:
        """Rebuild the model's predictions at and just above its cuts, and at NaN."""
        cuts = np.concatenate([[np.nan], self.flat.nodes["threshold"][:256]])
        rows = np.random.default_rng(0).choice(cuts, (_PROBES, model.n_features_in_))
        rows[::2] = np.nextafter(rows[::2], np.inf)
        added = np.array([v[c, 0] for v, c in zip(self.values, self.leaves(rows), strict=True)])
        ours = added.reshape(-1, model.n_trees_per_iteration_, _PROBES).sum(axis=0).T
        table = rows if self.feature_names is None else as_pandas(rows, self.feature_names)
        theirs = model._raw_predict(table, n_threads=1)
        if not np.allclose(ours + model._baseline_prediction, theirs):
            raise ValueError(
                f"proximum cannot read the trees of {self.name} in this version of scikit-learn. "
                "Upgrade proximum."
            )


class OnCategories(Ensemble):
    """The model's own predictors, made to predict leaf codes. X must be encoded already."""

    def __init__(self, model: Any, predictors: list[Any]) -> None:
        self.name, self.n_features = type(model).__name__, model.n_features_in_
        self.values = _leaf_values(predictors)
        self.n_leaves = np.array([len(values) for values in self.values], np.int64)
        self.known = model._bin_mapper.make_known_categories_bitsets()
        self.predictors = [copy(predictor) for predictor in predictors]
        for predictor in self.predictors:
            predictor.nodes = predictor.nodes.copy()
            predictor.nodes["value"] = np.cumsum(predictor.nodes["is_leaf"], dtype=np.int64) - 1

    def leaves(self, X: Any) -> Codes:
        return leaves_by_rows(OnCategories._predict, self, X)

    def fingerprint(self) -> str:
        return digest([(*_splits(p.nodes), p.raw_left_cat_bitsets) for p in self.predictors])

    def leaf_values(self) -> list[NDArray[np.float64]]:
        return self.values

    def _predict(self, X: Any) -> NDArray[Any]:
        values = as_floats(X, np.float64)
        return np.array(
            [predictor.predict(values, *self.known, 1) for predictor in self.predictors]
        )


def hist_boosting(model: Any) -> Ensemble:
    predictors = [tree for trees in fitted(model, "_predictors") for tree in trees]
    if model._preprocessor is None:
        return OnNumbers(model, predictors)
    # The preprocessor encodes the categorical columns and moves them to the front.
    return Transformed([model._preprocessor], OnCategories(model, predictors))


def _leaf_values(predictors: list[Any]) -> list[NDArray[np.float64]]:
    return [p.nodes["value"][p.nodes["is_leaf"] != 0, None] for p in predictors]


def _splits(nodes: NDArray[Any]) -> Tree:
    left, right, feature = (nodes[f].astype(np.int64) for f in ("left", "right", "feature_idx"))
    left[nodes["is_leaf"] != 0] = -1
    nan_goes_right = (nodes["missing_go_to_left"] == 0).view(np.uint8)
    return Tree(left, right, feature, nodes["num_threshold"].copy(), nan_goes_right)

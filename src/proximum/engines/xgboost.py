"""XGBoost's estimators and its Booster."""

import json
import warnings
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray

from proximum.engines.categories import (
    Coder,
    categorical_columns,
    codes_among,
    encoded,
    needs_labels,
)
from proximum.engines.columns import check_columns, few
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.registry import not_fitted
from proximum.engines.tables import is_sparse, leaves_by_rows
from proximum.types import Codes

_SPLITS = ("left_children", "split_indices", "split_conditions", "default_left", "categories")


class XGBoost(Ensemble):
    """A Booster up to its best round."""

    def __init__(self, booster: Any, name: str = "xgboost.Booster", missing: Any = None) -> None:
        self.name, self.missing = name, np.nan if missing is None else missing
        self.n_rounds = _rounds_in_use(booster, name)
        self.booster = booster.copy()  # a slice would lose the labels of the categories
        self.booster.set_param({"nthread": 1, "device": "cpu"})  # we share out the rows ourselves
        self.feature_names, self.n_features = booster.feature_names, booster.num_features()
        described = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]
        model = described.get("gbtree", described)["model"]
        trees = model["trees"][: model["iteration_indptr"][self.n_rounds]]
        at_leaf = [np.array(tree["left_children"]) < 0 for tree in trees]
        self.n_leaves = np.array([mask.sum() for mask in at_leaf], np.int64)
        # XGBoost names a leaf by its node. One table for all the trees turns that into a code.
        codes = np.concatenate([(np.cumsum(mask) - 1).clip(0) for mask in at_leaf])
        self.codes = codes.astype(code_dtype(self.n_leaves))
        self.roots = np.cumsum([0, *map(len, at_leaf[:-1])])
        scales = described.get("weight_drop", [1] * len(trees))[: len(trees)]
        self.values = [s * _values(t, m) for s, t, m in zip(scales, trees, at_leaf, strict=True)]
        self.is_forest = self.booster.num_boosted_rounds() == 1 and model["tree_info"].count(0) > 1
        self.independent = self.is_forest and not any(model["tree_info"])

        stored = model.get("cats", {}).get("enc", ())
        self.coders = {at: _coder(labels) for at, labels in enumerate(stored) if labels["values"]}
        self.categorical = [
            at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"
        ]
        splits = [np.array([x for t in trees for x in t[key]], np.float32) for key in _SPLITS]
        labels = [stored[at]["values"] for at in self.coders]
        self.digest = digest(splits, labels, float(self.missing))

    def leaves(self, X: Any) -> Codes:
        # A table that is too wide corrupts XGBoost's memory.
        X = check_columns(X, self.feature_names, self.n_features)
        given = categorical_columns(X)
        if (given or self.coders) and given != self.categorical:
            raise needs_labels(self.name)
        if given and not self.coders:
            warnings.warn(
                f"This {self.name} stores no labels for its categorical columns, being a slice or "
                "older than XGBoost 3.1. Their categories must be in the order of the fit.",
                stacklevel=2,
            )
        return leaves_by_rows(XGBoost._predict, self, X)

    def fingerprint(self) -> str:
        return self.digest

    def leaf_values(self) -> list[NDArray[np.float64]]:
        return super().leaf_values() if self.is_forest else self.values

    def _predict(self, X: Any) -> NDArray[Any]:
        if is_sparse(X):  # it stays sparse: to XGBoost an absent entry is missing, not 0
            values = X.astype(np.float32)
            values.sum_duplicates()
        else:
            coders = {at: self.coders.get(at, _own_codes) for at in categorical_columns(X)}
            values = encoded(X, coders, np.float32)
        numbers = values.data if is_sparse(X) else values
        if (np.isinf(numbers) & (numbers != self.missing)).any():
            raise ValueError(
                f"X holds infinity or a number too large for float32, which {self.name} does not "
                "accept. Clip or remove those values."
            )
        table = xgboost.DMatrix(values, missing=self.missing, nthread=1)
        nodes = self.booster.predict(
            table, pred_leaf=True, iteration_range=(0, self.n_rounds), validate_features=False
        )
        codes: NDArray[Any] = self.codes[nodes.reshape(X.shape[0], -1).astype(np.intp) + self.roots]
        return codes.T


def from_estimator(model: Any) -> Ensemble:
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return XGBoost(model.get_booster(), type(model).__name__, model.missing)


def _rounds_in_use(booster: Any, name: str) -> int:
    try:
        kind = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"]
        n_rounds = booster.num_boosted_rounds()
    except xgboost.core.XGBoostError:  # a Booster that has seen no data
        raise not_fitted(booster) from None
    if kind == "gblinear":
        raise TypeError(f"This {name} is linear and has no trees. Fit it with booster='gbtree'.")
    if not n_rounds:
        raise not_fitted(booster)
    if booster.attr("best_iteration") is not None:
        n_rounds = min(n_rounds, booster.best_iteration + 1)
    return int(n_rounds)


def _values(tree: dict[str, Any], at_leaf: NDArray[np.bool_]) -> NDArray[np.float64]:
    """What each leaf adds to each output."""
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return np.array(tree["split_conditions"], np.float64)[at_leaf, None]
    if "leaf_weights" in tree:  # from 3.2, a leaf's right link is its position among these
        rows: NDArray[np.intp] = np.array(tree["right_children"])[at_leaf]
        return np.array(tree["leaf_weights"], np.float64).reshape(-1, width)[rows]
    return np.array(tree["base_weights"], np.float64).reshape(-1, width)[at_leaf]


def _coder(stored: dict[str, Any]) -> Coder:
    if "offsets" not in stored:
        return partial(_known_codes, pd.Index(stored["values"]))
    text = bytes(byte % 256 for byte in stored["values"])
    if not text.isascii():
        return partial(_codes_as_fitted, text, len(stored["offsets"]) - 1)
    labels = [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]
    return partial(_known_codes, pd.Index(labels))


def _own_codes(column: Any) -> NDArray[Any]:
    return np.asarray(column.array.codes)


def _known_codes(labels: Any, column: Any) -> NDArray[Any]:
    codes = codes_among(labels, column)
    if (unseen := (codes < 0) & (_own_codes(column) >= 0)).any():
        raise ValueError(
            f"The column {column.name!r} holds labels that the model has not seen: "
            f"{few(column[unseen].unique().tolist())}. Set them to NaN, or drop those rows."
        )
    return codes


def _codes_as_fitted(text: bytes, n_labels: int, column: Any) -> NDArray[Any]:
    """XGBoost 3.2 cuts labels beyond ASCII at the wrong bytes, so only the whole list is known."""
    labels = [str(label) for label in column.array.categories]
    if len(labels) != n_labels or not "".join(labels).encode().startswith(text):
        raise ValueError(
            f"The column {column.name!r} must have exactly the categories that it had in fitting, "
            "in that order, because XGBoost does not store labels beyond ASCII intact."
        )
    return _own_codes(column)

"""LightGBM's estimators and its Booster."""

import re
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from proximum.engines import boosters
from proximum.engines.categories import categorical_columns, codes_among, encoded, needs_labels
from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.lightgbm_labels import Column, described_columns, likeliest_columns
from proximum.engines.lightgbm_sieve import ON_CATEGORIES, Sieve, sieve_for
from proximum.engines.registry import fitted, not_fitted
from proximum.engines.structure import (
    Branches,
    Category,
    LeafRecord,
    Outputs,
    Structure,
    column_labels,
)
from proximum.engines.tables import is_frame, is_sparse
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Codes, Floats, Link

_SPLITS = "split_feature|threshold|decision_type|left_child|right_child|cat_threshold"
_INFINITY = 1e300  # as LightGBM writes it

_CLASSIFIERS = {"binary", "multiclass", "multiclassova"}
_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], "identity"),
    **dict.fromkeys(["mape", "lambdarank", "rank_xendcg"], "identity"),
    **dict.fromkeys(["binary", "multiclassova", "cross_entropy"], "logit"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    "multiclass": "softmax",
}


def stored_spelling(label: Any) -> str:
    """Return the name that LightGBM stores for a column with this label."""
    return str(label).replace(" ", "_")


class LightGBM(Ensemble):
    """A Booster up to its best round, read from its text form."""

    spelling = staticmethod(stored_spelling)
    classes: Sequence[Hashable] | None = None

    def __init__(
        self,
        booster: Any,
        name: str = "lightgbm.Booster",
        classes: Sequence[Hashable] | None = None,
    ) -> None:
        if not booster.num_trees():
            raise not_fitted(booster)
        self.name, self.classes = name, classes
        self.text: str = booster.model_to_string()
        self.booster = lightgbm.Booster(model_str=self.text)
        self.n_leaves = np.array(self._tree_lines("num_leaves"), np.int64)
        if len(self.n_leaves) != self.booster.num_trees():
            raise boosters.misread(name, "trees")
        names = self.booster.feature_name()
        self.n_features: int = len(names)
        if names != [f"Column_{position}" for position in range(len(names))]:
            self.feature_names = names
        self.labels = [pd.Index(labels) for labels in booster.pandas_categorical or ()]
        self.is_forest = "average_output" in self._header()
        self.independent = (
            self.is_forest
            and self.booster.num_model_per_iteration() == 1
            and self.booster.params.get("bagging_freq", 0) <= 1  # else trees share their bags
        )

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features, spelling=stored_spelling)
        self._check_categorical(categorical_columns(X))
        if _holds_whole_numbers(X) and self._was_fitted_on_exact_frame():
            X = X.astype(np.float64)  # the array stands for such a frame, which is not rounded
        sieve = None if is_sparse(X) else sieve_for(X.shape[0], self.n_leaves, self._arrays)
        ours = partial(LightGBM._converted_leaves, sieve=sieve)
        return boosters.compared_leaves(self, X, ours, LightGBM._own_leaves)

    def fingerprint(self) -> str:
        # Saved fingerprints include the importance of a column that is named like one of the keys.
        importances = re.findall(rf"\n(?:{_SPLITS})=(\d+)(?=\n)", self.text[self._end_of_trees() :])
        lines = self._tree_lines(_SPLITS) + importances
        return digest([np.array(line.split(), np.float64) for line in lines], self.labels)

    def values_digest(self) -> str:
        return digest(self._arrays("leaf_value|leaf_const|leaf_coeff", np.float64))

    def leaf_values(self) -> list[Floats]:
        if self.is_forest:
            return super().leaf_values()
        if (outputs := self._raw_outputs()) is None:
            raise ValueRefusal(
                "tree_weights='variance' needs one value for each leaf, but with linear_tree=True "
                "a leaf holds a regression.",
                "Give an array with a weight for each tree.",
            )
        return list(outputs.values)

    def outputs(self) -> Outputs | None:
        outputs = self._raw_outputs()
        is_classifier = self.classes is not None or self._objective()[0] in _CLASSIFIERS
        if outputs is None or not is_classifier:
            return outputs
        return boosters.with_classes(outputs, self.classes)

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        counts = self._arrays("leaf_count", np.float64, n_trees)
        values = self._arrays("leaf_value", np.float64, n_trees)
        return [
            LeafRecord(sizes if sizes.any() else None, value[:, None])
            for sizes, value in zip(counts, values, strict=True)
        ]

    def structure(self) -> Structure:
        parts = [
            self._arrays(key, np.int64) for key in ("left_child", "right_child", "split_feature")
        ]
        trees = [_branches(*tree) for tree in zip(*parts, strict=True)]
        structure = Structure(self._column_names(), trees)
        rows = self._made_up_rows()
        rows.check_structure(self.name, structure, self._own_leaves(rows.sparse()))
        return structure

    def categories(self) -> dict[int, Category]:
        """Return the categorical columns, less any whose labels could belong to another column.

        LightGBM stores the labels without their columns. If a column is left out for that reason,
        `leaves` asks for it with the code "unknown_levels".
        """
        columns = self._columns()
        found = {at: Category(column.codes) for at, column in enumerate(columns) if column.codes}
        places = likeliest_columns(columns, [len(labels) for labels in self.labels])
        for labels, candidates in zip(self.labels, places, strict=True):
            for at in candidates:
                found.pop(at, None)
            if len(candidates) == 1:
                found[candidates[0]] = Category(labels.tolist(), needs_dtype=True)
        return dict(sorted(found.items()))

    def split_points(self) -> dict[int, Floats]:
        places = likeliest_columns(self._columns(), [len(labels) for labels in self.labels])
        coded = {at for candidates in places for at in candidates}
        return {at: points for at, points in self._thresholds().items() if at not in coded}

    def _check_categorical(self, given: list[int]) -> None:
        """Refuse unless the columns at these positions can be those that had labels in fitting."""
        if not given and not self.labels:
            return
        columns, counts = self._columns(), [len(labels) for labels in self.labels]
        if len(given) == len(counts) and all(
            columns[at].likeness(count) for at, count in zip(given, counts, strict=True)
        ):
            return
        names = self._column_names()
        for labels, candidates in zip(self.labels, likeliest_columns(columns, counts), strict=True):
            if candidates and not set(candidates) & set(given):
                raise needs_labels(
                    self.name, [names[at] for at in candidates], labels=labels.tolist()
                )
        raise needs_labels(self.name)

    def _was_fitted_on_exact_frame(self) -> bool:
        """Return whether the model has column names, and saw values that float32 cannot hold."""
        ends = np.array([column.span for column in self._columns() if column.span])
        with np.errstate(over="ignore"):
            return bool(self.feature_names and (ends != ends.astype(np.float32)).any())

    def _converted_leaves(self, X: Any, sieve: Sieve | None = None) -> Array:
        """Return the leaves after our conversion, which takes more kinds of table than theirs."""
        if is_sparse(X):
            return self._own_leaves(X.astype(np.float64))
        # LightGBM rounds an array of whole numbers to float32, in fitting too, but not a frame.
        precision = np.float32 if _holds_whole_numbers(X) else np.float64
        coders = {
            at: partial(codes_among, labels)
            for at, labels in zip(categorical_columns(X), self.labels, strict=True)
        }
        values = encoded(X, coders, precision)
        if sieve is None:
            return self._own_leaves(values)
        return sieve.leaves(values.astype(np.float64, copy=False))

    def _own_leaves(self, X: Any) -> Array:
        """Return the leaves that the Booster gives for X as it stands."""
        if not is_frame(X) and X.dtype == object:  # as its estimators do, in fitting too
            X = X.astype(np.float64)
        leaves = self.booster.predict(boosters.for_engine(X), pred_leaf=True, num_threads=1)
        return np.reshape(leaves, (X.shape[0], -1)).T

    def _raw_outputs(self) -> Outputs | None:
        """Return the outputs as the Booster has them, one for each tree of a round."""
        if "1" in self._tree_lines("is_linear"):
            return None
        n_outputs = self.booster.num_model_per_iteration()
        n_averaged = len(self.n_leaves) // n_outputs if self.is_forest else 1
        values = [tree[:, None] / n_averaged for tree in self._arrays("leaf_value", np.float64)]
        if [len(tree) for tree in values] != self.n_leaves.tolist():
            raise boosters.misread(self.name, "leaf values")
        first = [tree % n_outputs for tree in range(len(values))]
        # The first round's leaves hold the base score.
        outputs = Outputs(values, first, np.zeros(n_outputs), self._link())
        rows = self._made_up_rows().sparse()
        # Of a forest, this is the sum that its prediction then divides.
        raw = np.asarray(self.booster.predict(rows, raw_score=True, num_threads=1)) / n_averaged
        boosters.check_outputs(self.name, outputs, self._own_leaves(rows), raw, np.float64)
        return outputs

    def _link(self) -> Link:
        name, *options = self._objective()
        slopes = [option.removeprefix("sigmoid:") for option in options if "sigmoid:" in option]
        if "sqrt" in options or any(float(slope) != 1 for slope in slopes):
            return "unknown"
        return _LINKS.get(name, "unknown")

    def _objective(self) -> list[str]:
        """Return the name of the objective, then its options."""
        return self._header().get("objective", "custom").split()

    def _thresholds(self) -> dict[int, Floats]:
        """Return the thresholds by column, those on the codes of ordered labels included."""
        columns = np.concatenate(self._arrays("split_feature", np.int64))
        rules = np.concatenate(self._arrays("decision_type", np.int64))
        points = np.concatenate(self._arrays("threshold", np.float64))
        numeric = (rules & ON_CATEGORIES == 0) & (np.abs(points) < _INFINITY)
        return boosters.thresholds_by_column(columns[numeric], points[numeric])

    def _made_up_rows(self) -> boosters.MadeUpRows:
        return boosters.MadeUpRows(self._thresholds(), self.n_features)

    def _column_names(self) -> Sequence[Hashable]:
        return column_labels(self.feature_names, self.n_features)

    def _columns(self) -> list[Column]:
        declared = self.booster.params.get("categorical_feature", ())
        return described_columns(self._header()["feature_infos"], declared)

    # The user's column names come before and after the trees, and can pass for any key.

    def _header(self) -> dict[str, str]:
        """Return the lines before the trees, by their keys."""
        lines = self.text[: self._start_of_trees()].split("\n")
        return {key: value for key, _, value in (line.partition("=") for line in lines)}

    def _start_of_trees(self) -> int:
        return self.text.index("\n\nTree=0\n")

    def _end_of_trees(self) -> int:
        return self.text.rindex("\nend of trees\n")  # no name holds a space

    def _tree_lines(self, keys: str, limit: int | None = None) -> list[str]:
        """Return what follows these keys in the trees, as far as the first `limit` lines."""
        pattern = re.compile(rf"\n(?:{keys})=(.*)")
        found = pattern.finditer(self.text, self._start_of_trees(), self._end_of_trees())
        return [match[1] for match in islice(found, limit)]

    def _arrays(self, keys: str, dtype: type, limit: int | None = None) -> list[Array]:
        return [np.array(line.split(), dtype) for line in self._tree_lines(keys, limit)]


def from_estimator(model: Any) -> Ensemble:
    """Return the ensemble of one of LightGBM's scikit-learn estimators."""
    return LightGBM(fitted(model, "booster_"), type(model).__name__, boosters.classes_of(model))


def _holds_whole_numbers(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "iu"


def _branches(left: Array, right: Array, column: Array) -> Branches:
    """Return a tree from LightGBM's links, in which ~k is leaf k and parents precede children."""
    n_splits = len(left)
    parent = np.full(2 * n_splits + 1, -1, np.int32)
    for links in left, right:
        parent[np.where(links < 0, n_splits + ~links, links)] = np.arange(n_splits)
    columns = np.full(len(parent), -1, np.int32)
    columns[:n_splits] = column
    return Branches(parent, columns, np.arange(n_splits, len(parent), dtype=np.int32))

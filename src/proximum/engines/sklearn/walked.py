"""Models whose trees go through the compiled walker, which the engine checks on every call."""

from abc import abstractmethod
from copy import copy
from typing import Any

import numpy as np

from proximum import costs
from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.ensemble import Ensemble
from proximum.engines.flat_trees import FlatTrees
from proximum.engines.structure import Structure, column_labels
from proximum.engines.tables import as_floats, leaves_by_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Codes, Floats

_CELLS_AT_ONCE = 2**24  # up to here X is converted whole, and the threads share out the trees
_LEAST_WIDTH = 32  # a narrow table still needs room for the codes of its rows
_CHECKED_ROWS = 6  # spread over X; as many again with missing values
_SEARCHED_CELLS = 2**16  # for missing values
_SAMPLED_SPLITS = 10_000
_PROBES = 16
_PROBED_SPLITS = 256


class Walked(Ensemble):
    """An estimator with a copy of its splits, and the engine's own way to the leaves in reserve.

    Where `walks` is false, the trees have splits that the walker does not know.
    """

    walks = True

    def __init__(self, model: Any, flat: FlatTrees) -> None:
        self.name = type(model).__name__
        self.feature_names, self.n_features = fitted_columns(model)
        self.flat, self.n_leaves = flat, flat.n_leaves
        if flat.nodes["feature"].max(initial=0) >= model.n_features_in_:
            raise ValueRefusal(
                f"Some trees of this {self.name} split on columns that it no longer has, as after "
                "a warm start on fewer columns.",
                "Refit it from scratch.",
            )

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        if not self.walks:
            return leaves_by_rows(type(self)._ask_engine, self, X)
        if X.shape[0] * X.shape[1] <= _CELLS_AT_ONCE:
            return self._walk(X)
        rows_per_task = costs.CELLS_PER_TASK / max(X.shape[1], _LEAST_WIDTH)
        return leaves_by_rows(Walked._walk, self, X, rows_per_task)

    def fingerprint(self) -> str:
        return self.flat.fingerprint()

    def structure(self) -> Structure:
        return Structure(column_labels(self.feature_names, self.n_features), self.flat.branches())

    def split_points(self) -> dict[int, Floats]:
        return self._of_numbers(self.flat.split_points())

    def some_split_points(self) -> dict[int, Floats]:
        return self._of_numbers(self.flat.split_points(_SAMPLED_SPLITS))

    def _of_numbers(self, points: dict[int, Floats]) -> dict[int, Floats]:
        """These split points, less those on the codes of labels."""
        labelled = self.categories()
        return {column: points[column] for column in points if column not in labelled}

    def _walk(self, X: Any) -> Codes:
        """The walker's codes, or the engine's if the two differ on a few rows."""
        values = self._numbers(X)
        codes = self.flat.leaves(values)
        rows = _rows_to_check(values)
        if self._engine_agrees(values[rows], codes[:, rows]):
            return codes
        return self._ask_engine(X)

    def _numbers(self, X: Any) -> Array:
        """X as the dense array that the trees compare with their thresholds."""
        return as_floats(X, self.flat.precision)

    @abstractmethod
    def _engine_agrees(self, values: Array, codes: Codes) -> bool:
        """Whether the engine's trees send these rows of numbers to these leaves."""

    @abstractmethod
    def _ask_engine(self, X: Any) -> Codes:
        """The codes of the rows of X, found by the engine's own trees."""

    def _probes(self) -> Array:
        """Made-up rows whose values lie at and just above the first finite thresholds."""
        thresholds = self.flat.nodes["threshold"][:_PROBED_SPLITS]
        points = np.append(thresholds[np.isfinite(thresholds)], self.flat.precision(0))
        rows = np.random.default_rng(0).choice(points, (_PROBES, self.n_features or 0))
        rows[::2] = np.nextafter(rows[::2], np.inf)
        return rows

    def _unreadable(self) -> ValueRefusal:
        """The refusal of a model that does something to X before its trees see it."""
        return ValueRefusal(
            f"proximum cannot read the trees of this {self.name}: the model's own answers differ "
            "from those of its trees.",
            "Upgrade proximum, or give the model's leaves to from_leaves.",
        )


def without_names(model: Any) -> Any:
    """A shallow copy of a model that takes an array without a warning."""
    nameless = copy(model)
    vars(nameless).pop("feature_names_in_", None)
    return nameless


def _rows_to_check(values: Array) -> Array:
    """The positions of a few rows. Missing values take paths of their own, so some have them."""
    n_rows, n_columns = values.shape
    spread = np.arange(0, n_rows, -(-n_rows // _CHECKED_ROWS))
    head = values[: 1 + _SEARCHED_CELLS // n_columns]
    incomplete = np.flatnonzero(np.isnan(head).any(axis=1))
    return np.concatenate([spread, incomplete[:_CHECKED_ROWS]])

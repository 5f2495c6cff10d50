"""An R forest behind the steps that make its predictors of the user's columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from proximum.engines.columns import few
from proximum.engines.delegate import Delegate
from proximum.engines.digest import digest
from proximum.engines.r.forest import RForest
from proximum.engines.r.implied_dummies import ImpliedDummies
from proximum.engines.r.predictors import Predictor, check_named, columns_of, selected
from proximum.engines.r.steps import Column, Step, Table, run
from proximum.engines.structure import Category, Structure, relabelled
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Codes, Floats


def cannot_run(what: str) -> ValueRefusal:
    """Return the refusal of a fit that does `what` before its forest."""
    return ValueRefusal(
        f"The fit prepares its columns by {what}, which proximum cannot run.",
        "In R, save the forest alone ($finalModel in caret, extract_fit_engine in tidymodels) and "
        "the table as it is after those steps.",
    )


class PreparedForest(Delegate):
    """Takes those of the `inputs` that some predictor of the forest is made of.

    An input is a number, a factor with its labels, or "unrecorded" and passed on as it is.
    """

    inner: RForest

    def __init__(self, inner: RForest, inputs: Sequence[Predictor], steps: Sequence[Step]) -> None:
        super().__init__(inner)
        self.steps = list(steps)
        self.made = [predictor.name for predictor in inner.predictors]
        no_rows = {each.name: _as_column(each, np.empty(0)) for each in inputs}
        table = run(steps, no_rows)
        if absent := [name for name in self.made if name not in table]:
            raise cannot_run(f"a step that makes {few(absent)}")
        self.origins = [table[name].name or name for name in self.made]
        self.unchanged = {name for name in self.made if table[name] is no_rows.get(name)}
        self.predictors = [each for each in inputs if self._needs(each.name, no_rows)]
        self.feature_names: list[str] = [each.name for each in self.predictors]
        self.n_features = len(self.predictors)
        is_made = {name for name in self.made if table[name].dtype.kind == "f"}
        self.inner = inner.with_known(dict.fromkeys(is_made))

    def __repr__(self) -> str:
        return f"{repr(self.inner)[:-1]}; made of the columns {few(self.feature_names)}>"

    def with_levels(self, levels: Mapping[str, Any]) -> "PreparedForest":
        """Return this forest with the levels of the factors for which the fit stores none."""
        check_named(levels, self.feature_names)
        return PreparedForest(self.inner.with_known(levels), self.predictors, self.steps)

    def leaves(self, X: Any) -> Codes:
        table: Table = {}
        columns = columns_of(X, self.feature_names, len(self.predictors))
        for each, column in zip(self.predictors, columns, strict=True):
            if each.type == "unrecorded":
                table[each.name] = column.reset_index(drop=True).rename(each.name)
            else:
                values = each.encode(column, partial(self._points_of, each.name))
                table[each.name] = _as_column(each, values)
        table = run(self.steps, table)
        return self.inner.leaves(pd.DataFrame({name: table[name] for name in self.made}))

    def fingerprint(self) -> str:
        labels = [(each.name, each.labels) for each in self.predictors]
        return digest(labels, self.steps, self.inner.fingerprint())

    def structure(self) -> Structure | None:
        structure = self.inner.structure()
        return structure and relabelled(structure, self.origins, list(self.feature_names))

    def categories(self) -> dict[int, Category]:
        inner = {self.made[at]: category for at, category in self.inner.categories().items()}
        found = {}
        for at, each in enumerate(self.predictors):
            if each.labels is not None:
                found[at] = Category([label for label in each.labels if label is not None])
            elif each.name in inner:
                found[at] = inner[each.name]
            elif each.type == "unrecorded" and each.name not in self.made:
                found[at] = Category(None)
        return found

    def split_points(self) -> dict[int, Floats]:
        by_position = dict(enumerate(map(self._points_of, self.feature_names)))
        return {at: points for at, points in by_position.items() if len(points)}

    def some_split_points(self) -> dict[int, Floats]:
        return self.split_points()

    def own_columns(self, X: Any) -> Any:
        return selected(X, self.feature_names)

    def _points_of(self, name: str) -> Floats:
        """Return the split points on an input that reaches the trees as it is."""
        if name not in self.unchanged:
            return np.empty(0)
        return self.inner.split_points().get(self.made.index(name), np.empty(0))

    def _needs(self, name: str, inputs: Table) -> bool:
        """Return whether some predictor of the forest cannot be made without this input."""
        if name in self.origins:
            return True
        if set(self.origins) <= inputs.keys():  # no predictor is made of several
            return False
        others = {key: column for key, column in inputs.items() if key != name}
        return not run(self.steps, others).keys() >= set(self.made)


def for_table(forest: RForest, columns: Sequence[str]) -> RForest | PreparedForest:
    """Return a forest that takes the factors among these columns in place of their dummies."""
    dummies = forest.dummies_among(columns)
    if not dummies:
        return forest
    factor_of = {dummy: name for name, levels in dummies.items() for dummy in levels}
    names = dict.fromkeys(factor_of.get(name, name) for name in forest.feature_names or ())
    steps = [ImpliedDummies(name, levels) for name, levels in dummies.items()]
    return PreparedForest(forest, [Predictor(name, "unrecorded") for name in names], steps)


def _as_column(predictor: Predictor, values: Floats) -> Column:
    """Return an input for the steps, given its numbers or the codes of its levels."""
    if predictor.type == "number":
        return pd.Series(values, name=predictor.name)
    labels = np.array([None, *(predictor.labels or ())], object)
    return pd.Series(labels[np.nan_to_num(values).astype(int)], dtype=object, name=predictor.name)

"""Conditions on the columns of a table, and their wording."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from proximum.engines.tables import as_pandas, as_table, is_frame, is_sparse
from proximum.runtime import require_memory
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Mask, Table

UNSEEN = -1  # the number of a label that a column did not have


def as_frame(X: Table, names: Sequence[Hashable] | None) -> pd.DataFrame:
    """Any table as a pandas frame. The columns of an array get `names`, if there are enough."""
    table = as_table(X)
    if is_sparse(table):
        require_memory(8 * math.prod(table.shape), "A dense copy of X", "Give fewer columns")
        table = table.toarray()
    frame: pd.DataFrame = as_pandas(table)
    if is_frame(X) or names is None or len(names) < frame.shape[1]:
        return frame
    return frame.set_axis(list(names[: frame.shape[1]]), axis=1)


@dataclass(frozen=True, eq=False)
class Column:
    """Reads a column as numbers: a time as seconds, a label as its place among `levels`."""

    name: Hashable
    levels: pd.Index | None = None
    origin: Any = None  # for times and durations, the one that counts as 0

    @classmethod
    def of(cls, series: pd.Series) -> "Column":
        """The way to read this column, and later ones like it."""
        series = _with_natural_type(series)
        if series.dtype.kind in "Mm":
            return cls(series.name, origin=series.min())
        if series.dtype.kind in "iuf":
            return cls(series.name)
        levels = pd.Categorical(series).remove_unused_categories().categories
        return cls(series.name, levels)

    def numbers(self, series: pd.Series) -> Floats:
        """The values as numbers, with NaN for a missing one."""
        if self.levels is not None:
            codes, labels = pd.factorize(series)
            places = self.levels.astype(object).get_indexer(labels.astype(object))
            numbers: Floats = np.append(places, np.nan)[codes]  # a missing value has the code -1
            return numbers
        try:
            series = _with_natural_type(series)
            if self.origin is not None:
                series = (series - self.origin).dt.total_seconds()
            return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError):
            raise ValueRefusal(
                f"The column {self.name!r} holds values of another type than before.",
                "Give it the type that it had in X.",
            ) from None

    def word(self, number: float, digits: int = 15) -> str:
        """The value that a number stands for, as text."""
        if self.levels is not None:
            return str(self.levels[int(number)])
        if self.origin is not None:
            return str(self.origin + pd.Timedelta(seconds=number)).removesuffix(" 00:00:00")
        return f"{float(f'{number:.{digits}g}'):.15g}"

    @property
    def title(self) -> str:
        return self.name if isinstance(self.name, str) else f"column {self.name}"

    def cut_between(self, below: float, above: float) -> float:
        """The threshold with the fewest digits that is at least `below` and less than `above`."""
        if self.origin is not None or math.isinf(above):
            return below
        if math.isinf(below):
            return math.floor(above) - 1.0
        middle = below / 2 + above / 2
        for digits in range(1, 17):
            for near in (below, middle):
                rounded = float(f"{near:.{digits}g}")
                if below <= rounded < above:
                    return rounded
        return below


@dataclass(frozen=True)
class Condition:
    """Some values of one column: those in (low, high] or with one of `labels`, or missing."""

    low: float | None = None
    high: float | None = None
    labels: frozenset[int] | None = None
    missing: bool = True

    def holds(self, numbers: Floats) -> Mask:
        """Whether each value meets the condition."""
        inside = np.ones(len(numbers), bool)
        if self.labels is not None:
            inside &= np.isin(numbers, list(self.labels))
        if self.low is not None:
            inside &= numbers > self.low
        if self.high is not None:
            inside &= numbers <= self.high
        return np.where(np.isnan(numbers), self.missing, inside)

    def __and__(self, later: "Condition") -> "Condition":
        """Both conditions, where the bounds of the later one lie within those of this one."""
        labels = later.labels
        if labels is not None and self.labels is not None:
            labels &= self.labels
        return replace(
            later,
            low=self.low if later.low is None else later.low,
            high=self.high if later.high is None else later.high,
            labels=labels,
            missing=self.missing and later.missing,
        )

    def words(self, column: Column, numbers: Floats) -> str:
        """The condition as text. It is told the values that meet it, and names no others."""
        is_missing = np.isnan(numbers)
        if is_missing.all():
            return f"{column.title} is missing"
        if self.labels is None:
            text = self._range_words(column)
        else:
            text = self._label_words(column, numbers[~is_missing])
        return f"({text} or missing)" if is_missing.any() else text

    def _range_words(self, column: Column) -> str:
        has_top = self.high is not None and self.high < math.inf
        if self.low is None:
            if not has_top:
                return f"{column.title} is not missing"
            return f"{column.title} ≤ {column.word(self.high or 0)}"
        if not has_top:
            return f"{column.title} > {column.word(self.low)}"
        return f"{column.word(self.low)} < {column.title} ≤ {column.word(self.high or 0)}"

    def _label_words(self, column: Column, numbers: Floats) -> str:
        assert self.labels is not None
        assert column.levels is not None
        present = [column.word(number) for number in np.unique(numbers)]
        excluded = [column.word(k) for k in range(len(column.levels)) if k not in self.labels]
        if not excluded and UNSEEN in self.labels:
            return f"{column.title} is not missing"
        if len(present) == 1:
            return f"{column.title} = {present[0]}"
        if len(present) <= len(excluded) or UNSEEN not in self.labels:
            return f"{column.title} in {{{', '.join(present)}}}"
        if len(excluded) == 1:
            return f"{column.title} ≠ {excluded[0]}"
        return f"{column.title} not in {{{', '.join(excluded)}}}"


def _with_natural_type(series: pd.Series) -> pd.Series:
    """The column, with Python numbers and dates turned into those of pandas."""
    if series.dtype != object:
        return series
    held = pd.api.types.infer_dtype(series)
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(series)
    return pd.to_datetime(series) if held in ("date", "datetime") else series

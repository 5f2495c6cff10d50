"""Conditions on the columns of a table, and their wording."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from proximum.core.display import column_title
from proximum.core.value_types import holds_numbers
from proximum.engines.tables import as_pandas, as_table, is_frame, is_sparse
from proximum.runtime import require_memory
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Mask, Table

UNSEEN = -1  # the number of a label that a column did not have
_SHORTEST_RUN = 4  # consecutive codes that are written as a range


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
    is_flag: bool = False  # whether it holds 0 and 1, and no other number

    @classmethod
    def of(cls, series: pd.Series, *, as_labels: bool = False) -> "Column":
        """The way to read this column, and later ones like it.

        With `as_labels`, whole numbers are codes that have no order.
        """
        series = _with_natural_type(series)
        if series.dtype.kind in "Mm":
            return cls(series.name, origin=series.min())
        if series.dtype.kind in "iuf":
            present = series.dropna()
            if not (as_labels and (present % 1 == 0).all()):
                return cls(series.name, is_flag=_is_flag(present))
            series = present.astype(np.int64)
        levels = pd.Categorical(series).remove_unused_categories().categories
        return cls(series.name, levels)

    def numbers(self, series: pd.Series) -> Floats:
        """The values as numbers, with NaN for a missing one."""
        if self.levels is not None:
            codes, labels = pd.factorize(series)
            places = self.levels.astype(object).get_indexer(labels.astype(object))
            if len(labels) and (places < 0).all() and _are_numbers(labels) != self._has_codes:
                raise self._other_type()
            numbers: Floats = np.append(places, np.nan)[codes]  # a missing value has the code -1
            return numbers
        try:
            series = _with_natural_type(series)
            if self.origin is not None:
                series = (series - self.origin).dt.total_seconds()
            return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError):
            raise self._other_type() from None

    @property
    def _has_codes(self) -> bool:
        return self.levels is not None and _are_numbers(self.levels)

    def _other_type(self) -> ValueRefusal:
        return ValueRefusal(
            f"The column {self.name!r} holds values of another type than before.",
            "Give it the type that it had in X.",
        )

    def word(self, number: float, digits: int = 15) -> str:
        """The value that a number stands for, as text."""
        if self.levels is not None:
            return str(self.levels[int(number)])
        if self.origin is not None:
            return str(self.origin + pd.Timedelta(seconds=number)).removesuffix(" 00:00:00")
        return f"{float(f'{number:.{digits}g}'):.15g}"

    def set_words(self, places: Sequence[int]) -> str:
        """The labels at these places, in braces. A run of whole numbers is written as a range."""
        assert self.levels is not None
        if self.levels.dtype.kind not in "iu":
            return f"{{{', '.join(map(self.word, places))}}}"
        codes = np.sort(self.levels.to_numpy()[list(places)])
        words: list[str] = []
        for run in np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1):
            words += [f"{run[0]} to {run[-1]}"] if len(run) >= _SHORTEST_RUN else map(str, run)
        return f"{{{', '.join(words)}}}"

    @property
    def title(self) -> str:
        return column_title(self.name)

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
        meeting = np.flatnonzero(self.holds(np.array([0.0, 1.0])))
        if column.is_flag and len(meeting) == 1:
            return f"{column.title} = {meeting[0]}"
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
        present = np.unique(numbers).astype(int).tolist()
        excluded = [k for k in range(len(column.levels)) if k not in self.labels]
        if not excluded and UNSEEN in self.labels:
            return f"{column.title} is not missing"
        if len(present) == 1:
            return f"{column.title} = {column.word(present[0])}"
        if len(present) <= len(excluded) or UNSEEN not in self.labels:
            return f"{column.title} in {column.set_words(present)}"
        if len(excluded) == 1:
            return f"{column.title} ≠ {column.word(excluded[0])}"
        return f"{column.title} not in {column.set_words(excluded)}"


def _is_flag(numbers: pd.Series) -> bool:
    is_zero, is_one = numbers == 0, numbers == 1
    return bool(is_zero.any() and is_one.any() and (is_zero | is_one).all())


def _are_numbers(labels: pd.Index) -> bool:
    return holds_numbers(pd.Series(labels.astype(object)))


def _with_natural_type(series: pd.Series) -> pd.Series:
    """The column, with Python numbers and dates turned into those of pandas."""
    if series.dtype != object:
        return series
    held = pd.api.types.infer_dtype(series)
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(series)
    return pd.to_datetime(series) if held in ("date", "datetime") else series

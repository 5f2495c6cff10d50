"""The predictors of an R fit, and how a table X becomes the numbers that R's trees compare."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.engines.categories import unordered_columns, with_label_order
from proximum.engines.columns import check_columns, few, r_spellings
from proximum.engines.r.checked_trees import MAX_MASK_LEVELS
from proximum.engines.r.dates import as_times, since_1970, time_unit_of, with_zones
from proximum.engines.r.factor_levels import label_codes, look_like_labels
from proximum.engines.tables import as_pandas, as_table, is_frame, is_sparse
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Floats

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}


@dataclass(frozen=True)
class Predictor:
    """One column. Some fits record neither the labels of a factor nor that it is one."""

    name: str
    type: Literal["number", "factor", "unrecorded"]
    labels: tuple[str | None, ...] | None = None  # None among them is R's level NA
    by_mask: bool = False  # whether its splits are sets of levels
    takes_missing: bool = False
    takes_new_labels: bool = False
    # The levels that the splits imply if it is a factor; 0 if they cannot be a factor's.
    least_levels: int = 0
    time_unit: int | None = None  # in seconds, if it is known to be a date or a time

    def with_levels(self, levels: Any) -> "Predictor":
        """Return this predictor as a factor with these levels, or for None as a number."""
        if levels is None:
            if self.type == "factor":
                raise ValueRefusal(
                    f"{self.name!r} was a factor or text in R, not a number.",
                    "Give all of R's levels(), in that order.",
                )
            return replace(self, type="number")
        if np.ndim(levels) != 1:
            raise TypeRefusal(
                f"The levels of {self.name!r} must be a list of labels, not {levels!r}."
            )
        labels = tuple(None if pd.isna(label) else str(label) for label in levels)
        given = f"{len(labels)} levels were given for {self.name!r} ({few(labels)})"
        if self.type == "number":
            raise ValueRefusal(f"{given}, which was numeric in R.", "Leave it out of `levels`.")
        if self.labels is not None:
            return self  # ranger may have re-sorted them, and dropped the unused ones
        if len(set(labels)) < len(labels):
            fault = "some are repeated"
        elif len(labels) < self.least_levels:
            fault = f"the trees split at least {self.least_levels}"
        elif self.by_mask and len(labels) > MAX_MASK_LEVELS:
            fault = f"R allows this factor at most {MAX_MASK_LEVELS}"
        else:
            return replace(self, type="factor", labels=labels)
        raise ValueRefusal(f"{given}, but {fault}.", "Give all of R's levels(), in that order.")

    def encode(self, column: "pd.Series[Any]", read_points: Callable[[], Floats]) -> Floats:
        """Return numbers as they are, logicals as 0 and 1, levels from 1, and NaN where missing.

        `read_points` gives the split points of this predictor.
        """
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if self.labels is not None:
            values = self._codes(column, self.labels)
        elif categorical and self.type != "number":
            return self.with_levels(column.cat.categories).encode(column, read_points)
        else:
            values = self._numbers(column.astype(object) if categorical else column, read_points)
        if not self.takes_missing and (missing := np.isnan(values)).any():
            hint = " pandas also reads labels such as 'NA' as missing." if self.labels else ""
            raise ValueRefusal(
                f"Column {self.name!r} of X has {missing.sum():,} missing values, for which this "
                "fit has no route.",
                f"Drop or fill in those rows as was done in R.{hint}",
            )
        return values

    def _codes(self, column: "pd.Series[Any]", labels: Sequence[str | None]) -> Floats:
        """Return the level of each value, counted from 1."""
        positions, seen = pd.factorize(column)  # -1 where missing
        missing = labels.index(None) + 1 if None in labels else np.nan
        codes = label_codes(seen, labels, self.name, takes_new=self.takes_new_labels)
        return np.asarray(np.take([*codes, missing], positions), np.float64)

    def _numbers(self, column: "pd.Series[Any]", read_points: Callable[[], Floats]) -> Floats:
        """Return the values of a column without known labels, unless it needs some."""
        content = pd.api.types.infer_dtype(column)
        if self.type != "factor" and (times := as_times(column)) is not None:
            may_be_codes = self.type == "unrecorded" and self.least_levels > 0
            if unit := self.time_unit or time_unit_of(read_points(), may_be_codes=may_be_codes):
                return since_1970(times, unit, self.name)
        if self.type == "number" and content not in _NUMBERS:
            seen = sorted(column.dropna().unique(), key=lambda value: not isinstance(value, str))
            raise ValueRefusal(
                f"Column {self.name!r} was numeric or logical in R, but X holds {content} values "
                f"such as {few(map(str, seen[:3]))}.",
                "Convert them to numbers.",
            )
        # A logical is split below 1, so splits between codes give away a factor of TRUE and FALSE.
        split_as_codes = self.type == "unrecorded" and self.least_levels > 0
        logical_factor = content == "boolean" and split_as_codes
        if self.type == "factor" or content not in _NUMBERS or logical_factor:
            raise ValueRefusal(
                f"The fit stores no labels for the column {self.name!r}, so R's codes for "
                f"{few(map(str, column.dropna().unique()))} are unknown.",
                self._give_levels(),
                code="unknown_levels",
                column=self.name,
            )
        values: Floats = column.to_numpy(np.float64, na_value=np.nan)
        if split_as_codes and look_like_labels(values, self.least_levels, read_points):
            raise ValueRefusal(
                f"The trees split {self.name!r} as the codes 1 to {self.least_levels} of a factor, "
                "but it holds other numbers here, and the fit stores no labels.",
                f"{self._give_levels()} If it was a number, give None as its levels.",
                code="unknown_levels",
                column=self.name,
                may_be_number=True,
            )
        return values

    def _give_levels(self) -> str:
        return (
            f"If it was a factor or text in R, give its levels in R's order, as "
            f"read_r_forest(path, levels={{{self.name!r}: [...]}}) or as a pandas categorical."
        )


def encoded_table(
    X: Any,
    predictors: Sequence[Predictor],
    names: list[str] | None,
    read_points: Callable[[int], Floats],
) -> Floats:
    """Return X as the matrix that the trees compare. `read_points` gives a column's splits."""
    X = as_table(X)
    columns = columns_of(X, names, len(predictors))
    matrix = np.empty((X.shape[0], len(predictors)))
    for at, (predictor, column) in enumerate(zip(predictors, columns, strict=True)):
        matrix[:, at] = predictor.encode(column, partial(read_points, at))
    return matrix


def columns_of(X: Any, names: list[str] | None, n_columns: int) -> Iterator["pd.Series[Any]"]:
    """Return the columns of X that a fit takes, in its order.

    As in R, a frame may hold them in any order and among other columns.
    """
    X = selected(as_table(X), names)
    spelling = partial(spelled_as_in, set(names or ()))
    X = check_columns(X, names, n_columns, spelling=spelling)
    n_bytes = 8 * X.shape[0] * X.shape[1]
    runtime.require_memory(n_bytes, "X as a dense matrix", "Pass it in batches to proximity_stream")
    if not is_frame(X):
        return map(pd.Series, (X.toarray() if is_sparse(X) else X).T)
    unordered, frame = unordered_columns(X), with_zones(as_pandas(with_label_order(X)), X)
    columns = enumerate(column for _, column in frame.items())
    # The order of such categories is ours, and says nothing about R's.
    return (column.astype(object) if at in unordered else column for at, column in columns)


def spelled_as_in(names: Collection[str], label: Hashable) -> str:
    """Return a frame's label, respelled as in R if only that makes it one of the names."""
    return next((way for way in r_spellings(str(label)) if way in names), str(label))


def check_named(levels: Iterable[str], known: Sequence[str]) -> None:
    """Refuse levels for a column that the fit does not take."""
    if unknown := [name for name in levels if name not in known]:
        raise ValueRefusal(
            f"`levels` names {few(unknown)}, but the predictors of this fit are {few(known)}.",
            "Give levels only for its factors.",
        )


def selected(frame: Any, names: list[str] | None) -> Any:
    """Return the named columns. If any is absent or repeated, `check_columns` will say so."""
    if names is None or not is_frame(frame):
        return frame
    place = {name: at for at, name in enumerate(names)}
    respelled = place.keys() - set(map(str, frame.columns))
    given = [spelled_as_in(respelled, label) for label in frame.columns]
    if not place.keys() <= set(given):
        return frame
    chosen = [at for at, name in enumerate(given) if name in place]
    chosen.sort(key=lambda at: place[given[at]])
    return frame.iloc[:, chosen] if isinstance(frame, pd.DataFrame) else frame[:, chosen]

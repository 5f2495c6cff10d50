"""The predictors of an R fit, and how a column of X becomes the numbers that R's trees compare."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proximum.engines.columns import few
from proximum.engines.r.labels import label_codes
from proximum.engines.r.trees import MAX_MASK_LEVELS

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}


@dataclass(frozen=True)
class Predictor:
    """One column. Some fits record neither the labels of a factor nor that it is one."""

    name: str
    type: Literal["number", "factor", "unrecorded"]
    labels: tuple[str | None, ...] | None = None  # None among them is R's level NA
    by_mask: bool = False
    takes_missing: bool = False
    takes_new_labels: bool = False
    least_levels: int = (
        0  # that the splits imply, if it is a factor; 0 if they cannot be a factor's
    )

    def with_levels(self, levels: Any) -> "Predictor":
        """This predictor as a factor whose levels the user gives, in R's order."""
        if np.ndim(levels) != 1:
            raise TypeError(
                f"The levels of {self.name!r} must be a list of labels, not {levels!r}."
            )
        labels = tuple(None if pd.isna(label) else str(label) for label in levels)
        given = f"{len(labels)} levels were given for {self.name!r} ({few(labels)})"
        if self.type == "number":
            raise ValueError(f"{given}, which was numeric in R. Leave it out of `levels`.")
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
        raise ValueError(f"{given}, but {fault}. Give all of R's levels(), in that order.")

    def encode(self, column: "pd.Series[Any]") -> NDArray[np.float64]:
        """Numbers as they are, logicals as 0 and 1, levels from 1, and NaN where missing."""
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if self.labels is not None:
            values = self._codes(column, self.labels)
        elif categorical and self.type != "number":
            return self.with_levels(column.cat.categories).encode(column)
        else:
            values = self._numbers(column.astype(object) if categorical else column)
        if not self.takes_missing and (missing := np.isnan(values)).any():
            hint = " (pandas also reads labels such as 'NA' as missing)" if self.labels else ""
            raise ValueError(
                f"Column {self.name!r} of X has {missing.sum():,} missing values{hint}, for which "
                "this fit has no route. Drop or fill in those rows as was done in R."
            )
        return values

    def _codes(self, column: "pd.Series[Any]", labels: Sequence[str | None]) -> NDArray[np.float64]:
        positions, seen = pd.factorize(column)  # -1 where missing
        missing = labels.index(None) + 1 if None in labels else np.nan
        codes = label_codes(seen, labels, self.name, takes_new=self.takes_new_labels)
        return np.asarray(np.take([*codes, missing], positions), np.float64)

    def _numbers(self, column: "pd.Series[Any]") -> NDArray[np.float64]:
        content = pd.api.types.infer_dtype(column)
        if self.type == "number" and content not in _NUMBERS:
            seen = sorted(column.dropna().unique(), key=lambda value: not isinstance(value, str))
            raise ValueError(
                f"Column {self.name!r} was numeric or logical in R, but X holds {content} values "
                f"such as {few(map(str, seen[:3]))}. Convert them to numbers."
            )
        # A logical is split below 1, so splits between codes give away a factor of TRUE and FALSE.
        split_as_codes = self.type == "unrecorded" and self.least_levels > 0
        if (
            self.type == "factor"
            or content not in _NUMBERS
            or (content == "boolean" and split_as_codes)
        ):
            raise ValueError(
                f"The fit stores no labels for the column {self.name!r}, so R's codes for "
                f"{few(map(str, column.dropna().unique()))} are unknown. {self._give_levels()}."
            )
        values: NDArray[np.float64] = column.to_numpy(np.float64, na_value=np.nan)
        if split_as_codes and self._look_like_labels(values):
            warnings.warn(
                f"The trees split {self.name!r} as the codes 1 to {self.least_levels} of a factor, "
                f"but X holds other numbers, and the fit stores no labels. {self._give_levels()}.",
                stacklevel=2,
            )
        return values

    def _look_like_labels(self, values: NDArray[np.float64]) -> bool:
        """One value for each level, over a range that cannot have given these splits."""
        seen = pd.unique(values[~np.isnan(values)])
        return len(seen) == self.least_levels and bool(seen.min() >= 2 or seen.max() < len(seen))

    def _give_levels(self) -> str:
        return (
            f"If it was a factor or text in R, give its levels in R's order, as "
            f"read_r_forest(path, levels={{{self.name!r}: [...]}}) or as a pandas categorical"
        )

"""The mean outcome, prediction and error of groups of rows, and which gaps matter."""

import numpy as np
import pandas as pd

from proximum.explain.group_means import group_means
from proximum.reporting.records import ColumnPart, Estimate
from proximum.types import Floats, Ints

LOW_RATIO, HIGH_RATIO = 0.8, 1.25
LARGE_GAP = 0.2  # standard deviations of the outcome

_MOST_COLUMNS = 8
_LEAST_SEPARATION = 0.01  # of all the columns', for one to be listed


def estimates(groups: Ints, n_groups: int, values: Floats | None) -> list[Estimate | None]:
    """Return each group's mean with its interval; None for each if there are no values."""
    if values is None:
        return [None] * n_groups
    table = group_means(groups, n_groups, pd.Series(values))[["mean", "low", "high"]]
    return [
        Estimate(value=mean, low=low, high=high) for mean, low, high in table.to_numpy().tolist()
    ]


def means(groups: Ints, n_groups: int, values: Floats | None) -> list[float | None]:
    """Return each group's mean; None for each if there are no values."""
    return [None if one is None else one.value for one in estimates(groups, n_groups, values)]


def is_outside(ratio: float) -> bool:
    """Return whether a ratio is beyond the limits of the four-fifths rule."""
    return bool(ratio < LOW_RATIO or ratio > HIGH_RATIO)


def gap_matters(a: float, b: float, spread: float, *, is_share: bool) -> bool:
    """Return whether two means differ by a size that matters.

    Two rates may also differ by half as much, if their ratio is beyond the limits.
    """
    gap = abs(a - b)
    is_lopsided = is_share and min(a, b) < LOW_RATIO * max(a, b)
    return bool(gap > LARGE_GAP * spread * (0.5 if is_lopsided else 1))


def column_parts(table: pd.DataFrame, gaps: pd.Series | None, *, by_gap: bool) -> list[ColumnPart]:
    """Return the leading columns of a `contrast`, given their parts in the gap in output."""
    separation = (table["separation"] - table["chance"]).clip(lower=0)
    total = 0 if gaps is None else gaps.sum()
    parts = [
        ColumnPart(
            column=str(name),
            separation=float(separation.iloc[at]),
            output_gap=None if gaps is None else float(gaps.iloc[at]),
            share_of_gap=float(gaps.iloc[at] / total) if gaps is not None and total else None,
        )
        for at, name in enumerate(table.index)
        if table["chance"].iloc[at] > 0  # a column that parts no rows has no part
    ]
    if by_gap and total:
        parts.sort(key=lambda part: -np.abs(part.share_of_gap or 0))
        return sorted(parts[:_MOST_COLUMNS], key=lambda part: -(part.share_of_gap or 0))
    least = _LEAST_SEPARATION * separation.sum()
    return [part for part in parts[:_MOST_COLUMNS] if part.separation > least]

"""Blur a column, so that a rule or a band that is read off it tells of no single row."""

import math

import numpy as np
import pandas as pd

from proximum.reporting.column_kinds import as_numbers, kind_of

FEWEST_ROWS = 10  # that a page of aggregates gives figures for
RARE = "(a rare label)"

_ROWS_PER_STEP = 5


def blurred(column: pd.Series, known: pd.Series | None = None) -> pd.Series:
    """Return numbers and dates rounded up to a round step that holds several rows.

    So "≤ a step" is true of the same rows as before. Rare labels are pooled. The steps and the
    rare labels are those of `known`, by default the column itself.
    """
    known = column if known is None else known
    if kind_of(known) == "number":
        return _rounded_up(as_numbers(column), _power(as_numbers(known)))
    if kind_of(known) == "date":
        period = next((one for one in "DM" if _is_crowded(_period_ends(known, one))), "Y")
        return _period_ends(column, period)
    counts = known.value_counts()
    labels = column.astype(object)
    return labels.mask(labels.notna() & ~labels.isin(counts.index[counts >= FEWEST_ROWS]), RARE)


def _power(values: pd.Series) -> int:
    """Return the least power of ten whose multiples gather several of the values each."""
    finite = values[np.isfinite(values)]
    width = (finite.quantile(0.99) - finite.quantile(0.01)) or finite.abs().max()
    if not width > 0:
        return 0
    widest = math.floor(math.log10(width))
    finer = range(widest - 2, widest)
    return next((power for power in finer if _is_crowded(_rounded_up(finite, power))), widest)


def _rounded_up(values: pd.Series, power: int) -> pd.Series:
    steps = np.ceil((values / 10.0**power).round(6)) + 0.0  # no minus zero
    return steps * 10.0**power if power >= 0 else steps / 10.0**-power


def _period_ends(dates: pd.Series, period: str) -> pd.Series:
    return dates.dt.tz_localize(None).dt.to_period(period).dt.end_time.dt.normalize()


def _is_crowded(values: pd.Series) -> bool:
    return bool(values.value_counts().median() >= _ROWS_PER_STEP)

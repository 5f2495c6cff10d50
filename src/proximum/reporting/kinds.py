"""The four kinds of column, and how their values are shown."""

from typing import Any

import numpy as np
import pandas as pd

_MOST_NUMBERED_CLASSES = 10
_LONGEST = 80


def kind_of(column: pd.Series) -> str:
    """One of "number", "date", "true/false" and "text"."""
    return {"f": "number", "i": "number", "M": "date", "b": "true/false"}.get(
        column.dtype.kind, "text"
    )


def is_classes(column: pd.Series) -> bool:
    """Whether the values are groups: text, truth values or a few whole numbers that repeat."""
    if kind_of(column) in ("text", "true/false") or column.nunique() <= 2:
        return True
    few = column.nunique() <= min(_MOST_NUMBERED_CLASSES, column.count() / 2)
    return kind_of(column) == "number" and few and bool((column.dropna() % 1 == 0).all())


def is_label(column: pd.Series) -> bool:
    """Whether most rows have a value of their own, so that the values make no useful groups."""
    distinct, count = column.nunique(), column.count()
    return bool(distinct == count > 2 or (distinct > 12 and 2 * distinct > count))


def as_numbers(column: pd.Series) -> pd.Series:
    """Floats with NaN for missing. Dates count days from the earliest, which float32 can hold."""
    if kind_of(column) == "date":
        return (column - column.min()) / pd.Timedelta(days=1)
    return column.astype(float)


def shown(value: Any, digits: int = 6) -> str:
    """A value as the report prints it."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, pd.Timestamp):
        return str(value.floor("s")).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating):
        return (
            f"{value:.0f}"
            if 10 ** (digits - 1) <= abs(float(value)) < 1e16
            else f"{value:.{digits}g}"
        )
    text = str(value)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"

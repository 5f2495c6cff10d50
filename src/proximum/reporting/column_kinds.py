"""The four kinds of column, and which columns hold names."""

import pandas as pd

_TYPES = {"f": "number", "i": "number", "u": "number", "M": "date", "b": "true/false"}
_FEW_GROUPS = 12


def kind_of(column: pd.Series) -> str:
    """Return one of "number", "date", "true/false" and "text"."""
    return _TYPES.get(column.dtype.kind, "text")


def is_label(column: pd.Series) -> bool:
    """Return whether most rows have a value of their own, so that the values make no groups."""
    n_distinct, n_values = column.nunique(), column.count()
    all_distinct = n_distinct == n_values and n_values > 2
    mostly_distinct = n_distinct > _FEW_GROUPS and n_distinct > n_values / 2
    return bool(all_distinct or mostly_distinct)


def as_numbers(column: pd.Series) -> pd.Series:
    """Return floats, NaN where missing. Dates are days from the earliest, which float32 holds."""
    if kind_of(column) == "date":
        return (column - column.min()) / pd.Timedelta(days=1)
    return column.astype(float)

"""Tell numbers from classes."""

import pandas as pd

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_MOST_NUMBERED_CLASSES = 10


def holds_numbers(values: pd.Series) -> bool:
    """Whether the values are numbers or truth values, in whatever container."""
    return values.dtype != "category" and pd.api.types.infer_dtype(values) in _NUMBERS


def holds_classes(values: pd.Series) -> bool:
    """Whether the values are groups: labels, any two values, or a few repeated whole numbers."""
    n_distinct = values.nunique()
    if n_distinct <= 2:
        return True
    if not holds_numbers(values):
        return values.dtype.kind not in "Mm"
    is_few = n_distinct <= min(_MOST_NUMBERED_CLASSES, values.count() / 2)
    return bool(is_few and (values.dropna() % 1 == 0).all())

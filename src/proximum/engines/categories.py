"""Turn the labels in categorical columns into the codes that a model was fitted with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from proximum.engines.tables import as_floats, as_pandas, is_frame
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array

Coder = Callable[[Any], Array]  # a pandas column in; codes out, negative where missing


def categorical_columns(X: Any) -> list[int]:
    """Return the positions of the columns whose type is categorical, in pandas or Polars."""
    if isinstance(X, pd.DataFrame):  # narwhals would refuse repeated names
        return [at for at, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    return [at for at, dtype in enumerate(_types(X)) if dtype in (nw.Categorical, nw.Enum)]


def unordered_columns(X: Any) -> list[int]:
    """Return the positions of the columns that list no categories, as Polars' Categorical."""
    return [at for at, dtype in enumerate(_types(X)) if dtype == nw.Categorical]


def with_label_order(X: Any) -> Any:
    """Return a frame with categorical columns as pandas', an Enum's categories in their order."""
    if isinstance(X, pd.DataFrame) or not categorical_columns(X):
        return X
    frame = as_pandas(X)
    for name, dtype in zip(frame.columns, _types(X), strict=True):
        if isinstance(dtype, nw.Enum):
            frame[name] = frame[name].cat.set_categories(list(dtype.categories))
    return frame


def _types(X: Any) -> list[Any]:
    """Return the column types of a frame that is not pandas', and none for any other table."""
    if isinstance(X, pd.DataFrame) or not is_frame(X):
        return []
    return list(nw.from_native(X, eager_only=True).schema.values())


def needs_labels(name: str, candidates: Sequence[Hashable] = (), **details: Any) -> ValueRefusal:
    """Return the refusal for a table with other categorical columns than the model's.

    One of the `candidates`, if there are any, was categorical in fitting and is not in the table.
    """
    reason = f"This {name} was fitted on other categorical columns than X has."
    way_out = "Give a frame in which the same columns, and no others, have the type 'category'."
    if not candidates:
        return ValueRefusal(reason, way_out)
    return ValueRefusal(
        f"{reason} The column {' or '.join(map(repr, candidates))} was one.",
        way_out,
        code="unknown_levels",
        column=candidates[0],
        candidates=list(candidates),
        **details,
    )


def encoded(X: Any, coders: Mapping[int, Coder], precision: type[np.floating]) -> Array:
    """Return X as numbers, with each coder applied to the column at its position."""
    if not coders:
        return as_floats(X, precision)
    frame = as_pandas(X)
    values = np.empty(frame.shape, precision)
    numeric = [position for position in range(frame.shape[1]) if position not in coders]
    values[:, numeric] = as_floats(frame.iloc[:, numeric], precision)
    for position, coder in coders.items():
        codes = coder(frame.iloc[:, position])
        values[:, position] = np.where(codes < 0, np.nan, codes)
    return values


def own_codes(column: Any) -> Array:
    """Return the position of each of a categorical column's values among its categories, or -1."""
    return np.asarray(column.array.codes)


def codes_among(labels: Any, column: Any) -> Array:
    """Return the position of each of a categorical column's values in the index `labels`, or -1."""
    positions = labels.get_indexer(column.array.categories)
    codes: Array = np.append(positions, -1)[own_codes(column)]
    return codes

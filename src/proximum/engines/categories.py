"""Turn the labels in categorical columns into the codes that a model was fitted with."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.tables import as_floats, as_pandas, is_frame

Coder = Callable[[Any], NDArray[Any]]  # a pandas column in; codes out, negative where missing


def categorical_columns(X: Any) -> list[int]:
    """The positions of the columns whose type is categorical, in pandas or Polars."""
    types = X.dtypes if is_frame(X) else ()
    kinds = ("CategoricalDtype", "Categorical", "Enum")
    return [position for position, dtype in enumerate(types) if type(dtype).__name__ in kinds]


def needs_labels(name: str) -> ValueError:
    return ValueError(
        f"This {name} was fitted on other categorical columns than X has. Give a frame in which "
        "the same columns, and no others, have the type 'category'."
    )


def encoded(X: Any, coders: Mapping[int, Coder], precision: type[np.floating]) -> NDArray[Any]:
    """X as numbers, with each coder applied to the column at its position."""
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


def codes_among(labels: Any, column: Any) -> NDArray[np.intp]:
    """The position of each of a categorical column's values in the index `labels`, or -1."""
    values = column.array
    codes: NDArray[np.intp] = np.append(labels.get_indexer(values.categories), -1)[values.codes]
    return codes

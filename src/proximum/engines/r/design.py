"""From a table X to the matrix of numbers that R's trees compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proximum import runtime
from proximum.engines.columns import check_columns
from proximum.engines.r.predictors import Predictor
from proximum.engines.tables import as_table, is_frame, is_sparse


def design_matrix(
    X: Any, predictors: Sequence[Predictor], names: list[str] | None
) -> NDArray[np.float64]:
    """As in R, a frame may hold the predictors in any order and among other columns."""
    X = as_table(X)
    if names is not None and is_frame(X):
        X = _select(X, names)
    X = check_columns(X, names, len(predictors))
    n_bytes = 8 * X.shape[0] * X.shape[1]
    runtime.require_memory(n_bytes, "X as a dense matrix", "Pass it in batches to proximity_stream")
    if is_sparse(X):
        X = X.toarray()
    matrix = np.empty(X.shape)
    for j, predictor in enumerate(predictors):
        matrix[:, j] = predictor.encode(_column(X, j))
    return matrix


def _select(frame: Any, names: list[str]) -> Any:
    """The named columns. If any is absent or repeated, `check_columns` will say so."""
    place = {name: j for j, name in enumerate(names)}
    given = [str(label) for label in frame.columns]
    if not place.keys() <= set(given):
        return frame
    chosen = sorted(
        (j for j, name in enumerate(given) if name in place), key=lambda j: place[given[j]]
    )
    return frame.iloc[:, chosen] if isinstance(frame, pd.DataFrame) else frame[:, chosen]


def _column(X: Any, j: int) -> "pd.Series[Any]":
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, j]
    if not is_frame(X):
        return pd.Series(X[:, j])
    column = X.to_series(j)
    if type(column.dtype).__name__ == "Enum":  # unlike Polars' Categorical, it orders its labels
        return pd.Series(pd.Categorical(column.to_numpy(), column.dtype.categories.to_list()))
    return pd.Series(column.to_numpy())

"""Handle pandas, Polars, NumPy and sparse tables alike, without importing what is not in use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.types import Codes


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes") and hasattr(X, "to_numpy")


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def as_table(X: Any) -> Any:
    """X as a frame, a CSR matrix or an array, with two dimensions and at least one row."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise TypeError("X is a masked array. Mark its missing values as NaN: X.filled(np.nan).")
    table = X.tocsr() if is_sparse(X) else X if is_frame(X) else np.asarray(X)
    if not table.shape:
        raise TypeError(
            "X must be a pandas or Polars frame, an array or a sparse matrix, "
            f"not {type(X).__name__}."
        )
    if table.shape[0] == 0:
        raise ValueError("X has no rows. Give at least one.")
    if len(table.shape) != 2:
        raise ValueError(
            f"X must have two dimensions, not the shape {table.shape}. "
            "For one row, give X.iloc[[i]] or X[[i]]."
        )
    return table


def as_pandas(X: Any, names: Sequence[str] | None = None) -> Any:
    """A dense table as a pandas frame; `names` label the columns of one that has none."""
    import pandas as pd

    if not is_frame(X):
        return pd.DataFrame(X, columns=names, copy=False).infer_objects()
    if hasattr(X, "iloc"):
        return X if names is None else X.set_axis(names, axis=1)
    frame = pd.DataFrame({column.name: column.to_numpy() for column in X})  # needs no PyArrow
    labelled = [c.name for c in X if c.dtype.base_type().__name__ in ("Categorical", "Enum")]
    return frame.astype(dict.fromkeys(labelled, "category"))


def with_names(X: Any, names: Sequence[str] | None) -> Any:
    """X as a model that was fitted on columns of these names takes it: a frame, if X is dense."""
    is_named = is_frame(X) and isinstance(X.columns[0], str)
    if names is None or is_named or is_sparse(X):
        return X
    return as_pandas(X, names)


def as_floats(X: Any, precision: type[np.floating]) -> NDArray[Any]:
    """A dense array of the numbers in X, with NaN for every kind of missing value."""
    try:
        with np.errstate(over="ignore"):  # the caller decides about infinity
            return _convert(X, precision)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"X must hold real numbers only ({error}). Encode it as it was encoded for fitting, "
            "or give the whole Pipeline as the model."
        ) from None


def _convert(X: Any, precision: type[np.floating]) -> NDArray[Any]:
    values = X.toarray() if is_sparse(X) else X.to_numpy() if is_frame(X) else X
    if values.dtype.kind == "O" and hasattr(X, "iloc"):
        values = X.to_numpy(na_value=np.nan)
    if values.dtype.kind in "cmM":
        raise TypeError(f"it holds {values.dtype}")
    return np.asarray(values, precision, order="C")


def leaves_by_rows(
    find: Callable[..., NDArray[Any]],
    ensemble: Ensemble,
    X: Any,
    rows_per_task: float | None = None,
) -> Codes:
    """Gather ``find(ensemble, some rows)`` over the rows of X, so that temporaries stay small."""
    out = np.empty((len(ensemble.n_leaves), X.shape[0]), code_dtype(ensemble.n_leaves))
    width = X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]
    spans = runtime.spans(X.shape[0], rows_per_task or costs.CELLS_PER_TASK / max(len(out), width))
    sliceable = X.iloc if hasattr(X, "iloc") else X
    parts = [X] if len(spans) == 1 else _Parts(sliceable, spans)
    for rows, codes in zip(
        spans, runtime.each(find, (ensemble,), parts, "Finding leaves"), strict=True
    ):
        out[:, rows] = codes
    return out


class _Parts(Sequence[Any]):
    """Slices a table only as each part is needed, since a slice of a sparse matrix is a copy."""

    def __init__(self, table: Any, spans: list[slice]) -> None:
        self.table, self.spans = table, spans

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, position: Any) -> Any:
        return self.table[self.spans[position]]

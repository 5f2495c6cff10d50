"""Handle pandas, Polars, NumPy and sparse tables alike, without importing what is not in use."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Codes


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or a Polars frame."""
    return _is_pandas(X) or nw.dependencies.is_polars_dataframe(X)


def _is_pandas(X: Any) -> bool:
    return nw.dependencies.is_pandas_like_dataframe(X)


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix or array."""
    return hasattr(X, "tocsr")


def as_table(X: Any) -> Any:
    """X as a frame, a CSR matrix or an array, with two dimensions and at least one row."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise TypeRefusal(
            "X is a masked array.", "Mark its missing values as NaN: X.filled(np.nan)."
        )
    if is_frame(X):
        table = X
    elif is_sparse(X):
        table = X.tocsr()
    else:
        table = np.asarray(X)
    if not table.shape:
        raise TypeRefusal(
            "X must be a pandas or Polars frame, an array or a sparse matrix, "
            f"not {type(X).__name__}."
        )
    if table.shape[0] == 0:
        raise ValueRefusal("X has no rows.", "Give at least one.")
    if len(table.shape) != 2:
        raise ValueRefusal(
            f"X must have two dimensions, not the shape {table.shape}.",
            "For one row, give X.iloc[[i]] or X[[i]].",
        )
    return table


def take_rows(X: Any, rows: NDArray[Any] | slice) -> Any:
    """The rows of a table at these positions."""
    return X.iloc[rows] if _is_pandas(X) else X[rows]


def as_pandas(X: Any, names: Sequence[str] | None = None) -> Any:
    """A dense table as a pandas frame; `names` label the columns of one that has none."""
    import pandas as pd

    if not is_frame(X):
        return pd.DataFrame(X, columns=names, copy=False).infer_objects()
    if _is_pandas(X):
        return X if names is None else X.set_axis(names, axis=1)
    frame = pd.DataFrame({column.name: column.to_numpy() for column in X})  # needs no PyArrow
    labelled = [
        name
        for name, dtype in nw.from_native(X).schema.items()
        if dtype in (nw.Categorical, nw.Enum)
    ]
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
        raise ValueRefusal(
            f"X must hold real numbers only ({error}).",
            "Encode it as it was encoded for fitting, or give the whole Pipeline as the model.",
        ) from None


def _convert(X: Any, precision: type[np.floating]) -> NDArray[Any]:
    """X as a dense array. Raises NumPy's or pandas' error, which `as_floats` words."""
    if is_frame(X):
        values = X.to_numpy()
    elif is_sparse(X):
        values = X.toarray()
    else:
        values = X
    if values.dtype.kind == "O" and _is_pandas(X):
        values = X.to_numpy(na_value=np.nan)
    if values.dtype.kind in "cmM":
        raise TypeRefusal(f"it holds {values.dtype}")
    return np.asarray(values, precision, order="C")


def leaves_by_rows(
    find: Callable[..., NDArray[Any]],
    ensemble: Ensemble,
    X: Any,
    rows_per_task: float | None = None,
) -> Codes:
    """The codes from ``find(ensemble, some rows)`` over all of X, in parts to save memory."""
    out = np.empty((len(ensemble.n_leaves), X.shape[0]), code_dtype(ensemble.n_leaves))
    width = X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]
    spans = runtime.spans(X.shape[0], rows_per_task or costs.CELLS_PER_TASK / max(len(out), width))
    sliceable = X.iloc if _is_pandas(X) else X
    parts = [X] if len(spans) == 1 else _Parts(sliceable, spans)
    found = runtime.each(find, (ensemble,), parts, "Finding leaves")
    for rows, codes in zip(spans, found, strict=True):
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

"""Check and copy a square matrix that the user holds."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from proximum import runtime
from proximum.core.row_matching import checked_index, index_of
from proximum.types import Array, Floats

_TILE = 256


def as_array(values: Any) -> Array:
    """As `np.asarray`, which alone would read the values under a mask."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    return np.asarray(values)


def labels_of(matrix: Any, index: Any, n: int) -> pd.Index | None:
    if index is not None:
        return checked_index(index, n)
    if hasattr(type(matrix), "redundant_form"):
        # scikit-bio makes up the ids "0", "1", ... for a matrix without labels.
        return None if matrix.ids == tuple(map(str, range(n))) else pd.Index(matrix.ids)
    return index_of(matrix) if isinstance(matrix, pd.DataFrame) else None


def rounding_of(matrix: Any) -> float:
    dtypes = (
        list(matrix.dtypes) if isinstance(matrix, pd.DataFrame) else [getattr(matrix, "dtype", 0)]
    )
    return 1e-5 if any(dtype == np.float32 for dtype in dtypes) else 1e-7


def symmetric_copy(given: Any, name: str, *, condensed_ok: bool = False) -> Floats:
    """A checked copy whose triangles are exactly equal."""
    values = given
    if isinstance(given, pd.DataFrame):
        rows, columns = given.index, given.columns
        if columns.is_unique and len(rows) == len(columns) and columns.isin(rows).all():
            values = given[rows]
        values = values.to_numpy(na_value=np.nan)
    elif hasattr(given, "redundant_form"):
        values = given.redundant_form()
    values = as_array(values)
    is_condensed = condensed_ok and values.ndim == 1
    n = int((1 + np.sqrt(1 + 8 * values.size)) / 2) if is_condensed else int(values.size**0.5)
    if not n or values.shape != ((n * (n - 1) // 2,) if is_condensed else (n, n)):
        shapes = "square or condensed" if condensed_ok else "square"
        raise ValueError(f"`{name}` must be a {shapes} matrix, not of shape {values.shape}.")
    if values.dtype.kind not in "biufO":
        raise TypeError(f"`{name}` must hold real numbers, not {values.dtype}.")
    runtime.require_memory(8 * n * n, f"A copy of `{name}`", "Give fewer rows")
    values = values.astype(np.float64, copy=False)
    ends = [extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax)]
    scale = require_finite(max(-ends[0], ends[1]), name)
    if is_condensed:
        square: Floats = squareform(values, checks=False)
        return square
    out, tiles = np.empty((n, n)), runtime.spans(n, _TILE)
    for k, down in enumerate(tiles):
        for across in tiles[k:]:
            one, other = values[down, across], values[across, down].T
            if not (one == other).all():
                close = np.isclose(one, other, 0, rounding_of(given) * scale, equal_nan=True)
                if not close.all():
                    i, j = np.argwhere(~close)[0] + [down.start, across.start]
                    raise asymmetry(name, i, j, values)
                one = other = (one + other) / 2
            out[down, across], out[across, down] = one, other.T
    return out


def require_finite(scale: float, name: str) -> float:
    if np.isinf(scale):
        raise ValueError(f"`{name}` holds an infinite value. Use NaN for an undefined pair.")
    return scale


def asymmetry(name: str, i: int, j: int, values: Any) -> ValueError:
    return ValueError(
        f"`{name}` is not symmetric: [{i}, {j}] is {values[i, j]:.9g} but [{j}, {i}] is "
        f"{values[j, i]:.9g}. If that is expected, pass ({name} + {name}.T) / 2."
    )

"""Check and copy a square matrix that the user holds."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from proximum import runtime
from proximum.core.row_matching import checked_index, index_of
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Array, Floats

_TILE = 256

Triangle = Literal["lower", "upper"]


def as_array(values: Any) -> Array:
    """Return an array, with NaN for masked values, which `np.asarray` would read."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    return np.asarray(values)


def labels_of(matrix: Any, index: Any, n: int) -> pd.Index | None:
    """Return the row labels: `index` if it is given, and else those that the matrix carries."""
    if index is not None:
        return checked_index(index, n)
    if _is_from_scikit_bio(matrix):
        return pd.Index(matrix.ids)
    return index_of(matrix) if isinstance(matrix, pd.DataFrame) else None


def rounding_of(matrix: Any) -> float:
    """Return the relative error that the matrix's number type may account for."""
    if isinstance(matrix, pd.DataFrame):
        is_single = any(dtype == np.float32 for dtype in matrix.dtypes)
    else:
        is_single = getattr(matrix, "dtype", None) == np.float32
    return 1e-5 if is_single else 1e-7


def symmetric_copy(given: Any, name: str, *, is_distance: bool = False) -> Floats:
    """Return a checked copy whose triangles are exactly equal. A lone triangle is mirrored.

    A distance may also be condensed, or leave its diagonal blank along with a triangle.
    """
    values = _entries(given)
    is_condensed = is_distance and values.ndim == 1
    if is_condensed:
        n = int((1 + np.sqrt(1 + 8 * values.size)) / 2)
        fits = values.size == n * (n - 1) // 2
    else:
        n = len(values) if values.ndim else 0
        fits = n > 0 and values.shape == (n, n)
    if not fits:
        shapes = "square or condensed" if is_distance else "square"
        raise ValueRefusal(f"`{name}` must be a {shapes} matrix, not of shape {values.shape}.")
    if values.dtype.kind not in "biufO":
        raise TypeRefusal(f"`{name}` must hold real numbers, not {values.dtype}.")
    runtime.require_memory(8 * n * n, f"A copy of `{name}`", "Give fewer rows")
    values = values.astype(np.float64, copy=False)
    lowest = np.fmin.reduce(values, axis=None, initial=0)
    highest = np.fmax.reduce(values, axis=None, initial=0)
    scale = require_finite(max(-lowest, highest), name)
    if is_condensed:
        square: Floats = squareform(values, checks=False)
        return square
    filled = _lone_triangle(values)
    if filled is None:
        return _averaged(values, name, tolerance=rounding_of(given) * scale)
    out = _mirrored(values if filled == "lower" else values.T)
    if is_distance and np.isnan(out.diagonal()).all():
        np.fill_diagonal(out, 0)
    return out


def require_finite(scale: float, name: str) -> float:
    """Return the size of the largest entry, unless it is infinite."""
    if np.isinf(scale):
        raise ValueRefusal(f"`{name}` holds an infinite value.", "Use NaN for an undefined pair.")
    return scale


def asymmetry(name: str, i: int, j: int, values: Any) -> ValueRefusal:
    """Return the refusal of a matrix whose triangles are both filled, and differ at [i, j]."""
    way_out = f"If that is expected, pass ({name} + {name}.T) / 2."
    if np.isnan(values[i, j] - values[j, i]) or 0 in (values[i, j], values[j, i]):
        way_out = (
            f"If each pair is given once, with 0 or NaN opposite, pass np.fmax({name}, {name}.T) "
            "of the dense matrix."
        )
    return ValueRefusal(
        f"`{name}` is not symmetric: [{i}, {j}] is {values[i, j]:.9g} but [{j}, {i}] is "
        f"{values[j, i]:.9g}.",
        way_out,
    )


def _is_from_scikit_bio(matrix: Any) -> bool:
    return hasattr(type(matrix), "redundant_form")


def _entries(given: Any) -> Array:
    """Return the entries, with a frame's columns in the order of its rows if they match."""
    if _is_from_scikit_bio(given):
        return as_array(given.redundant_form())
    if not isinstance(given, pd.DataFrame):
        return as_array(given)
    rows, columns = given.index, given.columns
    if columns.is_unique and len(rows) == len(columns) and columns.isin(rows).all():
        given = given[rows]
    return as_array(given.to_numpy(na_value=np.nan))


def _lone_triangle(values: Floats) -> Triangle | None:
    """Return the triangle that is filled, if the other holds only NaN or only zeros."""
    # NaN comes first: opposite a triangle of NaN, zeros are entries.
    for is_blank in (np.isnan, lambda row: row == 0):
        upper_is_blank = all(is_blank(row[i + 1 :]).all() for i, row in enumerate(values))
        lower_is_blank = all(is_blank(row[:i]).all() for i, row in enumerate(values))
        if upper_is_blank != lower_is_blank:
            return "lower" if upper_is_blank else "upper"
    return None


def _mirrored(values: Floats) -> Floats:
    """Return the symmetric matrix with the lower triangle and the diagonal of `values`."""
    out = np.empty(values.shape)
    for i, row in enumerate(values):
        out[i, : i + 1] = out[: i + 1, i] = row[: i + 1]
    return out


def _averaged(values: Floats, name: str, tolerance: float) -> Floats:
    """Return the mean of the matrix and its transpose, which must agree within `tolerance`."""
    out, tiles = np.empty(values.shape), runtime.spans(len(values), _TILE)
    for k, down in enumerate(tiles):
        for across in tiles[k:]:
            one, other = values[down, across], values[across, down].T
            if not (one == other).all():
                close = np.isclose(one, other, rtol=0, atol=tolerance, equal_nan=True)
                if not close.all():
                    i, j = np.argwhere(~close)[0] + [down.start, across.start]
                    raise asymmetry(name, i, j, values)
                one = other = (one + other) / 2
            out[down, across], out[across, down] = one, other.T
    return out

"""Make a proximity from a matrix that the user holds, and check the inputs of a statistic."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import squareform

from proximum import runtime
from proximum.forms.block import Array, Block
from proximum.forms.form import Floats
from proximum.forms.labels import RowMatcher, checked_index, index_of
from proximum.forms.matrices import Dense, Sparse
from proximum.forms.origin import Origin
from proximum.forms.proximity import Proximity

_TILE = 256


def from_matrix(P: Any, *, index: Any = None) -> Proximity:
    """A similarity matrix that you hold, for use in the same statistics.

    Parameters
    ----------
    P : array_like, data frame or SciPy sparse matrix of shape (n, n)
        Symmetric up to rounding. NaN marks an undefined pair. It is copied.
    index : array_like of shape (n,), optional
        Row labels. Default: those of `P`, if it is a data frame.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> proximum.from_matrix([[1, 0.2], [0.2, 1]], index=["a", "b"]).to_frame()
         a    b
    a  1.0  0.2
    b  0.2  1.0
    """
    form = _sparse_form(P) if sparse.issparse(P) else Dense(_symmetric(P, "P"))
    diagonal = form.diagonal()
    if np.isnan(diagonal).any():
        raise ValueError(
            "The diagonal has NaN. Fill in each row's similarity to itself, usually 1."
        )
    if not diagonal.any():
        raise ValueError(
            "The diagonal is all zero, so this is a distance and not a similarity. "
            "Wrap it in from_dissimilarity()."
        )
    return Proximity(form, Origin("matrix"), _labels(P, index, len(diagonal)))


def from_dissimilarity(D: Any, *, index: Any = None) -> Proximity:
    """A distance matrix that you hold, for use in the same statistics.

    Parameters
    ----------
    D : array_like, data frame or scikit-bio DistanceMatrix
        Square with a zero diagonal, or condensed as from ``scipy.spatial.distance.pdist``.
        NaN marks an undefined pair. It is copied.
    index : array_like of shape (n,), optional
        Row labels. Default: those that `D` carries.

    Returns
    -------
    Proximity
        Of the kind "dissimilarity". Its entries are the distances.

    Examples
    --------
    >>> proximum.from_dissimilarity([1, 3, 2]).block([0])
    array([[0., 1., 3.]])
    """
    if sparse.issparse(D):
        raise TypeError("`D` is sparse, which leaves most distances unsaid. Give a dense matrix.")
    matrix = _symmetric(D, "D", condensed_ok=True)
    rounding = _rounding(D) * np.fmax.reduce(matrix, axis=None)
    if not (np.abs(matrix.diagonal()) <= rounding).all():
        raise ValueError(
            "The diagonal of `D` is not zero, so it is not a distance. "
            "For a similarity use from_matrix()."
        )
    if (lowest := np.fmin.reduce(matrix, axis=None)) < -rounding:
        raise ValueError(f"`D` holds {lowest:g}, but a distance cannot be negative.")
    np.fill_diagonal(matrix, 0)
    if lowest < 0:
        np.maximum(matrix, 0, out=matrix)
    labels = _labels(D, index, len(matrix))
    return Proximity(Dense(matrix, is_distance=True), Origin("dissimilarity"), labels)


def checked(obj: Any, name: str = "prox", *, symmetric: bool = True) -> Proximity:
    """The input of a statistic as a proximity; a bare matrix is taken as a similarity."""
    if isinstance(obj, Proximity):
        prox = obj
    elif sparse.issparse(obj) or hasattr(obj, "shape") or isinstance(obj, list | tuple):
        if len(shape := np.shape(obj)) != 2 or shape[0] != shape[1]:
            raise ValueError(
                f"`{name}` must be a Proximity or a square matrix, not of shape {shape}. For "
                "distances, such as pdist(X), use from_dissimilarity()."
            )
        prox = from_matrix(obj)
    else:
        raise TypeError(
            f"`{name}` must be a Proximity or a square matrix, not {type(obj).__name__}. "
            "Make one with as_proximity(model, X)."
        )
    if symmetric and not prox.form.symmetric:
        raise ValueError(f"`{name}` is a gap proximity, which is not symmetric. Use symmetrize().")
    return prox


def checked_similarity(obj: Any, job: str, *, symmetric: bool = True) -> Proximity:
    prox = checked(obj, symmetric=symmetric)
    if prox.form.is_distance:
        raise ValueError(f"{job}() needs a similarity, not a distance. Pass np.exp(-D), say.")
    return prox


def on_same_rows(inputs: dict[str, Any]) -> tuple[list[Proximity], RowMatcher]:
    """The named inputs in the row order of the first, and a matcher for what else goes along."""
    named = {name: checked(obj, name) for name, obj in inputs.items()}
    first = next(iter(named))
    matcher, in_line = named[first].matcher(first), []
    for name, prox in named.items():
        order = matcher.order(len(prox), prox.index, name)
        in_line.append(prox if order is None else prox.subset(order))
    return in_line, matcher


def as_array(values: Any) -> Array:
    """As `np.asarray`, which alone would read the values under a mask."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    return np.asarray(values)


def _labels(matrix: Any, index: Any, n: int) -> pd.Index | None:
    if index is not None:
        return checked_index(index, n)
    if hasattr(type(matrix), "redundant_form"):
        # scikit-bio makes up the ids "0", "1", ... for a matrix without labels.
        return None if matrix.ids == tuple(map(str, range(n))) else pd.Index(matrix.ids)
    return index_of(matrix) if isinstance(matrix, pd.DataFrame) else None


def _rounding(matrix: Any) -> float:
    dtypes = (
        list(matrix.dtypes) if isinstance(matrix, pd.DataFrame) else [getattr(matrix, "dtype", 0)]
    )
    return 1e-5 if any(dtype == np.float32 for dtype in dtypes) else 1e-7


def _symmetric(given: Any, name: str, *, condensed_ok: bool = False) -> Floats:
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
    scale = _finite(max(-ends[0], ends[1]), name)
    if is_condensed:
        square: Floats = squareform(values, checks=False)
        return square
    out, tiles = np.empty((n, n)), runtime.spans(n, _TILE)
    for k, down in enumerate(tiles):
        for across in tiles[k:]:
            one, other = values[down, across], values[across, down].T
            if not (one == other).all():
                close = np.isclose(one, other, 0, _rounding(given) * scale, equal_nan=True)
                if not close.all():
                    i, j = np.argwhere(~close)[0] + [down.start, across.start]
                    raise _asymmetry(name, i, j, values)
                one = other = (one + other) / 2
            out[down, across], out[across, down] = one, other.T
    return out


def _sparse_form(P: Any) -> Sparse:
    if P.ndim != 2 or P.shape[0] != P.shape[1] or not P.shape[0]:
        raise ValueError(f"`P` must be a square matrix, not of shape {P.shape}.")
    if P.dtype.kind == "c":
        raise TypeError(f"`P` must hold real numbers, not {P.dtype}.")
    matrix = sparse.csr_array(P, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    scale = _finite(np.fmax.reduce(np.abs(matrix.data), initial=0), "P")
    marked = matrix.copy()  # an undefined pair must face an undefined pair
    marked.data[np.isnan(marked.data)] = 2 * scale + 1
    gaps = abs(marked - marked.T).tocoo()
    if gaps.nnz and gaps.data.max() > _rounding(P) * scale:
        worst = gaps.data.argmax()
        raise _asymmetry("P", gaps.row[worst], gaps.col[worst], matrix)
    return Sparse(*Block.from_scipy((matrix + matrix.T) / 2))


def _finite(scale: float, name: str) -> float:
    if np.isinf(scale):
        raise ValueError(f"`{name}` holds an infinite value. Use NaN for an undefined pair.")
    return scale


def _asymmetry(name: str, i: int, j: int, values: Any) -> ValueError:
    return ValueError(
        f"`{name}` is not symmetric: [{i}, {j}] is {values[i, j]:.9g} but [{j}, {i}] is "
        f"{values[j, i]:.9g}. If that is expected, pass ({name} + {name}.T) / 2."
    )

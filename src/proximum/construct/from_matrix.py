"""Make a proximity from a similarity that the user holds."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from proximum.construct.square_matrices import (
    asymmetry,
    labels_of,
    require_finite,
    rounding_of,
    symmetric_copy,
)
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.forms.block import Block
from proximum.forms.matrices import Dense, Sparse, has_no_negative
from proximum.forms.properties import SIMILARITY
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import ByRow, Matrix


def from_matrix(P: Matrix, *, index: ByRow | None = None) -> Proximity:
    """Wrap a similarity matrix that you hold, for use in the same statistics.

    Parameters
    ----------
    P : array_like, data frame or SciPy sparse matrix of shape (n, n)
        Symmetric up to rounding. NaN marks an undefined pair. If one triangle is all NaN or all 0,
        the other is mirrored. It is copied.
    index : array_like of shape (n,), optional
        Row labels. Default: those of `P`, if it is a data frame.

    Returns
    -------
    Proximity
        Of the kind "matrix": sparse if `P` is, and else dense.

    Raises
    ------
    ValueError
        If `P` is not symmetric, or its diagonal has NaN or is all zero.

    See Also
    --------
    from_dissimilarity : The same for a distance.

    Examples
    --------
    >>> import proximum
    >>> proximum.from_matrix([[1, 0.2], [0.2, 1]], index=["a", "b"]).to_frame()
         a    b
    a  1.0  0.2
    b  0.2  1.0
    """
    form = _sparse_form(P) if sparse.issparse(P) else Dense(symmetric_copy(P, "P"), SIMILARITY)
    diagonal = form.diagonal()
    if np.isnan(diagonal).any():
        raise ValueRefusal(
            "The diagonal has NaN.", "Fill in each row's similarity to itself, usually 1."
        )
    if not diagonal.any():
        raise ValueRefusal(
            "The diagonal is all zero, so this is a distance and not a similarity.",
            "Wrap it in from_dissimilarity().",
        )
    return Proximity(form, Origin("matrix"), labels_of(P, index, len(diagonal)))


def _sparse_form(P: Any) -> Sparse:
    """Return a checked copy of a SciPy matrix, whose triangles are exactly equal."""
    if P.ndim != 2 or P.shape[0] != P.shape[1] or not P.shape[0]:
        raise ValueRefusal(f"`P` must be a square matrix, not of shape {P.shape}.")
    if P.dtype.kind == "c":
        raise TypeRefusal(f"`P` must hold real numbers, not {P.dtype}.")
    matrix = sparse.csr_array(P, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    scale = require_finite(np.fmax.reduce(np.abs(matrix.data), initial=0), "P")
    lower, upper = sparse.tril(matrix, -1), sparse.triu(matrix, 1)
    if not (lower.count_nonzero() and upper.count_nonzero()):  # at most one triangle is filled
        matrix = sparse.csr_array(matrix + lower.T + upper.T)
    marked = matrix.copy()  # an undefined pair must face an undefined pair
    marked.data[np.isnan(marked.data)] = 2 * scale + 1
    gaps = abs(marked - marked.T).tocoo()
    if gaps.nnz and gaps.data.max() > rounding_of(P) * scale:
        worst = gaps.data.argmax()
        raise asymmetry("P", gaps.row[worst], gaps.col[worst], matrix)
    block = Block.from_scipy((matrix + matrix.T) / 2)
    return Sparse(*block, 1, replace(SIMILARITY, is_nonnegative=has_no_negative(block.data)))

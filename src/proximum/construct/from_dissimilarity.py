"""Make a proximity from a distance that the user holds."""

import numpy as np
from scipy import sparse

from proximum.construct.square_matrices import labels_of, rounding_of, symmetric_copy
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.forms.matrices import Dense
from proximum.forms.properties import DISTANCE
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import ByRow, Matrix


def from_dissimilarity(D: Matrix, *, index: ByRow | None = None) -> Proximity:
    """Wrap a distance matrix that you hold, for use in the same statistics.

    Parameters
    ----------
    D : array_like, data frame or scikit-bio DistanceMatrix
        Square with a zero diagonal, or condensed as from ``scipy.spatial.distance.pdist``.
        NaN marks an undefined pair. If one triangle is all NaN or all 0, the other is mirrored.
        It is copied.
    index : array_like of shape (n,), optional
        Row labels. Default: those that `D` carries.

    Returns
    -------
    Proximity
        Of the kind "dissimilarity". Its entries are the distances.

    Raises
    ------
    ValueError
        If `D` is not symmetric, has a negative entry, or has a diagonal that is not zero.

    See Also
    --------
    from_matrix : The same for a similarity.
    as_dissimilarity : The distances of a proximity.

    Examples
    --------
    >>> import proximum
    >>> proximum.from_dissimilarity([1, 3, 2]).block([0])
    array([[0., 1., 3.]])
    """
    if sparse.issparse(D):
        raise TypeRefusal(
            "`D` is sparse, which leaves most distances unsaid.", "Give a dense matrix."
        )
    matrix = symmetric_copy(D, "D", is_distance=True)
    rounding = rounding_of(D) * np.fmax.reduce(matrix, axis=None)
    if not (np.abs(matrix.diagonal()) <= rounding).all():
        raise ValueRefusal(
            "The diagonal of `D` is not zero, so it is not a distance.",
            "For a similarity use from_matrix().",
        )
    if (lowest := np.fmin.reduce(matrix, axis=None)) < -rounding:
        raise ValueRefusal(f"`D` holds {lowest:g}, but a distance cannot be negative.")
    np.fill_diagonal(matrix, 0)
    if lowest < 0:
        np.maximum(matrix, 0, out=matrix)
    labels = labels_of(D, index, len(matrix))
    return Proximity(Dense(matrix, DISTANCE), Origin("dissimilarity"), labels)

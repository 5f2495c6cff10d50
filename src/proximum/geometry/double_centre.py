"""The Gower matrix of a distance."""

from proximum.construct.from_dissimilarity import from_dissimilarity
from proximum.construct.inputs import checked
from proximum.core.proximity import Proximity, require_dense
from proximum.geometry import gower
from proximum.types import Floats, ProximityLike


def double_centre(D: ProximityLike) -> Floats:
    """Return the Gower matrix −½ J D² J, whose eigenvectors are the principal coordinates.

    Parameters
    ----------
    D : array_like or Proximity
        A distance, as `from_dissimilarity` takes it. A proximity stands for its "sqrt" distance.

    Returns
    -------
    ndarray of shape (n, n)
        Symmetric, with rows that sum to 0.

    Raises
    ------
    ValueError
        If `D` is not a distance, or has an undefined pair.
    MemoryError
        If the dense matrix would pass the memory budget.

    See Also
    --------
    embedding : Its leading eigenvectors, without the dense matrix.
    is_euclidean : Whether it has no negative eigenvalue.

    References
    ----------
    .. [1] Gower, J. C. (1966). Some distance properties of latent root and vector methods used in
       multivariate analysis. Biometrika, 53(3-4), 325-338.

    Examples
    --------
    >>> import proximum
    >>> proximum.double_centre([[0, 2], [2, 0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    prox = as_distance(D)
    require_dense(len(prox), 1, "The Gower matrix")
    return gower.centred(gower.similarity(prox, "sqrt", "Double centring").to_numpy())


def as_distance(D: ProximityLike) -> Proximity:
    """Return `D` as a checked Proximity. An array is read as a distance, not as a similarity."""
    return checked(D, "D") if isinstance(D, Proximity) else from_dissimilarity(D)

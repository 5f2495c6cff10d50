"""The Gower matrix of a distance."""

from typing import Any

from proximum.construct.from_dissimilarity import from_dissimilarity
from proximum.construct.inputs import checked
from proximum.core.proximity import Proximity, require_dense
from proximum.geometry import gower
from proximum.types import Floats


def double_centre(D: Any) -> Floats:
    """The Gower matrix −½ J D² J, whose eigenvectors are the principal coordinates.

    Parameters
    ----------
    D : array_like or Proximity
        A distance, as `from_dissimilarity` takes it. A proximity stands for its "sqrt" distance.

    Returns
    -------
    ndarray of shape (n, n)

    Examples
    --------
    >>> proximum.double_centre([[0, 2], [2, 0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    prox = as_distance(D)
    require_dense(len(prox), 1, "The Gower matrix")
    return gower.centred(gower.similarity(prox, "sqrt", "Double centring").to_numpy())


def as_distance(D: Any) -> Proximity:
    return checked(D, "D") if isinstance(D, Proximity) else from_dissimilarity(D)

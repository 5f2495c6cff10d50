"""Whether distances fit in a Euclidean space."""

import numpy as np

from proximum import runtime
from proximum.core.proximity import require_dense
from proximum.geometry.double_centre import as_distance, double_centre
from proximum.types import ProximityLike


def is_euclidean(D: ProximityLike) -> bool:
    """Return whether some points in a Euclidean space have these distances, up to rounding.

    Parameters
    ----------
    D : array_like or Proximity
        A distance, as `from_dissimilarity` takes it. A proximity stands for its "sqrt" distance.

    Returns
    -------
    bool
        True if the Gower matrix has no negative eigenvalue.

    Raises
    ------
    ValueError
        If `D` is not a distance, or has an undefined pair.
    MemoryError
        If the test would pass the memory budget. A kernel needs no test.

    See Also
    --------
    make_psd : Repair a proximity whose distances are not Euclidean.
    double_centre : The Gower matrix.

    References
    ----------
    .. [1] Gower, J. C. and Legendre, P. (1986). Metric and Euclidean properties of dissimilarity
       coefficients. Journal of Classification, 3(1), 5-48.

    Examples
    --------
    >>> import proximum
    >>> proximum.is_euclidean([1, 1, 2]), proximum.is_euclidean([1, 1, 3])
    (True, False)
    """
    prox = as_distance(D)
    if prox._form.with_source_diagonal().properties.is_kernel:
        return True
    require_dense(len(prox), 3, "Testing the distances")
    matrix = double_centre(prox)
    # Cholesky's method succeeds just if no eigenvalue is below minus what the diagonal gains.
    rounding = 1e-9 * np.linalg.norm(matrix)
    matrix[np.diag_indices_from(matrix)] += rounding if rounding else 1.0
    try:
        runtime.interruptible(lambda: np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return False
    return True

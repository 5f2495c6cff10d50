"""Whether distances fit in a Euclidean space."""

from typing import Any

import numpy as np

from proximum import runtime
from proximum.core.proximity import require_dense
from proximum.geometry.double_centre import as_distance, double_centre


def is_euclidean(D: Any) -> bool:
    """Whether some points in a Euclidean space have these distances, up to rounding.

    Parameters
    ----------
    D : array_like or Proximity
        A distance, as `from_dissimilarity` takes it. A proximity stands for its "sqrt" distance.

    Returns
    -------
    bool

    Examples
    --------
    >>> proximum.is_euclidean([1, 1, 2]), proximum.is_euclidean([1, 1, 3])
    (True, False)
    """
    prox = as_distance(D)
    if prox._form.with_source_diagonal().properties.is_kernel:
        return True
    require_dense(len(prox), 3, "Testing the distances")
    matrix = double_centre(prox)
    # Cholesky's method succeeds just if no eigenvalue is below minus what the diagonal gains.
    matrix.flat[:: len(matrix) + 1] += 1e-9 * np.linalg.norm(matrix) or 1.0
    try:
        runtime.interruptible(lambda: np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return False
    return True

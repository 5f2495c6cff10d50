"""The distance matrix of a proximity."""

import numpy as np

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.proximity import require_dense
from proximum.forms.form import Form, positions
from proximum.geometry import gower
from proximum.types import Floats, ProximityLike, Transform


def as_dissimilarity(
    prox: ProximityLike, *, transform: Transform = "sqrt", n_jobs: int | None = None
) -> Floats:
    """Return the distance matrix of a proximity, with an exactly zero diagonal.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric proximity. A distance from `from_dissimilarity` comes back as given.
    transform : {"sqrt", "linear"}, default "sqrt"
        At a unit diagonal: sqrt(1 - P), which is Euclidean for a kernel, or 1 - P.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    ndarray of shape (n, n)
        Exactly symmetric, as SciPy and scikit-bio require.

    Raises
    ------
    ValueError
        If the matrix is not symmetric, has an undefined pair or gives a negative squared distance.
    MemoryError
        If the dense matrix would pass the memory budget.

    See Also
    --------
    from_dissimilarity : Wrap a distance matrix of your own.
    is_euclidean : Whether the distances fit in a Euclidean space.

    References
    ----------
    .. [1] Gower, J. C. and Legendre, P. (1986). Metric and Euclidean properties of dissimilarity
       coefficients. Journal of Classification, 3(1), 5-48.

    Examples
    --------
    >>> import proximum
    >>> proximum.as_dissimilarity([[1, 0.75], [0.75, 1]])
    array([[0. , 0.5],
           [0.5, 0. ]])
    """
    prox = checked(prox)
    runtime.check_choice(transform, "transform", Transform)
    require_dense(len(prox), 1, "The distance matrix")
    with runtime.threads(n_jobs):
        form = gower.similarity(prox, "sqrt", "A distance matrix")
        # The similarity of a supplied distance holds its square, whatever the transform.
        take_root = transform == "sqrt" or prox._form.properties.is_distance
        shared = form, form.diagonal(), take_root
        out = runtime.fill(_distances, shared, form.spans(), np.empty(form.shape), "Distances")
    # Blocks of a product need not round alike in the two triangles.
    if prox._form.factor() is not None:
        for i in range(len(out)):
            out[i, :i] = out[:i, i]
    np.fill_diagonal(out, 0)
    return out


def _distances(form: Form, diagonal: Floats, take_root: bool, span: slice, out: Floats) -> None:
    """Write the distances from the span's rows to all rows, squared unless `take_root`."""
    np.maximum(gower.squared_distances(form, diagonal, positions(span)), 0, out=out)
    if take_root:
        np.sqrt(out, out=out)

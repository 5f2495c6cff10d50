"""Distances from proximities, and whether they fit in a Euclidean space."""

from typing import Any

import numpy as np

from proximum import runtime
from proximum.forms import Proximity, from_dissimilarity
from proximum.forms.form import Floats, Form, positions
from proximum.forms.from_matrices import checked
from proximum.forms.proximity import require_dense
from proximum.geometry import gower


def as_dissimilarity(prox: Any, *, transform: str = "sqrt", n_jobs: int | None = None) -> Floats:
    """The distance matrix of a proximity, with an exactly zero diagonal.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A distance from `from_dissimilarity` comes back as given.
    transform : {"sqrt", "linear"}, default "sqrt"
        At a unit diagonal: sqrt(1 - P), which is Euclidean for a kernel, or 1 - P.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    ndarray of shape (n, n)

    Examples
    --------
    >>> proximum.as_dissimilarity([[1, 0.75], [0.75, 1]])
    array([[0. , 0.5],
           [0.5, 0. ]])
    """
    prox = checked(prox)
    runtime.check_choice(transform, "transform", gower.TRANSFORMS)
    require_dense(len(prox), 1, "The distance matrix")
    with runtime.threads(n_jobs):
        form = gower.similarity(prox, "sqrt", "A distance matrix")
        shared = form, form.diagonal(), transform == "sqrt" or prox.form.is_distance
        out = runtime.fill(_distances, shared, form.spans(), np.empty(form.shape), "Distances")
    if prox.origin.landmarks:  # blocks of a product need not round alike in the two triangles
        for i in range(len(out)):
            out[i, :i] = out[:i, i]
    np.fill_diagonal(out, 0)
    return out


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
    prox = _as_proximity(D)
    require_dense(len(prox), 1, "The Gower matrix")
    return gower.centred(gower.similarity(prox, "sqrt", "Double centring").to_numpy())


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
    prox = _as_proximity(D)
    if prox.form.with_source_diagonal().is_kernel:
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


def _as_proximity(D: Any) -> Proximity:
    return checked(D, "D") if isinstance(D, Proximity) else from_dissimilarity(D)


def _distances(form: Form, diagonal: Floats, root: bool, span: slice, out: Floats) -> None:
    np.maximum(gower.squared_distances(form, diagonal, positions(span)), 0, out=out)
    if root:
        np.sqrt(out, out=out)

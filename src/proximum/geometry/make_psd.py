"""Make a matrix positive semi-definite."""

from dataclasses import replace
from typing import Any

import numpy as np

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.origin import Repair
from proximum.core.proximity import Proximity, require_dense
from proximum.forms.matrices import Dense
from proximum.forms.properties import of_kernel_from


def make_psd(prox: Any, *, method: str = "clip", rescale: bool = False) -> Proximity:
    """Remove the negative eigenvalues of a proximity, such as an out-of-bag one.

    It needs the dense matrix, and time cubic in the rows.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A kernel comes back unchanged, with ``repair`` None.
    method : {"clip", "flip", "shift"}, default "clip"
        Set them to 0, which gives the nearest kernel; change their sign; or raise the diagonal,
        which keeps every other entry.
    rescale : bool, default False
        Whether to restore a unit diagonal afterwards.

    Returns
    -------
    Proximity
        With ``repair.method`` and ``repair.min_eigenvalue``.

    Examples
    --------
    >>> fixed = proximum.make_psd(proximum.as_proximity(model, X, kind="oob"))
    >>> fixed.repair.min_eigenvalue < 0, proximum.summary(fixed).euclidean
    (True, True)
    """
    given = checked_similarity(prox, "make_psd")
    runtime.check_choice(method, "method", ("clip", "flip", "shift"))
    properties = given._form.properties
    if properties.is_kernel:
        return given
    require_dense(len(given), 2 if method == "shift" else 5, "Repairing the matrix")
    given._require_defined("A repair")
    matrix = given.to_numpy()
    if method == "shift":
        values = runtime.interruptible(lambda: np.linalg.eigvalsh(matrix))
    else:
        values, vectors = runtime.interruptible(lambda: np.linalg.eigh(matrix))
    if values[0] >= -1e-12 * np.abs(values).max():
        proven = replace(properties, is_kernel=True, is_indefinite=False, gives_distances=True)
        return replace(given, _form=Dense(matrix, proven))

    if method == "shift":
        matrix.flat[:: len(matrix) + 1] -= values[0]
    else:
        n_negative = np.count_nonzero(values < 0)
        gains = -values[:n_negative] * (1 if method == "clip" else 2)
        root = vectors[:, :n_negative] * np.sqrt(gains)
        matrix += runtime.interruptible(lambda: root @ root.T)
    if rescale:
        lengths = np.sqrt(np.maximum(matrix.diagonal(), np.finfo(float).eps * values[-1]))
        matrix /= np.outer(lengths, lengths)
        np.fill_diagonal(matrix, 1)
    origin = replace(given._origin, repair=Repair(method, float(values[0]), bool(rescale)))
    return replace(given, _form=Dense(matrix, of_kernel_from(properties)), _origin=origin)

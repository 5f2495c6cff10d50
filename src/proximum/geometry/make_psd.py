"""Make a matrix positive semi-definite."""

from dataclasses import replace

import numpy as np

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.origin import Repair
from proximum.core.proximity import Proximity, require_dense
from proximum.forms.matrices import Dense
from proximum.forms.properties import of_kernel_from
from proximum.types import Floats, ProximityLike, RepairMethod


def make_psd(
    prox: ProximityLike, *, method: RepairMethod = "clip", rescale: bool = False
) -> Proximity:
    """Remove the negative eigenvalues of a proximity, such as an out-of-bag one.

    It needs the dense matrix, and time cubic in the rows.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A kernel comes back unchanged, with ``repair`` None.
    method : {"clip", "flip", "shift"}, default "clip"
        Set them to 0, which gives the nearest kernel [1]_; change their sign; or raise the
        diagonal, which keeps every other entry.
    rescale : bool, default False
        Whether to restore a unit diagonal afterwards.

    Returns
    -------
    Proximity
        With ``repair.method`` and ``repair.min_eigenvalue``.

    Raises
    ------
    ValueError
        If the matrix is a distance, is not symmetric or has an undefined pair.
    MemoryError
        If the repair would pass the memory budget.

    See Also
    --------
    is_euclidean : Whether the distances need a repair.
    nystrom : A low-rank kernel, without the dense matrix.

    References
    ----------
    .. [1] Higham, N. J. (1988). Computing a nearest symmetric positive semidefinite matrix.
       Linear Algebra and its Applications, 103, 103-118.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> fixed = proximum.make_psd(proximum.as_proximity(model, X, kind="oob"))
    >>> fixed.repair.min_eigenvalue < 0, proximum.is_euclidean(fixed)
    (True, True)
    """
    given = checked_similarity(prox, "make_psd")
    runtime.check_choice(method, "method", RepairMethod)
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
    smallest, largest = float(values[0]), float(values[-1])
    if smallest >= -1e-12 * np.abs(values).max():
        proven = replace(properties, is_kernel=True, is_indefinite=False, gives_distances=True)
        return replace(given, _form=Dense(matrix, proven))

    if method == "shift":
        matrix[np.diag_indices_from(matrix)] -= smallest
    else:
        # Adding a negative part's size once takes it to 0; twice changes its sign.
        n_negative = np.count_nonzero(values < 0)
        gains = -values[:n_negative] * (1 if method == "clip" else 2)
        root = vectors[:, :n_negative] * np.sqrt(gains)
        matrix += runtime.interruptible(lambda: root @ root.T)
    if rescale:
        _rescale(matrix, least_diagonal=np.finfo(float).eps * largest)
    origin = replace(given._origin, repair=Repair(method, smallest, bool(rescale)))
    return replace(given, _form=Dense(matrix, of_kernel_from(properties)), _origin=origin)


def _rescale(kernel: Floats, least_diagonal: float) -> None:
    """Scale the rows and columns of a kernel, in place, to a unit diagonal."""
    lengths = np.sqrt(np.maximum(kernel.diagonal(), least_diagonal))
    kernel /= np.outer(lengths, lengths)
    np.fill_diagonal(kernel, 1)

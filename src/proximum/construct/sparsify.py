"""Keep only the large entries of a proximity."""

from dataclasses import replace

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.forms.matrices import Sparse
from proximum.types import ProximityLike


def sparsify(
    prox: ProximityLike, *, threshold: float = 0.05, n_jobs: int | None = None
) -> Proximity:
    """Keep the diagonal and the entries strictly above a threshold, unchanged.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Undefined pairs stay undefined. One from `nystrom` gets its exact diagonal back.
    threshold : float, default 0.05
        Entries at or below it become 0. With 0, a forest's proximity loses nothing.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        In sparse form.

    Raises
    ------
    ValueError
        If `prox` is a distance.
    MemoryError
        If the entries that are kept would pass the memory budget.

    See Also
    --------
    Proximity.to_sparse : The entries as a SciPy array.
    nystrom : Keep the broad structure instead.

    Examples
    --------
    >>> import proximum
    >>> proximum.sparsify([[1, 0.6, 0.1], [0.6, 1, 0.3], [0.1, 0.3, 1]], threshold=0.3).to_numpy()
    array([[1. , 0.6, 0. ],
           [0.6, 1. , 0. ],
           [0. , 0. , 1. ]])
    """
    given = checked_similarity(prox, "sparsify", symmetric=False)
    threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
    # A sparse form has no second diagonal, and distances from a low-rank one would be too small.
    source = given._form.with_source_diagonal()
    with runtime.threads(n_jobs):
        form = Sparse.build(source, threshold)
    origin = replace(given._origin, threshold=max(threshold, given._origin.threshold or 0.0))
    return replace(given, _form=form, _origin=origin)

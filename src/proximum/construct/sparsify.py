"""Keep only the large entries of a proximity."""

from dataclasses import replace
from typing import Any

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.forms.matrices import Sparse


def sparsify(prox: Any, *, threshold: float = 0.05, n_jobs: int | None = None) -> Proximity:
    """Keep the diagonal and the entries strictly above a threshold, unchanged.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Undefined pairs stay undefined.
    threshold : float, default 0.05
        Entries at or below it become 0. With 0, a forest's proximity loses nothing.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        In sparse form.

    Examples
    --------
    >>> kept = proximum.sparsify(proximum.as_proximity(model, X), threshold=0.5)
    >>> bool(kept.to_sparse().data.min() > 0.5)
    True
    """
    given = checked_similarity(prox, "sparsify", symmetric=False)
    threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
    lossless = threshold == 0 and given._form.properties.is_nonnegative
    with runtime.threads(n_jobs):
        form = Sparse.build(given._form, None if lossless else threshold)
    origin = replace(given._origin, threshold=max(threshold, given._origin.threshold or 0.0))
    return replace(given, _form=form, _origin=origin)

"""Groups of rows that are closer to each other than to the rest."""

import numpy as np
import pandas as pd
from scipy import sparse

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.explain.leiden import leiden
from proximum.forms.matrices import collect
from proximum.pairs.nearest import nearest
from proximum.types import ProximityLike, Seed

_NEIGHBOURS = 15
_BYTES_PER_LINK = 100  # at the peak of the Leiden method


def communities(
    prox: ProximityLike,
    *,
    threshold: float | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.Series:
    """Split the rows into communities by the Leiden method.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric similarity. An undefined pair is no link.
    threshold : float, optional
        Link the pairs strictly above it. Default: link each row to its 15 nearest neighbours,
        which takes memory linear in the rows. Links are weighted by proximity.
    rng : int or numpy.random.Generator, optional
        Source of the order in which rows are visited. Default: a fixed order.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series
        Numbers from 0, the largest community first. A row without links is alone in its own.

    Raises
    ------
    ValueError
        If the matrix is a distance or is not symmetric, or `threshold` is negative.
    MemoryError
        If the links above `threshold` would pass the memory budget.

    See Also
    --------
    plot : Its view "network" draws the links and the communities.
    prototypes : The rows that stand for each community.

    References
    ----------
    .. [1] Traag, V. A., Waltman, L. and van Eck, N. J. (2019). From Louvain to Leiden:
       guaranteeing well-connected communities. Scientific Reports, 9, 5233.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> found = proximum.communities(proximum.as_proximity(model, X), threshold=0.5)
    >>> found[y == 0].nunique()
    1
    """
    prox = checked_similarity(prox, "communities")
    with runtime.threads(n_jobs):
        links = graph(prox, threshold)
        labels = leiden(links, np.random.default_rng(0 if rng is None else rng))
    return pd.Series(labels, index=prox._labels(), name="community")


def graph(prox: Proximity, threshold: float | None) -> sparse.csr_array:
    """Return the symmetric weighted adjacency matrix, without loops or undefined pairs."""
    n = len(prox)
    if threshold is None:
        rows, _, columns, values = nearest(prox._form, _NEIGHBOURS, skip_own=True)
    else:
        threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
        block = collect(prox._form, threshold, as_float=True)
        runtime.require_memory(
            _BYTES_PER_LINK * len(block.data), "The network", "Raise `threshold`"
        )
        rows = block.by_entry(np.arange(n))
        columns = block.indices.astype(int)
        values = block.data
    kept = (values > 0) & (rows != columns)
    ends = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    links = sparse.csr_array((values[kept], ends), shape=(n, n))
    return links.maximum(links.T)

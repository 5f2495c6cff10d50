"""Groups of rows that are closer to each other than to the rest."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.explain.leiden import leiden
from proximum.explain.nearest import nearest
from proximum.forms.matrices import collect

_NEIGHBOURS = 15


def communities(
    prox: Any, *, threshold: float | None = None, rng: Any = None, n_jobs: int | None = None
) -> pd.Series:
    """Split the rows into communities by the Leiden method.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    threshold : float, optional
        Link the pairs strictly above it. Default: link each row to its nearest neighbours, which
        takes memory linear in the rows. Links are weighted by proximity.
    rng : int or numpy.random.Generator, optional
        Source of the order in which rows are visited. Default: a fixed order.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series
        Numbers from 0, the largest community first. A row without links is alone in its own.

    Examples
    --------
    >>> found = proximum.communities(proximum.as_proximity(model, X), threshold=0.5, rng=0)
    >>> found[y == 0].nunique()
    1
    """
    prox = checked_similarity(prox, "communities")
    with runtime.threads(n_jobs):
        labels = leiden(graph(prox, threshold), np.random.default_rng(0 if rng is None else rng))
    return pd.Series(labels, prox._labels(), name="community")


def graph(prox: Proximity, threshold: float | None) -> Any:
    """The symmetric weighted adjacency matrix, without loops. An undefined pair is no link."""
    n = len(prox)
    if threshold is None:
        rows, _, columns, values = nearest(prox._form, _NEIGHBOURS, skip_own=True)
    else:
        threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
        block = collect(prox._form, threshold, as_float=True)
        runtime.require_memory(100 * len(block.data), "The network", "Raise `threshold`")
        rows, columns, values = block.by_entry(np.arange(n)), block.indices.astype(int), block.data
    kept = (values > 0) & (rows != columns)
    ends = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    links = sparse.csr_array((values[kept], ends), shape=(n, n))
    return links.maximum(links.T)

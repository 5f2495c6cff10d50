"""The Procrustes test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.geometry.embedding import embedding
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.types import Array, Floats


@dataclass(frozen=True, eq=False, repr=False)
class ProtestResult(Described):
    """How well two maps coincide after rotation, and whether chance explains it.

    Attributes
    ----------
    statistic : float
        The Procrustes correlation, from 0 to 1.
    m2 : float
        The sum of squares left over, ``1 - statistic**2``.
    pvalue : float
    null_distribution : ndarray
    exact : bool
        Whether `null_distribution` holds every relabelling.
    """

    statistic: float
    m2: float
    pvalue: float
    null_distribution: Floats
    exact: bool

    def _describe(self) -> Description:
        facts = {
            "correlation": f"{self.statistic:.4f}",
            "m²": f"{self.m2:.4g}",
            "p-value": f"{self.pvalue:.4g} ({describe_draws(self.null_distribution, self.exact)})",
        }
        return Description("Procrustes test", facts)


def protest(
    a: Any, b: Any, *, k: int = 2, n_perm: int = 999, rng: Any = None, n_jobs: int | None = None
) -> ProtestResult:
    """Test whether the embeddings of two proximities agree, up to rotation and scale.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Proximities of the same rows.
    k : int, default 2
        Dimensions of the embeddings.
    n_perm : int, default 999
        Relabellings of `b` to draw; if there are no more, all are enumerated.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    ProtestResult

    Examples
    --------
    >>> a, b = proximum.as_proximity(model, X), proximum.as_proximity(other, X)
    >>> proximum.protest(a, b, n_perm=99, rng=0).pvalue
    0.01
    """
    inputs, matcher = on_same_rows({"a": a, "b": b})
    relabellings = Relabellings(matcher.n, runtime.check_count(n_perm, "n_perm", least=0), rng)
    with runtime.threads(n_jobs):
        maps = [embedding(prox, k=k).coordinates for prox in inputs]
        X, Y = (points / np.sqrt(np.square(points).sum()) for points in maps)
        statistic = float(_correlations(X, Y, np.arange(len(X))[None])[0])
        null = relabellings.run(_correlations, (X, Y))
    p = pvalue(statistic, null, relabellings.exact)
    return ProtestResult(statistic, 1 - statistic**2, p, null, relabellings.exact)


def _correlations(X: Floats, Y: Floats, permutations: Array) -> Floats:
    spans = runtime.spans(len(permutations), 2**17 / Y.size)
    crossed = np.concatenate([X.T @ Y.take(permutations[span], axis=0) for span in spans])
    correlations: Floats = np.linalg.svdvals(crossed).sum(axis=1).clip(max=1)
    return correlations

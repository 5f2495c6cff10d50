"""The Procrustes test."""

from dataclasses import dataclass

import numpy as np

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.geometry.embedding import embedding
from proximum.inference.circularity import circular_matrix
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.types import Array, Floats, ProximityLike, Seed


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
        NaN if one side is made of the outcome that the other was fitted to on these rows.
    null_distribution : ndarray
        The statistic under each relabelling.
    exact : bool
        Whether `null_distribution` holds every relabelling.
    """

    statistic: float
    m2: float
    pvalue: float
    null_distribution: Floats
    exact: bool
    _why_no_pvalue: str | None = None

    def _describe(self) -> Description:
        facts = {"correlation": f"{self.statistic:.4f}", "m²": f"{self.m2:.4g}", "p-value": "none"}
        if len(self.null_distribution):
            draws = describe_draws(self.null_distribution, self.exact)
            facts["p-value"] = f"{self.pvalue:.4g} ({draws})"
        notes = [self._why_no_pvalue] if self._why_no_pvalue else []
        return Description("Procrustes test", facts, notes)


def protest(
    a: ProximityLike,
    b: ProximityLike,
    *,
    k: int = 2,
    n_perm: int = 999,
    rng: Seed = None,
    n_jobs: int | None = None,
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
        With ``statistic``, ``m2``, ``pvalue`` and ``null_distribution``.

    Raises
    ------
    ValueError
        If the inputs are not of the same rows, or one has no embedding in `k` dimensions.

    See Also
    --------
    embedding : The maps that are compared.
    mantel_test : Test the agreement of all the pairs.

    References
    ----------
    .. [1] D. A. Jackson, "PROTEST: a PROcrustean randomization TEST of community environment
           concordance", Écoscience 2, 297-303, 1995.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = (
    ...     proximum.as_proximity(RandomForestClassifier(50, random_state=seed).fit(X, y), X)
    ...     for seed in (0, 1)
    ... )
    >>> proximum.protest(a, b, n_perm=99, rng=0).pvalue
    0.01
    """
    inputs, matcher = on_same_rows({"a": a, "b": b})
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    why_no_pvalue = circular_matrix(inputs[0], inputs[1])
    relabellings = Relabellings(matcher.n, 0 if why_no_pvalue else n_perm, rng)
    with runtime.threads(n_jobs):
        maps = [embedding(prox, k=k).coordinates for prox in inputs]
        X, Y = (points / np.sqrt(np.square(points).sum()) for points in maps)
        statistic = float(_correlations(X, Y, np.arange(len(X))[None])[0])
        null = relabellings.run(_correlations, (X, Y))
    return ProtestResult(
        statistic=statistic,
        m2=1 - statistic**2,
        pvalue=pvalue(statistic, null, relabellings.exact),
        null_distribution=null,
        exact=relabellings.exact,
        _why_no_pvalue=why_no_pvalue,
    )


def _correlations(X: Floats, Y: Floats, permutations: Array) -> Floats:
    """Return the Procrustes correlation of two unit maps under each permutation of the second."""
    spans = runtime.spans(len(permutations), 2**17 / Y.size)
    crossed = np.concatenate([X.T @ Y.take(permutations[span], axis=0) for span in spans])
    correlations: Floats = np.linalg.svdvals(crossed).sum(axis=1).clip(max=1)
    return correlations

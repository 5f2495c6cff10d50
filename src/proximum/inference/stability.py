"""How well refits of a forest agree."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.inference.alignment import alignments, kernels
from proximum.inference.correlation import correlation, direction, require_variation
from proximum.pairs.moments import pair_moments
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Agreement, Floats, ProximityLike


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Described):
    """The agreement of each two replicates.

    Attributes
    ----------
    values : ndarray
        For the replicates (0, 1), (0, 2), ..., (1, 2), ...
    median : float
        Of the values.
    interval : tuple of float
        The central `level` of the values. They share replicates, so it is no confidence interval.
    statistic : str
        The measure of agreement.
    level : float
        The share of the values that the interval covers.
    n_replicates : int
        The number of proximities.
    """

    values: Floats
    median: float
    interval: tuple[float, float]
    statistic: str
    level: float
    n_replicates: int

    def _describe(self) -> Description:
        low, high = self.interval
        facts = {
            "statistic": {"mantel": "Mantel correlation", "cka": "debiased CKA"}[self.statistic],
            "comparisons": f"{len(self.values):,}",
            "median": f"{self.median:.4f}",
            f"central {100 * self.level:g}%": f"{low:.4f} to {high:.4f}",
        }
        return Description(f"Stability of {self.n_replicates} replicates", facts)


def stability(
    replicates: Iterable[ProximityLike] | Mapping[Any, ProximityLike],
    *,
    statistic: Agreement = "mantel",
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Stability:
    """Measure how well the proximities of several refits agree.

    Parameters
    ----------
    replicates : iterable of Proximity
        At least two, of the same rows.
    statistic : {"mantel", "cka"}, default "mantel"
        The correlation over the pairs, or the debiased alignment of `cka`.
    level : float, default 0.95
        The share of the comparisons that the interval covers.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Stability
        With the ``values`` of each two replicates, their ``median`` and their ``interval``.

    Raises
    ------
    ValueError
        If there are fewer than two replicates, they are not of the same rows, or one is constant.

    See Also
    --------
    n_trees_required : The trees that would make the replicates agree.
    compare : Test one refit against the model.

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
    >>> proximum.stability([a, b]).median > 0.95
    True
    """
    runtime.check_choice(statistic, "statistic", Agreement)
    level = runtime.check_number(level, "level", 0, 1)
    replicates = replicates.values() if isinstance(replicates, Mapping) else replicates
    given = [replicates] if isinstance(replicates, Proximity) else list(replicates)
    if len(given) < 2:
        raise ValueRefusal(
            f"`replicates` must hold at least two proximities, not {len(given)}.",
            "Refit the model with other seeds, and give the proximity of each.",
        )
    names = [f"replicates[{k}]" for k in range(len(given))]
    inputs = on_same_rows(dict(zip(names, given, strict=True)))[0]
    with runtime.threads(n_jobs):
        if statistic == "mantel":
            values = _correlations([prox._form for prox in inputs], names)
        else:
            table = alignments(kernels(inputs, names, "CKA"), names, "debiased")
            values = table[np.triu_indices(len(names), 1)]
    low, median, high = map(float, np.quantile(values, [(1 - level) / 2, 0.5, (1 + level) / 2]))
    return Stability(
        values=values,
        median=median,
        interval=(low, high),
        statistic=statistic,
        level=level,
        n_replicates=len(names),
    )


def _correlations(forms: list[Form], names: list[str]) -> Floats:
    """Return the Mantel correlation of each two forms."""
    moments, couples = pair_moments(forms), list(combinations(range(len(forms)), 2))
    if len(forms) > 2 and moments.count < math.comb(forms[0].shape[0], 2):
        # Each comparison keeps all the pairs that its own two replicates define.
        found = [_correlations([forms[i], forms[j]], [names[i], names[j]]) for i, j in couples]
        return np.concatenate(found)
    require_variation(moments, names)
    centred = moments.centred()
    signs = [direction(forms[i], forms[j]) for i, j in couples]
    return correlation(np.array([centred[np.ix_(couple, couple)] for couple in couples])) * signs

"""The Mantel test."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.forms.form import Form
from proximum.inference import mantel_bound, mantel_null
from proximum.inference.circularity import circular_matrix
from proximum.inference.correlation import correlation, direction, require_variation, scored
from proximum.inference.mantel_given import both_still_follow
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.pairs.moments import Moments, pair_moments
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Alternative, ByRow, Correlation, Floats, ProximityLike, Seed

_PERMUTE_UP_TO = 20_000  # rows
_STILL_FOLLOWS = (
    "Both `a` and `b` still follow `given` once its linear effect is removed, so they would "
    "correlate even if they shared nothing else, and there is no p-value. To hold a covariate "
    "fixed, pass narrow bands of it as `strata`."
)


@dataclass(frozen=True, eq=False, repr=False)
class MantelResult(Described):
    """The correlation of two proximities, and whether chance explains it.

    Attributes
    ----------
    statistic : float
        The correlation over the pairs; positive for agreement.
    pvalue : float
        NaN where no test holds. The printed result says why.
    pvalue_is_bound : bool
        Whether `pvalue` is a proven upper bound, got without permuting.
    z : float
        The statistic over its exact standard deviation under all relabellings. NaN with
        undefined pairs, `strata` or `given`.
    n_pairs : int
        The pairs that every input defines.
    null_distribution : ndarray
        The statistic under each relabelling.
    exact : bool
        Whether `null_distribution` holds every relabelling.
    method, alternative : str
        As in the call.
    partial : bool
        Whether there was a `given`.
    """

    statistic: float
    pvalue: float
    pvalue_is_bound: bool
    z: float
    n_pairs: int
    null_distribution: Floats
    exact: bool
    method: str
    alternative: str
    partial: bool
    _why_no_pvalue: str | None = None

    def _describe(self) -> Description:
        notes = []
        if self._why_no_pvalue:
            found = "none"
            notes.append(self._why_no_pvalue)
        elif len(self.null_distribution):
            found = f"{self.pvalue:.4g} ({describe_draws(self.null_distribution, self.exact)})"
        elif self.pvalue_is_bound:
            found = f"at most {self.pvalue:.3g} (a proven bound)"
            notes.append("No permutations were drawn; pass n_perm=999 to draw them.")
        else:
            found = "none"
            notes.append(
                "No permutations were drawn; pass n_perm=999 to draw them. No bound holds with "
                "undefined pairs, `strata` or `given`."
            )
        facts = {
            "correlation": f"{self.statistic:.4f}",
            "p-value": found,
            "alternative": self.alternative,
            "pairs": f"{self.n_pairs:,}",
        }
        if not math.isnan(self.z):
            facts["z"] = f"{self.z:.2f}"
        name = "Partial Mantel test" if self.partial else "Mantel test"
        return Description(f"{name} ({self.method.title()})", facts, notes)


def mantel_test(
    a: ProximityLike,
    b: ProximityLike,
    *,
    given: ProximityLike | None = None,
    method: Correlation = "pearson",
    n_perm: int | Literal["auto"] = "auto",
    alternative: Alternative = "greater",
    strata: ByRow | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> MantelResult:
    """Test whether pairs that are close in `a` are also close in `b`.

    There is no p-value if one side is made of the outcome that the other was fitted to on these
    rows or, without `strata`, if both sides follow `given` in a way that is not linear.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Proximities of the same rows. Pairs that any input leaves undefined are left out.
    given : Proximity or array_like of shape (n, n), optional
        Remove its linear effect on the pairs, and permute what is left of `b`: the partial test.
    method : {"pearson", "spearman"}, default "pearson"
        Correlate the entries, or their ranks.
    n_perm : int or "auto", default "auto"
        Relabellings of `b` to draw; if there are no more, all are enumerated. With 0 the p-value
        is a proven bound. "auto" is 999 up to 20,000 rows and 0 above.
    alternative : {"greater", "less", "two-sided"}, default "greater"
        The correlations that count against the null.
    strata : array_like of shape (n,), optional
        Permute only within these groups.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    MantelResult
        With ``statistic``, ``pvalue`` and ``null_distribution``.

    Raises
    ------
    ValueError
        If the inputs are not of the same rows, one is constant, or `given` explains all of one.
    MemoryError
        If Spearman's ranks of the distinct values do not fit the memory budget.

    See Also
    --------
    compare : Test whether a refit differs by more than its seed.
    protest : Test the agreement of the embeddings.

    References
    ----------
    .. [1] N. Mantel, "The detection of disease clustering and a generalized regression
           approach", Cancer Research 27, 209-220, 1967.
    .. [2] P. E. Smouse, J. C. Long and R. R. Sokal, "Multiple regression and correlation
           extensions of the Mantel test of matrix correspondence", Systematic Zoology 35,
           627-632, 1986.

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
    >>> result = proximum.mantel_test(a, b, n_perm=99, rng=0)
    >>> result.statistic > 0.95, result.pvalue
    (True, 0.01)
    """
    runtime.check_choice(method, "method", Correlation)
    runtime.check_choice(alternative, "alternative", Alternative)
    named = {"a": a, "b": b}
    if given is not None:
        named["given"] = given
    inputs, matcher = on_same_rows(named)
    forms, n = [prox._form for prox in inputs], matcher.n
    if n_perm == "auto":
        n_perm = 999 if n <= _PERMUTE_UP_TO else 0
    blocks = None if strata is None else matcher.groups(strata, "strata")[0]
    relabellings = Relabellings(n, runtime.check_count(n_perm, "n_perm", least=0), rng, blocks)
    sign = direction(forms[0], forms[1])

    with runtime.threads(n_jobs):
        why_no_pvalue = circular_matrix(inputs[0], inputs[1])
        with scored(forms, method) as scores:
            moments = pair_moments(scores)
            require_variation(moments, list(named))
            statistic = sign * float(correlation(moments.centred()))
            if math.isnan(statistic):
                raise ValueRefusal(
                    "`given` explains all of `a` or `b`.", "Condition on something else."
                )
            relies_on_given = given is not None and strata is None and relabellings.count > 0
            if relies_on_given and both_still_follow(
                scores, forms[2].properties.is_distance, moments
            ):
                why_no_pvalue = why_no_pvalue or _STILL_FOLLOWS
            null = np.empty(0)
            if relabellings.count and not why_no_pvalue:
                null = sign * _null(forms, scores, method, moments, relabellings)
            has_formula = moments.count == math.comb(n, 2) and given is None and strata is None
            z = sign * mantel_bound.z_score(scores, moments) if has_formula else math.nan

    is_bound = has_formula and not len(null) and not why_no_pvalue
    if is_bound:
        p = mantel_bound.bound(z, alternative)
    else:
        p = pvalue(statistic, null, relabellings.exact, alternative, centred=strata is None)
    return MantelResult(
        statistic=statistic,
        pvalue=p,
        pvalue_is_bound=is_bound,
        z=z,
        n_pairs=moments.count,
        null_distribution=null,
        exact=relabellings.exact and not why_no_pvalue,
        method=method,
        alternative=alternative,
        partial=given is not None,
        _why_no_pvalue=why_no_pvalue,
    )


def _null(
    forms: list[Form],
    scores: list[Form],
    method: Correlation,
    moments: Moments,
    relabellings: Relabellings,
) -> Floats:
    """Return the correlation under each relabelling, by the cheapest route that holds."""
    is_partial = len(forms) == 3
    if not is_partial and moments.count == math.comb(forms[0].shape[0], 2):
        return mantel_null.complete_null(scores[0], scores[1], moments, relabellings)
    if is_partial or method == "pearson":
        return mantel_null.general_null(scores, moments, relabellings)
    return mantel_null.reranked_null(forms[0], forms[1], relabellings)

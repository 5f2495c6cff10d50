"""The Mantel test."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.forms.form import Form
from proximum.inference import mantel_null
from proximum.inference.correlation import correlation, direction, ranked, require_variation
from proximum.inference.permutations import ALTERNATIVES, Relabellings, describe_draws, pvalue
from proximum.pairs.moments import Moments, pair_moments
from proximum.types import Floats

_PERMUTE_UP_TO = 20_000  # rows


@dataclass(frozen=True, eq=False, repr=False)
class MantelResult(Described):
    """The correlation of two proximities, and whether chance explains it.

    Attributes
    ----------
    statistic : float
    pvalue : float
    pvalue_is_bound : bool
        Whether `pvalue` is a proven upper bound, got without permuting.
    z : float
        The statistic over its exact standard deviation under all relabellings. NaN with
        undefined pairs, `strata` or `given`.
    n_pairs : int
        The pairs that every input defines.
    null_distribution : ndarray
    exact : bool
        Whether `null_distribution` holds every relabelling.
    method, alternative : str
    partial : bool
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

    def _describe(self) -> Description:
        notes, found = (
            [],
            f"{self.pvalue:.4g} ({describe_draws(self.null_distribution, self.exact)})",
        )
        if not len(self.null_distribution):
            found = (
                f"at most {self.pvalue:.3g} (a proven bound)" if self.pvalue_is_bound else "none"
            )
            why = (
                ""
                if self.pvalue_is_bound
                else " No bound holds with undefined pairs, `strata` or `given`."
            )
            notes.append(f"No permutations were drawn; pass n_perm=999 to draw them.{why}")
        if self.partial:
            notes.append(
                "The null is that no correlation is left once the linear effect of `given` on the "
                "pairs is removed. Two forests that share only a covariate still reject it; to "
                "hold that covariate fixed, pass narrow bands of it as `strata`."
            )
        facts = {
            "correlation": f"{self.statistic:.4f}",
            "p-value": found,
            "alternative": self.alternative,
            "pairs": f"{self.n_pairs:,}",
        } | ({} if math.isnan(self.z) else {"z": f"{self.z:.2f}"})
        title = f"{'Partial ' * self.partial}Mantel test ({self.method.title()})"
        return Description(title, facts, notes)


def mantel_test(
    a: Any,
    b: Any,
    *,
    given: Any = None,
    method: str = "pearson",
    n_perm: int | str = "auto",
    alternative: str = "greater",
    strata: Any = None,
    rng: Any = None,
    n_jobs: int | None = None,
) -> MantelResult:
    """Test whether pairs that are close in `a` are also close in `b`.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Proximities of the same rows. Pairs that any input leaves undefined are left out.
    given : Proximity or array_like of shape (n, n), optional
        Remove its linear effect on the pairs, and permute what is left of `b`: the partial test.
    method : {"pearson", "spearman"}, default "pearson"
    n_perm : int or "auto", default "auto"
        Relabellings of `b` to draw; if there are no more, all are enumerated. With 0 the p-value
        is a proven bound. "auto" is 999 up to 20,000 rows and 0 above.
    alternative : {"greater", "less", "two-sided"}, default "greater"
    strata : array_like of shape (n,), optional
        Permute only within these groups.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    MantelResult

    Examples
    --------
    >>> a, b = proximum.as_proximity(model, X), proximum.as_proximity(other, X)
    >>> result = proximum.mantel_test(a, b, n_perm=99, rng=0)
    >>> result.statistic > 0.99, result.pvalue
    (True, 0.01)
    """
    runtime.check_choice(method, "method", ("pearson", "spearman"))
    runtime.check_choice(alternative, "alternative", ALTERNATIVES)
    named = {"a": a, "b": b} | ({} if given is None else {"given": given})
    inputs, matcher = on_same_rows(named)
    forms, n = [prox._form for prox in inputs], matcher.n
    count = (999 if n <= _PERMUTE_UP_TO else 0) if n_perm == "auto" else n_perm
    blocks = None if strata is None else matcher.groups(strata, "strata")[0]
    relabellings = Relabellings(n, runtime.check_count(count, "n_perm", least=0), rng, blocks)

    with runtime.threads(n_jobs):
        scored = ranked(forms) if method == "spearman" else forms
        moments = pair_moments(scored)
        require_variation(moments, list(named))
        sign = direction(forms[0], forms[1])
        statistic = sign * float(correlation(moments.centred()))
        if math.isnan(statistic):
            raise ValueError("`given` explains all of `a` or `b`. Condition on something else.")
        complete = moments.count == math.comb(n, 2)
        if not relabellings.count:
            null = np.empty(0)
        elif complete and given is None:
            null = mantel_null.complete_null(scored[0], scored[1], moments, relabellings)
        elif given is not None or method == "pearson":
            null = mantel_null.general_null(scored, moments, relabellings)
        else:
            null = mantel_null.reranked_null(forms[0], forms[1], relabellings)
        has_formula = complete and given is None and strata is None
        z = sign * _z_score(scored, moments) if has_formula else math.nan

    null = sign * null
    is_bound = has_formula and not len(null)
    p = (
        _bound(z, alternative)
        if is_bound
        else pvalue(statistic, null, relabellings.exact, alternative, centred=strata is None)
    )
    details = relabellings.exact, method, alternative, given is not None
    return MantelResult(statistic, p, is_bound, z, moments.count, null, *details)


def _z_score(forms: list[Form], moments: Moments) -> float:
    """The centred sum of products over its exact standard deviation under all relabellings."""
    n, centred = forms[0].shape[0], 2 * moments.centred()  # over i ≠ j
    terms = np.ones(3)
    for form, squares in zip(forms, centred.diagonal(), strict=True):
        by_row = form.row_sums() - form.diagonal()
        rows = np.square(by_row - by_row.mean()).sum()
        terms *= squares, rows - squares, 2 * squares - 4 * rows
    ways = [float(math.perm(n, k)) or math.inf for k in (2, 3, 4)]
    variance = float((terms * [2, 4, 1] / ways).sum())
    return (
        float(centred[0, 1] / math.sqrt(variance)) if variance > 1e-12 * terms[0] / ways[0] else 0.0
    )


def _bound(z: float, alternative: str) -> float:
    """Cantelli's inequality, or Chebyshev's for two sides."""
    if alternative == "two-sided":
        return 1 / max(z * z, 1)
    return 1 / (1 + max(z if alternative == "greater" else -z, 0) ** 2)

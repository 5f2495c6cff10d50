"""Did the model change, or only the seed?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description
from proximum.core.proximity import Proximity
from proximum.forms.leaves import Leaves
from proximum.inference.alignment import alignments, kernels
from proximum.inference.correlation import correlation, require_variation
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.pairs.moments import pair_moments
from proximum.pairs.scan import row_products
from proximum.pairs.tree_pairs import shared_pairs
from proximum.types import Array, Floats

_SAMPLE_ROWS = 10_000
_FEWEST_TREES = 6  # with five, no p-value can reach 5%
_MOST_TREES = 2_000  # the work grows with the square


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Described):
    """How far two models differ in which rows they find alike.

    Attributes
    ----------
    correlation : float
        Over the pairs, as in `mantel_test`.
    adjusted_correlation : float
        The same without the noise of a finite forest: about 1 for a change of seed.
    cka_debiased : float
    pvalue : float
        Under the null that both forests draw their trees from one distribution.
    drift : pandas.Series
        For each row, 1 minus the cosine of its proximities to the others in the two models.
    statistic : float
        The squared distance between the forests, over what noise alone would give.
    null_distribution : ndarray
    exact : bool
        Whether `null_distribution` holds every relabelling.
    sampled : bool
        Whether the adjusted correlation and the test use a fixed sample of 10,000 rows.
    notes : tuple of str
        Why any of the figures is NaN.
    """

    correlation: float
    adjusted_correlation: float
    cka_debiased: float
    pvalue: float
    drift: pd.Series
    statistic: float
    null_distribution: Floats
    exact: bool
    sampled: bool
    notes: tuple[str, ...]

    def _describe(self) -> Description:
        facts = {
            "correlation": f"{self.correlation:.4f}",
            "without tree noise": f"{self.adjusted_correlation:.4f}",
            "debiased CKA": f"{self.cka_debiased:.4f}",
            "drift of rows": f"median {self.drift.median():.3g}, largest {self.drift.max():.3g}",
        }
        notes = list(self.notes)
        if len(self.null_distribution):
            draws = describe_draws(self.null_distribution, self.exact)
            facts["p-value"] = f"{self.pvalue:.4g} ({draws})"
            notes.append(
                "The null is that only the seed changed. The test can detect changes too small to "
                "matter, so judge their size by the correlation without tree noise."
            )
        notes += [f"Those two use a fixed sample of {_SAMPLE_ROWS:,} rows."] * self.sampled
        return Description(
            f"Comparison of two proximities of {len(self.drift):,} rows", facts, notes
        )


def compare(
    a: Any, b: Any, *, n_perm: int = 999, rng: Any = None, n_jobs: int | None = None
) -> Comparison:
    """Measure how a refit differs from a model, and test whether more than the seed changed.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Proximities of the same rows. The test and the adjusted correlation need in-bag
        proximities of at least six independently grown trees, and use at most the first 2,000.
    n_perm : int, default 999
        Random swaps of trees between the forests; if there are no more, all are enumerated.
    rng : int or numpy.random.Generator, optional
        Source of the swaps. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> a, b = proximum.as_proximity(model, X), proximum.as_proximity(other, X)
    >>> result = proximum.compare(a, b, rng=0)
    >>> round(result.adjusted_correlation, 2), result.pvalue > 0.05
    (1.0, True)
    """
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    inputs, matcher = on_same_rows({"a": a, "b": b})
    forms = [prox._form for prox in inputs]
    if any(form.properties.is_distance for form in forms):
        raise ValueError("compare() takes two proximities. For a distance, use mantel_test().")
    notes = []
    adjusted = alignment = statistic = p = math.nan
    null, exact, sampled = np.empty(0), False, False
    with runtime.threads(n_jobs):
        moments = pair_moments(forms)
        require_variation(moments, "ab")
        try:
            alignment = float(
                alignments(kernels(inputs, "ab", "CKA"), "ab", "debiased", moments)[0, 1]
            )
        except ValueError as refusal:
            notes.append(str(refusal))
        drift = pd.Series(_drift(row_products(*forms)), matcher.index, name="drift")

        if reason := next(filter(None, map(_why_no_test, inputs, "ab")), None):
            notes.append(f"There is no test and no correlation without tree noise: {reason}.")
        else:
            x, y = (_trees(prox) for prox in inputs)
            tables = shared_pairs(x, x), shared_pairs(x, y), shared_pairs(y, y)
            adjusted, sampled = _adjusted_correlation(*tables, x.n_rows), x.n_rows < matcher.n
            if math.isnan(adjusted):
                notes.append("The trees of one forest agree too little to remove their noise.")
            statistic, null, exact = _swap_test(*tables, n_perm, rng)
            p = pvalue(statistic, null, exact)
    plain = float(correlation(moments.centred()))
    details = statistic, null, exact, sampled, tuple(notes)
    return Comparison(plain, adjusted, alignment, p, drift, *details)


def _drift(products: Floats) -> Floats:
    aa, ab, bb = products.T
    # A row that is close to no other has moved fully if it gained neighbours, and else not at all.
    cosines = np.divide(ab, np.sqrt(aa * bb), out=(aa == bb).astype(float), where=aa * bb > 0)
    return np.maximum(1 - cosines, 0)  # type: ignore[no-any-return]


def _why_no_test(prox: Proximity, name: str) -> str | None:
    share = prox._form.properties.tree_share
    if share is None or share.n_trees is None or prox._form.trees() is None:
        return f"`{name}` is not a plain in-bag proximity held as leaves"
    if not share.independent:
        return f"the trees of `{name}` were not grown independently"
    if share.n_trees < _FEWEST_TREES:
        return f"`{name}` has fewer than {_FEWEST_TREES} trees"
    return None


def _trees(prox: Proximity) -> Leaves:
    trees = prox._sample(_SAMPLE_ROWS)._form.trees()
    assert trees is not None
    return trees[0].of_trees(slice(_MOST_TREES))


def _adjusted_correlation(aa: Array, ab: Array, bb: Array, n: int) -> float:
    """Products of a tree with itself carry the noise; with its partner too, under a shared seed."""
    means = []
    for table, left, right in (aa, aa, aa), (ab, aa, bb), (bb, bb, bb):
        centred = table - np.outer(left.diagonal() / math.comb(n, 2), right.diagonal())
        means.append((centred.sum() - centred.trace()) / (centred.size - min(centred.shape)))
    return float(correlation(np.array([means[:2], means[1:]])))


def _swap_test(
    aa: Array, ab: Array, bb: Array, n_perm: int, rng: Any
) -> tuple[float, Floats, bool]:
    """Tree t of one forest and tree t of the other may trade places, which flips a sign."""
    m = min(ab.shape)
    differences = (aa[:m, :m] - ab[:m, :m] - ab[:m, :m].T + bb[:m, :m]).astype(np.float64)
    differences /= np.trace(differences) or 1
    swaps = Relabellings(2 * m, n_perm, rng, list(np.arange(2 * m).reshape(m, 2)))
    return float(differences.sum()), swaps.run(_swapped, (differences,)), swaps.exact


def _swapped(differences: Floats, permutations: Array) -> Floats:
    signs = 1.0 - 2 * (permutations[:, ::2] % 2)
    norms: Floats = np.einsum("ij,ij->i", signs @ differences, signs)
    return norms

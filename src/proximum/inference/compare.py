"""Did the model change, or only the seed?"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.core.display import Described, Description, counted
from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.inference.alignment import alignments, kernels
from proximum.inference.correlation import correlation, require_variation
from proximum.inference.output_change import OutputChange, output_change, why_no_change
from proximum.inference.permutations import describe_draws
from proximum.inference.swap_test import SAMPLE_ROWS, SwapTest, swap_test, why_no_test
from proximum.pairs.moments import Moments, moments_from_rows, pair_moments
from proximum.pairs.row_products import row_products
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, ProximityLike, Seed

BEYOND_A_SEED = 1.25  # a ratio that refits under other seeds seldom reach
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Described):
    """How far two models differ: in which rows they find alike, and in what they output.

    Attributes
    ----------
    correlation : float
        Over the pairs, as in `mantel_test`.
    adjusted_correlation : float
        The same without the noise of a finite forest: about 1 for a change of seed.
    cka_debiased : float
        As `cka` gives it.
    pvalue : float
        Under the null that both forests draw their trees from one distribution.
    drift : pandas.Series
        For each row, 1 minus the cosine of its proximities to the others in the two models.
    output_change : pandas.Series, pandas.DataFrame or None
        For each row, the raw output of `b` minus that of `a`; a column for each of many classes.
        None if the outputs are absent or on different scales.
    output_correlation : float
        That of the two models' outputs over the rows.
    change_ratio : float
        1 minus `correlation`, over its mean for the baseline: about 1 for a change of seed.
    output_ratio : float
        The same for the root mean square change in output.
    statistic : float
        The squared distance between the forests, over what noise alone would give.
    null_distribution : ndarray
        The statistic after each set of swaps.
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
    output_change: pd.Series | pd.DataFrame | None
    output_correlation: float
    change_ratio: float
    output_ratio: float
    statistic: float
    null_distribution: Floats
    exact: bool
    sampled: bool
    notes: tuple[str, ...]
    _outputs: OutputChange | None
    _verdict: str | None

    def _describe(self) -> Description:
        facts = {} if self._verdict is None else {"finding": self._verdict}
        if (outputs := self._outputs) is not None:
            facts[f"change in {outputs.scale}"] = (
                f"{outputs.size:.3g} (root mean square), where rows differ by {outputs.spread:.3g}"
            )
        figures = {
            "correlation of outputs": self.output_correlation,
            "correlation of pairs": self.correlation,
            "without tree noise": self.adjusted_correlation,
            "debiased CKA": self.cka_debiased,
        }
        facts |= {name: f"{value:.4f}" for name, value in figures.items() if not math.isnan(value)}
        facts["drift of rows"] = f"median {self.drift.median():.3g}, largest {self.drift.max():.3g}"
        for name, ratio in ("pairs", self.change_ratio), ("outputs", self.output_ratio):
            if not math.isnan(ratio):
                facts[f"change in {name}"] = f"{ratio:.2f} times that of a new seed"
        notes = list(self.notes)
        if len(self.null_distribution):
            draws = describe_draws(self.null_distribution, self.exact)
            facts["p-value"] = f"{self.pvalue:.4g} ({draws})"
            notes.append(
                "The null is that only the seed changed. The test can detect changes too small to "
                "matter, so judge their size by the correlation without tree noise."
            )
        if self.sampled:
            notes.append(f"Those two use a fixed sample of {SAMPLE_ROWS:,} rows.")
        title = f"Comparison of two proximities of {counted(len(self.drift), 'row')}"
        return Description(title, facts, notes)


def compare(
    a: ProximityLike,
    b: ProximityLike,
    *,
    baseline: Proximity | Iterable[ProximityLike] | None = None,
    n_perm: int = 999,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Return how a refit differs from a model, and whether more than the seed changed.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Proximities of the same rows. The test and the adjusted correlation need in-bag
        proximities of at least six independently grown trees, and use at most the first 2,000.
    baseline : Proximity or iterable of Proximity, optional
        Of refits of `a` under other seeds. Boosted trees are not independent, so for them only
        refits can show what a seed does.
    n_perm : int, default 999
        Random swaps of trees between the forests; if there are no more, all are enumerated.
    rng : int or numpy.random.Generator, optional
        Source of the swaps. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Comparison
        With the change in the pairs and in the outputs, overall and by row.

    Raises
    ------
    ValueError
        If the inputs cover different rows, or one is a distance or constant.

    See Also
    --------
    shift : A change of the rows, under the same model.
    stability : How well several refits agree.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> models = [RandomForestClassifier(200, random_state=seed).fit(X, y) for seed in (0, 1)]
    >>> a, b = (proximum.as_proximity(model, X) for model in models)
    >>> result = proximum.compare(a, b, rng=0)
    >>> round(result.adjusted_correlation, 2), result.pvalue > 0.05
    (1.0, True)
    """
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    named = {"a": a, "b": b} | _named_refits(baseline)
    inputs, matcher = on_same_rows(named)
    if any(prox._form.properties.is_distance for prox in inputs):
        raise ValueRefusal("compare() takes proximities.", "For a distance, use mantel_test().")
    first, second, *refits = inputs
    notes: list[str] = []
    with runtime.threads(n_jobs), runtime.parts([1, 0.2, len(refits)]) as advance:
        products, moments = _products(first._form, second._form)
        advance()
        plain = float(correlation(moments.centred()))
        alignment = _debiased_cka(first, second, moments, notes)
        drift = _drift(products)
        outputs = _outputs(first, second, notes)
        only_values_changed = 1 - plain < _ROUNDING and outputs is not None and outputs.size > 0
        test = SwapTest() if only_values_changed else _test(first, second, n_perm, rng, notes)
        advance()
        change_ratio = output_ratio = math.nan
        if refits:
            names = list(named)[2:]
            change_ratio, output_ratio = _ratios(first, refits, names, plain, outputs, notes)
    index = None if matcher.index is None else matcher.index.copy()
    return Comparison(
        correlation=plain,
        cka_debiased=alignment,
        drift=pd.Series(drift, index, name="drift"),
        output_change=None if outputs is None else outputs.labelled(index),
        output_correlation=math.nan if outputs is None else outputs.correlation,
        change_ratio=change_ratio,
        output_ratio=output_ratio,
        notes=tuple(notes),
        _outputs=outputs,
        _verdict=_verdict(only_values_changed, change_ratio, output_ratio),
        **test._asdict(),
    )


def _named_refits(baseline: Proximity | Iterable[ProximityLike] | None) -> dict[str, ProximityLike]:
    if baseline is None:
        return {}
    if isinstance(baseline, Mapping):
        baseline = baseline.values()
    is_one = not isinstance(baseline, Iterable) or len(getattr(baseline, "shape", ())) == 2
    refits = [baseline] if is_one else list(baseline)  # type: ignore[arg-type]
    if not refits:
        raise ValueRefusal("`baseline` is empty.", "Give at least one refit, or leave it out.")
    return {f"baseline[{k}]": refit for k, refit in enumerate(refits)}  # type: ignore[misc]


def _products(a: Form, b: Form) -> tuple[Floats, Moments]:
    """Return the sums of a², ab and b² for each row, and the moments of the pairs."""
    products = row_products(a, b)
    if a.n_undefined or b.n_undefined or not (a.has_fast_product and b.has_fast_product):
        moments = pair_moments([a, b])
    else:
        moments = moments_from_rows([a, b], products.T)
    require_variation(moments, ["a", "b"])
    return products, moments


def _moments(first: Proximity, other: Proximity, name: str) -> Moments:
    moments = pair_moments([first._form, other._form])
    require_variation(moments, ["a", name])
    return moments


def _debiased_cka(a: Proximity, b: Proximity, moments: Moments, notes: list[str]) -> float:
    """Return the alignment, or NaN with a note."""
    try:
        return float(alignments(kernels([a, b], "ab", "CKA"), "ab", "debiased", moments)[0, 1])
    except ValueRefusal as refusal:
        notes.append(str(refusal))
        return math.nan


def _drift(products: Floats) -> Floats:
    """Return 1 minus the cosine for each row, from its sums of a², ab and b²."""
    aa, ab, bb = products.T
    # A row that is close to no other has moved fully if it gained neighbours, and else not at all.
    cosines = np.divide(ab, np.sqrt(aa * bb), out=(aa == bb).astype(float), where=aa * bb > 0)
    drift: Floats = np.maximum(1 - cosines, 0)
    return drift


def _outputs(a: Proximity, b: Proximity, notes: list[str]) -> OutputChange | None:
    """Return the change in the outputs, or None with a note."""
    if reason := why_no_change(a, b):
        notes.append(f"The outputs are not compared: {reason}.")
        return None
    return output_change(a, b)


def _test(a: Proximity, b: Proximity, n_perm: int, rng: Seed, notes: list[str]) -> SwapTest:
    """Return the test against a change of seed, or an empty one with a note."""
    if reason := why_no_test(a, "a") or why_no_test(b, "b"):
        notes.append(f"There is no test and no correlation without tree noise: {reason}.")
        return SwapTest()
    test = swap_test(a, b, n_perm, rng)
    if math.isnan(test.adjusted_correlation):
        notes.append("The trees of one forest agree too little to remove their noise.")
    return test


def _ratios(
    first: Proximity,
    refits: Sequence[Proximity],
    names: Sequence[str],
    plain: float,
    outputs: OutputChange | None,
    notes: list[str],
) -> tuple[float, float]:
    """Return the change in the pairs and that in the outputs, each over a new seed's."""
    by_refit = zip(refits, names, strict=True)
    moments = runtime.in_parts(partial(_moments, first), by_refit, [1] * len(refits))
    seed_change = np.mean([1 - correlation(one.centred()) for one in moments])
    if seed_change < _ROUNDING:
        notes.append("The baseline equals `a`: this model ignores its seed, so any change is real.")
        return math.nan, math.nan
    change_ratio = float((1 - plain) / seed_change)
    if outputs is None:
        return change_ratio, math.nan
    if reason := next(filter(None, (why_no_change(first, refit) for refit in refits)), None):
        notes.append(f"The outputs of the baseline are not compared: {reason}.")
        return change_ratio, math.nan
    seed_size = float(np.mean([output_change(first, refit).size for refit in refits]))
    return change_ratio, outputs.size / seed_size if seed_size else math.nan


def _verdict(only_values_changed: bool, change_ratio: float, output_ratio: float) -> str | None:
    """Return the finding in words, where the figures settle it."""
    if only_values_changed:
        return "the outputs changed, though the trees group the rows as before"
    if math.isnan(change_ratio):
        return None
    if change_ratio > BEYOND_A_SEED or output_ratio > BEYOND_A_SEED:
        return "changed by more than a new seed does"
    return "changed by no more than a new seed does"

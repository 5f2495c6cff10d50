"""The distribution of the pairs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, counted
from proximum.core.origin import Origin
from proximum.core.proximity import SAMPLE_ROWS, Proximity
from proximum.forms.derived import Mapped
from proximum.forms.form import Form
from proximum.geometry import gower
from proximum.geometry.is_euclidean import is_euclidean
from proximum.pairs.moments import pair_moments
from proximum.pairs.scan import Histogram, histograms, merged
from proximum.types import Array, Floats, ProximityLike

_SHARES = np.linspace(0, 1, 5)
_EUCLIDEAN_TRIALS = 300, 3000  # rows: a part that is not Euclidean settles it for the whole
_SORT_ALL_UP_TO_ROWS = 1000  # beyond it, the distinct values of floats may not fit in memory
_LEADING_BITS = -(2**45)  # of a float64: its sign, its exponent and 7 bits of its mantissa


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Described):
    """What the pairs of a proximity look like.

    `summary` returns it.

    Attributes
    ----------
    quantiles : ndarray of shape (5,)
        At 0, 25, 50, 75 and 100% of the defined pairs. If `sparsify` dropped entries, whose
        values are then unknown, of the kept pairs.
    zero_fraction : float
        The share of the defined pairs that are 0, or that `sparsify` dropped.
    n_undefined : int
        The pairs that have no value, such as those never out of bag together.
    euclidean : bool or None
        Whether the "sqrt" distances are Euclidean; None if unknown.
    sampled : bool
        Whether the figures above are those of a fixed sample of 20,000 rows.
    n_stored : int or None
        For a sparse form, the entries held: both triangles and the diagonal.
    n_pairs : int or None
        For a sparse form, the kept pairs.
    rank : int or None
        For a Nyström form, its rank.
    mean, sd : float or None
        For a Nyström form, the mean and the standard deviation of all pairs.
    diagonal_error : float or None
        For a Nyström form, the mean error on the diagonal.

    See Also
    --------
    summary : Make one.

    Examples
    --------
    >>> import proximum
    >>> found = proximum.summary([[1, 0.5, 0], [0.5, 1, 0.25], [0, 0.25, 1]])
    >>> found.quantiles.tolist()
    [0.0, 0.125, 0.25, 0.375, 0.5]
    """

    quantiles: Floats
    zero_fraction: float
    n_undefined: int
    euclidean: bool | None
    sampled: bool
    _n: int
    _origin: Origin
    n_stored: int | None = None
    n_pairs: int | None = None
    rank: int | None = None
    mean: float | None = None
    sd: float | None = None
    diagonal_error: float | None = None
    _thinned: bool = False

    def _describe(self) -> Description:
        of_what = "kept pairs" if self._thinned else "pairs"
        zeros = "pairs dropped or at zero" if self._thinned else "pairs at zero"
        facts = self._origin.facts() | {
            f"quartiles of {of_what}": "  ".join(f"{value:.4g}" for value in self.quantiles),
            zeros: f"{self.zero_fraction:.1%}",
            "undefined pairs": f"{self.n_undefined:,}",
            "Euclidean": {True: "yes", False: "no", None: "unknown"}[self.euclidean],
        }
        if self.n_stored is not None:
            facts |= {"entries stored": f"{self.n_stored:,}", "pairs kept": f"{self.n_pairs:,}"}
        if self.rank is not None:
            facts |= {
                "rank": f"{self.rank:,}",
                "mean, sd": f"{self.mean:.4g}, {self.sd:.4g}",
                "diagonal error": f"{self.diagonal_error:.3g}",
            }
        notes = []
        if self.sampled:
            notes.append(f"The pairs are those of a fixed sample of {SAMPLE_ROWS:,} rows.")
        return Description(f"Summary of the proximity of {counted(self._n, 'row')}", facts, notes)


def summary(prox: ProximityLike, *, n_jobs: int | None = None) -> Summary:
    """Describe the pairs of a proximity.

    Above 20,000 rows it uses a fixed sample, and says so.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        For "gap", which is not symmetric, both directions of a pair count.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Summary
        The quartiles, the share of zeros, the undefined pairs and whether it is Euclidean.

    Raises
    ------
    ValueError
        If `prox` is not a square matrix of similarities.

    See Also
    --------
    is_euclidean : The full test, where ``euclidean`` is None.
    plot : Draw the matrix.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> found = proximum.summary(proximum.as_proximity(model, X))
    >>> float(found.quantiles[-1]), found.n_undefined, found.euclidean
    (1.0, 0, True)
    """
    prox = checked(prox, symmetric=False)
    n_stored = prox._form.n_stored
    is_sparse = n_stored is not None
    # Where entries were dropped, a 0 is no value. Any other 0 counts, however it is stored.
    thinned = is_sparse and prox._form.properties.is_thinned
    with runtime.threads(n_jobs):
        part = prox if is_sparse else prox._sample()
        symmetric = part._form.properties.symmetric
        triangles = [part._form] if symmetric else [part._form, part._form.transposed()]
        found = _distribution(triangles, skip_zeros=thinned)
        n_undefined = len(triangles) * len(part) * (len(part) - 1) // 2 - found.n_defined
        result = Summary(
            quantiles=found.quantiles,
            zero_fraction=found.n_zero / found.n_defined if found.n_defined else np.nan,
            n_undefined=n_undefined,
            euclidean=_euclidean(prox) if symmetric and not n_undefined else None,
            sampled=part is not prox,
            _n=len(prox),
            _origin=prox._origin,
            _thinned=thinned,
        )
        if is_sparse:
            return replace(result, n_stored=n_stored, n_pairs=found.n_defined - found.n_zero)
        if (factor := prox._form.factor()) is not None:
            return _with_low_rank_facts(result, prox._form, rank=factor.shape[1])
        return result


def _with_low_rank_facts(result: Summary, form: Form, rank: int) -> Summary:
    """Return the summary with the figures that only a Nyström form has."""
    moments = pair_moments([form])
    mean = sd = np.nan
    if moments.count > 1:
        mean = float(moments.sums[0]) / moments.count
        sd = float(np.sqrt(max(moments.centred()[0, 0], 0) / (moments.count - 1)))
    errors = form.with_source_diagonal().diagonal() - form.diagonal()
    return replace(result, rank=rank, mean=mean, sd=sd, diagonal_error=float(np.abs(errors).mean()))


class _Distribution(NamedTuple):
    """The quantiles of the pairs, and how many are defined and how many are 0."""

    quantiles: Floats
    n_defined: int
    n_zero: int


class _Blurred(Mapped):
    """Values cut to a few leading digits, except those that this takes to one of `sharp`."""

    def __init__(self, source: Form, sharp: Array) -> None:
        super().__init__(source)
        self.sharp = sharp

    def apply(self, raw: Array) -> Floats:
        blurred = (raw.view(np.int64) & _LEADING_BITS).view(np.float64)
        for level in self.sharp:
            np.copyto(blurred, raw, where=blurred == level)
        return blurred


def _distribution(triangles: list[Form], skip_zeros: bool) -> _Distribution:
    """Return the distribution of the pairs i < j of these forms, taken together.

    Many continuous values would not fit in memory. So a first pass finds roughly where the
    quantiles are, and a second tells apart only the values there.
    """

    def histogram_of(forms: list[Form]) -> Histogram:
        return merged([histograms([form])[0] for form in forms])

    def blurred_except(sharp: Array) -> list[Form]:
        return [_Blurred(form, sharp) for form in triangles]

    def ranked(histogram: Histogram) -> Histogram:
        """Return the part of a histogram that the quantiles are taken from."""
        if not skip_zeros:
            return histogram
        kept = histogram.levels != 0
        return Histogram(histogram.levels[kept], histogram.counts[kept])

    first = triangles[0]
    in_two_passes = first.dtype.kind == "f" and first.shape[0] > _SORT_ALL_UP_TO_ROWS
    whole = histogram_of(blurred_except(np.empty(0)) if in_two_passes else triangles)
    n_defined = int(whole.counts.sum())
    n_zero = int(whole.counts[whole.levels == 0].sum())
    histogram = ranked(whole)
    if not len(histogram.levels):
        return _Distribution(np.full(len(_SHARES), np.nan), n_defined, n_zero)

    ranks = _SHARES * (histogram.counts.sum() - 1)
    if in_two_passes:
        sharp = np.unique(_levels_around(histogram, ranks))
        histogram = ranked(histogram_of(blurred_except(sharp)))
    low, high = _levels_around(histogram, ranks) / first.divisor
    return _Distribution(low + (high - low) * (ranks % 1), n_defined, n_zero)


def _levels_around(histogram: Histogram, ranks: Floats) -> Array:
    """Return the values at the whole ranks below and above each rank, as two rows."""
    whole_ranks = [np.floor(ranks), np.ceil(ranks)]
    return histogram.levels[np.searchsorted(histogram.counts.cumsum(), whole_ranks, side="right")]


def _euclidean(prox: Proximity) -> bool | None:
    """Return whether the "sqrt" distances are Euclidean, or None if no cheap test settles it."""
    if prox._form.with_source_diagonal().properties.is_kernel:
        return True
    for limit in _EUCLIDEAN_TRIALS:
        part = prox._sample(limit)
        n_bytes = 3 * 8 * len(part) ** 2  # `is_euclidean` holds three matrices of float64
        if n_bytes > runtime.budget() or part._form.n_undefined:
            break
        form = part._form.with_source_diagonal()
        if gower.too_similar(form) or not is_euclidean(part):
            return False
        if part is prox:
            return True
    return None

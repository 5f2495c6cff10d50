"""The distribution of the pairs."""

from dataclasses import dataclass, replace
from typing import Any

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
from proximum.types import Array, Floats

_SHARES = np.linspace(0, 1, 5)
_EUCLIDEAN_TRIALS = 300, 3000  # rows: a part that is not Euclidean settles it for the whole


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Described):
    """What the pairs of a proximity look like.

    Attributes
    ----------
    quantiles : ndarray of shape (5,)
        At 0, 25, 50, 75 and 100% of the defined pairs; for a sparse form, of the kept pairs.
    zero_fraction : float
        The share of the defined pairs that are 0.
    n_undefined : int
    euclidean : bool or None
        Whether the "sqrt" distances are Euclidean; None if unknown.
    sampled : bool
        Whether the figures above are those of a fixed sample of 20,000 rows.
    n_stored, n_pairs : int or None
        For a sparse form: the entries held (both triangles and the diagonal); the kept pairs.
    rank : int or None
    mean, sd, diagonal_error : float or None
        For a Nyström form: its rank, the moments of all pairs, and the mean error on the diagonal.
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

    def _describe(self) -> Description:
        of_what = "kept pairs" if self.n_stored is not None else "pairs"
        facts = self._origin.facts() | {
            f"quartiles of {of_what}": "  ".join(f"{value:.4g}" for value in self.quantiles),
            "pairs at zero": f"{self.zero_fraction:.1%}",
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
        notes = [f"The pairs are those of a fixed sample of {SAMPLE_ROWS:,} rows."] * self.sampled
        return Description(f"Summary of the proximity of {counted(self._n, 'row')}", facts, notes)


def summary(prox: Any, *, n_jobs: int | None = None) -> Summary:
    """Describe the pairs of a proximity. Above 20,000 rows it uses a fixed sample, and says so.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        For "gap", which is not symmetric, both directions of a pair count.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Summary

    Examples
    --------
    >>> found = proximum.summary(proximum.as_proximity(model, X))
    >>> float(found.quantiles[-1]), found.n_undefined, found.euclidean
    (1.0, 0, True)
    """
    prox = checked(prox, symmetric=False)
    factor = prox._form.factor()
    n_stored = prox._form.n_stored
    with runtime.threads(n_jobs):
        part = prox._sample() if n_stored is None else prox
        sides = (
            [part._form]
            if part._form.properties.symmetric
            else [part._form, part._form.transposed()]
        )
        quantiles, n_defined, n_zero = _distribution(sides, skip_zeros=n_stored is not None)
        n_undefined = len(sides) * len(part) * (len(part) - 1) // 2 - n_defined
        result = Summary(
            quantiles,
            n_zero / n_defined if n_defined else np.nan,
            n_undefined,
            None if n_undefined or len(sides) > 1 else _euclidean(prox),
            part is not prox,
            len(prox),
            prox._origin,
        )
        if n_stored is not None:
            return replace(result, n_stored=n_stored, n_pairs=n_defined - n_zero)
        if factor is None:
            return result
        moments = pair_moments([prox._form])
    errors = prox._form.with_source_diagonal().diagonal() - prox._form.diagonal()
    mean = sd = np.nan
    if moments.count > 1:
        mean = float(moments.sums[0]) / moments.count
        sd = float(np.sqrt(max(moments.centred()[0, 0], 0) / (moments.count - 1)))
    error = float(np.abs(errors).mean())
    return replace(result, rank=factor.shape[1], mean=mean, sd=sd, diagonal_error=error)


class _Blurred(Mapped):
    """Values cut to a few leading digits, except those that this takes to one of `sharp`."""

    def __init__(self, source: Form, sharp: Array) -> None:
        super().__init__(source)
        self.sharp = sharp

    def apply(self, raw: Array) -> Floats:
        blurred = (raw.view(np.int64) & -(2**45)).view(np.float64)
        for level in self.sharp:
            np.copyto(blurred, raw, where=blurred == level)
        return blurred


def _distribution(sides: list[Form], skip_zeros: bool) -> tuple[Floats, int, int]:
    """The quantiles, and how many pairs are defined and how many are zero."""

    def count(sharp: Array | None) -> tuple[Histogram, int, int]:
        forms = sides if sharp is None else [_Blurred(form, sharp) for form in sides]
        levels, counts = merged([histograms([form])[0] for form in forms])
        kept = (levels != 0) | (not skip_zeros)
        return Histogram(levels[kept], counts[kept]), counts.sum(), counts[levels == 0].sum()

    # Many continuous values would not fit in memory: find roughly where the quantiles are first.
    continuous = sides[0].dtype.kind == "f" and sides[0].shape[0] > 1000
    histogram, n_defined, n_zero = count(np.empty(0) if continuous else None)
    if not len(histogram.levels):
        return np.full(len(_SHARES), np.nan), int(n_defined), int(n_zero)
    at = _SHARES * (histogram.counts.sum() - 1)

    def around(histogram: Histogram) -> Array:
        ranks = [np.floor(at), np.ceil(at)]
        return histogram.levels[np.searchsorted(histogram.counts.cumsum(), ranks, side="right")]

    if continuous:
        histogram = count(np.unique(around(histogram)))[0]
    low, high = around(histogram) / sides[0].divisor
    return low + (high - low) * (at % 1), int(n_defined), int(n_zero)


def _euclidean(prox: Proximity) -> bool | None:
    if prox._form.with_source_diagonal().properties.is_kernel:
        return True
    for limit in _EUCLIDEAN_TRIALS:
        part = prox._sample(limit)
        if 24 * len(part) ** 2 > runtime.budget() or part._form.n_undefined:
            break
        form = part._form.with_source_diagonal()
        if gower.too_similar(form) or not is_euclidean(part):
            return False
        if part is prox:
            return True
    return None

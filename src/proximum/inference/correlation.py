"""Correlations over the pairs: Pearson's, Spearman's and partial."""

from collections.abc import Sequence

import numpy as np

from proximum.forms.derived import Mapped
from proximum.forms.form import Form
from proximum.pairs.moments import Moments
from proximum.pairs.scan import Histogram, histograms
from proximum.types import Array, Floats

_ROUNDING = 1e-13


def ranked(forms: Sequence[Form]) -> list[Form]:
    """Each form's ranks among the pairs that all define."""
    found = zip(forms, histograms(forms), strict=True)
    return [
        _Ranked(form, histogram) if len(histogram.levels) else form for form, histogram in found
    ]


def require_variation(moments: Moments, names: Sequence[str]) -> None:
    least = len(names) + 1 if "given" in names else 3
    if moments.count < least:
        raise ValueError(
            f"A correlation needs at least {least} pairs that every input defines, but there are "
            f"{moments.count}. Give more rows, or grow more trees."
        )
    for name, constant in zip(names, is_constant(moments), strict=True):
        if constant:
            raise ValueError(
                f"`{name}` is constant over the pairs, so it has no correlation with anything. "
                "Check that its trees separate the rows."
            )


def is_constant(moments: Moments) -> Array:
    rounding = [_ROUNDING * x if isinstance(x, float) else 0 for x in moments.products.diagonal()]
    return moments.centred().diagonal() <= rounding


def correlation(centred: Floats) -> Floats:
    """That of variables 0 and 1, given any third, from (stacks of) centred sums of products.

    It is NaN where either does not vary.
    """
    aa, ab, bb = centred[..., 0, 0], centred[..., 0, 1], centred[..., 1, 1]
    with np.errstate(all="ignore"):
        if centred.shape[-1] == 3:
            ac, bc, cc = centred[..., 0, 2], centred[..., 1, 2], centred[..., 2, 2]
            left = aa - ac * ac / cc, bb - bc * bc / cc
            ab = ab - ac * bc / cc
            aa, bb = (
                np.where(left[0] > 1e-10 * aa, left[0], 0),
                np.where(left[1] > 1e-10 * bb, left[1], 0),
            )
        return np.where((aa > 0) & (bb > 0), np.clip(ab / np.sqrt(aa * bb), -1, 1), np.nan)


def direction(a: Form, b: Form) -> int:
    """-1 if just one side is a distance, so that agreement is always positive."""
    return -1 if a.properties.is_distance != b.properties.is_distance else 1


class _Ranked(Mapped):
    """Mid-ranks as shares of the pairs, shifted so that 0 stays 0 and sparse rows stay sparse."""

    def __init__(self, source: Form, histogram: Histogram) -> None:
        super().__init__(source)
        self.levels, counts = histogram
        # Raw values that the division rounds to one number are one value, as in the dense matrix.
        values = self.levels / source.divisor
        tie = np.cumsum(np.append(0, values[1:] != values[:-1]))
        tied = np.bincount(tie, counts)
        ranks = (np.cumsum(tied) - tied / 2)[tie]
        zero = ranks[self.levels == 0]
        self.ranks: Floats = (ranks - (zero[0] if len(zero) else counts.sum() / 2)) / counts.sum()
        if source.dtype.kind == "u":
            self.ranks = self._look_up(np.arange(int(self.levels[-1]) + 1))

    def apply(self, raw: Array) -> Floats:
        if raw.dtype.kind == "u":
            return self.ranks.take(raw, mode="clip")
        out, values = np.zeros(raw.shape), raw.ravel()
        places = np.flatnonzero(values)
        if len(self.levels) > 2**14:  # searching in order keeps a long table in cache
            places = places[np.argsort(values[places])]
        found = values[places]
        out.ravel()[places] = np.where(np.isnan(found), np.nan, self._look_up(found))
        return out

    def _look_up(self, values: Array) -> Floats:
        return self.ranks.take(np.searchsorted(self.levels, values), mode="clip")

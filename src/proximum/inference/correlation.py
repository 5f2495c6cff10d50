"""Correlations over the pairs: Pearson's, Spearman's and partial."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from proximum import costs, runtime
from proximum.forms.derived import Mapped
from proximum.forms.form import Form
from proximum.pairs.moments import Moments
from proximum.pairs.scan import Histogram, histograms
from proximum.runtime import settings
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Correlation, Floats, Mask

_ROUNDING = 1e-13
_VALUES_AT_ONCE = 2**17
_CACHED_LEVELS = 2**14
_BYTES_PER_CELL = 96  # of the budget, for each cell of a thread's block


@contextmanager
def scored(forms: Sequence[Form], method: Correlation) -> Iterator[list[Form]]:
    """Give the forms or their ranks, to a block whose budget is what the tables of ranks leave."""
    if method == "pearson":
        yield list(forms)
        return
    # Each thread holds a block of ranks, which are eight times as wide as small counts.
    affordable = runtime.budget() // (_BYTES_PER_CELL * costs.CELLS_PER_TASK)
    with runtime.threads(max(1, min(runtime.n_threads(), affordable))):
        scores = ranked(forms)
        held = sum(form.table_bytes for form in scores if isinstance(form, _Ranked))
        with settings.local(memory=max(runtime.budget() - held, runtime.budget() // 8, 1)):
            yield scores


def ranked(forms: Sequence[Form]) -> list[Form]:
    """Return each form's ranks among the pairs that all define."""
    found = zip(forms, histograms(forms), strict=True)
    return [
        _Ranked(form, histogram) if len(histogram.levels) else form for form, histogram in found
    ]


def require_variation(moments: Moments, names: Sequence[str]) -> None:
    """Refuse too few pairs, or a form that is constant over them."""
    least = len(names) + 1 if "given" in names else 3
    if moments.count < least:
        raise ValueRefusal(
            f"A correlation needs at least {least} pairs that every input defines, but there are "
            f"{moments.count}.",
            "Give more rows, or grow more trees.",
        )
    for name, constant in zip(names, is_constant(moments), strict=True):
        if constant:
            raise ValueRefusal(
                f"`{name}` is constant over the pairs, so it has no correlation with anything.",
                "Check that its trees separate the rows.",
            )


def is_constant(moments: Moments) -> Mask:
    """Return whether each form has one value on all the pairs; exactly so, for counts."""
    rounding = [_ROUNDING * x if isinstance(x, float) else 0 for x in moments.products.diagonal()]
    return moments.centred().diagonal() <= rounding


def correlation(centred: Floats) -> Floats:
    """Return the correlation of variables 0 and 1, given any third; NaN where either is constant.

    `centred` holds their centred sums of products, or is a stack of such tables.
    """
    aa, ab, bb = centred[..., 0, 0], centred[..., 0, 1], centred[..., 1, 1]
    with np.errstate(all="ignore"):
        if centred.shape[-1] == 3:
            ac, bc, cc = centred[..., 0, 2], centred[..., 1, 2], centred[..., 2, 2]
            ab = ab - ac * bc / cc
            aa = _left_over(aa, ac * ac / cc)
            bb = _left_over(bb, bc * bc / cc)
        return np.where((aa > 0) & (bb > 0), np.clip(ab / np.sqrt(aa * bb), -1, 1), np.nan)


def _left_over(squares: Floats, explained: Floats) -> Floats:
    """Return the difference, or 0 where it is only rounding."""
    left = squares - explained
    return np.where(left > 1e-10 * squares, left, 0)


def direction(a: Form, b: Form) -> int:
    """Return -1 if just one side is a distance, and else 1, so that agreement is positive."""
    return -1 if a.properties.is_distance != b.properties.is_distance else 1


class _Ranked(Mapped):
    """Mid-ranks as shares of the pairs, shifted so that 0 stays 0 and sparse rows stay sparse."""

    def __init__(self, source: Form, histogram: Histogram) -> None:
        super().__init__(source)
        self.levels = histogram.levels
        self.ranks = _mid_ranks(histogram, source.divisor)
        if source.dtype.kind == "u":  # counts index their ranks directly
            self.ranks = self._look_up(np.arange(int(self.levels[-1]) + 1))
        self.table_bytes = self.levels.nbytes + self.ranks.nbytes

    def apply(self, raw: Array) -> Floats:
        if raw.dtype.kind == "u":
            return self.ranks.take(raw, mode="clip")
        cells, out = raw.ravel(), np.zeros(raw.size)
        for span in runtime.spans(raw.size, _VALUES_AT_ONCE):
            values = cells[span]
            places = np.flatnonzero(values)
            if len(self.levels) > _CACHED_LEVELS:  # searching in order keeps a long table in cache
                places = places[np.argsort(values[places])]
            found = values[places]
            out[span][places] = np.where(np.isnan(found), np.nan, self._look_up(found))
        return out.reshape(raw.shape)

    def _look_up(self, values: Array) -> Floats:
        """Return the ranks of raw values."""
        return self.ranks.take(np.searchsorted(self.levels, values), mode="clip")


def _mid_ranks(histogram: Histogram, divisor: float) -> Floats:
    """Return the rank of each level, as `_Ranked` has them. They overwrite the counts."""
    levels, counts = histogram
    n_pairs, ranks = int(counts.sum()), counts.view(np.float64)
    start = below = 0
    while start < len(levels):
        # Raw values that the division rounds to one number are one value, as in the dense matrix.
        stop = min(start + _VALUES_AT_ONCE, len(levels))
        while stop < len(levels) and levels[stop] / divisor == levels[stop - 1] / divisor:
            stop += 1
        values = levels[start:stop] / divisor
        tie = np.cumsum(np.append(0, values[1:] != values[:-1]))
        tied = np.bincount(tie, counts[start:stop])
        ranks[start:stop] = (below + np.cumsum(tied) - tied / 2)[tie]
        start, below = stop, below + int(tied.sum())
    zero = min(int(levels.searchsorted(0)), len(levels) - 1)
    ranks -= ranks[zero] if levels[zero] == 0 else n_pairs / 2
    ranks /= n_pairs
    return ranks

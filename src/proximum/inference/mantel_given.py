"""Whether removing the linear effect of `given` has removed `given`.

If it has, a side's residuals are no different on the pairs that are closest in `given` than on any
others. A forest that uses a covariate fails this: its proximity falls steeply at short distances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.forms.form import Form, positions, row_spans
from proximum.inference.mantel_bound import Spread, standardised_products
from proximum.pairs.moments import Moments
from proximum.types import Floats, Rows

_PAIRS_PER_ROW = 3
_CRITICAL_Z = 2.576  # two sides, at 1%
_CELLS_AT_ONCE = 2**18


class _Line(NamedTuple):
    """The least-squares fit of one side's pairs on those of `given`."""

    intercept: float
    slope: float
    squares: float  # of the residuals, over the pairs i < j


class _Pairs(NamedTuple):
    """Some pairs of rows. Each array has an entry for each pair along its last axis."""

    apart: Floats  # in `given`
    lots: Floats  # random numbers that break the ties in `apart`
    rows: Rows  # the first and the second row
    residuals: Floats  # of `a` and of `b`

    def closest(self, count: int) -> "_Pairs":
        """Return the `count` pairs that are least apart."""
        kept = np.lexsort([self.lots, self.apart])[:count]
        return _Pairs._make(array[..., kept] for array in self)

    def joined(self, other: "_Pairs") -> "_Pairs":
        """Return the pairs of both."""
        return _Pairs._make(np.concatenate(both, axis=-1) for both in zip(self, other, strict=True))


def both_still_follow(forms: Sequence[Form], given_is_distance: bool, moments: Moments) -> bool:
    """Return whether the residuals of both sides stand out on the closest pairs of `given`.

    `forms` are the two sides and `given`. Each side gets a Mantel test against those pairs.
    """
    n = forms[0].shape[0]
    count = min(_PAIRS_PER_ROW * n, moments.count // 3)
    lines = [_line(moments.of([side, 2])) for side in (0, 1)]
    spans = runtime.spans(n, min(row_spans(list(forms), False)[0].stop, _CELLS_AT_ONCE / n))
    shared = *forms, lines, given_is_distance, count
    row_sums, close = [], None
    for sums, pairs in runtime.each(_scan, shared, spans, "Checking `given`"):
        row_sums.append(sums)
        close = pairs if close is None else close.joined(pairs).closest(count)
    assert close is not None

    # The matrix that is 1 on the close pairs and 0 elsewhere.
    n_marked = 2 * count
    degrees = np.bincount(close.rows.ravel(), minlength=n).astype(np.float64)
    marks = Spread.of(n_marked - n_marked**2 / (n * (n - 1)), degrees)
    for line, sums, residuals in zip(lines, np.hstack(row_sums), close.residuals, strict=True):
        side = Spread.of(2 * line.squares, sums)
        if abs(standardised_products(2 * residuals.sum(), side, marks, n)) < _CRITICAL_Z:
            return False
    return True


def _line(moments: Moments) -> _Line:
    """Return the fit of the first of two variables on the second."""
    (own, crossed), (_, of_given) = moments.centred()
    mean, mean_of_given = moments.sums.astype(np.float64) / moments.count
    slope = crossed / of_given
    return _Line(intercept=mean - slope * mean_of_given, slope=slope, squares=own - slope * crossed)


def _scan(
    a: Form, b: Form, given: Form, lines: list[_Line], is_distance: bool, count: int, span: slice
) -> tuple[Floats, _Pairs]:
    """Return each side's sums of residuals in these rows, and the rows' closest pairs i < j."""
    rows = positions(span)
    third = given.values(rows)
    residuals = np.array([a.values(rows), b.values(rows)])
    for side, line in zip(residuals, lines, strict=True):
        side -= line.intercept + line.slope * third
    is_left_out = np.isnan(residuals).any(axis=0)
    is_left_out[np.arange(len(rows)), rows] = True
    residuals[:, is_left_out] = 0

    apart = third if is_distance else -third
    is_candidate = ~is_left_out & (np.arange(given.shape[1]) > rows[:, None])
    if len(candidates := apart[is_candidate]) > count:
        is_candidate &= apart <= np.partition(candidates, count)[count]
    down, across = np.nonzero(is_candidate)
    pairs = _Pairs(
        apart=apart[down, across],
        lots=np.random.default_rng(span.start).random(len(down)),
        rows=np.array([rows[down], across]),
        residuals=residuals[:, down, across],
    )
    return residuals.sum(axis=2), pairs.closest(count)

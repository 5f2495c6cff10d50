"""Notice a number such as -999 that stood for a missing value when a Booster was fitted.

A Booster does not record that number. Its splits do show whether it met missing values: without
any, all splits send them the same way.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from proximum.engines.tables import is_sparse
from proximum.types import Array, Floats, Ints, Mask

_NINES = re.compile(r"-?(99|999\d*)(\.\d+)?")
_HUGE = 1e9
_SPLITS_THAT_SETTLE_IT = 8  # so many would hardly all send missing values one way by chance


class Splits(NamedTuple):
    """The splits on numbers of all trees. A value below the threshold goes left."""

    column: Ints
    threshold: Floats
    missing_goes_left: Mask


def find_marker(values: Array, read_splits: Callable[[], Splits]) -> tuple[int, float] | None:
    """Return a column and a value in it that may mean "missing", if that would change a leaf."""
    for at, marker, column in _odd_extremes(values):
        splits = read_splits()
        here = splits.column == at
        thresholds, goes_left = splits.threshold[here], splits.missing_goes_left[here]
        if np.array_equal(marker < thresholds, goes_left):
            continue  # as a number it takes the same way
        others = column[(column != marker) & ~np.isnan(column)]
        if not others.size:
            others = thresholds
        nearest = others.min() if marker < 0 else others.max()
        # A split that parts it from all other values, where a missing value would not go with it.
        parts_it = ((marker < thresholds) != (nearest < thresholds)) & (
            (marker < thresholds) != goes_left
        )
        # Thresholds are values that the model saw, so these show it as a number.
        seen_as_number = (thresholds == (nearest if marker < 0 else marker)).any()

        has_gaps = np.isnan(values.data if is_sparse(values) else values).any() or is_sparse(values)
        if has_gaps:  # they explain the ways of missing values, except in a column without any
            met_missing = _both_ways(goes_left) and not np.isnan(column).any()
        else:
            met_missing = _both_ways(splits.missing_goes_left)

        if not _NINES.fullmatch(f"{marker:f}"):
            repeated = np.count_nonzero(column == marker) > 1
            suspect = met_missing and _both_ways(goes_left) and repeated and not seen_as_number
        elif met_missing:
            suspect = marker < 0 or not seen_as_number
        else:
            # Only a split between missing values and all the rest lies past the largest value.
            past_all = len(others) > 100 and (thresholds >= 2 * np.abs(others).max()).any()
            too_few = len(thresholds) < _SPLITS_THAT_SETTLE_IT
            suspect = not parts_it.any() and not has_gaps and (past_all or too_few)
        if suspect:
            return at, marker
    return None


def _odd_extremes(values: Array) -> Iterator[tuple[int, float, Array]]:
    """Yield the position, extreme and values of each column whose extreme could be a marker."""
    if is_sparse(values):
        lows, highs = np.zeros((2, values.shape[1]), values.dtype)
        np.fmin.at(lows, values.indices, values.data)  # type: ignore[attr-defined]
        np.fmax.at(highs, values.indices, values.data)  # type: ignore[attr-defined]
    else:
        lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    for extremes, far in (lows, lows <= -1), (highs, highs >= 99):
        for at in np.flatnonzero(far).tolist():
            marker = float(extremes[at])
            is_round = marker.is_integer() and (marker < 0 or marker >= _HUGE)
            if not (is_round or _NINES.fullmatch(f"{marker:f}")):
                continue
            column = np.asarray(values[:, [at]].data) if is_sparse(values) else values[:, at]
            # A marker stands apart: nothing else lies even half as far out.
            if not ((column / marker > 0.5) & (column != marker)).any():
                yield at, marker, column


def _both_ways(goes_left: Mask) -> bool:
    return bool(goes_left.any() and not goes_left.all())

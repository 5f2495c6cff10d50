"""Notice a number such as -999 that stood for a missing value when a Booster was fitted.

A Booster does not record that number. Its splits do show whether it met missing values: without
any, all splits send them the same way.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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


def find_marker(values: Any, read_splits: Callable[[], Splits]) -> tuple[int, float] | None:
    """Return a column and a value in it that may mean "missing", if that would change a leaf."""
    for at, marker, column in _odd_extremes(values):
        splits = read_splits()
        # In a sparse matrix, an absent entry is missing.
        has_gaps = is_sparse(values) or bool(np.isnan(values).any())
        if _may_be_marker(marker, column, splits, splits.column == at, has_gaps=has_gaps):
            return at, marker
    return None


def _may_be_marker(
    marker: float, column: Array, splits: Splits, here: Mask, *, has_gaps: bool
) -> bool:
    """Return whether the splits `here`, those on this column, leave a doubt about its extreme."""
    thresholds, missing_goes_left = splits.threshold[here], splits.missing_goes_left[here]
    goes_astray = (marker < thresholds) != missing_goes_left
    if not goes_astray.any():
        return False
    others = column[(column != marker) & ~np.isnan(column)]
    if not others.size:
        others = thresholds
    nearest = others.min() if marker < 0 else others.max()
    # Thresholds are values that the model saw, so one that borders on the marker shows a number.
    seen_as_number = (thresholds == max(marker, nearest)).any()
    parted_from_others = (goes_astray & ((marker < thresholds) != (nearest < thresholds))).any()

    # Signs that the model met missing values where the table has none.
    column_met_missing = not np.isnan(column).any() and (
        _both_ways(missing_goes_left) or _parts_missing_from_all(thresholds, others, marker)
    )
    model_met_missing = not has_gaps and _both_ways(splits.missing_goes_left)

    if not _NINES.fullmatch(f"{marker:f}"):  # any other number needs the stronger evidence
        repeated = int((column == marker).sum()) > 1
        return column_met_missing and repeated and not has_gaps and not seen_as_number
    if column_met_missing or model_met_missing:
        return marker < 0 or not seen_as_number
    return len(thresholds) < _SPLITS_THAT_SETTLE_IT and not has_gaps and not parted_from_others


def _parts_missing_from_all(thresholds: Floats, others: Array, marker: float) -> bool:
    """Return whether a split lies at twice the largest value, as XGBoost puts one for that end."""
    last = thresholds.max()
    below = np.concatenate([thresholds[thresholds < last], others])
    return bool(last > max(marker, 0) and last >= 2 * below.max())


def _odd_extremes(values: Any) -> Iterator[tuple[int, float, Array]]:
    """Yield the position, extreme and values of each column whose extreme could be a marker."""
    if is_sparse(values):
        lows, highs = np.zeros((2, values.shape[1]), values.dtype)
        np.fmin.at(lows, values.indices, values.data)
        np.fmax.at(highs, values.indices, values.data)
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

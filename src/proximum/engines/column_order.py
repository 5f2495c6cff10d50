"""Notice columns in another order, for a model that stores no names.

A column's own split points lie among its values and tell them apart. Rows that have shifted also
miss their split points, but only columns that have changed places fit each other's.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from proximum.engines.columns import few
from proximum.engines.ensemble import Ensemble
from proximum.engines.tables import as_floats, as_pandas, as_table, is_frame, take_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats

_MOST_ROWS = 256
_LEAST_ROWS = 10
_MOST_COLUMNS = 64  # those with most split points
# Chosen on public tables, for hardly any alarm on rows that are held out, shifted or selected.
_POOR_FIT = 0.12
_GOOD_FIT = 0.3
_MANY_POINTS = 10  # fewer can all lie in a tail that these rows do not reach
_SOME_POINTS = 3
_MANY_VALUES = 6
_LEFT_WRONG = 0.2  # the share of the contradictions that the other order may leave
_OTHER_SCALE = 30  # a ratio of ranges
_FAR = 2  # times the range of the values


def check_column_order(ensemble: Ensemble, X: Any) -> None:
    """Refuse X if its columns clearly fit the model's split points only in another order.

    It does nothing for a model that knows the names of its columns. The refusal's details are
    `columns`, the labels in X of those that are out of place, and `positions`, where each fits.
    """
    if ensemble.feature_names is not None or ensemble.n_features is None:
        return
    X = as_table(X)
    if X.shape[0] < _LEAST_ROWS or X.shape[1] != ensemble.n_features:
        return
    points = ensemble.some_split_points()
    by_use = sorted(range(X.shape[1]), key=lambda column: -len(points.get(column, ())))
    columns = sorted(set(by_use[:_MOST_COLUMNS]).difference(ensemble.categories()))
    sample = take_rows(X, np.linspace(0, X.shape[0] - 1, min(X.shape[0], _MOST_ROWS), dtype=int))
    values = _distinct_values(sample, columns)
    places = {column: points[column] for column in values if len(points.get(column, ()))}
    moves = _Evidence(values, places, sample.shape[0]).moves()
    if not moves:
        return
    labels = list(X.columns) if is_frame(X) else range(X.shape[1])
    misplaced, positions = [labels[column] for column in moves], list(moves.values())
    raise ValueRefusal(
        "The columns seem to be in another order than the model was fitted on. It stores no "
        f"names, but the values in the columns {few(misplaced)} do not fit its splits where they "
        f"stand, and do fit those at the positions {few(positions)} (counted from 0).",
        "Give the columns in the order of fitting, or pass check_rows=False if they are.",
        code="column_order",
        columns=misplaced,
        positions=positions,
    )


def _distinct_values(sample: Any, columns: list[int]) -> dict[int, Floats]:
    """The sorted finite values of those of these columns that hold numbers, and not just one."""
    frame = as_pandas(sample) if is_frame(sample) else None
    values = {}
    for column in columns:
        cells = sample[:, [column]] if frame is None else frame.iloc[:, [column]]
        with suppress(ValueRefusal):  # text is for the engine to refuse
            numbers = as_floats(cells, np.float64)
            values[column] = np.unique(numbers[np.isfinite(numbers)])
    return {column: distinct for column, distinct in values.items() if len(distinct) > 1}


class _Evidence:
    """The distinct values of some columns, and the split points at those of their positions."""

    def __init__(self, values: dict[int, Floats], points: dict[int, Floats], n_rows: int) -> None:
        self.values, self.points, self.n_rows = values, points, n_rows

    def moves(self) -> dict[int, int]:
        """For each column that is clearly out of place, the position where it fits."""
        poor = [j for j in self.points if self._misses(j, j)]
        wrong = [j for j in poor if self._contradicts(j, j)]
        moves = self._reordered(wrong) if len(wrong) > 1 else {}
        if not moves and len(wrong) <= 2:
            moves = self._swapped_with_flag(poor)
        return dict(sorted(moves.items()))

    def _reordered(self, wrong: list[int]) -> dict[int, int]:
        """The moves that mend the `wrong` positions, if one order mends nearly all."""
        guests = self._best_order()
        n_left = sum(self._contradicts(column, place) for place, column in guests.items())
        if n_left > _LEFT_WRONG * len(wrong):
            return {}  # a shift leaves positions that no column fits
        homes = {column: place for place, column in guests.items()}
        mended = [j for j in wrong if self._fits(guests[j], j)]
        exchanged = [j for j in mended if j in homes and self._fits(j, homes[j])]
        # The model may never split where a column belongs. Then it takes more to rule out a shift.
        foreign = [j for j in mended if _is_of_another_scale(self.values[j], self.points[j])]
        if len(exchanged) >= max(2, len(wrong) / 2) or len(foreign) >= 2:
            return {guests[j]: j for j in mended}
        return {}

    def _swapped_with_flag(self, poor: list[int]) -> dict[int, int]:
        """A swap that shows on one side only, since any wide column fits the split of a flag."""
        for j in poor:
            flag = self.values[j]
            if len(self.points[j]) < _MANY_POINTS or len(flag) >= _MANY_VALUES:
                continue
            for other, points in self.points.items():
                if len(self.values[other]) < _MANY_VALUES + len(flag):
                    continue
                if (
                    len(points) < 2 * len(flag)
                    and _are_levels(flag, points)
                    and self._fits(other, j)
                ):
                    return {j: other, other: j}
        return {}

    def _best_order(self) -> dict[int, int]:
        """For each position with split points, its column in the order that fits best."""
        from scipy.optimize import linear_sum_assignment

        places, columns = list(self.points), list(self.values)
        scores = np.array(
            [[self._fit(k, j) - self._contradicts(k, j) for k in columns] for j in places]
        )
        scores += _POOR_FIT * np.equal.outer(
            places, columns
        )  # a column moves only for a clear gain
        chosen = linear_sum_assignment(scores, maximize=True)[1]
        return {place: columns[k] for place, k in zip(places, chosen, strict=True)}

    def _fit(self, column: int, place: int) -> float:
        """How well a position's points part a column's values: from 0 to 1, the most they can."""
        points = self.points[place]
        return _n_parted(self.values[column], points) / min(len(points), self.n_rows - 1)

    def _fits(self, column: int, place: int) -> bool:
        """Whether a column could well be the one that was split at a position."""
        values, points = self.values[column], self.points[place]
        if len(values) >= _MANY_VALUES and _are_few_but_fitting(values, points):
            return True
        return self._fit(column, place) >= _GOOD_FIT

    def _misses(self, column: int, place: int) -> bool:
        """Whether a column fits a position too poorly for chance to explain it."""
        if self._fit(column, place) >= _POOR_FIT:
            return False
        values, points = self.values[column], self.points[place]
        return len(points) >= _MANY_POINTS or _gap(values, points) > _FAR * float(np.ptp(values))

    def _contradicts(self, column: int, place: int) -> bool:
        """Whether a column can hardly be the one that was split at a position."""
        values, points = self.values[column], self.points[place]
        return self._misses(column, place) and not _are_few_but_fitting(values, points)


def _is_of_another_scale(values: Floats, points: Floats) -> bool:
    """Whether values are much wider or narrower than some split points, or far from them."""
    if len(points) < _SOME_POINTS:
        return False
    widths = sorted([values[-1] - values[0], points[-1] - points[0]])
    if _gap(values, points) > _FAR * widths[1]:
        return True
    are_many = len(points) >= _MANY_POINTS and len(values) >= _MANY_VALUES
    return are_many and bool(widths[1] > _OTHER_SCALE * widths[0])


def _n_parted(values: Floats, points: Floats) -> int:
    """How many neighbours among these sorted values have a split point between them."""
    # Engines differ on the side to which a value on the split point goes.
    below = np.searchsorted(points, values, "left")
    up_to = np.searchsorted(points, values, "right")
    return int(max(np.count_nonzero(np.diff(below)), np.count_nonzero(np.diff(up_to))))


def _gap(values: Floats, points: Floats) -> float:
    """How far apart the ranges of values and split points are; negative if they overlap."""
    return float(max(points[0] - values[-1], values[0] - points[-1]))


def _are_few_but_fitting(values: Floats, points: Floats) -> bool:
    """Whether values fit poorly only by being few, as in a column that is mostly 0."""
    surround_middle = values[0] <= points[len(points) // 4] <= values[-1]
    return bool(surround_middle) and 2 * _n_parted(values, points) >= len(values) - 1


def _are_levels(values: Floats, points: Floats) -> bool:
    """Whether split points part all of a few values, and none lies beyond them."""
    inside = values[0] <= points[0] and points[-1] <= values[-1]
    return bool(inside) and _n_parted(values, points) == len(values) - 1

"""Find the columns of LightGBM's lists of labels, which it stores in order but without names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from proximum.types import Floats


class Column(NamedTuple):
    """What a model noted about one column. Of a constant column it notes no values."""

    declared: bool  # as categorical; an ordered categorical is not, and is split as a number
    codes: list[int] | None = None  # of a categorical column, less the rarest
    span: tuple[float, float] | None = None  # of a numeric one

    def likeness(self, n_labels: int) -> int:
        """Return how well the column fits the codes of so many labels: 0 if it cannot hold them."""
        if self.codes:
            if self.codes[-1] >= n_labels:
                return 0
            return 6 if self.codes[-1] == n_labels - 1 else 5
        if self.span is None:
            return 5 if self.declared else 1
        low, high = self.span
        if low < 0 or high >= n_labels or not (low.is_integer() and high.is_integer()):
            return 0
        return 3 if (low, high) == (0, n_labels - 1) else 2


def described_columns(feature_infos: str, declared: Collection[object]) -> list[Column]:
    """Return the columns from that line of a model's text, and its `categorical_feature`."""
    columns = []
    for position, info in enumerate(feature_infos.split()):
        if info == "none":
            columns.append(Column(position in declared))
        elif info.startswith("["):
            low, high = info.strip("[]").split(":")
            columns.append(Column(False, span=(float(low), float(high))))
        else:
            codes = sorted(code for code in map(int, info.split(":")) if code >= 0)
            columns.append(Column(True, codes))
    return columns


def likeliest_columns(columns: Sequence[Column], counts: Sequence[int]) -> list[list[int]]:
    """Return, for lists of so many labels, the positions that each has in some best placing.

    A placing keeps the order of the lists, and the best has the largest sum of `likeness`.
    """
    if not counts:
        return []
    scores = np.array([[column.likeness(count) for column in columns] for count in counts], float)
    scores[scores == 0] = -np.inf
    before = _best_before(scores)
    after = _best_before(scores[::-1, ::-1])[::-1, ::-1]
    totals = before + scores + after
    best = np.isfinite(totals) & (totals == totals.max())
    return [np.flatnonzero(row).tolist() for row in best]


def _best_before(scores: Floats) -> Floats:
    """Return, list by column, the best score of the earlier lists in the earlier columns."""
    best = np.full(scores.shape, -np.inf)
    best[0] = 0
    for row in range(1, len(scores)):
        best[row, 1:] = np.maximum.accumulate(best[row - 1] + scores[row - 1])[:-1]
    return best

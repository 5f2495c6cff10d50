"""The split of a set of rows that leaves the two sides most alike within.

With S(A) the sum of the similarity over all pairs of A, a split of A into L and R gains
S(L)/|L| + S(R)/|R| − S(A)/|A|: the rise in the sum of squares between groups.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.explain.block_sums import BlockSums
from proximum.explain.rules import UNSEEN, Column, Condition
from proximum.types import Floats, Ints, Mask

_EVERY_SET_UP_TO = 12  # groups; with more, only the sets along their main axis are tried
_MOST_GROUPS = 256  # the rarest labels beyond these move as one
_TIE = 1e-9  # gains this close are equal, and the earlier column or threshold wins


class Split(NamedTuple):
    gain: float
    column: int
    left: Condition
    right: Condition


def best_split(
    sums: BlockSums, columns: Sequence[Column], numbers: Sequence[Floats], fewest: int
) -> Split | None:
    """The best split of the rows of `sums` with `fewest` rows a side, or None if none gains."""
    if len(sums.rows) < 2 * fewest:
        return None
    _ = sums.row_sums  # before several threads need them
    shared = sums, columns, numbers, fewest
    with runtime.here():
        found = runtime.each(_on_column, shared, range(len(columns)), "Trying columns")
        splits = [split for split in found if split is not None]
    if not splits:
        return None
    best = splits[_first_best(np.array([split.gain for split in splits]))]
    return best if best.gain > _TIE * np.abs(sums.row_sums).mean() else None


def _on_column(
    sums: BlockSums, columns: Sequence[Column], numbers: Sequence[Floats], fewest: int, at: int
) -> Split | None:
    search = _at_threshold if columns[at].levels is None else _into_sets
    return search(sums, columns[at], numbers[at][sums.rows], fewest, at)


def _at_threshold(
    sums: BlockSums, column: Column, values: Floats, fewest: int, at: int
) -> Split | None:
    """The best threshold, with the missing values on the better side."""
    n, n_missing = len(values), int(np.isnan(values).sum())
    ascending = np.argsort(values)  # NaN comes last
    best = None
    for missing_left in (False, True) if n_missing else (False,):
        order = np.roll(ascending, n_missing) if missing_left else ascending
        ordered = values[order]
        can_cut = ordered[:-1] < ordered[1:]
        if 0 < n_missing < n and not missing_left:
            can_cut[n - n_missing - 1] = True  # the missing values alone
        can_cut[: fewest - 1] = can_cut[n - fewest :] = False
        if not can_cut.any():
            continue
        cuts = np.flatnonzero(can_cut)
        within = np.cumsum(2 * sums.earlier(order) + sums.diagonal[order])
        reach = np.cumsum(sums.row_sums[order])
        gains = _gains(cuts.astype(np.float64) + 1, within[cuts], reach[cuts], sums)
        k = _first_best(gains)
        if best is not None and gains[k] <= best.gain * (1 + _TIE):
            continue
        below, above = ordered[cuts[k]], ordered[cuts[k] + 1]
        cut = math.inf if np.isnan(above) else column.cut_between(below, above)
        # If no row here is missing, a later one that is follows the majority.
        goes_left = missing_left if n_missing else bool(2 * (cuts[k] + 1) >= n)
        left = Condition(high=cut if cut < math.inf else None, missing=goes_left)
        best = Split(float(gains[k]), at, left, Condition(low=cut, missing=not goes_left))
    return best


def _into_sets(
    sums: BlockSums, column: Column, values: Floats, fewest: int, at: int
) -> Split | None:
    """The best two sets of labels, a missing value being one more label."""
    assert column.levels is not None
    missing = len(column.levels)
    labels = np.nan_to_num(values, nan=missing).astype(np.int64)
    group_of_label = _groups(np.bincount(labels, minlength=missing + 1))
    groups, n_groups = group_of_label[labels], int(group_of_label.max()) + 1
    if n_groups < 2:
        return None
    sizes, between = np.bincount(groups).astype(np.float64), sums.between(groups, n_groups)
    sets = _sets_to_try(between, sizes)
    n_left = sets @ sizes
    is_allowed = np.minimum(n_left, len(values) - n_left) >= fewest
    if not is_allowed.any():
        return None
    sets, n_left = sets[is_allowed], n_left[is_allowed]
    to_groups = sets @ between
    gains = _gains(n_left, (to_groups * sets).sum(axis=1), to_groups.sum(axis=1), sums)
    k = _first_best(gains)

    # Labels that no row here has, unseen ones included, follow the majority.
    left_is_larger = bool(2 * n_left[k] >= len(values))
    goes_left = np.append(sets[k], left_is_larger)[group_of_label]
    every = frozenset([UNSEEN, *range(missing)])
    left = frozenset(np.flatnonzero(goes_left[:missing]).tolist())
    if left_is_larger:
        left |= {UNSEEN}
    return Split(
        float(gains[k]),
        at,
        Condition(labels=left, missing=bool(goes_left[missing])),
        Condition(labels=every - left, missing=not goes_left[missing]),
    )


def _groups(counts: Ints) -> Ints:
    """A group for each label, the most frequent first; -1 for a label without rows."""
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(counts > 0, np.minimum(ranks, _MOST_GROUPS - 1), -1)


def _sets_to_try(between: Floats, sizes: Floats) -> Mask:
    """Sets by groups: every split of a few groups, or else each cut along their main axis."""
    n_groups = len(sizes)
    if n_groups <= _EVERY_SET_UP_TO:
        bits = np.arange(1, 2 ** (n_groups - 1))[:, None] >> np.arange(n_groups)
        return (bits & 1).astype(bool)
    totals, roots = between.sum(axis=1), np.sqrt(sizes)
    centre = np.eye(n_groups) - np.outer(roots, roots) / sizes.sum()
    scatter = centre @ (between / np.outer(roots, roots)) @ centre
    axis = np.linalg.eigh(scatter)[1][:, -1] / roots
    axis *= np.sign(axis @ totals) or 1  # the solver's sign is arbitrary
    ranks = np.argsort(np.argsort(axis, kind="stable"))
    return ranks < np.arange(1, n_groups)[:, None]


def _gains(n_left: Floats, within_left: Floats, reach_left: Floats, sums: BlockSums) -> Floats:
    """The gain of each split, from its left side's size, S(L), and sum of row sums."""
    n, whole = len(sums.rows), sums.row_sums.sum()
    within_right = whole - 2 * reach_left + within_left
    gains: Floats = within_left / n_left + within_right / (n - n_left) - whole / n
    return gains


def _first_best(gains: Floats) -> int:
    return int(np.argmax(gains >= gains.max() - _TIE * abs(gains.max())))

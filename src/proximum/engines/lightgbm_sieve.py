"""LightGBM's leaves for many rows, from a table of the leaves that each value leaves possible.

The splits on a column tell apart only a few bins of its values. The rules are those of
NumericalDecision and CategoricalDecision in LightGBM's tree.h.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.kernels.sieve import leaves_below, sift
from proximum.types import Array, Floats, Ints, Mask

ON_CATEGORIES, _DEFAULT_LEFT = 1, 2  # bits of `decision_type`
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2  # its next two bits
_ZERO = float(np.float32(1e-35))  # smaller values count as 0

Reader = Callable[[str, type], list[Array]]  # the numbers under a key, for each tree that has it


class _Column(NamedTuple):
    """The bins of a column: between thresholds, then 0 and NaN; or each label, then any other."""

    position: int
    thresholds: Floats | None
    n_bins: int

    def bins(self, X: Floats) -> Ints:
        values = X[:, self.position]
        if self.thresholds is None:
            is_label = (values > -1) & (values < self.n_bins - 1)
            return np.where(is_label, values, self.n_bins - 1).astype(np.int64)
        bins = self.thresholds.searchsorted(values)
        bins[np.abs(values) <= _ZERO] = self.n_bins - 2
        bins[np.isnan(values)] = self.n_bins - 1
        return bins


class Sieve(runtime.Resident):
    """For each bin of each column that the trees split on, the leaves that it may reach."""

    def __init__(self, columns: list[_Column], table: Array) -> None:
        self.columns, self.table = columns, table

    def leaves(self, X: Floats) -> Array:
        """Return the codes, tree by row."""
        firsts = np.cumsum([0, *(column.n_bins for column in self.columns[:-1])])
        lines = np.array([column.bins(X) for column in self.columns]) + firsts[:, None]
        out = np.empty((len(X), self.table.shape[1]), np.uint8)
        sift(lines, self.table, out)
        return out.T


def sieve_for(n_rows: int, n_leaves: Ints, read: Reader) -> Sieve | None:
    """Return the sieve, or None if the model's own walk is cheaper for so many rows."""
    if n_rows < costs.SIEVE_FROM_ROWS or not 1 < n_leaves.max() <= 64:
        return None
    features, rules, left, right = (
        np.concatenate(read(key, np.int64))
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    thresholds, label_sets = np.concatenate(read("threshold", np.float64)), _label_sets(read)
    on_labels = rules & ON_CATEGORIES > 0
    set_of_split = np.cumsum(on_labels) - 1
    splits = {int(at): np.flatnonzero(features == at) for at in np.unique(features)}
    columns = []
    for at, own in splits.items():
        if on_labels[own[0]]:
            n_words = max(len(label_sets[k]) for k in set_of_split[own])
            columns.append(_Column(at, None, 32 * n_words + 1))
        else:
            points = np.unique(thresholds[own])
            columns.append(_Column(at, points, len(points) + 3))
    n_cells = sum(
        column.n_bins * (len(n_leaves) + len(splits[column.position])) for column in columns
    )
    is_small = n_cells < min(costs.SIEVE_CELLS_PER_WALK * n_rows * len(n_leaves), 2**25)
    if not costs.choose("leaves by a sieve", is_small and len(columns) <= costs.SIEVE_COLUMNS):
        return None

    word = np.uint32 if n_leaves.max() <= 32 else np.uint64
    below = np.empty((len(features), 2), word)
    leaves_below(np.column_stack([left, right]), np.cumsum([0, *(n_leaves - 1)]), below)
    trees = np.repeat(np.arange(len(n_leaves)), n_leaves - 1)
    all_leaves = np.array([2 ** int(count) - 1 for count in n_leaves], word)
    parts = []
    for column, own in zip(columns, splits.values(), strict=True):
        if column.thresholds is None:
            goes_left = _are_members([label_sets[k] for k in set_of_split[own]], column.n_bins)
        else:
            goes_left = _are_below(column.thresholds, thresholds[own], rules[own])
        possible = ~np.where(goes_left, below[own, 1], below[own, 0])
        used, starts = np.unique(trees[own], return_index=True)
        parts.append(np.tile(all_leaves, (column.n_bins, 1)))
        parts[-1][:, used] &= np.bitwise_and.reduceat(possible, starts, axis=1)
    return Sieve(columns, np.concatenate(parts))


def _label_sets(read: Reader) -> list[Array]:
    """Return the labels that each split on categories sends left, as words of bits."""
    by_tree = zip(read("cat_threshold", np.uint32), read("cat_boundaries", np.int64), strict=True)
    return [words[start:stop] for words, ends in by_tree for start, stop in pairwise(ends.tolist())]


def _are_members(label_sets: list[Array], n_bins: int) -> Mask:
    """Return, bin by split, whether the label goes left."""
    words = np.zeros((len(label_sets), n_bins // 32 + 1), "<u4")
    for line, own in zip(words, label_sets, strict=True):
        line[: len(own)] = own
    return np.unpackbits(words.view(np.uint8), 1, n_bins, "little").T.astype(bool)


def _are_below(points: Floats, thresholds: Floats, rules: Ints) -> Mask:
    """Return, bin by split, whether the number goes left."""
    by_default, missing = rules & _DEFAULT_LEFT > 0, rules >> 2
    zero = np.where(missing == _ZERO_IS_MISSING, by_default, thresholds >= 0)
    nan = np.where(missing == _NAN_IS_MISSING, by_default, zero)
    return np.vstack([np.append(points, np.inf)[:, None] <= thresholds, zero, nan])

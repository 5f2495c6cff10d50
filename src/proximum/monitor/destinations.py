"""Where the rows went: the nodes of the trees that gained most, in the words of the new rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum.core.model_trees import ModelTrees
from proximum.engines.structure import Category
from proximum.explain.rules import UNSEEN, Column, Condition
from proximum.forms.leaves import Leaves
from proximum.kernels import nodes
from proximum.types import Floats, Mask

ALIKE_NOTE = '"Or alike": any values that the model sends the same way, and no new row there has.'

_OR_ALIKE = "or alike)"
_MOST_SHOWN = 5
_MOST_TRIED = 40
_MOST_TREES = 200
_DEEPEST = 3  # splits above a node; a longer rule is hard to read
_MOST_OVERLAP = 0.4  # new rows in both of two nodes, over those in either
_FEWEST_ERRORS = 4  # standard errors that a gain must pass, since the best of many is shown
_MOST_STRAYS = 0.02  # new rows that meet a rule outside its node, over those inside
_WIDEST_GAP = 0.02  # between the new rows on either side of a threshold, over their range


class _Gain(NamedTuple):
    psi: float
    tree: int
    node: int
    known: float
    new: float


def destinations(
    trees: ModelTrees, new: Leaves, frame: pd.DataFrame, categories: dict[int, Category]
) -> pd.DataFrame:
    """A ``rule`` and the shares ``known`` and ``new`` for a few nodes that hold different rows."""
    gains = (_best_gain(trees, new, t) for t in range(min(new.n_trees, _MOST_TREES)))
    shown: list[Mask] = []
    found = []
    for gain in sorted(filter(None, gains), reverse=True)[:_MOST_TRIED]:
        tests = _path(trees, new, gain)
        inside = tests[-1][1]
        overlaps = ((inside & other).sum() / (inside | other).sum() for other in shown)
        if len(shown) == _MOST_SHOWN or max(overlaps, default=0) > _MOST_OVERLAP:
            continue
        if rule := _rule(trees, frame, categories, tests):
            shown.append(inside)
            found.append((rule, gain.known, gain.new))
    return pd.DataFrame(found, columns=["rule", "known", "new"])


def is_hedged(found: pd.DataFrame) -> bool:
    """Whether any of these destinations has a rule that needs `ALIKE_NOTE`."""
    return any(_OR_ALIKE in rule for rule in found["rule"])


def _best_gain(trees: ModelTrees, new: Leaves, t: int) -> _Gain | None:
    """The node near the root of tree t whose share of the rows rose most, if any clearly did."""
    branches, slots, _, values = trees.tree(t)
    in_known, in_new = (
        nodes.node_totals(branches.parent, branches.leaf_nodes, side.sizes[slots], values[:, :0])
        for side in (trees.leaves, new)
    )
    near_root = level = np.array([0])
    for _ in range(_DEEPEST):
        level = np.flatnonzero(np.isin(branches.parent, level, kind="table"))
        near_root = np.append(near_root, level)
    in_known, in_new = in_known[near_root, 0], in_new[near_root, 0]
    n_known, n_new = in_known[0], in_new[0]
    before, after = in_known / n_known, in_new / n_new
    pooled = (in_known + in_new) / (n_known + n_new)
    error = np.sqrt(pooled * (1 - pooled) * (1 / n_known + 1 / n_new))
    odds_ratio = (in_new + 0.5) * (n_known - in_known + 0.5)
    odds_ratio /= (in_known + 0.5) * (n_new - in_new + 0.5)
    is_clear = after - before > _FEWEST_ERRORS * error
    psi = np.where(is_clear, (after - before) * np.log(odds_ratio), 0)
    best = int(psi.argmax())
    if not psi[best]:
        return None
    return _Gain(float(psi[best]), t, int(near_root[best]), before[best], after[best])


def _path(trees: ModelTrees, new: Leaves, gain: _Gain) -> list[tuple[int, Mask]]:
    """For each split from the root down to a node: its column, and the new rows that pass it."""
    branches, tests, node = trees.structure.trees[gain.tree], [], gain.node
    while node:
        below = nodes.descendants(branches.parent, node)[branches.leaf_nodes]
        node = branches.parent[node]
        tests.append((int(branches.column[node]), below[new.codes[gain.tree]]))
    return tests[::-1]


def _rule(
    trees: ModelTrees,
    frame: pd.DataFrame,
    categories: dict[int, Category],
    tests: list[tuple[int, Mask]],
) -> str | None:
    """The path in words, or None if conditions on single columns cannot say who takes it.

    The trees give its columns, and the new rows show where it cuts them.
    """
    inside, before = tests[-1][1], np.ones(len(frame), bool)
    turned_away: dict[int, list[Mask]] = {}
    for at, passing in tests:
        turned_away.setdefault(at, []).append(before & ~passing)
        before = passing
    parts, admitted = [], np.ones(len(frame), bool)
    for at, by_split in turned_away.items():
        outside = np.logical_or.reduce(by_split)
        if at >= frame.shape[1]:
            parts.append(f"a range of {trees.columns[at]}")
            admitted &= ~outside
            continue
        column = Column.of(frame.iloc[:, at], as_labels=at in categories)
        column = replace(column, is_flag=False)  # the known rows may hold other numbers
        numbers = column.numbers(frame.iloc[:, at])
        condition = _between(column, numbers[inside], numbers[outside])
        admitted &= condition.holds(numbers)
        if column.levels is None:
            is_shown = all(_shows_cut(numbers, inside, others) for others in by_split)
        else:
            labels = _labels_of(column, categories.get(at))
            is_shown = _shows_labels(column, labels, numbers[inside | outside], by_split)
            if condition.labels and set(labels or ()) <= set(column.levels):
                # No label is left unnamed, so the rule may name those that it excludes.
                condition = replace(condition, labels=condition.labels | {UNSEEN})
        words = condition.words if is_shown else _hedged_words
        parts.append(words(column, numbers[inside]))
    is_faithful = (admitted & ~inside).sum() <= _MOST_STRAYS * inside.sum()
    return " and ".join(parts) if is_faithful else None


def _shows_cut(numbers: Floats, inside: Mask, turned_away: Mask) -> bool:
    """Whether new rows lie close to a threshold on both of its sides."""
    is_present = ~np.isnan(numbers)
    own, others = numbers[inside & is_present], numbers[turned_away & is_present]
    if not len(own) or not len(others):
        return False
    gap = max(own.min() - others.max(), others.min() - own.max())
    finite = numbers[np.isfinite(numbers)]
    are_adjacent_counts = gap <= 1 and not (finite % 1).any()
    return bool(are_adjacent_counts or gap <= _WIDEST_GAP * np.ptp(finite))


def _labels_of(column: Column, category: Category | None) -> Sequence[Hashable] | None:
    """All the labels that the model knows in a column, or None if it does not say."""
    if category is not None:
        return category.labels
    return [False, True] if column.levels is not None and column.levels.dtype == bool else None


def _shows_labels(
    column: Column, labels: Sequence[Hashable] | None, met: Floats, turned_away: list[Mask]
) -> bool:
    """Whether the new rows that `met` some splits show which way each of the labels goes."""
    if labels is None or column.levels is None:
        return False
    seen = set(column.levels[np.unique(met[~np.isnan(met)]).astype(int)])
    n_unseen = sum(label not in seen for label in labels if not pd.isna(label))
    # A split that turned no new row away can only be turning away the one label that none has.
    return n_unseen == 0 or (n_unseen == 1 and not all(rows.any() for rows in turned_away))


def _hedged_words(column: Column, inside: Floats) -> str:
    """The values of the new rows in a node, as some of those that it admits."""
    present = np.unique(inside[~np.isnan(inside)])
    if not len(present):
        return f"({column.title} is missing {_OR_ALIKE}"
    if len(present) == 1:
        text = f"{column.title} = {column.word(present[0])}"
    elif column.levels is not None:
        text = f"{column.title} in {column.set_words(present.astype(int).tolist())}"
    else:
        lowest, highest = _ends_in_words(column, present[0], present[-1])
        text = f"{column.title} from {lowest} to {highest}"
    return f"({text}{', missing' if np.isnan(inside).any() else ''} {_OR_ALIKE}"


def _ends_in_words(column: Column, lowest: float, highest: float) -> tuple[str, str]:
    """Both ends of a range, with enough digits to give its width to about two."""
    size, width = max(abs(lowest), abs(highest)), highest - lowest
    digits = max(4, 3 + int(np.log10(size / width))) if np.isfinite(width) else 4
    return column.word(lowest, digits), column.word(highest, digits)


def _between(column: Column, inside: Floats, outside: Floats) -> Condition:
    """A condition that the values `inside` meet, and as few of those `outside` as can be."""
    missing = bool(np.isnan(inside).any())
    inside, outside = inside[~np.isnan(inside)], outside[~np.isnan(outside)]
    if not len(inside):
        return Condition(labels=frozenset())
    if column.levels is not None:
        present = frozenset(np.unique(inside).astype(int).tolist())
        return Condition(labels=present, missing=missing)
    lowest, highest = inside.min(), inside.max()
    below, above = outside[outside < lowest], outside[outside > highest]
    return Condition(
        low=column.cut_between(below.max(), lowest) if len(below) else None,
        high=column.cut_between(highest, above.min()) if len(above) else None,
        missing=missing,
    )

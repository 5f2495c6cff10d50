"""Where the rows went: the nodes of the trees that gained most, in the words of the new rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum.core.model_trees import ModelTrees
from proximum.explain.rules import UNSEEN, Column, Condition
from proximum.forms.leaves import Leaves
from proximum.kernels import nodes
from proximum.types import Floats, Mask

_MOST_SHOWN = 5
_MOST_TRIED = 40
_MOST_TREES = 200
_DEEPEST = 3  # splits above a node; a longer rule is hard to read
_MOST_OVERLAP = 0.4  # new rows in both of two nodes, over those in either
_FEWEST_ERRORS = 4  # standard errors that a gain must pass, since the best of many is shown


class _Gain(NamedTuple):
    psi: float
    tree: int
    node: int
    known: float
    new: float


def destinations(trees: ModelTrees, new: Leaves, frame: pd.DataFrame) -> pd.DataFrame:
    """A ``rule`` and the shares ``known`` and ``new`` for a few nodes that hold different rows."""
    gains = (_best_gain(trees, new, t) for t in range(min(new.n_trees, _MOST_TREES)))
    shown: list[Mask] = []
    found = []
    for gain in sorted(filter(None, gains), reverse=True)[:_MOST_TRIED]:
        tests = _path(trees, new, gain)
        inside = tests[-1][1]
        overlaps = ((inside & other).sum() / (inside | other).sum() for other in shown)
        if len(shown) < _MOST_SHOWN and max(overlaps, default=0) <= _MOST_OVERLAP:
            shown.append(inside)
            found.append((_rule(trees, frame, tests), gain.known, gain.new))
    return pd.DataFrame(found, columns=["rule", "known", "new"])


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


def _rule(trees: ModelTrees, frame: pd.DataFrame, tests: list[tuple[int, Mask]]) -> str:
    """The path in words. The trees give its columns, and the new rows show where it cuts them."""
    inside, before = tests[-1][1], np.ones(len(frame), bool)
    turned_away: dict[int, Mask] = {}
    for at, passing in tests:
        turned_away[at] = turned_away.get(at, np.zeros(len(frame), bool)) | (before & ~passing)
        before = passing
    parts = []
    for at, others in turned_away.items():
        if at >= frame.shape[1]:
            parts.append(f"a range of {trees.columns[at]}")
            continue
        column = Column.of(frame.iloc[:, at])
        numbers = column.numbers(frame.iloc[:, at])
        parts.append(_words(column, numbers[inside], numbers[others]))
    return " and ".join(parts)


def _words(column: Column, inside: Floats, outside: Floats) -> str:
    """What tells the values `inside` from those `outside`; if there are none, their range."""
    present = inside[~np.isnan(inside)]
    if len(outside) or column.levels is not None or not len(present):
        return _between(column, present, outside[~np.isnan(outside)]).words(column, inside)
    lowest, highest = (column.word(end, digits=4) for end in (present.min(), present.max()))
    if lowest == highest:
        return f"{column.title} = {lowest}"
    return f"{column.title} from {lowest} to {highest}"


def _between(column: Column, inside: Floats, outside: Floats) -> Condition:
    """A condition that the values `inside` meet, and as few of those `outside` as can be."""
    if not len(inside):
        return Condition()
    if column.levels is not None:
        present = frozenset(np.unique(inside).astype(int).tolist())
        excluded = frozenset(np.unique(outside).astype(int).tolist()) - present
        if not excluded:
            return Condition(labels=present)
        return Condition(labels=frozenset([UNSEEN, *range(len(column.levels))]) - excluded)
    lowest, highest = inside.min(), inside.max()
    below, above = outside[outside < lowest], outside[outside > highest]
    return Condition(
        low=column.cut_between(below.max(), lowest) if len(below) else None,
        high=column.cut_between(highest, above.min()) if len(above) else None,
    )

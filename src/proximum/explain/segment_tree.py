"""Grow the small tree whose leaves are the segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from proximum import runtime
from proximum.explain.best_split import Split, best_split
from proximum.explain.block_sums import BlockSums
from proximum.explain.rules import Column, Condition
from proximum.types import Floats, Ints, Rows


@dataclass(eq=False)
class Node:
    """The rows that meet `conditions`, which are by position of the column."""

    rows: Rows
    conditions: dict[int, Condition]
    last_test: tuple[int, Condition] | None  # the one that parts it from its sibling
    within: float  # S(A)/|A|
    prototype: int
    children: list["Node"] = field(default_factory=list)

    def leaves(self) -> Iterator["Node"]:
        """The nodes below this one that are not split, from left to right."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


def grow(
    sums: BlockSums, columns: Sequence[Column], numbers: Sequence[Floats], k: int, fewest: int
) -> Node:
    """The root of a tree of up to k leaves with `fewest` rows each, grown best split first."""
    root = _node(sums, {}, None)
    offers: dict[Node, Split] = {}
    fresh = [(root, sums)]
    with runtime.steps("Segments", expected=k - 1) as step:
        for _ in range(k - 1):
            for node, own_sums in fresh:
                if split := best_split(own_sums, columns, numbers, fewest):
                    offers[node] = split
            if not offers:
                break
            node = max(offers, key=lambda offered: offers[offered].gain)
            split, fresh = offers.pop(node), []
            at = split.column
            for side in (split.left, split.right):
                own_sums = sums.of_rows(node.rows[side.holds(numbers[at][node.rows])])
                merged = node.conditions.get(at, Condition()) & side
                fresh.append(
                    (_node(own_sums, node.conditions | {at: merged}, (at, side)), own_sums)
                )
            node.children = [child for child, _ in fresh]
            step()
    return root


def assign(regions: Sequence[dict[int, Condition]], numbers: dict[int, Floats], n: int) -> Ints:
    """For each of n rows, the position of the region whose conditions it meets."""
    labels = np.empty(n, np.int64)
    for label, conditions in enumerate(regions):
        inside = np.ones(n, bool)
        for at, condition in conditions.items():
            inside &= condition.holds(numbers[at])
        labels[inside] = label
    return labels


def _node(
    sums: BlockSums, conditions: dict[int, Condition], last_test: tuple[int, Condition] | None
) -> Node:
    n = len(sums.rows)
    # Up to a constant, the squared distance of each row from the mean of them all.
    distances = sums.diagonal - 2 * sums.row_sums / n
    nearest = np.argmax(distances <= distances.min() + 1e-9 * np.abs(distances).max())
    within = float(sums.row_sums.sum() / n)
    return Node(sums.rows, conditions, last_test, within, int(sums.rows[nearest]))

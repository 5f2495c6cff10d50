"""What an engine can tell about its trees besides the leaves that rows reach."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from proximum.types import Floats, Link


class Branches(NamedTuple):
    """One binary tree, as arrays over its nodes. Node 0 is the root; parents precede children."""

    parent: NDArray[np.int32]  # -1 at the root
    column: NDArray[np.int32]  # a position in `Structure.columns`; -1 at a leaf
    leaf_nodes: NDArray[np.int32]  # the node of each leaf code


class Structure(NamedTuple):
    """The splits of every tree, and the user's names for the columns that they test."""

    columns: Sequence[Hashable]
    trees: Sequence[Branches]


class Outputs(NamedTuple):
    """The model's raw answer for a row: `base` plus what its leaf adds in each tree.

    Tree t adds ``values[t][code]`` to the outputs from ``first[t]`` on. So a forest's values are
    already divided by its number of trees, and a tree that boosts one class has one column.
    """

    values: Sequence[Floats]  # for each tree, leaves by the outputs that it adds to
    first: Sequence[int]
    base: Floats
    link: Link  # between the raw answer and the prediction
    # The class of each output, or None for regression. Two classes have one output, the second's.
    classes: Sequence[Hashable] | None = None


class LeafRecord(NamedTuple):
    """What one tree noted, leaf by leaf, about the rows that it was fitted on."""

    sizes: Floats | None  # their number, or an amount in proportion to it
    values: Floats | None  # leaves by outputs: about linear in their mean outcome or class shares


class Category(NamedTuple):
    """A column of X that the model reads as labels."""

    labels: Sequence[Hashable] | None  # exactly as it knows them; None if it does not say
    needs_dtype: bool = False  # whether X must hold it as pandas' type "category"


def column_labels(names: Sequence[str] | None, n_features: int | None) -> list[Hashable]:
    """The user's names for the columns of X: the model's, or else their positions."""
    return list(range(n_features or 0) if names is None else names)


def relabelled(
    structure: Structure, labels: Sequence[Hashable], first: list[Hashable]
) -> Structure:
    """These trees with column j named ``labels[j]``, and the columns of one name merged.

    The columns of the result are `first`, and then the other labels.
    """
    known = set(first)
    columns = [*first, *(label for label in dict.fromkeys(labels) if label not in known)]
    position = {label: j for j, label in enumerate(columns)}
    moved = np.array([*(position[label] for label in labels), -1], np.int32)  # -1 stays -1
    trees = [tree._replace(column=moved[tree.column]) for tree in structure.trees]
    return Structure(columns, trees)


def merged_categories(found: Iterable[tuple[int, Category]]) -> dict[int, Category]:
    """One category for each position, with the labels of all those that were found there."""
    merged: dict[int, Category] = {}
    for position, category in found:
        earlier = merged.get(position, category)
        known = [part.labels for part in (earlier, category) if part.labels is not None]
        labels = list(dict.fromkeys(label for part in known for label in part)) if known else None
        merged[position] = Category(labels, earlier.needs_dtype or category.needs_dtype)
    return dict(sorted(merged.items()))

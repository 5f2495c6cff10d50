"""Trees from the arrays of a file, checked so that no kernel can go astray in them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.types import Codes

MAX_MASK_LEVELS = 53  # both packages keep a set of levels in the digits of a double


class Damaged(ValueError):
    """Names a fault of the fit. `read_r_forest` makes a sentence of it."""


def require(condition: Any, fault: str) -> None:
    """Raise `Damaged` with this fault unless the condition holds."""
    if not condition:
        raise Damaged(fault)


def whole(values: NDArray[Any], low: int, high: int, what: str) -> NDArray[np.int64]:
    """Return whole numbers from `low` to `high`, which R may well hold as doubles."""
    require(np.all((values >= low) & (values <= high)), f"invalid {what}")
    cast = values.astype(np.int64)
    require((values == cast).all(), f"invalid {what}")
    return cast


def checked_tree(
    inner: NDArray[np.bool_],
    left: NDArray[Any],
    right: NDArray[Any],
    feature: NDArray[Any],
    split: NDArray[Any],
    *,
    by_mask: NDArray[np.bool_],
    mask_goes_left: bool,
    missing_goes_right: NDArray[np.bool_] | None = None,
) -> Tree:
    """Return one tree from arrays over its nodes, with nodes and features numbered from 0.

    On the features `by_mask`, a split is a set of levels: bit k - 1 stands for level k.
    """
    n, parents = len(inner), np.flatnonzero(inner)
    links, features = np.full((2, n), -1), np.zeros(n, np.int64)
    children = whole(np.stack([left, right])[:, inner], 1, n - 1, "links")
    links[:, parents] = children
    # Children follow their parent, so every walk ends; one parent each makes it a binary tree.
    one_parent_each = np.array_equal(np.sort(children, axis=None), np.arange(1, n))
    require(n and one_parent_each and (children > parents).all(), "nodes that form no tree")
    features[inner] = whole(feature[inner], 0, len(by_mask) - 1, "split variables")

    masked = inner & by_mask[features]
    require(not np.isnan(split[inner]).any(), "invalid split points")
    masks = whole(split[masked], 0, 2**MAX_MASK_LEVELS - 1, "sets of levels")
    rule = np.zeros(n, np.int64)
    rule[masked] = (~masks if mask_goes_left else masks) << 1
    if missing_goes_right is not None:
        rule |= missing_goes_right
    threshold = np.where(masked, np.nan, split)
    return Tree(left=links[0], right=links[1], feature=features, threshold=threshold, rule=rule)


def narrow_counts(counts: NDArray[Any]) -> Codes:
    """Return bootstrap counts, tree by row, in the narrowest type."""
    counts = whole(counts, 0, 2**31, "bootstrap counts")
    return counts.astype(np.min_scalar_type(counts.max()), order="C")


def least_levels(trees: FlatTrees, n_features: int) -> list[int]:
    """Return, for each feature, the highest level that a split sends right if it is a factor.

    It is 0 where a split point lies where none between two codes could.
    """
    feature, threshold = trees.nodes["feature"], trees.nodes["threshold"]
    highest_bit = np.frexp(trees.rules >> 1)[1]
    least = np.zeros(n_features)
    highest_level = np.where(np.isnan(threshold), highest_bit, np.floor(threshold) + 1)
    np.maximum.at(least, feature, highest_level)
    least[feature[(threshold < 1) | (threshold > 2**31)]] = 0
    return [int(count) for count in least]

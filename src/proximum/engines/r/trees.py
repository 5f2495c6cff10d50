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
    if not condition:
        raise Damaged(fault)


def whole(values: NDArray[Any], low: int, high: int, what: str) -> NDArray[np.int64]:
    """Whole numbers from `low` to `high`, which R may well hold as doubles."""
    in_range = np.all((values >= low) & (values <= high))
    require(in_range and (values == (cast := values.astype(np.int64))).all(), f"invalid {what}")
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
    """One tree from arrays over its nodes, with nodes and features numbered from 0.

    On the features `by_mask`, a split is a set of levels: bit k - 1 stands for level k.
    """
    n, parents = len(inner), np.flatnonzero(inner)
    links, features = np.full((2, n), -1), np.zeros(n, np.int64)
    links[:, parents] = children = whole(np.stack([left, right])[:, inner], 1, n - 1, "links")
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
    return Tree(links[0], links[1], features, np.where(masked, np.nan, split), rule)


def narrow_counts(counts: NDArray[Any]) -> Codes:
    """Bootstrap counts, tree by row, in the narrowest type."""
    counts = whole(counts, 0, 2**31, "bootstrap counts")
    return counts.astype(np.min_scalar_type(counts.max()), order="C")


def least_levels(trees: FlatTrees, n_features: int) -> list[int]:
    """For each feature, the highest level that a split sends right if the feature is a factor.

    It is 0 where a split point lies where none between two codes could.
    """
    feature, threshold = trees.nodes["feature"], trees.nodes["threshold"]
    highest_bit = np.frexp(trees.rules >> 1)[1]
    least = np.zeros(n_features)
    np.maximum.at(
        least, feature, np.where(np.isnan(threshold), highest_bit, np.floor(threshold) + 1)
    )
    least[feature[(threshold < 1) | (threshold > 2**31)]] = 0
    return [int(count) for count in least]

"""Check rows against what a fit remembers of its training rows.

A check takes leaves and bags, tree by row, and returns a share that is 0 for the training rows
in training order and grows with the number of misplaced rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.types import Codes

RowCheck = Callable[..., float]
ByLeaf = list[NDArray[Any]]  # for each tree, a value for each leaf


def summarised(vectors: NDArray[Any]) -> NDArray[np.float64]:
    """Return one number for each row of shares or hazards, linearly, so that means carry over."""
    return np.asarray(vectors @ np.sqrt(np.arange(vectors.shape[-1]) + np.pi), np.float64)


def wrong_means(values: ByLeaf, predicted: NDArray[Any], leaves: Codes, bags: Codes) -> float:
    """Return the share of stored predictions that are not the mean of the out-of-bag trees."""
    total, count = np.zeros((2, len(predicted)))
    for value, leaf, bag in zip(values, leaves, bags, strict=True):
        out = bag == 0
        total += value[leaf] * out
        count += out
    return _share(_differ(total / np.maximum(count, 1), predicted), count > 0)


def wrong_votes(classes: ByLeaf, predicted: NDArray[Any], leaves: Codes, bags: Codes) -> float:
    """Return the share of stored classes that the out-of-bag trees outvote. -1 is no class."""
    rows = np.arange(len(predicted))
    votes = np.zeros((len(rows), 1 + max(map(np.max, [predicted, *classes]))), np.int32)
    for voted, leaf, bag in zip(classes, leaves, bags, strict=True):
        votes[rows, voted[leaf]] += bag == 0
    return _share(votes[rows, predicted] < votes.max(axis=1), predicted >= 0)


def wrong_leaf_means(values: ByLeaf, y: NDArray[Any], leaves: Codes, bags: Codes) -> float:
    """Return the share of leaves whose value is not the mean response of the rows drawn into them.

    An empty leaf proves nothing: randomForest makes some where responses are tied.
    """
    trees = list(zip(leaves, bags, map(len, values), strict=True))
    totals = np.concatenate([np.bincount(leaf, bag * y, n) for leaf, bag, n in trees])
    sizes = np.concatenate([np.bincount(*tree) for tree in trees])
    return _share(_differ(totals / sizes.clip(1), np.concatenate(values)), sizes > 0)


def wrong_leaf_classes(classes: ByLeaf, y: NDArray[Any], leaves: Codes, bags: Codes) -> float:
    """Return the share of leaves that vote for a class of which no row was drawn into them."""
    backers = [
        np.bincount(leaf, bag * (voted[leaf] == y), len(voted))
        for voted, leaf, bag in zip(classes, leaves, bags, strict=True)
    ]
    return float(np.mean(np.concatenate(backers) == 0))


def wrong_leaf_sizes(sizes: ByLeaf, leaves: Codes, bags: Codes) -> float:
    """Return the share of leaves that hold another number of drawn rows than the fit recorded."""
    wrong = [
        np.bincount(leaf, bag, len(size)) != size
        for size, leaf, bag in zip(sizes, leaves, bags, strict=True)
    ]
    return float(np.concatenate(wrong).mean())


def empty_leaves(n_leaves: NDArray[np.int64], leaves: Codes, bags: Codes) -> float:
    """Return the share of leaves that no drawn row reaches."""
    reached = sum(np.count_nonzero(np.bincount(*tree)) for tree in zip(leaves, bags, strict=True))
    return float(1 - reached / n_leaves.sum())


def _differ(rebuilt: NDArray[Any], stored: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where they differ by more than the rounding in sums. A stored NaN claims nothing."""
    return np.asarray(np.abs(rebuilt - stored) > 1e-11 * np.abs(rebuilt).max())


def _share(wrong: NDArray[np.bool_], known: NDArray[np.bool_]) -> float:
    """Return the share of the known cases that are wrong."""
    return float((wrong & known).sum() / max(known.sum(), 1))

"""Fits of the R package ranger, which numbers nodes and variables from 0."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Literal

import numpy as np

from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.r import row_checks
from proximum.engines.r.checked_trees import (
    MAX_MASK_LEVELS,
    checked_tree,
    least_levels,
    narrow_counts,
    require,
    whole,
)
from proximum.engines.r.forest import LeafPredictions, RForest
from proximum.engines.r.objects import RValue
from proximum.engines.r.predictors import Predictor
from proximum.engines.r.row_checks import ByLeaf, RowCheck
from proximum.types import Floats, Mask


def from_ranger(fit: RValue) -> RForest:
    """Return the forest in a ranger object."""
    forest, task = fit["forest"], fit["treetype"].strings()[0].lower()
    n_trees = whole(fit["num.trees"].array(), 1, 2**31, "number of trees").item()
    model = partial(RForest, name="ranger", task=task, n_trees=n_trees)
    if not forest:
        return model(
            feature_names=None, n_features=int(fit["num.independent.variables"].array()[0])
        )

    require(not forest["dependent.varID"], "the layout of ranger before 0.12")
    names = forest["independent.variable.names"].strings()
    by_mask = forest["is.ordered"].array() == 0
    parts = forest["child.nodeIDs"], forest["split.varIDs"], forest["split.values"]
    trees = [
        _tree(children, feature, split, by_mask)
        for children, feature, split in zip(*parts, strict=True)
    ]
    require(len(trees) == n_trees, "a wrong number of trees")
    flat, at_leaf = FlatTrees(trees, np.float64), [tree.left < 0 for tree in trees]
    predictions = _leaf_predictions(forest, task, at_leaf)
    sizes = _numbers(forest["num.samples.nodes"], at_leaf) if forest["num.samples.nodes"] else None
    counts, checks = None, []
    if fit["inbag.counts"]:
        counts = narrow_counts(fit["inbag.counts"].vectors(np.ones(n_trees, bool)))
        checks = _leaf_checks(fit, sizes, flat)
        checks += _prediction_checks(fit, task, predictions, at_leaf, counts.shape[1])
    return model(
        feature_names=names,
        n_features=len(names),
        trees=flat,
        predictors=_predictors(fit, names, by_mask, flat),
        predictions=predictions,
        leaf_sizes=sizes,
        counts=counts,
        row_checks=checks,
        why_no_gap=_why_no_gap(fit, task),
        may_weigh_classes=task == "classification" and fit["call"].passes_dots(),
    )


def _tree(children: RValue, feature: RValue, split: RValue, by_mask: Mask) -> Tree:
    """Return one tree. A third vector of children names that of a missing value, else the left."""
    left, right, *missing = (child.array() for child in children)
    return checked_tree(
        inner=left != 0,
        left=left,
        right=right,
        feature=feature.array(),
        split=split.array(),
        by_mask=by_mask,
        mask_goes_left=False,
        missing_goes_right=missing[0] == right if missing else None,
    )


def _numbers(by_node: RValue, at_leaf: list[Mask]) -> ByLeaf:
    """Return the entries of the leaves, from a list with a vector for each tree."""
    return [tree.array()[at] for tree, at in zip(by_node, at_leaf, strict=True)]


def _vectors(by_node: RValue, at_leaf: list[Mask]) -> Iterator[Floats]:
    """Yield the vectors of each tree's leaves, from a list with a list of vectors for each tree."""
    return (tree.vectors(at) for tree, at in zip(by_node, at_leaf, strict=True))


def _leaf_predictions(forest: RValue, task: str, at_leaf: list[Mask]) -> LeafPredictions | None:
    """Return the means, votes or class shares of the leaves, or None for a survival forest."""
    if task == "survival":
        return None
    if task == "regression":
        return LeafPredictions(_numbers(forest["split.values"], at_leaf))
    as_they_came = forest["class.values"].array()
    order = np.argsort(as_they_came)
    values, levels = as_they_came[order], forest["levels"].strings()
    classes: list[Hashable] = values.tolist()
    if levels:
        classes = [levels[code - 1] for code in whole(values, 1, len(levels), "classes")]
    if task == "classification":
        voted = _numbers(forest["split.values"], at_leaf)
        require(np.isin(np.concatenate(voted), values).all(), "invalid classes")
        return LeafPredictions([np.searchsorted(values, tree) for tree in voted], classes)
    shares = [tree[:, order] for tree in _vectors(forest["terminal.class.counts"], at_leaf)]
    return LeafPredictions(shares, classes)


def _predictors(fit: RValue, names: list[str], by_mask: Mask, trees: FlatTrees) -> list[Predictor]:
    """Return the predictors.

    Older versions refuse missing values, and store labels only where they re-sort them.
    """
    modern, stored = bool(fit["max.depth"]), fit["forest"]["covariate.levels"]
    levels = [tuple(labels.strings()) for labels in stored] or [()] * len(names)
    least = least_levels(trees, len(names))
    unlabelled: Literal["number", "unrecorded"] = "number" if modern or stored else "unrecorded"
    predictors = []
    for name, labels, masked, at_least in zip(names, levels, by_mask, least, strict=True):
        require(not masked or len(labels) <= MAX_MASK_LEVELS, "a factor with too many levels")
        predictors.append(
            Predictor(
                name=name,
                type="factor" if labels or masked else unlabelled,
                labels=labels or None,
                by_mask=bool(masked),
                takes_missing=modern and not masked,  # a set of levels has no place for it
                takes_new_labels=bool(labels),
                least_levels=at_least,
            )
        )
    return predictors


def _leaf_checks(fit: RValue, sizes: ByLeaf | None, trees: FlatTrees) -> list[RowCheck]:
    """Return the check of the rows in each bag against the leaves that they made, if any holds."""
    if _splits_on_shuffled_columns(fit):
        return []
    if sizes is not None:
        return [partial(row_checks.wrong_leaf_sizes, sizes)]
    return [partial(row_checks.empty_leaves, trees.n_leaves)]


def _prediction_checks(
    fit: RValue, task: str, leaves: LeafPredictions | None, at_leaf: list[Mask], n_rows: int
) -> list[RowCheck]:
    """Return the check of the rows out of each bag against their predictions, if there are any."""
    forest, stored = fit["forest"], fit["chf" if task == "survival" else "predictions"]
    if not stored or stored.type == "VEC" or not (predicted := stored.array()).size:
        return []  # oob.error=FALSE
    if leaves is None:
        values = [row_checks.summarised(tree) for tree in _vectors(forest["chf"], at_leaf)]
        predicted = row_checks.summarised(predicted)
        predicted[predicted == 0] = np.nan  # also what ranger leaves in a row it did not predict
    elif task == "regression":
        values = leaves.by_leaf
    elif task == "classification":
        classes = np.sort(forest["class.values"].array())
        predicted = np.where(np.isnan(predicted), -1, np.searchsorted(classes, predicted))
        return [partial(row_checks.wrong_votes, leaves.by_leaf, predicted.reshape(n_rows))]
    else:
        # A factor's predictions go by level, and any others by the classes as they first came.
        if not forest["levels"]:
            predicted = predicted[:, np.argsort(forest["class.values"].array())]
        values = [row_checks.summarised(tree) for tree in leaves.by_leaf]
        predicted = row_checks.summarised(predicted)
    return [partial(row_checks.wrong_means, values, predicted.reshape(n_rows))]


def _splits_on_shuffled_columns(fit: RValue) -> bool:
    """Return whether the training rows took other routes than the saved trees give them."""
    return fit["importance.mode"].strings() in (["impurity_corrected"], ["impurity_unbiased"])


def _why_no_gap(fit: RValue, task: str) -> str | None:
    """Return why the weights of the rows in a leaf are unknown, if they are."""
    if _splits_on_shuffled_columns(fit):
        return "corrected impurity importance grows trees on shuffled columns"
    if task == "classification" and fit["call"].argument("class.weights", shortest="class."):
        return "ranger does not store its class.weights"
    return None

"""Fits of the R package ranger, which numbers nodes and variables from 0."""

from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.r import witnesses
from proximum.engines.r.forest import RForest
from proximum.engines.r.predictors import Predictor
from proximum.engines.r.trees import (
    MAX_MASK_LEVELS,
    checked_tree,
    least_levels,
    narrow_counts,
    require,
    whole,
)
from proximum.engines.r.values import RValue
from proximum.engines.r.witnesses import ByLeaf, Witness


def from_ranger(fit: RValue) -> RForest:
    forest, task = fit["forest"], fit["treetype"].strings()[0].lower()
    n_trees = whole(fit["num.trees"].array(), 1, 2**31, "number of trees").item()
    model = partial(RForest, name="ranger", task=task, n_trees=n_trees)
    if not forest:
        return model(
            feature_names=None, n_features=int(fit["num.independent.variables"].array()[0])
        )

    require(not forest["dependent.varID"], "the layout of ranger before 0.12")
    names, by_mask = (
        forest["independent.variable.names"].strings(),
        forest["is.ordered"].array() == 0,
    )
    parts = zip(
        forest["child.nodeIDs"], forest["split.varIDs"], forest["split.values"], strict=True
    )
    trees = [_tree(*part, by_mask) for part in parts]
    require(len(trees) == n_trees, "a wrong number of trees")
    flat, counts = FlatTrees(trees, np.float64), None
    if fit["inbag.counts"]:
        counts = narrow_counts(fit["inbag.counts"].vectors(np.ones(n_trees, bool)))
    return model(
        feature_names=names,
        n_features=len(names),
        trees=flat,
        predictors=_predictors(fit, names, by_mask, flat),
        counts=counts,
        witnesses=[] if counts is None else _witnesses(fit, task, trees, counts.shape[1]),
        why_no_gap=_why_no_gap(fit, task),
    )


def _tree(children: RValue, feature: RValue, split: RValue, by_mask: NDArray[np.bool_]) -> Tree:
    """A third vector of children, if any, names the child for a missing value. Else it is left."""
    left, right, *missing = (child.array() for child in children)
    nodes = left != 0, left, right, feature.array(), split.array()
    goes_right = missing[0] == right if missing else None
    return checked_tree(
        *nodes, by_mask=by_mask, mask_goes_left=False, missing_goes_right=goes_right
    )


def _predictors(
    fit: RValue, names: list[str], by_mask: NDArray[np.bool_], trees: FlatTrees
) -> list[Predictor]:
    """Older versions refuse missing values, and store labels only where they re-sort them."""
    modern, stored = bool(fit["max.depth"]), fit["forest"]["covariate.levels"]
    levels = [tuple(labels.strings()) for labels in stored] or [()] * len(names)
    least = least_levels(trees, len(names))
    unlabelled: Literal["number", "unrecorded"] = "number" if modern or stored else "unrecorded"
    predictors = []
    for name, labels, masked, at_least in zip(names, levels, by_mask, least, strict=True):
        require(not masked or len(labels) <= MAX_MASK_LEVELS, "a factor with too many levels")
        predictors.append(
            Predictor(
                name,
                "factor" if labels or masked else unlabelled,
                labels or None,
                by_mask=bool(masked),
                takes_missing=modern and not masked,  # a set of levels has no place for it
                takes_new_labels=bool(labels),
                least_levels=at_least,
            )
        )
    return predictors


def _witnesses(fit: RValue, task: str, trees: list[Tree], n_rows: int) -> list[Witness]:
    """The leaves speak for the rows in a bag, and the predictions for those out of it."""
    forest, is_leaf = fit["forest"], [tree.left < 0 for tree in trees]
    found: list[Witness] = []

    def numbers(part: str) -> ByLeaf:
        return [tree.array()[at] for tree, at in zip(forest[part], is_leaf, strict=True)]

    def summaries(part: str) -> ByLeaf:
        pairs = zip(forest[part], is_leaf, strict=True)
        return [witnesses.summarised(tree.vectors(at)) for tree, at in pairs]

    if not _splits_on_shuffled_columns(fit):
        if forest["num.samples.nodes"]:
            found.append(partial(witnesses.wrong_leaf_sizes, numbers("num.samples.nodes")))
        else:
            found.append(partial(witnesses.empty_leaves, np.array([at.sum() for at in is_leaf])))
    stored = fit["chf" if task == "survival" else "predictions"]
    if not stored or stored.type == "VEC" or not (predicted := stored.array()).size:
        return found  # oob.error=FALSE
    if task == "classification":
        voted = numbers("split.values")
        classes = np.unique(np.concatenate(voted))
        codes = [np.searchsorted(classes, value) for value in voted]
        predicted = np.where(np.isnan(predicted), -1, np.searchsorted(classes, predicted))
        return [*found, partial(witnesses.wrong_votes, codes, predicted.reshape(n_rows))]
    if task == "regression":
        values = numbers("split.values")
    elif task == "survival":
        values, predicted = summaries("chf"), witnesses.summarised(predicted)
        predicted[predicted == 0] = np.nan  # also what ranger leaves in a row it did not predict
    else:
        # The leaves list the classes as they first came, and a factor's predictions by level.
        if forest["levels"]:
            predicted = predicted[:, np.argsort(np.argsort(forest["class.values"].array()))]
        values, predicted = summaries("terminal.class.counts"), witnesses.summarised(predicted)
    return [*found, partial(witnesses.wrong_means, values, predicted.reshape(n_rows))]


def _splits_on_shuffled_columns(fit: RValue) -> bool:
    """For this importance, the training rows did not take the routes that the saved trees give."""
    return fit["importance.mode"].strings() in (["impurity_corrected"], ["impurity_unbiased"])


def _why_no_gap(fit: RValue, task: str) -> str | None:
    if _splits_on_shuffled_columns(fit):
        return "corrected impurity importance grows trees on shuffled columns. Refit without it"
    if task == "classification" and fit["call"].argument("class.weights", "class."):
        return "ranger does not store its class.weights. Refit without them"
    return None

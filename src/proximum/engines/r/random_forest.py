"""Fits of the R package randomForest, which numbers nodes, variables and classes from 1."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from proximum.engines.r.stored_matrix import StoredMatrix

_LEAF = -1


def from_random_forest(fit: RValue) -> RForest:
    """Return the forest in a randomForest object."""
    (task,) = fit["type"].strings()
    n_trees = whole(fit["ntree"].array(), 1, 2**31, "number of trees").item()
    names = next(iter(fit["importance"].attribute("dimnames"))).strings()
    counts = narrow_counts(fit["inbag"].array().T) if fit["inbag"] else None
    if counts is not None and len(counts) != n_trees:  # combined with a fit that kept none
        counts = None
    model = partial(
        RForest,
        name="randomForest",
        task=task,
        n_trees=n_trees,
        # A matrix without column names gets the names 1, 2, ...
        feature_names=None if names == [str(j + 1) for j in range(len(names))] else names,
        n_features=len(names),
        counts=counts,
        stored=_stored_matrix(fit, n_trees, counts) if fit["proximity"] else None,
    )
    if not fit["forest"]:
        return model()

    trees, values = _trees(fit["forest"])
    require(len(trees) == n_trees, "a wrong number of trees")
    flat = FlatTrees(trees, np.float64)
    synthetic = "the leaves of a forest without a response also held made-up rows"
    return model(
        trees=flat,
        predictors=_predictors(fit, names, flat),
        predictions=_leaf_predictions(fit, task, values),
        row_checks=[] if counts is None else _row_checks(fit, task, values, counts.shape[1]),
        row_weights=_class_weights(fit) if task == "classification" else None,
        why_no_gap=synthetic if task == "unsupervised" else None,
    )


def _trees(forest: RValue) -> tuple[list[Tree], ByLeaf]:
    """Return the trees, and what their leaves predict."""
    if forest["treemap"]:
        left, right = forest["treemap"].array().swapaxes(0, 1)
    else:
        left, right = forest["leftDaughter"].array(), forest["rightDaughter"].array()
    parts = ("nodestatus", "bestvar", "xbestsplit", "nodepred")
    status, feature, split, value = (forest[part].array() for part in parts)
    by_mask = forest["ncat"].array() > 1
    trees, values = [], []
    sizes = forest["ndbigtree"].array().ravel("F")  # `combine` may leave a matrix
    for t, size in enumerate(whole(sizes, 1, len(status), "tree sizes")):
        at = np.s_[:size, t]
        inner = status[at] != _LEAF
        tree = checked_tree(
            inner=inner,
            left=left[at] - 1,
            right=right[at] - 1,
            feature=feature[at] - 1,
            split=split[at],
            by_mask=by_mask,
            mask_goes_left=True,
        )
        trees.append(tree)
        values.append(value[at][~inner])
    return trees, values


def _leaf_predictions(fit: RValue, task: str, values: ByLeaf) -> LeafPredictions | None:
    """Return the means or the votes of the leaves, or None for a forest without a response."""
    if task == "classification":
        classes = fit["classes"].strings()
        votes = [whole(tree, 1, len(classes), "classes") - 1 for tree in values]
        return LeafPredictions(votes, classes)
    if task != "regression":
        return None
    intercept, slope = fit["coefs"].array().tolist() if fit["coefs"] else (0.0, 1.0)  # corr.bias
    return LeafPredictions(values, intercept=intercept, slope=slope)


def _predictors(fit: RValue, names: list[str], trees: FlatTrees) -> list[Predictor]:
    """Return the predictors.

    Text is never recorded as a factor, and through a formula neither are ordered factors.
    """
    levels, classes = fit["forest"]["xlevels"], fit["terms"].attribute("dataClasses")
    class_of = dict(zip(classes.attribute("names").strings(), classes.strings(), strict=True))
    from_frame = bool(levels.attribute("names"))
    n_categories, least = fit["forest"]["ncat"].array(), least_levels(trees, len(names))
    predictors = []
    for name, stored, n, at_least in zip(names, levels, n_categories, least, strict=True):
        labels = tuple(stored.strings())
        require(n == 1 or n == len(labels) <= MAX_MASK_LEVELS, "factors that lack their levels")
        if labels:
            predictors.append(Predictor(name, "factor", labels, by_mask=n > 1))
        elif class_of.get(name) in ("ordered", "character"):
            predictors.append(Predictor(name, "factor", least_levels=at_least))
        elif from_frame and name not in class_of:
            predictors.append(Predictor(name, "unrecorded", least_levels=at_least))
        else:
            predictors.append(Predictor(name, "number"))
    return predictors


def _row_checks(fit: RValue, task: str, values: ByLeaf, n_rows: int) -> list[RowCheck]:
    """Return checks: the response speaks for rows in a bag, and the predictions for the rest."""
    found: list[RowCheck] = []
    if task == "regression":
        found.append(partial(row_checks.wrong_leaf_means, values, fit["y"].array().reshape(n_rows)))
        predicted = fit["predicted"].array()
    else:
        votes, n_classes = fit["votes"].array(), len(fit["classes"].strings())
        classes = [whole(value, 1, n_classes, "classes") for value in values]
        if task == "classification":
            y = fit["y"].array().reshape(n_rows)
            found.append(partial(row_checks.wrong_leaf_classes, classes, y))
        scores = row_checks.summarised(np.eye(n_classes))
        values = [scores[voted - 1] for voted in classes]
        with np.errstate(invalid="ignore"):  # a row that was never out of bag has no votes
            predicted = row_checks.summarised(votes) / votes.sum(axis=1)
    if not _is_combined(fit) and not fit["coefs"]:  # both rework the predictions
        found.append(partial(row_checks.wrong_means, values, predicted.reshape(n_rows)))
    return found


def _class_weights(fit: RValue) -> NDArray[np.float64] | None:
    """Return what `classwt` makes each row count in the vote of its leaf, if it is not 1."""
    weights = fit["forest"]["pid"].array().astype(np.float64)
    if np.allclose(weights, 1, rtol=1e-12, atol=0):
        return None
    return weights[whole(fit["y"].array(), 1, len(weights), "classes") - 1]


def _stored_matrix(fit: RValue, n_trees: int, counts: NDArray[Any] | None) -> StoredMatrix:
    """Return the fit's own proximity matrix."""
    values = fit["proximity"].array()
    n = len(values) if counts is None else counts.shape[1]
    require(n and values.shape == (n, n), "a proximity matrix of the wrong shape")
    require(values.min() >= 0 and values.max() <= 1 + 1e-9, "invalid proximities")
    times = whole(fit["oob.times"].array(), 0, n_trees, "out-of-bag counts")
    return StoredMatrix(
        values=values,
        n_trees=n_trees,
        times_out_of_bag=times,
        kind_in_call=_kind_in_call(fit["call"]),
        combined=_is_combined(fit),
    )


def _kind_in_call(call: RValue) -> str | None:
    """Return the kind of matrix that `oob.prox` asks for, or None if it is a variable."""
    choice = call.argument("oob.prox", shortest="o")
    if not choice:
        return "oob"
    if choice.type in ("LGL", "INT", "REAL"):
        return "oob" if choice.array().item() else "inbag"
    return {"T": "oob", "F": "inbag"}.get(choice.symbol() or "")


def _is_combined(fit: RValue) -> bool:
    """Return whether `combine` or `grow` made the fit.

    They drop the error curve, and give an unsupervised fit predictions.
    """
    if fit["type"].strings() == ["unsupervised"]:
        return bool(fit["predicted"])
    return not (fit["err.rate"] or fit["mse"])

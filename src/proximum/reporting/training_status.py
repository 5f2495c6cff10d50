"""Whether a model was fitted on the rows at hand, and its out-of-bag outputs if it was."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from proximum import runtime
from proximum.core.training_outcome import FirstTrees, Variable
from proximum.core.value_types import holds_classes
from proximum.reporting.table_and_forests import Forest
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Floats

Basis = Literal["out of bag", "held out", "unverified", "training"]

_LEAST_SHARE = 0.2  # of the training rows; a smaller part of them would pass for other rows
_LEVEL, _STRICT_LEVEL = 0.05, 0.001
_HIGHEST_CHANCE = 0.995
_LEAST_MISFIT = 0.85  # of that of other rows


def bags_of(forest: Forest) -> Bags | None:
    """Return how often each tree drew each row; None unless it knows these very rows."""
    assert forest.proximity._model_leaves is not None
    try:
        codes = forest.proximity._model_leaves.codes
        return forest.ensemble.bags(codes, check_rows=not forest.fitted_here)
    except ValueRefusal:
        return None


def out_of_bag_outputs(forest: Forest, bags: Bags) -> Floats:
    """Return each row's mean output over the trees that did not draw it; NaN if all did."""
    outputs, leaves = forest.ensemble.outputs(), forest.proximity._model_leaves
    assert outputs is not None
    assert leaves is not None
    totals, n_trees = np.zeros((leaves.n_rows, len(outputs.base))), np.zeros(leaves.n_rows)
    for codes, values, drawn in zip(leaves.codes, outputs.values, bags, strict=True):
        runtime.checkpoint()
        rows = np.flatnonzero(drawn == 0)
        totals[rows] += values[codes[rows]]
        n_trees[rows] += 1
    # The values of the leaves are already divided by the number of trees.
    return outputs.base + totals * (len(bags) / np.where(n_trees > 0, n_trees, np.nan))[:, None]


def basis_without_bags(forest: Forest, outcome: pd.Series | None) -> Basis:
    """Return what the counts and means that the first trees noted say about the rows."""
    trees = FirstTrees.of(forest.proximity)
    if trees.show_training_rows():
        return "training"
    if outcome is None:
        return "unverified"
    if trees.show_outcome(outcome) or _match_weighted_counts(trees, outcome):
        return "training"
    return "held out" if _counts_differ(trees) and _means_differ(trees, outcome) else "unverified"


def _match_weighted_counts(trees: FirstTrees, outcome: pd.Series) -> bool:
    """Return whether a weight for each class turns the rows into the first tree's record."""
    if not trees.records or (sizes := trees.records[0].sizes) is None or not holds_classes(outcome):
        return False
    classes = pd.factorize(outcome)[0]
    counts = np.zeros((len(sizes), classes.max() + 1))
    np.add.at(counts, (trees.codes[0], classes), 1)
    counts, sizes = counts[sizes > 0], sizes[sizes > 0]
    if (n_free := len(sizes) - counts.shape[1]) < 1:
        return False
    weights = np.linalg.lstsq(counts / np.sqrt(sizes)[:, None], np.sqrt(sizes))[0]
    if (weights <= 0).any():
        return False
    variances = (counts @ weights**2).clip(weights.min() ** 2)  # of a fresh sample's totals
    chi_square = np.sum(np.square(counts @ weights - sizes) / variances)
    return bool(special.chdtr(n_free, chi_square) < _STRICT_LEVEL)


def _counts_differ(trees: FirstTrees) -> bool:
    """Return whether the leaf counts miss the record just as a fresh sample's would."""
    if (misfit := trees.count_misfit) is None:
        return False
    n_recorded = max(record.sizes.sum() for record in trees.records if record.sizes is not None)
    # A weighted fit, or a selection from the training rows, can miss the counts by much more.
    is_like_a_sample = _LEVEL < misfit.chance < _HIGHEST_CHANCE and misfit.ratio > _LEAST_MISFIT
    return bool(is_like_a_sample and trees.n >= _LEAST_SHARE * n_recorded)


def _means_differ(trees: FirstTrees, outcome: pd.Series) -> bool:
    """Return whether the outcome fits the leaves' values no better than that of other rows."""
    return trees.has_values and not any(
        trees.is_memorised(some, variable)
        or any(
            misfit.chance < _LEVEL or misfit.ratio < _LEAST_MISFIT**2
            for misfit in trees.mean_misfits(some, variable)
        )
        for variable in Variable.readings(outcome)
        for some in trees.trees_by_output
    )

"""Whether a model was fitted on the rows at hand, and its out-of-bag outputs if it was."""

from typing import Literal

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.core.training_outcome import FirstTrees
from proximum.reporting.table_and_forests import Forest
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Floats

Basis = Literal["out of bag", "held out", "unverified", "training"]

_LEAST_SHARE = 0.2  # of the training rows; a smaller part of them would pass for other rows
_MOST_MISFIT = 3  # times that of other rows of the same population


def bags_of(forest: Forest) -> Bags | None:
    """Return how often each tree drew each row; None unless it knows these very rows."""
    assert forest.proximity._model_leaves is not None
    try:
        return forest.ensemble.bags(forest.proximity._model_leaves.codes, check_rows=True)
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
    if trees.show_training_rows() or (outcome is not None and trees.show_outcome(outcome)):
        return "training"
    # A selection from the training rows, or a weighted fit, misses the counts by much.
    if (misfit := trees._count_misfit) is None or misfit.ratio > _MOST_MISFIT:
        return "unverified"
    n_recorded = max(record.sizes.sum() for record in trees.records if record.sizes is not None)
    is_clear = misfit.chance > 0.05 and trees.n >= _LEAST_SHARE * n_recorded
    return "held out" if is_clear else "unverified"

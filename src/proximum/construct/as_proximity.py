"""Make a proximity from a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.kinds import KINDS, NEED_BAGS, checked_weights, form_of_kind
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher, index_of
from proximum.engines import Ensemble, ensemble_of
from proximum.forms.leaves import Leaves
from proximum.forms.matrices import Dense
from proximum.forms.properties import Properties, TreeShare, of_out_of_bag, of_shared_leaves
from proximum.types import Floats


def as_proximity(
    model: Any,
    X: Any = None,
    *,
    kind: str = "inbag",
    tree_weights: Any = None,
    sample_weight: Any = None,
    check_rows: bool = True,
    n_jobs: int | None = None,
) -> Proximity:
    """The exact proximity of the rows of X under a fitted tree ensemble, held as leaves.

    Parameters
    ----------
    model : fitted model
        Of any supported engine, also inside a Pipeline or a search.
    X : table of shape (n, n_features)
        The rows, as the model's ``predict`` takes them. It may be left out only for an R fit that
        stores a matrix of this `kind`.
    kind : {"inbag", "oob", "gap", "kerf"}, default "inbag"
        The share of all trees in which two rows share a leaf; that share among the trees that
        drew neither; RF-GAP; or KeRF. "oob" and "gap" need the training rows in training order.
    tree_weights : array_like of shape (n_trees,) or "variance", optional
        A weight for each tree. "variance" weighs a boosted tree by the variance of what it adds.
    sample_weight : array_like of shape (n,), optional
        The weights given to ``fit``, for "gap" where the model does not keep them.
    check_rows : bool, default True
        Whether to verify that X is the training data, for "oob" and "gap".
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> proximum.as_proximity(model, X, kind="oob")
    Proximity of 150 rows
      kind    oob
      engine  ...
      trees   200
      held    31.6 kB (180 kB as a dense matrix)
    """
    runtime.check_choice(kind, "kind", KINDS)
    ensemble = ensemble_of(model)
    if X is None:
        if tree_weights is not None:
            raise ValueError("`tree_weights` needs the rows: as_proximity(model, X, ...).")
        form = Dense(ensemble.stored_matrix(kind), _stored_properties(ensemble, kind))
        return Proximity(form, Origin(kind, ensemble.name, len(ensemble.n_leaves)))
    with runtime.threads(n_jobs):
        leaves = Leaves(ensemble.leaves(X), ensemble.n_leaves)
        return of_ensemble(
            ensemble, leaves, index_of(X), kind, tree_weights, sample_weight, check_rows
        )


def of_ensemble(
    ensemble: Ensemble,
    leaves: Leaves,
    index: pd.Index | None,
    kind: str,
    tree_weights: Any = None,
    sample_weight: Any = None,
    check_rows: bool = True,
) -> Proximity:
    """The proximity of rows whose leaves are known."""
    if isinstance(tree_weights, str):
        runtime.check_choice(tree_weights, "tree_weights", ["variance"])
        tree_weights = _variances(leaves, ensemble.leaf_values())
    weights = checked_weights(tree_weights, leaves.n_trees, "tree_weights", "tree")
    bags = ensemble.bags(leaves.codes, check_rows=check_rows) if kind in NEED_BAGS else None
    training = None
    if bags is not None and kind == "gap":
        if isinstance(sample_weight, pd.Series):
            matcher = RowMatcher(leaves.n_rows, index, "X")
            sample_weight = matcher.vector(sample_weight, "sample_weight")
        by_row = checked_weights(sample_weight, leaves.n_rows, "sample_weight", "row")
        training = ensemble.training_weights(leaves.codes, bags, by_row)
    origin = Origin(kind, ensemble.name, leaves.n_trees, weighted=weights is not None)
    return Proximity(
        form_of_kind(kind, leaves, weights, bags, training, ensemble.independent),
        origin,
        index,
        ensemble,
    )


def _stored_properties(ensemble: Ensemble, kind: str) -> Properties:
    """The properties of the matrix that a fit holds itself."""
    if kind == "oob":
        return of_out_of_bag(symmetric=True, tree_share=TreeShare(None, ensemble.independent))
    share = TreeShare(len(ensemble.n_leaves), ensemble.independent)
    return of_shared_leaves(symmetric=True, tree_share=share)


def _variances(leaves: Leaves, values: list[Floats]) -> Floats:
    variances = np.zeros(leaves.n_trees)
    for t, of_leaf in enumerate(values):
        sizes = leaves.sizes[leaves.offsets[t] :][: len(of_leaf)]
        reached, shares = of_leaf[sizes > 0], sizes[sizes > 0] / leaves.n_rows
        reached = reached - reached[0]  # so that a tree that adds a constant gets exactly 0
        variances[t] = (shares @ (reached - shares @ reached) ** 2).sum()
    if not variances.any():
        raise ValueError(
            "No tree's contribution varies over these rows, so tree_weights='variance' is "
            "undefined. Leave it out, or give more rows."
        )
    return variances

"""Make a proximity from a fitted model."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from proximum import runtime
from proximum.construct.kinds import NEED_BAGS, checked_weights, form_of_kind
from proximum.core.label_counts import LabelCounts, count_labels, where_new_labels_are_rare
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher, index_of
from proximum.engines import Ensemble, ensemble_of
from proximum.engines.column_order import check_column_order
from proximum.engines.tables import is_frame
from proximum.forms.leaves import Leaves
from proximum.forms.matrices import Dense
from proximum.forms.properties import Properties, TreeShare, of_out_of_bag, of_shared_leaves
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Floats, Kind, Model, Table, TreeWeights


def as_proximity(
    model: Model,
    X: Table | None = None,
    *,
    kind: Kind = "inbag",
    tree_weights: TreeWeights = None,
    sample_weight: ByRow | None = None,
    check_rows: bool = True,
    n_jobs: int | None = None,
) -> Proximity:
    """Return the exact proximity of the rows of X under a fitted tree ensemble.

    Parameters
    ----------
    model : fitted model
        Of any supported engine, also inside a Pipeline or a search.
    X : table of shape (n, n_features)
        The rows, as the model's ``predict`` takes them. It may be left out only for an R fit that
        stores a matrix of this `kind`.
    kind : {"inbag", "oob", "gap", "kerf"}, default "inbag"
        The share of all trees in which two rows share a leaf [1]_; that share among the trees that
        drew neither; RF-GAP [2]_; or KeRF [3]_. "oob" and "gap" need the training rows in training
        order.
    tree_weights : array_like of shape (n_trees,) or "variance", optional
        A weight for each tree. "variance" weighs a boosted tree by the variance of what it adds.
    sample_weight : array_like of shape (n,), optional
        The weights given to ``fit``, for "gap" where the model does not keep them.
    check_rows : bool, default True
        Whether to verify that X is the training data, for "oob" and "gap", and that its columns are
        in order, for a model that stores no names.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        Held as leaves, in memory that is linear in the rows.

    Raises
    ------
    TypeError
        If no engine takes the model.
    ValueError
        If X does not fit the model, or the model keeps no bags and `kind` needs them.

    See Also
    --------
    proximity_stream : The same from one batch of rows at a time.
    from_leaves : The same from leaf ids that you hold.

    References
    ----------
    .. [1] L. Breiman, "Random forests", Machine Learning 45, 5-32, 2001.
    .. [2] J. S. Rhodes, A. Cutler and K. R. Moon, "Geometry- and accuracy-preserving random forest
       proximities", IEEE Transactions on Pattern Analysis and Machine Intelligence 45(9), 2023.
    .. [3] E. Scornet, "Random forests and kernel methods", IEEE Transactions on Information Theory
       62(3), 2016.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> prox = proximum.as_proximity(model, X, kind="oob")
    >>> prox.shape, prox.n_trees
    ((150, 150), 100)
    """
    runtime.check_choice(kind, "kind", Kind)
    ensemble = ensemble_of(model)
    if X is None:
        if tree_weights is not None:
            raise ValueRefusal(
                "`tree_weights` needs the rows.", "Call as_proximity(model, X, ...)."
            )
        form = Dense(ensemble.stored_matrix(kind), _stored_properties(ensemble, kind))
        return Proximity(form, Origin(kind, ensemble.name, len(ensemble.n_leaves)))
    with runtime.threads(n_jobs):
        leaves = Leaves(ensemble.leaves(X), ensemble.n_leaves)
        if check_rows:
            check_column_order(ensemble, X)
        return of_ensemble(
            ensemble,
            leaves,
            index_of(X),
            kind,
            tree_weights=tree_weights,
            sample_weight=sample_weight,
            check_rows=check_rows,
            columns=column_names(ensemble, X),
            label_counts=count_labels(ensemble, X),
        )


def of_ensemble(
    ensemble: Ensemble,
    leaves: Leaves,
    index: pd.Index | None,
    kind: Kind,
    *,
    tree_weights: TreeWeights = None,
    sample_weight: ByRow | None = None,
    check_rows: bool = True,
    columns: Sequence[Hashable] | None = None,
    label_counts: LabelCounts,
) -> Proximity:
    """Return the proximity of rows whose leaves in the model are known."""
    if isinstance(tree_weights, str):
        runtime.check_choice(tree_weights, "tree_weights", ["variance"])
        tree_weights = _variances(leaves, ensemble.leaf_values())
    weights = checked_weights(tree_weights, leaves.n_trees, "tree_weights", "tree")
    bags = ensemble.bags(leaves.codes, check_rows=check_rows) if kind in NEED_BAGS else None
    training_weights = None
    if bags is not None and kind == "gap":
        if isinstance(sample_weight, pd.Series):
            matcher = RowMatcher(leaves.n_rows, index, "X")
            sample_weight = matcher.vector(sample_weight, "sample_weight")
        by_row = checked_weights(sample_weight, leaves.n_rows, "sample_weight", "row")
        training_weights = ensemble.training_weights(leaves.codes, bags, by_row)
    form = form_of_kind(
        kind,
        leaves,
        weights=weights,
        bags=bags,
        training_weights=training_weights,
        independent=ensemble.independent,
        has_model=True,
    )
    origin = Origin(kind, ensemble.name, leaves.n_trees, weighted=weights is not None)
    return Proximity(
        form,
        origin,
        index,
        _ensemble=ensemble,
        _model_leaves=leaves,
        _columns=columns,
        _label_counts=where_new_labels_are_rare(label_counts),
    )


def column_names(ensemble: Ensemble, X: Any) -> list[Hashable] | None:
    """Return the names of the columns of X, where the model lacks them or spells them its way."""
    if not is_frame(X):
        return None
    names, theirs = list(ensemble.own_columns(X).columns), ensemble.feature_names
    if theirs is None:
        return names if len(names) == ensemble.n_features else None
    is_named = len(names) == len(theirs) and any(isinstance(name, str) for name in names)
    return names if is_named and names != theirs else None


def _stored_properties(ensemble: Ensemble, kind: Kind) -> Properties:
    """Return the properties of the matrix that a fit holds itself."""
    if kind == "oob":
        return of_out_of_bag(symmetric=True, tree_share=TreeShare(None, ensemble.independent))
    share = TreeShare(len(ensemble.n_leaves), ensemble.independent)
    return of_shared_leaves(symmetric=True, tree_share=share)


def _variances(leaves: Leaves, values: list[Floats]) -> Floats:
    """Return the variance of what each tree adds, unless all are 0."""
    variances = leaves.variances(values)
    if not variances.any():
        raise ValueRefusal(
            "No tree's contribution varies over these rows, so tree_weights='variance' is "
            "undefined.",
            "Leave it out, or give more rows.",
        )
    return variances

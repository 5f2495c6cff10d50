"""Make a proximity from a model, or from the leaves that it gave."""

from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.engines import Ensemble, code_dtype, ensemble_of
from proximum.forms.bagged import Gap, OutOfBag, per_leaf
from proximum.forms.block import Array
from proximum.forms.form import Floats, Form
from proximum.forms.from_matrices import as_array
from proximum.forms.labels import RowMatcher, checked_index, index_of
from proximum.forms.leaves import Leaves
from proximum.forms.matrices import Dense
from proximum.forms.origin import Origin
from proximum.forms.proximity import Proximity
from proximum.forms.tree_sums import LeafWeighted, shared_leaves

KINDS = ("inbag", "oob", "gap", "kerf")
_NEED_BAGS = ("oob", "gap")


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
        form = Dense(ensemble.stored_matrix(kind), is_kernel=kind == "inbag")
        return Proximity(form, Origin(kind, ensemble.name, len(ensemble.n_leaves), True))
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
    weights = _checked_weights(tree_weights, leaves.n_trees, "tree_weights", "tree")
    bags = ensemble.bags(leaves.codes, check_rows=check_rows) if kind in _NEED_BAGS else None
    training = None
    if bags is not None and kind == "gap":
        if isinstance(sample_weight, pd.Series):
            matcher = RowMatcher(leaves.n_rows, index, "X")
            sample_weight = matcher.vector(sample_weight, "sample_weight")
        by_row = _checked_weights(sample_weight, leaves.n_rows, "sample_weight", "row")
        training = ensemble.training_weights(leaves.codes, bags, by_row)
    origin = Origin(kind, ensemble.name, leaves.n_trees, ensemble.independent, weights is not None)
    return Proximity(_form(kind, leaves, weights, bags, training), origin, index, ensemble)


def from_leaves(
    leaves: Any,
    *,
    inbag: Any = None,
    kind: str = "inbag",
    tree_weights: Any = None,
    independent: bool = True,
    index: Any = None,
) -> Proximity:
    """The proximity that the leaf ids of any engine define.

    Parameters
    ----------
    leaves : array_like of shape (n, n_trees)
        Whole numbers that name the leaf of each row in each tree.
    inbag : array_like of shape (n, n_trees), optional
        How often each tree drew each row. "oob" and "gap" need it.
    kind : {"inbag", "oob", "gap", "kerf"}, default "inbag"
        As in `as_proximity`.
    tree_weights : array_like of shape (n_trees,), optional
        A weight for each tree.
    independent : bool, default True
        Whether the trees were grown independently. Pass False for boosting.
    index : array_like of shape (n,), optional
        Row labels. Default: those of `leaves`, if it is a data frame.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> proximum.from_leaves([[5, 1], [5, 2], [7, 2]]).to_numpy()
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    runtime.check_choice(kind, "kind", KINDS)
    ids = _whole_numbers(leaves, "leaves")
    n, n_trees = ids.shape
    bags = None
    if inbag is not None:
        counts = _whole_numbers(inbag, "inbag")
        if counts.shape != ids.shape or counts.min() < 0:
            raise ValueError(
                f"`inbag` must hold a count of 0 or more for each cell of `leaves` {ids.shape}, "
                f"but has shape {counts.shape} and minimum {counts.min()}."
            )
        order = RowMatcher(n, index_of(leaves), "leaves").order(n, index_of(inbag), "inbag")
        counts = counts if order is None else counts[order]
        bags = counts.T.astype(np.min_scalar_type(int(counts.max())), order="C")
    if kind in _NEED_BAGS and (bags is None or bags.all()):
        raise ValueError(
            f"kind={kind!r} needs `inbag`: how often each tree drew each row, 0 where it did not."
        )
    weights = _checked_weights(tree_weights, n_trees, "tree_weights", "tree")
    origin = Origin(kind, "leaves", n_trees, bool(independent), weights is not None)
    labels = index_of(leaves) if index is None else checked_index(index, n)
    return Proximity(_form(kind, _renumbered(ids), weights, bags, bags), origin, labels)


def _form(
    kind: str, leaves: Leaves, weights: Floats | None, bags: Array | None, training: Array | None
) -> Form:
    if kind == "inbag":
        return shared_leaves(leaves, leaves, weights)
    shares = np.ones(leaves.n_trees) if weights is None else weights
    if kind == "kerf":
        return LeafWeighted(leaves, leaves, per_leaf(leaves, shares / shares.sum(), leaves.sizes))
    assert bags is not None
    if kind == "oob":
        return OutOfBag(leaves.only(bags == 0), weights)
    assert training is not None
    return Gap.build(leaves, bags, np.ascontiguousarray(training), shares)


def _renumbered(ids: Array) -> Leaves:
    spans = runtime.spans(ids.shape[1], max(8, 2**20 / len(ids)))
    parts = list(runtime.each(_renumber, (), [ids[:, span] for span in spans], "Numbering leaves"))
    n_leaves = np.concatenate([part.max(axis=1) for part in parts]).astype(np.int64) + 1
    return Leaves(np.concatenate(parts, dtype=code_dtype(n_leaves), casting="unsafe"), n_leaves)


def _renumber(ids: Array) -> Array:
    # By first appearance, so that the same partition gets the same codes from any engine.
    codes = np.array([pd.factorize(tree)[0] for tree in ids.T.copy()])
    return codes.astype(np.min_scalar_type(codes.max()))


def _whole_numbers(values: Any, name: str) -> Array:
    array = as_array(values)
    if array.dtype == object:
        array = np.array(array.tolist())
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size:
        raise ValueError(
            f"`{name}` must have a row for each row and a column for each tree, "
            f"not the shape {array.shape}."
        )
    if array.dtype.kind not in "iub" and not (
        array.dtype.kind == "f" and np.isfinite(array).all() and (np.floor(array) == array).all()
    ):
        raise ValueError(f"`{name}` must hold whole numbers, with none missing.")
    if array.dtype == np.float64 and max(array.max(), -array.min()) > 2**53:
        raise ValueError(
            f"`{name}` holds numbers too large for floats to tell apart. "
            "Give an array of one integer type."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _checked_weights(values: Any, length: int, name: str, unit: str) -> Floats | None:
    if values is None:
        return None
    if isinstance(values, str):
        raise ValueError(f"`{name}` must hold a number for each {unit} here, not {values!r}.")
    weights = np.array(values, np.float64)
    if weights.shape != (length,):
        raise ValueError(
            f"`{name}` must hold a number for each {unit} ({length:,}), not shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"`{name}` must be finite, not negative and not all zero.")
    return weights / weights.max() if unit == "tree" else weights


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

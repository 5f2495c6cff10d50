"""Make a proximity from the leaves that any engine gave."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.kinds import NEED_BAGS, checked_weights, form_of_kind
from proximum.construct.square_matrices import as_array
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher, checked_index, index_of
from proximum.engines import code_dtype
from proximum.forms.leaves import Leaves
from proximum.forms.tree_order import TreeOrder
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, ByRow, Kind, Table, TreeWeights


def from_leaves(
    leaves: Table,
    *,
    inbag: Table | None = None,
    kind: Kind = "inbag",
    tree_weights: TreeWeights = None,
    independent: bool | None = None,
    index: ByRow | None = None,
) -> Proximity:
    """Return the proximity that the leaf ids of any engine define.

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
    independent : bool, optional
        Whether the trees were grown independently: True for a forest, False for boosting. By
        default they count as independent unless they visibly depend on their order.
    index : array_like of shape (n,), optional
        Row labels. Default: those of `leaves`, if it is a data frame.

    Returns
    -------
    Proximity
        Held as leaves. It has no model, so it takes no new rows.

    Raises
    ------
    ValueError
        If `leaves` or `inbag` holds anything but whole numbers, or `kind` needs `inbag`.

    See Also
    --------
    as_proximity : The same from a fitted model.
    register_engine : Teach `as_proximity` another type of model.

    Examples
    --------
    >>> import proximum
    >>> proximum.from_leaves([[5, 1], [5, 2], [7, 2]]).to_numpy()
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    runtime.check_choice(kind, "kind", Kind)
    ids = _whole_numbers(leaves, "leaves")
    n, n_trees = ids.shape
    bags = None
    if inbag is not None:
        counts = _whole_numbers(inbag, "inbag")
        if counts.shape[1] != n_trees or counts.min() < 0:
            raise ValueRefusal(
                f"`inbag` must hold a count of 0 or more for each cell of `leaves` {ids.shape}, "
                f"but has shape {counts.shape} and minimum {counts.min()}."
            )
        matcher = RowMatcher(n, index_of(leaves), "leaves")
        order = matcher.order(len(counts), index_of(inbag), "inbag")
        counts = counts if order is None else counts[order]
        bags = counts.T.astype(np.min_scalar_type(int(counts.max())), order="C")
    if kind in NEED_BAGS and (bags is None or bags.all()):
        raise ValueRefusal(
            f"kind={kind!r} needs `inbag`: how often each tree drew each row, 0 where it did not."
        )
    weights = checked_weights(tree_weights, n_trees, "tree_weights", "tree")
    origin = Origin(kind, "leaves", n_trees, weighted=weights is not None)
    labels = index_of(leaves) if index is None else checked_index(index, n)
    renumbered = _renumbered(ids)
    form = form_of_kind(
        kind,
        renumbered,
        weights=weights,
        bags=bags,
        training_weights=bags,
        independent=TreeOrder(renumbered.codes) if independent is None else bool(independent),
        has_model=False,
    )
    return Proximity(form, origin, labels)


def _renumbered(ids: Array) -> Leaves:
    """Return the leaves, from ids that are row by tree."""
    spans = runtime.spans(ids.shape[1], max(8, 2**20 / len(ids)))
    parts = list(runtime.each(_renumber, (), [ids[:, span] for span in spans], "Numbering leaves"))
    n_leaves = np.concatenate([part.max(axis=1) for part in parts]).astype(np.int64) + 1
    return Leaves(np.concatenate(parts, dtype=code_dtype(n_leaves), casting="unsafe"), n_leaves)


def _renumber(ids: Array) -> Array:
    """Return codes by first appearance, so that one partition gets the same from any engine."""
    codes = np.array([pd.factorize(tree)[0] for tree in ids.T.copy()])
    return codes.astype(np.min_scalar_type(codes.max()))


def _whole_numbers(values: Table, name: str) -> Array:
    """Return the values as an array, row by tree, if they are all whole numbers."""
    array = as_array(values)
    if array.dtype == object:
        array = np.array(array.tolist())
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size:
        raise ValueRefusal(
            f"`{name}` must have a row for each row and a column for each tree, "
            f"not the shape {array.shape}."
        )
    is_whole = array.dtype.kind in "iub"
    if array.dtype.kind == "f":
        is_whole = bool(np.isfinite(array).all() and (np.floor(array) == array).all())
    if not is_whole:
        raise ValueRefusal(f"`{name}` must hold whole numbers, with none missing.")
    if array.dtype == np.float64 and max(array.max(), -array.min()) > 2**53:
        raise ValueRefusal(
            f"`{name}` holds numbers too large for floats to tell apart.",
            "Give an array of one integer type.",
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)

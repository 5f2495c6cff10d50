"""The form that holds each kind of proximity."""

from typing import Any

import numpy as np

from proximum.forms.bagged import Gap, OutOfBag, packed
from proximum.forms.form import Form
from proximum.forms.leaves import Leaves
from proximum.forms.properties import Truth
from proximum.forms.tree_sums import Kerf, shared_leaves
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Bags, Floats, Kind

NEED_BAGS = ("oob", "gap")


def form_of_kind(
    kind: Kind,
    leaves: Leaves,
    *,
    weights: Floats | None,
    bags: Bags | None,
    training_weights: Array | None,
    independent: Truth,
    has_model: bool,
) -> Form:
    """Return the form of these leaves. With a model they are kept whole anyway, and are shared."""
    if kind == "inbag":
        return shared_leaves(leaves, leaves, weights, independent)
    if kind == "kerf":
        return Kerf.build(leaves, weights)
    assert bags is not None
    left_out = bags == 0
    if kind == "oob":
        if has_model:
            return OutOfBag(leaves, weights, independent, bits=packed(left_out))
        return OutOfBag(leaves.only(left_out), weights, independent)
    assert training_weights is not None
    tree_weights = np.ones(leaves.n_trees) if weights is None else weights
    return Gap.build(leaves, left_out, np.ascontiguousarray(training_weights), tree_weights)


def checked_weights(values: Any, length: int, name: str, unit: str) -> Floats | None:
    """Return a weight for each "tree" or "row" as floats, those of trees scaled to at most 1."""
    if values is None:
        return None
    if isinstance(values, str):
        raise ValueRefusal(f"`{name}` must hold a number for each {unit} here, not {values!r}.")
    weights = np.array(values, np.float64)
    if weights.shape != (length,):
        raise ValueRefusal(
            f"`{name}` must hold a number for each {unit} ({length:,}), not shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueRefusal(f"`{name}` must be finite, not negative and not all zero.")
    return weights / weights.max() if unit == "tree" else weights

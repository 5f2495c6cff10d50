"""The form that holds each kind of proximity."""

from typing import Any

import numpy as np

from proximum.forms.bagged import Gap, OutOfBag, per_leaf
from proximum.forms.form import Form
from proximum.forms.leaves import Leaves
from proximum.forms.tree_sums import LeafWeighted, shared_leaves
from proximum.types import Array, Floats

KINDS = ("inbag", "oob", "gap", "kerf")
NEED_BAGS = ("oob", "gap")


def form_of_kind(
    kind: str,
    leaves: Leaves,
    weights: Floats | None,
    bags: Array | None,
    training: Array | None,
    independent: bool,
) -> Form:
    if kind == "inbag":
        return shared_leaves(leaves, leaves, weights, independent)
    shares = np.ones(leaves.n_trees) if weights is None else weights
    if kind == "kerf":
        return LeafWeighted(leaves, leaves, per_leaf(leaves, shares / shares.sum(), leaves.sizes))
    assert bags is not None
    if kind == "oob":
        return OutOfBag(leaves.only(bags == 0), weights, independent)
    assert training is not None
    return Gap.build(leaves, bags, np.ascontiguousarray(training), shares)


def checked_weights(values: Any, length: int, name: str, unit: str) -> Floats | None:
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

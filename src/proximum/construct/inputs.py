"""Check the inputs of a statistic, and bring them onto the same rows."""

from typing import Any

import numpy as np
from scipy import sparse

from proximum.construct.from_matrix import from_matrix
from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher
from proximum.runtime.refusals import TypeRefusal, ValueRefusal


def checked(obj: Any, name: str = "prox", *, symmetric: bool = True) -> Proximity:
    """Return the input of a statistic as a proximity; a bare matrix is taken as a similarity."""
    if isinstance(obj, Proximity):
        prox = obj
    elif sparse.issparse(obj) or hasattr(obj, "shape") or isinstance(obj, list | tuple):
        shape = np.shape(obj)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueRefusal(
                f"`{name}` must be a Proximity or a square matrix, not of shape {shape}.",
                "For distances, such as pdist(X), use from_dissimilarity().",
            )
        prox = from_matrix(obj)
    else:
        raise TypeRefusal(
            f"`{name}` must be a Proximity or a square matrix, not {type(obj).__name__}.",
            "Make one with as_proximity(model, X).",
        )
    if symmetric and not prox._form.properties.symmetric:
        raise ValueRefusal(
            f"`{name}` is a gap proximity, which is not symmetric.", "Use symmetrize()."
        )
    return prox


def checked_similarity(obj: Any, job: str, *, symmetric: bool = True) -> Proximity:
    """Return the input of the call `job` as a proximity, unless it is a distance."""
    prox = checked(obj, symmetric=symmetric)
    if prox._form.properties.is_distance:
        raise ValueRefusal(f"{job}() needs a similarity, not a distance.", "Pass np.exp(-D), say.")
    return prox


def on_same_rows(inputs: dict[str, Any]) -> tuple[list[Proximity], RowMatcher]:
    """Return the inputs in the row order of the first, and a matcher for what else goes along."""
    named = {name: checked(obj, name) for name, obj in inputs.items()}
    first = next(iter(named))
    matcher, in_line = named[first]._matcher(first), []
    for name, prox in named.items():
        order = matcher.order(len(prox), prox.index, name)
        in_line.append(prox if order is None else prox.subset(order))
    return in_line, matcher

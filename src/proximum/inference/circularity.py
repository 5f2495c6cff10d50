"""When a test of a model's proximity would only find what the model was fitted to."""

import numpy as np
import pandas as pd

from proximum.core.proximity import Proximity
from proximum.core.training_outcome import FirstTrees
from proximum.forms.form import Form
from proximum.inference.formula import Term

_WHY = (
    "the outcome that the model was fitted to, on the rows that it was fitted on. The trees were "
    "cut to separate it, so even noise would be significant, and there is no p-value. Test it on "
    'held-out rows or, for a forest, on as_proximity(model, X, kind="oob").'
)


def circular_terms(prox: Proximity, design: list[Term]) -> dict[str, str]:
    """Return, for each term that is or contains the training outcome, why it has no p-value."""
    trees = _trees_that_saw_the_rows(prox)
    if trees is None:
        return {}
    sources = {name: column for term in design for name, column in term.sources.items()}
    outcomes = {name for name, column in sources.items() if trees.show_outcome(column)}
    reasons = {}
    for term in design:
        is_a_column = term.name in term.sources
        if outcomes & term.sources.keys() or (
            not is_a_column and trees.show_outcome(term.values())
        ):
            reasons[term.name] = f"{term.name!r} is, or closely follows, {_WHY}"
    return reasons


def circular_matrix(a: Proximity, b: Proximity) -> str | None:
    """Return why there is no p-value, if one input is made of the other's training outcome."""
    for model, matrix, name in ((a, b, "b"), (b, a, "a")):
        if matrix._leaf_records():  # two models may well agree because they share an outcome
            continue
        trees = _trees_that_saw_the_rows(model)
        if trees is not None and trees.show_outcome(_seen_from_one_end(matrix._form)):
            return f"`{name}` is made of, or closely follows, {_WHY}"
    return None


def unchecked_note(prox: Proximity) -> list[str]:
    """Return a note if these are a model's in-bag leaves, and nothing can show its outcome."""
    share = prox._form.properties.tree_share
    if share is None or share.n_trees is None or FirstTrees.of(prox).has_values:
        return []
    return [
        "These leaves came without a record of the model's fit. If the model was fitted to a term "
        "on these very rows, that term's p-value means nothing: use held-out rows for it."
    ]


def _trees_that_saw_the_rows(prox: Proximity) -> FirstTrees | None:
    """Return the model's first trees, unless they have no record or each pair is out of bag."""
    if prox._form.properties.is_out_of_bag:
        return None
    trees = FirstTrees.of(prox)
    return trees if trees.has_values else None


def _seen_from_one_end(form: Form) -> pd.Series:
    """Return the entries of the row that is least like the first.

    If the matrix compares one number, they are monotone in it. If it compares classes, they mark
    one class.
    """
    first = form.values(np.zeros(1, np.int64))[0]
    apart = first if form.properties.is_distance else -first
    farthest = np.argmax(np.nan_to_num(apart, nan=-np.inf))
    return pd.Series(form.values(np.array([farthest], np.int64))[0])

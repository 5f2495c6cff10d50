"""New rows that resemble no known row."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.label_counts import chance_of_new_labels
from proximum.core.model_trees import require_varying_model
from proximum.core.proximity import Proximity
from proximum.core.row_matching import index_of
from proximum.forms.form import Form
from proximum.forms.tree_sums import shared_leaves
from proximum.pairs.nearest import nearest
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Ints, Table


def novelty(prox: Proximity, X_new: Table, *, n_jobs: int | None = None) -> pd.DataFrame:
    """How close each new row comes to any known row, and how unusual that is.

    Trees cannot see how far past their last split a value lies, so a row that is extreme in one
    column and ordinary in the others is not novel to them.

    Parameters
    ----------
    prox : Proximity
        Of the known rows, with its model.
    X_new : table
        The new rows.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        By new row: its ``proximity`` to the nearest known row, that ``neighbor`` (missing if it
        shares a leaf with none), and ``pvalue``: (1 + the known rows that come no closer to
        another)/(n + 1). For "oob" and "gap" the p-value ranks in-bag proximities, since only
        those are alike for known and new rows. A row with a label that no known row has gets at
        most (1 + the known rows whose label in that column is unique)/(n + 1), if that is rare.

    Raises
    ------
    ValueError
        If the proximity does not hold its model, `X_new` has other columns, or the model is
        constant.

    See Also
    --------
    shift : Whether the new rows have moved as a whole.
    neighbors : More of the known rows that are near a new one.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> prox = proximum.as_proximity(RandomForestClassifier(100, random_state=0).fit(X, y), X)
    >>> ordinary, long_thin_petal = [5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 6.0, 0.2]
    >>> (proximum.novelty(prox, [ordinary, long_thin_petal])["pvalue"] < 0.05).tolist()
    [False, True]
    """
    prox = checked_similarity(prox, "novelty", symmetric=False)
    if len(prox) < 2:
        raise ValueRefusal("novelty() needs at least 2 known rows.", "Give more.")
    with runtime.threads(n_jobs):
        new_leaves = prox._model_leaves_of(X_new)
        require_varying_model(prox, "novelty", new_leaves)
        if prox._merges is not None:
            new_leaves = prox._merges.apply(new_leaves)
        neighbor, proximity = _closest(prox._form.for_new(new_leaves), skip_own=False)
        known, ranked = _alike_for_all_rows(prox), proximity
        if known is not prox._form:
            ranked = _closest(known.for_new(new_leaves), skip_own=False)[1]
        usual = np.sort(_closest(known, skip_own=True)[1])
    no_closer = np.searchsorted(usual, ranked + 1e-12 * usual[-1], side="right")
    pvalues = (1 + no_closer) / (len(prox) + 1)
    if prox._label_counts and prox._ensemble is not None:
        of_labels = chance_of_new_labels(prox._label_counts, prox._ensemble, X_new, len(pvalues))
        pvalues = np.minimum(pvalues, of_labels)
    labels = pd.Series(prox._labels().take(neighbor).to_flat_index())
    if not (proximity > 0).all():
        labels = labels.convert_dtypes().where(proximity > 0)
    table = pd.DataFrame({"proximity": proximity, "neighbor": labels, "pvalue": pvalues})
    index = index_of(X_new)
    return table if index is None else table.set_axis(index)


def _alike_for_all_rows(prox: Proximity) -> Form:
    """The form to rank by. A new row is out of bag in every tree, and a known row in a third."""
    form, leaves = prox._form, prox._model_leaves
    if not form.properties.is_out_of_bag or leaves is None:
        return form
    leaves = leaves if prox._merges is None else prox._merges.apply(leaves)
    weights = form.weights_of_trees()
    is_weighted = weights is not None and weights.min() < weights.max()
    return shared_leaves(leaves, leaves, weights if is_weighted else None)


def _closest(form: Form, *, skip_own: bool) -> tuple[Ints, Floats]:
    """The nearest column of each row and its value, which is 0 if no pair is defined."""
    rows, _, columns, values = nearest(form, 1, skip_own=skip_own)
    where, closeness = np.zeros(form.shape[0], np.int64), np.zeros(form.shape[0])
    where[rows], closeness[rows] = columns, values
    return where, closeness

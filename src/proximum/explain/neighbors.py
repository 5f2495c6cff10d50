"""The rows closest to each row, as a table."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.row_matching import index_of
from proximum.forms.form import Form
from proximum.forms.properties import TreeShare
from proximum.pairs.nearest import Neighbours, nearest
from proximum.types import Floats, ProximityLike, Rows, Table


def neighbors(
    prox: ProximityLike, X_new: Table | None = None, *, k: int = 10, n_jobs: int | None = None
) -> pd.DataFrame:
    """Return the k rows closest to each row, or to each new row.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Any proximity. For a distance from `from_dissimilarity`, ``proximity`` holds the distance.
    X_new : table of shape (m, n_features), optional
        New rows, which need the model. Without it, each row's neighbours among the others.
    k : int, default 10
        A row gets fewer only if it has fewer defined pairs, or `sparsify` kept fewer. Ties go to
        the earlier row, so a row that shares a leaf with few others ends its list with zeros:
        ``.query("proximity > 0")`` keeps the rows that do share one.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        The columns ``row`` and ``neighbor`` (labels, or else positions), ``rank`` (from 1) and
        ``proximity``. For "inbag" and "oob" also its binomial ``std_error``, which is NaN for
        trees that are not independent.

    Raises
    ------
    ValueError
        If `X_new` is given and the proximity does not hold its model.
    MemoryError
        If so many neighbours would pass the memory budget.

    See Also
    --------
    Proximity.cross : All the proximities of new rows.
    prototypes : The rows that stand for a whole class.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> found = proximum.neighbors(proximum.as_proximity(model, X), X[:1], k=2)
    >>> found[["row", "rank", "proximity"]]
       row  rank  proximity
    0    0     1        1.0
    1    0     2        1.0
    """
    prox = checked(prox, symmetric=False)
    k = runtime.check_count(k, "k")
    with runtime.threads(n_jobs):
        form = prox._form if X_new is None else prox._form.for_new(prox._leaves_of(X_new))
        found = nearest(form, k, skip_own=X_new is None)
    if form.properties.is_thinned:  # what it dropped is unknown, not 0
        found = found.where(found.values > 0)
    labels = prox.index if X_new is None else index_of(X_new)
    table = {
        "row": _labelled(found.rows, labels),
        "rank": np.add(found.ranks, 1, out=found.ranks),
        "neighbor": _labelled(found.columns, prox.index),
        "proximity": found.values,
    }
    if share := form.properties.tree_share:
        table["std_error"] = _std_errors(found, share, form)
    return pd.DataFrame(table, copy=False)


def _labelled(rows: Rows, labels: pd.Index | None) -> Rows | pd.Index:
    return rows if labels is None else labels.take(rows).to_flat_index()


def _std_errors(found: Neighbours, share: TreeShare, form: Form) -> Floats:
    """Return the binomial standard error of each proximity, or NaN where it does not apply."""
    trials = share.n_trees or form.trials(found.rows, found.columns)
    if trials is None or not share.independent:
        return np.full(len(found.values), np.nan)
    variances = 1 - found.values  # in place from here, as there may be millions
    variances *= found.values
    variances /= trials
    return np.sqrt(variances, out=variances)

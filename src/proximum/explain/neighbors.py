"""The rows closest to each row, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.row_matching import index_of
from proximum.explain.nearest import nearest
from proximum.forms.form import Form
from proximum.forms.properties import TreeShare
from proximum.types import Rows


def neighbors(
    prox: Any, X_new: Any = None, *, k: int = 10, n_jobs: int | None = None
) -> pd.DataFrame:
    """The k rows closest to each row, or to each new row.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    X_new : table, optional
        New rows, which need the model. Without it, each row's neighbours among the others.
    k : int, default 10
        A row gets fewer only if it has fewer defined pairs, or `sparsify` kept fewer. Ties go to
        the earlier row, so a row that shares a leaf with few others ends its list with zeros.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        The columns ``row`` and ``neighbor`` (labels, or else positions), ``rank`` (from 1) and
        ``proximity``. For "inbag" and "oob" also its binomial ``std_error``, which is NaN for
        trees that are not independent.

    Examples
    --------
    >>> found = proximum.neighbors(proximum.as_proximity(model, X), X[:1], k=2)
    >>> found[["row", "rank", "neighbor", "proximity"]]
       row  rank  neighbor  proximity
    0    0     1         0        1.0
    1    0     2       ...        1.0
    """
    prox = checked(prox, symmetric=False)
    k = runtime.check_count(k, "k")
    with runtime.threads(n_jobs):
        form = prox._form if X_new is None else prox._form.for_new(prox._leaves_of(X_new))
        rows, ranks, columns, values = nearest(form, k, skip_own=X_new is None)
    if form.properties.is_thinned:  # what it dropped is unknown, not 0
        kept = values > 0
        rows, ranks, columns, values = rows[kept], ranks[kept], columns[kept], values[kept]
    labels = prox.index if X_new is None else index_of(X_new)
    table = {
        "row": rows if labels is None else labels.take(rows).to_flat_index(),
        "rank": ranks + 1,
        "neighbor": prox._labels().take(columns).to_flat_index(),
        "proximity": values,
    }
    if share := form.properties.tree_share:
        table["std_error"] = np.sqrt(values * (1 - values) / _trials(share, form, rows, columns))
    return pd.DataFrame(table, copy=False)


def _trials(share: TreeShare, form: Form, rows: Rows, columns: Rows) -> Any:
    trials = share.n_trees or form.trials(rows, columns)
    return np.nan if trials is None or not share.independent else trials

"""The least typical rows of each class."""

from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.explain.classes import by_class
from proximum.pairs.scan import row_products


def outliers(prox: Any, y: Any = None, *, n_jobs: int | None = None) -> pd.Series:
    """Breiman's outlier score: how far each row is from the rest of its class.

    The raw score is n over the row's sum of squared proximities to its class. It is centred on the
    class median and divided by 1.4826 times the median absolute deviation or, where that is 0, by
    1.2533 times the mean absolute deviation.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    y : array_like of shape (n,), optional
        The class of each row. Default: one class.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series

    Examples
    --------
    >>> scores = proximum.outliers(proximum.as_proximity(model, X), y)
    >>> bool(scores.max() > 10)
    True
    """
    prox = checked_similarity(prox, "outliers")
    scores = np.empty(len(prox))
    with runtime.threads(n_jobs):
        for _, rows, form in by_class(prox, y, "An outlier score"):
            squares = row_products(form, form)[:, 0] + form.diagonal() ** 2
            raw = len(prox) / np.where(squares > 0, squares, 1)
            off = raw - np.median(raw)
            off[np.abs(off) < 1e-12 * raw] = 0  # rounding must not pass for spread
            scores[rows] = off / (1.4826 * np.median(abs(off)) or 1.2533 * abs(off).mean() or 1)
    return pd.Series(scores, prox._labels(), name="outlier_score")

"""The least typical rows of each class."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.explain.classes import by_class
from proximum.forms.form import Form
from proximum.pairs.row_products import row_products
from proximum.types import ByRow, Floats, ProximityLike

# These turn the median and the mean absolute deviation of a normal sample into its sigma.
_MEDIAN_TO_SIGMA = 1.4826
_MEAN_TO_SIGMA = 1.2533


def outliers(
    prox: ProximityLike, y: ByRow | None = None, *, n_jobs: int | None = None
) -> pd.Series:
    """Return Breiman's outlier score: how far each row is from the rest of its class.

    The raw score is n over the row's sum of squared proximities to its class. It is centred on the
    class median and divided by 1.4826 times the median absolute deviation or, where that is 0, by
    1.2533 times the mean absolute deviation.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric similarity.
    y : array_like of shape (n,), optional
        The class of each row. A Series is aligned by label. Default: one class.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series
        The score of each row, under the row labels. The least typical rows score highest.

    Raises
    ------
    ValueError
        If `y` does not hold classes, a pair within a class is undefined, or the matrix is a
        distance or is not symmetric.

    See Also
    --------
    prototypes : The most typical rows of each class.
    neighbors : The rows closest to an outlier.

    References
    ----------
    .. [1] Breiman, L. and Cutler, A. Random Forests, section "Outliers".
       https://www.stat.berkeley.edu/~breiman/RandomForests/cc_home.htm

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> scores = proximum.outliers(proximum.as_proximity(model, X), y)
    >>> bool(scores.max() > 10)
    True
    """
    prox = checked_similarity(prox, "outliers")
    scores = np.empty(len(prox))
    with runtime.threads(n_jobs):
        for _, rows, squares in by_class(_sums_of_squares, prox, y, "An outlier score"):
            scores[rows] = _standardised(len(prox) / np.where(squares > 0, squares, 1))
    return pd.Series(scores, index=prox._labels(), name="outlier_score")


def _sums_of_squares(form: Form) -> Floats:
    squares: Floats = row_products(form, form)[:, 0] / form.divisor**2 + form.diagonal() ** 2
    return squares


def _standardised(raw: Floats) -> Floats:
    """Return the deviations from the median, in units of a robust standard deviation."""
    deviations: Floats = raw - np.median(raw)
    deviations[np.abs(deviations) < 1e-12 * raw] = 0  # rounding must not pass for spread
    return deviations / robust_spread(deviations)


def robust_spread(deviations: Floats) -> float:
    """Return a robust standard deviation from deviations about the median; 1 if all are 0."""
    spread = float(_MEDIAN_TO_SIGMA * np.median(np.abs(deviations)))
    if spread == 0:
        spread = float(_MEAN_TO_SIGMA * np.abs(deviations).mean())
    return spread or 1.0

"""The rows whose label their neighbours contradict."""

import warnings

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.model_trees import require_varying_model
from proximum.core.output_scales import predictions
from proximum.core.proximity import Proximity
from proximum.core.value_types import holds_classes, holds_numbers
from proximum.explain.local_mean import (
    checked_values,
    mean_of_others,
    shares_of_others,
    weights_for,
)
from proximum.explain.outliers import robust_spread
from proximum.forms.form import Form
from proximum.runtime.refusals import Caution
from proximum.types import ByRow, Floats, ProximityLike

_HALFWAY = 3  # robust standard deviations that score 0.5


def label_issues(prox: ProximityLike, y: ByRow, *, n_jobs: int | None = None) -> pd.DataFrame:
    """How strongly the rows near each row contradict its label, and what they suggest.

    For the training outcome on the training rows it uses RF-GAP, as `local_mean` does. A model
    without bags still gets an answer, with a warning that it can miss the labels that the model
    has memorised.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Of the rows to check.
    y : array_like of shape (n,)
        Classes or numbers. Numbers are classes if they are those of the model or, where it does
        not say, if they are a few whole numbers that repeat.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        By row. ``score``, from 0 to 1, is 1 minus the local share of the row's own class. For
        numbers it is z²/(z² + 9), with z the local residual over its robust standard deviation,
        so that 0.5 means three of those. ``suggested`` is the commonest class nearby, or the
        local mean. A booster's wide leaves pull that mean to the middle, which its own
        predictions are used to undo. Both are missing for a row that is close to no other.

    Raises
    ------
    ValueError
        If `y` is on other rows, or has no values, or the model is constant.

    See Also
    --------
    local_mean : The shares and means behind the score.
    outliers : Rows that are far from their class, whatever lies near them.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> model = RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> found = proximum.label_issues(proximum.as_proximity(model, X), y)
    >>> bool(found["score"][7] > 0.9), int(found["suggested"][7])
    (True, 0)
    """
    prox = checked_similarity(prox, "label_issues", symmetric=False)
    labels = checked_values(prox, y, "y")
    with runtime.threads(n_jobs):
        require_varying_model(prox, "label_issues")
        form = weights_for(prox, labels)
        if form is None:
            caution = Caution(
                "These are the rows that the model was fitted on and it keeps no bags, so wrong "
                "labels that it has memorised can be missed.",
                "Check held-out rows too.",
                code="memorised",
            )
            warnings.warn(caution, stacklevel=2)
            form = prox._form
        if _are_classes(prox, labels):
            table = _of_classes(form, labels)
        else:
            table = _of_numbers(form, labels, _boosted_predictions(prox))
    return table.set_axis(prox._labels())


def _are_classes(prox: Proximity, labels: pd.Series) -> bool:
    if not holds_numbers(labels) or labels.nunique() <= 2:
        return True
    outputs = prox._outputs()
    if outputs is None:
        return holds_classes(labels)
    if outputs.classes is None:
        return False
    return bool(labels.dropna().isin(list(outputs.classes)).all()) or holds_classes(labels)


def _of_classes(form: Form, labels: pd.Series) -> pd.DataFrame:
    classes = pd.Categorical(labels).remove_unused_categories()
    shares = shares_of_others(form, classes, skip_own=True)
    own = np.where(classes.codes >= 0, shares[np.arange(len(shares)), classes.codes], np.nan)
    # A row keeps its own class unless another beats it by more than rounding.
    best = np.where(own >= shares.max(axis=1) - 1e-12, classes.codes, shares.argmax(axis=1))
    best[np.isnan(shares[:, 0])] = -1
    suggested = pd.Series(pd.Categorical.from_codes(best, dtype=classes.dtype))
    if labels.dtype != "category":
        suggested = suggested.astype(object).infer_objects()
    return pd.DataFrame({"score": np.clip(1 - own, 0, 1), "suggested": suggested})


def _boosted_predictions(prox: Proximity) -> Floats | None:
    """Return each row's prediction if the model is boosted and has one output."""
    outputs, ensemble = prox._outputs(), prox._ensemble
    if outputs is None or outputs.values.shape[1] > 1 or ensemble is None or ensemble.independent:
        return None
    return predictions(outputs)[:, 0]


def _of_numbers(form: Form, labels: pd.Series, predicted: Floats | None) -> pd.DataFrame:
    numbers = labels.to_numpy(np.float64, na_value=np.nan)
    means = mean_of_others(form, labels, skip_own=True)
    if predicted is not None:
        # Boosted leaves are wide, so their mean leans to the middle and every extreme value would
        # look wrong. The model's predictions, smoothed alike, show by how much.
        where_known = pd.Series(predicted).where(labels.notna())
        lean = predicted - mean_of_others(form, where_known, skip_own=True)
        if squares := np.nansum(np.square(lean[labels.notna()])):
            means += lean * np.nansum(lean * (numbers - means)) / squares
    residuals = numbers - means
    residuals[np.abs(residuals) < 1e-12 * np.nanmax(np.abs(numbers))] = 0
    known = residuals[~np.isnan(residuals)]
    z = residuals / (robust_spread(known - np.median(known)) if len(known) else 1)
    return pd.DataFrame({"score": z * z / (z * z + _HALFWAY**2), "suggested": means})

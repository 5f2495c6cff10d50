"""What the rows near each row say about a value."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked_similarity
from proximum.core.proximity import Proximity
from proximum.core.row_matching import index_of
from proximum.core.training_outcome import is_training_outcome
from proximum.core.value_types import holds_numbers
from proximum.forms.bagged import Gap
from proximum.forms.derived import Mapped
from proximum.forms.form import Form
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Array, ByRow, Floats, ProximityLike, Table


def local_mean(
    prox: ProximityLike, values: ByRow, X_new: Table | None = None, *, n_jobs: int | None = None
) -> pd.Series | pd.DataFrame:
    """For each row, or each new row, the proximity-weighted mean of the other rows' values.

    In-bag leaves have memorised the outcome that the model was fitted on. So for that outcome on
    the training rows the weights are those of RF-GAP, whatever the kind of `prox`.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Undefined pairs count for nothing.
    values : array_like of shape (n,)
        Numbers, such as errors, or categories. Rows where it is missing lend no weight.
    X_new : table, optional
        New rows, which need the model.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        The mean by row; for text and categories, a column of shares for each. It is NaN for a
        row that is close to no other.

    Raises
    ------
    ValueError
        For the training outcome on the training rows of a model without bags, such as a booster.

    See Also
    --------
    label_issues : The rows whose own value disagrees with it.
    neighbors : The rows that weigh most.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RandomForestRegressor(50, min_samples_leaf=10, random_state=0).fit(X[:300], y[:300])
    >>> errors = abs(y[300:] - model.predict(X[300:]))
    >>> proximum.local_mean(proximum.as_proximity(model, X[300:]), errors).shape
    (142,)
    """
    prox = checked_similarity(prox, "local_mean", symmetric=False)
    series = checked_values(prox, values, "values")
    with runtime.threads(n_jobs):
        if X_new is not None:
            form, index = prox._form.for_new(prox._leaves_of(X_new)), index_of(X_new)
        elif (unbiased := weights_for(prox, series)) is not None:
            form, index = unbiased, prox._labels()
        else:
            raise ValueRefusal(
                "These are the outcome and the rows that the model was fitted on. Its leaves have "
                "memorised them, and it keeps no bags to undo that.",
                "Build the proximity from held-out rows, or pass held-out rows as `X_new`.",
                code="memorised",
            )
        if holds_numbers(series):
            means = mean_of_others(form, series, skip_own=X_new is None)
            return pd.Series(means, index, name=series.name)
        classes = pd.Categorical(series).remove_unused_categories()
        shares = shares_of_others(form, classes, skip_own=X_new is None)
        return pd.DataFrame(shares, index, classes.categories)


def checked_values(prox: Proximity, values: ByRow, name: str) -> pd.Series:
    """One finite number or label for each row, in line with the proximity; some may be missing."""
    series = prox._matcher().vector(values, name)
    if series.dtype.kind in "Mmc":
        raise TypeRefusal(
            f"`{name}` must hold real numbers or categories, not {series.dtype}.", "Convert it."
        )
    if not series.count():
        raise ValueRefusal(f"`{name}` is missing in every row.", "Give at least some values.")
    if holds_numbers(series) and np.isinf(series.to_numpy(np.float64, na_value=0)).any():
        raise ValueRefusal(f"`{name}` holds an infinite value.", "Use NaN for a missing one.")
    return series


def weights_for(prox: Proximity, values: pd.Series) -> Form | None:
    """The weights to use among the rows: their own, or RF-GAP if they have memorised the values.

    It is None if they have, and the model has no bags.
    """
    if not is_training_outcome(prox, values):
        return prox._form
    if (gap := _gap(prox)) is not None:
        return gap
    return prox._form if prox._form.properties.is_out_of_bag else None


def mean_of_others(form: Form, values: pd.Series, *, skip_own: bool) -> Floats:
    """The weighted mean of some numbers for each row of the form."""
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    known, centre = ~np.isnan(numbers), np.nanmedian(numbers)  # centred, so that little cancels
    columns = np.column_stack([np.where(known, numbers - centre, 0), known])
    sums = _weighted_sums(form, columns, skip_own)
    means: Floats = centre + sums[:, 0] / _weight_or_nan(sums[:, 1], form)
    return means


def shares_of_others(form: Form, classes: pd.Categorical, *, skip_own: bool) -> Floats:
    """The weighted share of each class for each row of the form."""
    n_classes = len(classes.categories)
    runtime.require_memory(
        32 * max(form.shape) * n_classes, f"The shares of {n_classes:,} classes", "Merge rare ones"
    )
    members = np.equal.outer(classes.codes, np.arange(n_classes)).astype(np.float64)
    sums = np.maximum(_weighted_sums(form, members, skip_own), 0)
    shares: Floats = sums / _weight_or_nan(sums.sum(axis=1), form)[:, None]
    return shares


def _weighted_sums(form: Form, columns: Floats, skip_own: bool) -> Floats:
    # RF-GAP leaves whole rows undefined or none of their pairs, so it can keep its fast product.
    by_pair = form.properties.symmetric or not form.has_fast_product
    if by_pair and form.n_undefined:
        form = _UndefinedAsZero(form)
    sums = form.times(columns)
    return sums - form.diagonal()[:, None] * columns if skip_own else sums


def _weight_or_nan(weights: Floats, form: Form) -> Floats:
    """The weights, with NaN where taking out a row's own leaves nothing but rounding."""
    own = np.abs(form.diagonal()) if form.properties.symmetric else 0
    return np.where(weights > 1e-12 * own, weights, np.nan)


def _gap(prox: Proximity) -> Form | None:
    """RF-GAP on the same trees, or None without the model or its bags for exactly these rows."""
    ensemble, leaves = prox._ensemble, prox._model_leaves
    if ensemble is None or leaves is None:
        return None
    try:
        bags = ensemble.bags(leaves.codes, check_rows=True)
    except ValueRefusal:
        return None
    try:
        weights = ensemble.training_weights(leaves.codes, bags, None)
    except ValueRefusal:
        weights = bags  # without the weights of the fit, each draw counts the same
    tree_weights = prox._form.weights_of_trees()
    return Gap.build(
        leaves if prox._merges is None else prox._merges.apply(leaves),
        bags == 0,
        np.ascontiguousarray(weights),
        np.ones(leaves.n_trees) if tree_weights is None else tree_weights,
    )


class _UndefinedAsZero(Mapped):
    n_undefined = 0

    def apply(self, raw: Array) -> Floats:
        return np.nan_to_num(raw / self.source.divisor)

    def diagonal(self) -> Floats:
        return np.nan_to_num(self.source.diagonal())

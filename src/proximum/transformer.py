"""The scikit-learn face of the library."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, RandomTreesEmbedding
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from proximum import runtime
from proximum.construct.as_proximity import as_proximity
from proximum.core.persistence import with_model
from proximum.core.proximity import Proximity
from proximum.engines import ensemble_of
from proximum.engines.tables import is_frame
from proximum.forms.leaves import Leaves
from proximum.pairs.nearest import nearest
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, ByRow, Floats, Model, Table, TransformerOutput, TreeWeights

__all__ = ["ProximityTransformer"]


class ProximityTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn rows into the leaf features, kernel or neighbours graph of a tree ensemble.

    All three stand for the in-bag proximity P: the share of trees in which two rows share a leaf.

    Parameters
    ----------
    estimator : estimator, optional
        Any model that `as_proximity` takes. A clone of it is fitted; wrap a fitted one in
        `sklearn.frozen.FrozenEstimator` to use it as it is. The default is a random forest: for
        regression if y holds floats, for classification if it holds anything else, and of totally
        random trees without y.
    output : {"leaves", "kernel", "graph"}, default "leaves"
        A sparse column for each leaf, scaled so that the inner product of two rows is P; P against
        the fitted rows, dense, for ``kernel="precomputed"``; or the distance sqrt(1 - P) to the
        nearest fitted rows, sparse and nearest first, for ``metric="precomputed"``.
    n_neighbors : int, default 5
        For "graph". As in `sklearn.neighbors.KNeighborsTransformer`, each row gets one more,
        since a fitted row is its own first neighbour.
    tree_weights : array_like of shape (n_trees,) or "variance", optional
        As in `as_proximity`.
    random_state : int or numpy.random.RandomState, optional
        If given, it replaces every ``random_state`` of the clone.
    n_jobs : int, optional
        Number of threads, for the default forest too. It never changes the result.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    proximity_ : Proximity
        Of the rows given to `fit`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Only if X has column names.

    See Also
    --------
    as_proximity : The proximity of a model that is fitted already.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> kernel = proximum.ProximityTransformer(output="kernel", random_state=0)
    >>> svm = make_pipeline(kernel, SVC(kernel="precomputed")).fit(X[::2], y[::2])
    >>> bool(svm.score(X[1::2], y[1::2]) > 0.9)
    True
    """

    def __init__(
        self,
        estimator: Model = None,
        *,
        output: TransformerOutput = "leaves",
        n_neighbors: int = 5,
        tree_weights: TreeWeights = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.n_neighbors = n_neighbors
        self.tree_weights = tree_weights
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Table,
        y: Table | None = None,
        sample_weight: ByRow | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the ensemble, unless it is frozen, and keep the leaves of the rows of X.

        Parameters
        ----------
        X : table of shape (n, n_features)
            It reaches the ensemble as it is.
        y : array_like of shape (n,) or (n, n_outputs), optional
            The outcome.
        sample_weight : array_like of shape (n,), optional
            A weight for each row.
        **fit_params : dict
            Passed to the ensemble's ``fit``, as are `y` and `sample_weight`.

        Returns
        -------
        ProximityTransformer
            Itself, fitted.

        See Also
        --------
        ProximityTransformer.transform : Give the output for any rows.

        Examples
        --------
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> proximum.ProximityTransformer(random_state=0).fit(X, y).proximity_.shape
        (150, 150)
        """
        self._check(X, reset=True)
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        with runtime.threads(self.n_jobs):
            model = _default_forest(y) if self.estimator is None else clone(self.estimator)
            is_frozen = isinstance(model, FrozenEstimator)
            if not is_frozen:
                _seed(model, self.random_state)
                model.fit(X, y, **fit_params)
            # A model that was fitted just now has seen the columns in this order.
            self.proximity_ = as_proximity(
                model, X, tree_weights=self.tree_weights, check_rows=is_frozen
            )
        self.estimator_ = model
        return self

    def transform(self, X: Table) -> sparse.csr_array | Array:
        """Return the `output` for the rows of X.

        Parameters
        ----------
        X : table of shape (m, n_features)
            The rows, as the ensemble takes them.

        Returns
        -------
        scipy.sparse.csr_array or ndarray
            Of shape (m, n_leaves) for "leaves", and otherwise (m, n_fitted_rows).

        Raises
        ------
        MemoryError
            If the output would pass the memory budget.

        See Also
        --------
        Proximity.cross : The same kernel as a sparse array.

        Examples
        --------
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> kernel = proximum.ProximityTransformer(output="kernel", random_state=0).fit(X, y)
        >>> kernel.transform(X[:2]).shape
        (2, 150)
        """
        check_is_fitted(self, "proximity_")
        self._check(X, reset=False)
        with runtime.threads(self.n_jobs):
            leaves = self.proximity_._leaves_of(X)
            if self.output == "leaves":
                return _features(self.proximity_, leaves)
            if self.output == "kernel":
                return _kernel(self.proximity_, leaves)
            return _graph(self.proximity_, leaves, self.n_neighbors)

    def _check(self, X: Any, *, reset: bool) -> None:
        """Refuse bad options, and an X whose columns are not those of `fit`."""
        runtime.check_choice(self.output, "output", TransformerOutput)
        runtime.check_count(self.n_neighbors, "n_neighbors")
        # Only the shape and the names: which values are allowed is for the ensemble to say.
        anything = {"dtype": None, "accept_sparse": True, "ensure_all_finite": False}
        validate_data(self, X, reset=reset, skip_check_array=is_frame(X), **anything)

    @property
    def _n_features_out(self) -> int:
        if self.output == "leaves":
            return int(_fitted_leaves(self.proximity_).n_leaves.sum())
        return len(self.proximity_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Hand the model back to the proximity, which is pickled without it."""
        super().__setstate__(state)
        if "proximity_" in state and self.proximity_._ensemble is None:
            attached = with_model(self.proximity_, ensemble_of(self.estimator_))
            if attached is None:
                raise ValueRefusal(
                    "The model of this ProximityTransformer was refitted after the transformer.",
                    "Fit the transformer again before you pickle it.",
                )
            self.proximity_ = attached

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        model = RandomForestRegressor() if self.estimator is None else self.estimator
        with suppress(AttributeError):  # a model from outside scikit-learn may have no tags
            accepted = get_tags(model).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = accepted.allow_nan, accepted.sparse
        return tags


def _default_forest(y: Any) -> Any:
    """Return the unfitted forest that suits the outcome."""
    if y is None:
        return RandomTreesEmbedding(n_jobs=runtime.n_threads())
    # By type and not by value, or an outcome that is rounded would become hundreds of classes.
    forest = RandomForestRegressor if np.asarray(y).dtype.kind == "f" else RandomForestClassifier
    return forest(n_jobs=runtime.n_threads())


def _seed(model: Any, random_state: Any) -> None:
    """Replace every seed of the model, if one is given."""
    if random_state is not None:
        names = [name for name in model.get_params() if name.split("__")[-1] == "random_state"]
        model.set_params(**dict.fromkeys(names, random_state))


def _fitted_leaves(prox: Proximity) -> Leaves:
    leaves = prox._form.held_leaves()
    assert leaves is not None
    return leaves


def _features(prox: Proximity, leaves: Leaves) -> sparse.csr_array:
    """Return a column for each leaf, scaled so that inner products are proximities."""
    runtime.require_memory(20 * leaves.codes.size, "The matrix of leaves", "Transform fewer rows")
    ends = np.cumsum(leaves.n_leaves)
    columns = np.add(leaves.codes.T, ends - leaves.n_leaves, order="C", dtype=np.int64)
    shares = prox._form.weights_of_trees()
    assert shares is not None
    values = np.tile(np.sqrt(shares), (leaves.n_rows, 1))
    return _even_rows(values, columns, int(ends[-1]))


def _kernel(prox: Proximity, leaves: Leaves) -> Array:
    """Return the proximity of these rows to the fitted ones."""
    runtime.require_memory(
        8 * leaves.n_rows * len(prox),
        f"The kernel of {leaves.n_rows:,} by {len(prox):,} rows",
        "Use output='leaves' with a linear model, which has the same kernel",
    )
    return prox._form.for_new(leaves).to_numpy()


def _graph(prox: Proximity, leaves: Leaves, n_neighbors: int) -> sparse.csr_array:
    """Return the distances to the nearest fitted rows, nearest first."""
    # Many rows can tie at distance 0, and a fitted row must not lose its own place to them.
    are_fitted_rows = np.array_equal(leaves.codes, _fitted_leaves(prox).codes)
    if are_fitted_rows:
        found = nearest(prox._form, n_neighbors, skip_own=True)
    else:
        found = nearest(prox._form.for_new(leaves), n_neighbors + 1, skip_own=False)
    columns = found.columns.reshape(leaves.n_rows, -1)
    values = found.values.reshape(leaves.n_rows, -1)
    if are_fitted_rows:
        columns = np.column_stack([np.arange(len(prox)), columns])
        values = np.column_stack([np.ones(len(prox)), values])
    return _even_rows(np.sqrt(1 - values), columns, len(prox))


def _even_rows(values: Floats, columns: Array, n_columns: int) -> sparse.csr_array:
    """Return a CSR array that keeps the zeros and the order of each row."""
    index = sparse.get_index_dtype(maxval=max(values.size, n_columns))  # SVC takes only 32 bits
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=index)
    arrays = values.ravel(), columns.ravel().astype(index), starts
    return sparse.csr_array(arrays, shape=(len(values), n_columns))

"""Classical multidimensional scaling."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, counted
from proximum.core.proximity import Proximity, require_dense
from proximum.forms.form import Form
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.geometry.lanczos import basis_size, largest_eigenpairs
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, ProximityLike, Table, Transform

_FEW_ROWS = 256  # up to here the dense solver is as fast, and compiles nothing more
_AXES_SHOWN = 8  # in the repr


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Described):
    """Points whose distances best match those of a proximity.

    `embedding` returns it. It converts to an array of its coordinates.

    Attributes
    ----------
    coordinates : ndarray of shape (n, k)
        The place of each row. An axis without a positive eigenvalue is all 0.
    eigenvalues : ndarray of shape (k,)
        The variation along each axis, the largest first.
    explained : ndarray of shape (k,)
        Each axis's share of the total variation. Unless `euclidean`, the sum can pass 1.
    euclidean : bool or None
        True if the distances are known to be Euclidean; None if not known.
    index : pandas.Index or None
        The row labels; None if the proximity has none.

    See Also
    --------
    embedding : Make one.
    plot : Draw its first two axes.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> points = proximum.embedding(proximum.as_proximity(model, X), k=3)
    >>> points.coordinates.shape, points.euclidean
    ((150, 3), True)
    """

    coordinates: Floats
    eigenvalues: Floats
    explained: Floats
    euclidean: bool | None
    index: pd.Index | None
    _prox: Proximity
    _similarity: Form
    _row_means: Floats

    def transform(self, X_new: Table, *, n_jobs: int | None = None) -> Floats:
        """Return the coordinates of new rows on these axes, which do not move.

        Parameters
        ----------
        X_new : table of shape (m, n_features)
            New rows, as the model takes them.
        n_jobs : int, optional
            Number of threads. It never changes the result.

        Returns
        -------
        ndarray of shape (m, k)
            The place of each new row.

        Raises
        ------
        ValueError
            If the proximity does not hold its model, or a pair with a new row is undefined.

        See Also
        --------
        neighbors : The known rows that are closest to new ones.

        References
        ----------
        .. [1] Gower, J. C. (1968). Adding a point to vector diagrams in multivariate analysis.
           Biometrika, 55(3), 582-585.

        Examples
        --------
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = RandomForestClassifier(random_state=0).fit(X, y)
        >>> points = proximum.embedding(proximum.as_proximity(model, X))
        >>> points.transform([[5.0, 3.0, 1.5, 0.3]]).shape
        (1, 2)
        """
        with runtime.threads(n_jobs):
            new = self._similarity.for_new(self._prox._leaves_of(X_new))
            if new.n_undefined:
                raise ValueRefusal("Some known rows are never out of bag.", "Grow more trees.")
            # Gower's formula for an added point. The axes sum to 0, so its own terms drop out.
            axes = self.coordinates / np.where(self.eigenvalues > 0, 2 * self.eigenvalues, 1)
            return new.times(axes) - self._row_means @ axes

    def to_frame(self) -> pd.DataFrame:
        """Return the coordinates under the row labels.

        Returns
        -------
        pandas.DataFrame
            With the columns ``axis_1``, ``axis_2`` and so on.

        See Also
        --------
        Embedding.transform : The coordinates of new rows.

        Examples
        --------
        >>> import proximum
        >>> proximum.embedding([[1, 0.75], [0.75, 1]], k=1).to_frame()
           axis_1
        0    0.25
        1   -0.25
        """
        columns = [f"axis_{axis + 1}" for axis in range(len(self.eigenvalues))]
        return pd.DataFrame(
            self.coordinates, index=self._prox._labels(), columns=columns, copy=True
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.coordinates, dtype, copy=copy is not False)

    def _describe(self) -> Description:
        n, k = self.coordinates.shape
        eigenvalues = [f"{value:.4g}" for value in self.eigenvalues[:_AXES_SHOWN]]
        explained = [f"{share:.1%}" for share in self.explained[:_AXES_SHOWN]]
        if k > _AXES_SHOWN:
            eigenvalues.append("...")
            explained.append("...")
        facts = {"eigenvalues": ", ".join(eigenvalues), "explained": ", ".join(explained)}
        note = "The distances may not be Euclidean, so the explained shares can sum to over 100%."
        title = f"Embedding of {counted(n, 'row')} in {counted(k, 'dimension')}"
        return Description(title, facts, notes=[] if self.euclidean else [note])


def embedding(
    prox: ProximityLike, *, k: int = 2, transform: Transform = "sqrt", n_jobs: int | None = None
) -> Embedding:
    """Place the rows in k dimensions by classical scaling, exactly at any size.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric proximity, or a distance from `from_dissimilarity`.
    k : int, default 2
        Number of axes, below n.
    transform : {"sqrt", "linear"}, default "sqrt"
        The distance, as in `as_dissimilarity`. "linear" takes time quadratic in the rows.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Embedding
        With ``coordinates``, ``eigenvalues`` and ``explained``, and ``transform`` for new rows.

    Raises
    ------
    ValueError
        If `k` is not below n, or the matrix is constant, is not symmetric, has an undefined pair
        or gives a negative squared distance.
    MemoryError
        If so many axes would pass the memory budget.

    See Also
    --------
    plot : Draw the first two axes.
    protest : Test whether two embeddings agree.
    double_centre : The matrix whose eigenvectors are the axes.

    References
    ----------
    .. [1] Gower, J. C. (1966). Some distance properties of latent root and vector methods used in
       multivariate analysis. Biometrika, 53(3-4), 325-338.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> points = proximum.embedding(proximum.as_proximity(model, X))
    >>> points.explained.round(1)
    array([0.4, 0.3])
    >>> bool(abs(points.transform(X) - points.coordinates).max() < 1e-9)
    True
    """
    prox = checked(prox)
    n = len(prox)
    k = runtime.check_count(k, "k")
    if k >= n:
        raise ValueRefusal(f"`k` is {k}, but it must be below the number of rows, {n}.")
    with runtime.threads(n_jobs):
        similarity = gower.similarity(prox, transform, "An embedding")
        if n <= max(_FEW_ROWS, basis_size(k) + 2 * k):
            axes = _dense_axes(similarity, k)
        else:
            axes = _lanczos_axes(similarity, k)

    eigenvalues = axes.eigenvalues[::-1].copy()
    eigenvalues[np.abs(eigenvalues) < 1e-12 * eigenvalues[0]] = 0
    return Embedding(
        coordinates=_coordinates(eigenvalues, axes.eigenvectors[:, ::-1]),
        eigenvalues=eigenvalues,
        explained=eigenvalues / axes.total_variation,
        euclidean=True if similarity.properties.is_kernel else None,
        index=prox.index,
        _prox=prox,
        _similarity=similarity,
        _row_means=axes.row_means,
    )


class _Axes(NamedTuple):
    """The k leading eigenpairs of a Gower matrix, in ascending order, and its by-products."""

    eigenvalues: Floats
    eigenvectors: Floats  # as columns
    row_means: Floats  # of the similarity
    total_variation: float


def _coordinates(eigenvalues: Floats, eigenvectors: Floats) -> Floats:
    """Return the eigenvectors at the length of their axes, with signs that no solver sways."""
    # Point each axis at its farthest row; the first one, if several are as far up to rounding.
    sizes = np.abs(eigenvectors)
    farthest = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    signs = np.sign(eigenvectors[farthest, range(len(eigenvalues))])
    lengths = np.sqrt(np.maximum(eigenvalues, 0))
    return np.ascontiguousarray(eigenvectors * (signs * lengths))


def _dense_axes(form: Form, k: int) -> _Axes:
    """Return the leading axes from all the eigenpairs of the dense matrix."""
    n = form.shape[0]
    if n > _FEW_ROWS:
        require_dense(n, 5, f"An embedding in {counted(k, 'dimension')}")
    matrix = form.to_numpy()
    means = matrix.mean(axis=1)
    total = gower.total_variation(form, means, "An embedding")
    with runtime.serial_blas():
        values, vectors = runtime.interruptible(lambda: np.linalg.eigh(gower.centred(matrix)))
    return _Axes(values[-k:], vectors[:, -k:], row_means=means, total_variation=total)


def _lanczos_axes(form: Form, k: int) -> _Axes:
    """Return the leading axes from products with the matrix, which is never built."""
    n = form.shape[0]
    if k > 10:  # a smaller basis is not worth the look-up of the budget
        job = f"An embedding in {counted(k, 'dimension')}"
        runtime.require_memory(12 * n * basis_size(k), job, "Lower `k`")
    form = ready_for_products(form)
    means = gower.row_means(form)
    total = gower.total_variation(form, means, "An embedding")

    with runtime.steps("Embedding", expected=20) as step, runtime.serial_blas():

        def times(rows: Floats) -> Floats:
            """Return the Gower matrix times vectors, which the solver holds as rows."""
            centred_columns = np.subtract(rows.T, rows.mean(axis=1), order="C")
            products = gower.times(form, centred_columns, order="F")
            step()
            return products.T

        values, vectors = largest_eigenpairs(times, n, k)
    return _Axes(values, vectors.T, row_means=means, total_variation=total)

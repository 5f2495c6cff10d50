"""The rows as points in a few dimensions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, counted
from proximum.core.proximity import Proximity
from proximum.geometry import gower
from proximum.geometry.classical_scaling import Scaling, classical_scaling
from proximum.geometry.neighbor_map import MOST_DIMENSIONS, NeighborMap, neighbor_map
from proximum.runtime.refusals import ValueRefusal
from proximum.types import EmbeddingMethod, Floats, ProximityLike, Seed, Table, Transform

_AXES_SHOWN = 8  # in the repr
TOO_LITTLE_EXPLAINED = 0.05  # axes that hold less of the variation show a few odd rows at best


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Described):
    """Points that stand for the rows of a proximity.

    `embedding` returns it. It converts to an array of its coordinates.

    Attributes
    ----------
    coordinates : ndarray of shape (n, k)
        The place of each row. An axis without a positive eigenvalue is all 0.
    eigenvalues : ndarray of shape (k,) or None
        The variation along each axis, the largest first. None for method="tsne".
    explained : ndarray of shape (k,) or None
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
    eigenvalues: Floats | None
    explained: Floats | None
    euclidean: bool | None
    index: pd.Index | None
    _prox: Proximity
    _layout: Scaling | NeighborMap

    def transform(self, X_new: Table, *, n_jobs: int | None = None) -> Floats:
        """Return the coordinates of new rows on these axes, which do not move.

        On a neighbour map, a new row goes to the weighted median of its nearest known rows.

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
            return self._layout.place(self._prox, X_new)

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
        columns = [f"axis_{axis + 1}" for axis in range(self.coordinates.shape[1])]
        return pd.DataFrame(
            self.coordinates, index=self._prox._labels(), columns=columns, copy=True
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.coordinates, dtype, copy=copy is not False)

    def _describe(self) -> Description:
        n, k = self.coordinates.shape
        size = f"{counted(n, 'row')} in {counted(k, 'dimension')}"
        if self.eigenvalues is None or self.explained is None:
            note = "Rows that lie together are alike. Sizes of clusters and gaps mean little."
            return Description(f"Neighbour map of {size}", {"method": "t-SNE"}, [note])
        eigenvalues = [f"{value:.4g}" for value in self.eigenvalues[:_AXES_SHOWN]]
        explained = [f"{share:.1%}" for share in self.explained[:_AXES_SHOWN]]
        if k > _AXES_SHOWN:
            eigenvalues.append("...")
            explained.append("...")
        facts = {"eigenvalues": ", ".join(eigenvalues), "explained": ", ".join(explained)}
        notes = []
        if not self.euclidean:
            notes.append(
                "The distances may not be Euclidean, so the explained shares can sum to over 100%."
            )
        if self.explained.sum() < TOO_LITTLE_EXPLAINED:
            notes.append("These axes hold very little. For a picture, use method='tsne'.")
        return Description(f"Embedding of {size}", facts, notes)


def embedding(
    prox: ProximityLike,
    *,
    k: int = 2,
    transform: Transform = "sqrt",
    method: EmbeddingMethod = "classical",
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Embedding:
    """Return the rows as points in k dimensions: on their main axes, or among their neighbours.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A symmetric proximity, or a distance from `from_dissimilarity`.
    k : int, default 2
        Number of axes, below n.
    transform : {"sqrt", "linear"}, default "sqrt"
        The distance, as in `as_dissimilarity`. "linear" takes time quadratic in the rows.
    method : {"classical", "tsne"}, default "classical"
        Classical scaling is exact at any size, and keeps the large distances. In a deep forest
        those are all alike, and it shows little. t-SNE on the exact neighbours keeps the small
        ones, in up to 3 dimensions.
    rng : int or numpy.random.Generator, optional
        For "tsne", the source of a small jitter of the start. Pass a seed to repeat a result.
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
    .. [2] van der Maaten, L. and Hinton, G. (2008). Visualizing data using t-SNE. Journal of
       Machine Learning Research, 9, 2579-2605.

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
    runtime.check_choice(method, "method", EmbeddingMethod)
    if k >= n:
        raise ValueRefusal(f"`k` is {k}, but it must be below the number of rows, {n}.")
    with runtime.threads(n_jobs):
        if method == "tsne":
            return _by_neighbors(prox, k, transform, np.random.default_rng(rng))
        scaling = classical_scaling(gower.similarity(prox, transform, "An embedding"), k)
    return Embedding(
        coordinates=scaling.coordinates,
        eigenvalues=scaling.eigenvalues,
        explained=scaling.eigenvalues / scaling.total_variation,
        euclidean=True if scaling.similarity.properties.is_kernel else None,
        index=prox.index,
        _prox=prox,
        _layout=scaling,
    )


def _by_neighbors(
    prox: Proximity, k: int, transform: Transform, rng: np.random.Generator
) -> Embedding:
    """Return the embedding that keeps neighbours together."""
    if k > MOST_DIMENSIONS:
        raise ValueRefusal(
            f"`k` is {k}, but method='tsne' gives at most {MOST_DIMENSIONS} dimensions.",
            "Lower `k`, or use method='classical'.",
        )
    layout = neighbor_map(prox, k, transform, rng)
    return Embedding(
        coordinates=layout.coordinates,
        eigenvalues=None,
        explained=None,
        euclidean=None,
        index=prox.index,
        _prox=prox,
        _layout=layout,
    )

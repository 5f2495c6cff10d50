"""Classical multidimensional scaling."""

from dataclasses import dataclass
from typing import Any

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
from proximum.types import Floats

_FEW_ROWS = 256  # up to here the dense solver is as fast, and compiles nothing more


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Described):
    """Points whose distances best match those of a proximity. It converts to an array.

    Attributes
    ----------
    coordinates : ndarray of shape (n, k)
        An axis without a positive eigenvalue is all 0.
    eigenvalues : ndarray of shape (k,)
    explained : ndarray of shape (k,)
        Each axis's share of the total variation. Unless `euclidean`, the sum can pass 1.
    euclidean : bool or None
        True if the distances are known to be Euclidean; None if not known.
    index : pandas.Index or None
    """

    coordinates: Floats
    eigenvalues: Floats
    explained: Floats
    euclidean: bool | None
    index: pd.Index | None
    _prox: Proximity
    _similarity: Form
    _row_means: Floats

    def transform(self, X_new: Any, *, n_jobs: int | None = None) -> Floats:
        """The coordinates of new rows on these axes, which do not move. It needs the model."""
        with runtime.threads(n_jobs):
            new = self._similarity.for_new(self._prox._leaves_of(X_new))
            if new.n_undefined:
                raise ValueError("Some known rows are never out of bag. Grow more trees.")
            # Gower's formula for an added point. The axes sum to 0, so its own terms drop out.
            axes = self.coordinates / np.where(self.eigenvalues > 0, 2 * self.eigenvalues, 1)
            return new.times(axes) - self._row_means @ axes

    def to_frame(self) -> pd.DataFrame:
        """The coordinates under the row labels, in the columns ``axis_1``, ``axis_2``, ..."""
        columns = [f"axis_{axis + 1}" for axis in range(len(self.eigenvalues))]
        return pd.DataFrame(self.coordinates, self._prox._labels(), columns, copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.coordinates, dtype, copy=copy is not False)

    def _describe(self) -> Description:
        n, k = self.coordinates.shape
        shown, more = slice(8), ", ..." * (k > 8)
        facts = {
            "eigenvalues": ", ".join(f"{value:.4g}" for value in self.eigenvalues[shown]) + more,
            "explained": ", ".join(f"{share:.1%}" for share in self.explained[shown]) + more,
        }
        note = "The distances may not be Euclidean, so the explained shares can sum to over 100%."
        title = f"Embedding of {counted(n, 'row')} in {counted(k, 'dimension')}"
        return Description(title, facts, [] if self.euclidean else [note])


def embedding(
    prox: Any, *, k: int = 2, transform: str = "sqrt", n_jobs: int | None = None
) -> Embedding:
    """Place the rows in k dimensions by classical scaling, exactly at any size.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    k : int, default 2
        Number of axes, below n.
    transform : {"sqrt", "linear"}, default "sqrt"
        The distance, as in `as_dissimilarity`. "linear" takes time quadratic in the rows.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Embedding

    Examples
    --------
    >>> points = proximum.embedding(proximum.as_proximity(model, X))
    >>> points.explained.round(1)
    array([0.4, 0.3])
    >>> np.allclose(points.transform(X[:5]), points.coordinates[:5])
    True
    """
    prox = checked(prox)
    n, k = len(prox), runtime.check_count(k, "k")
    if k >= n:
        raise ValueError(f"`k` is {k}, but it must be below the number of rows, {n}.")
    with runtime.threads(n_jobs):
        similarity = gower.similarity(prox, transform, "An embedding")
        solve = _dense_axes if n <= max(_FEW_ROWS, basis_size(k) + 2 * k) else _lanczos_axes
        values, vectors, means, trace = solve(similarity, k)

    values, vectors = values[::-1].copy(), vectors[:, ::-1]
    values[np.abs(values) < 1e-12 * values[0]] = 0
    # Point each axis at its farthest row; the first one, if several are as far up to rounding.
    sizes = np.abs(vectors)
    farthest = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    lengths = np.sign(vectors[farthest, range(k)]) * np.sqrt(np.maximum(values, 0))
    coordinates = np.ascontiguousarray(vectors * lengths)
    euclidean = similarity.properties.is_kernel or None
    return Embedding(
        coordinates, values, values / trace, euclidean, prox.index, prox, similarity, means
    )


def _dense_axes(form: Form, k: int) -> tuple[Floats, Floats, Floats, float]:
    n = form.shape[0]
    if n > _FEW_ROWS:
        require_dense(n, 5, f"An embedding in {k:,} dimensions")
    matrix = form.to_numpy()
    means = matrix.mean(axis=1)
    trace = gower.total_variation(form, means, "An embedding")
    with runtime.serial_blas():
        values, vectors = runtime.interruptible(lambda: np.linalg.eigh(gower.centred(matrix)))
    return values[-k:], vectors[:, -k:], means, trace


def _lanczos_axes(form: Form, k: int) -> tuple[Floats, Floats, Floats, float]:
    n = form.shape[0]
    if k > 10:
        runtime.require_memory(
            12 * n * basis_size(k), f"An embedding in {k:,} dimensions", "Lower `k`"
        )
    form = ready_for_products(form)
    means = gower.row_means(form)
    trace = gower.total_variation(form, means, "An embedding")

    with runtime.steps("Embedding", expected=20) as step, runtime.serial_blas():

        def gower_times(rows: Floats) -> Floats:
            columns = np.subtract(rows.T, rows.mean(axis=1), order="C")
            products = np.ascontiguousarray(form.times(columns).T)
            products -= products.mean(axis=1, keepdims=True)
            step()
            return products

        values, vectors = largest_eigenpairs(gower_times, n, k)
    return values / 2, vectors.T, means, trace

"""Classical multidimensional scaling: the leading eigenvectors of a Gower matrix."""

from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.core.display import counted
from proximum.core.proximity import Proximity, require_dense
from proximum.forms.form import Form
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.geometry.lanczos import basis_size, largest_eigenpairs
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Table


class Scaling(NamedTuple):
    """The rows of a similarity on its k leading axes."""

    coordinates: Floats
    eigenvalues: Floats
    total_variation: float
    similarity: Form
    row_means: Floats

    def place(self, prox: Proximity, X_new: Table) -> Floats:
        """Return the coordinates of new rows, by Gower's formula for an added point."""
        new = self.similarity.for_new(prox._leaves_of(X_new))
        if new.n_undefined:
            raise ValueRefusal("Some known rows are never out of bag.", "Grow more trees.")
        # The axes sum to 0, so the new point's own terms drop out.
        axes = self.coordinates / np.where(self.eigenvalues > 0, 2 * self.eigenvalues, 1)
        return new.times(axes) - self.row_means @ axes


def classical_scaling(similarity: Form, k: int) -> Scaling:
    """Return the k leading axes, the largest first."""
    is_small = similarity.shape[0] <= max(costs.FEW_ROWS, basis_size(k) + 2 * k)
    if costs.choose("the dense eigensolver", is_small):
        axes = _dense_axes(similarity, k)
    else:
        axes = _lanczos_axes(similarity, k)
    eigenvalues = axes.eigenvalues[::-1].copy()
    eigenvalues[np.abs(eigenvalues) < 1e-12 * eigenvalues[0]] = 0
    coordinates = _coordinates(eigenvalues, axes.eigenvectors[:, ::-1])
    return Scaling(coordinates, eigenvalues, axes.total_variation, similarity, axes.row_means)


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
    if n > costs.FEW_ROWS:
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

"""The Nyström form."""

from dataclasses import replace
from typing import Any

import numpy as np

from proximum import runtime
from proximum.forms.derived import Derived
from proximum.forms.form import Form, require_shape, set_diagonal
from proximum.forms.leaves import Leaves
from proximum.forms.properties import Properties
from proximum.forms.repeated import with_repeats
from proximum.types import Array, Floats, Rows


class LowRank(Form):
    """left @ right', where a row's factor is its proximities to `landmarks` times `projection`."""

    n_undefined = 0
    has_fast_product = True

    def __init__(
        self,
        left: Floats,
        right: Floats,
        source_diagonal: Floats,
        landmarks: Form | None,
        projection: Floats | None,
        properties: Properties,
    ) -> None:
        self.left, self.right, self.source_diagonal = left, right, source_diagonal
        self.landmarks, self.projection = landmarks, projection
        self.shape = len(left), len(right)
        self.properties = properties

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        with runtime.serial_blas():
            return self.left[rows] @ self.right[first:].T

    def diagonal(self) -> Floats:
        squares: Floats = np.einsum("ij,ij->i", self.left, self.left)
        return squares

    def subset(self, rows: Rows) -> Form:
        # The exact diagonal also belongs between a row and its copy.
        if repeated := with_repeats(self, rows):
            return repeated
        factor = self.left[rows]
        return LowRank(
            factor,
            factor,
            self.source_diagonal[rows],
            self.landmarks,
            self.projection,
            self.properties,
        )

    def times(self, V: Floats) -> Floats:
        with runtime.serial_blas():
            return self.left @ (self.right.T @ V)

    def quadratic_cost(self) -> float:
        return self.left.size

    def to_numpy(self, dtype: Any = np.float64) -> Array:
        # One call, because blocks of a product need not round alike in the two triangles.
        left = self.left.astype(dtype, copy=False)
        right = left if self.properties.symmetric else self.right.astype(dtype, copy=False)
        matrix: Array = runtime.interruptible(lambda: left @ right.T)
        return matrix

    def factor(self) -> Floats:
        return self.left

    def with_source_diagonal(self) -> Form:
        return _WithSourceDiagonal(self)

    def for_new(self, leaves: Leaves) -> Form:
        if self.landmarks is None or self.projection is None:
            return super().for_new(leaves)
        new = self.landmarks.for_new(leaves)
        properties = replace(self.properties, symmetric=False, is_kernel=False)
        factor = new.times(self.projection)
        return LowRank(factor, self.right, new.diagonal(), None, None, properties)

    def verify(self) -> None:
        n, rank = self.left.shape
        require_shape(self.right, (n, rank), "the factors")
        require_shape(self.source_diagonal, (n,), "the entries of the diagonal")
        if self.landmarks is not None:
            require_shape(self.projection, (self.landmarks.shape[1], rank), "the landmarks")


class _WithSourceDiagonal(Derived):
    """A low-rank form with the diagonal of the matrix that it approximates.

    New rows have no cell on the diagonal, so there only `diagonal` differs from the source.
    """

    source: LowRank
    has_fast_product = True

    def __init__(self, source: LowRank) -> None:
        self.shortfall = source.source_diagonal - source.diagonal()
        # A kernel stays one if its diagonal only rises.
        only_rises = bool(self.shortfall.min() >= -1e-8 * source.source_diagonal.max())
        is_kernel = source.properties.is_kernel and only_rises
        super().__init__(source, replace(source.properties, is_kernel=is_kernel))

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        out = self.source.raw(rows, first)
        if self.properties.symmetric:
            set_diagonal(out, rows, first, self.diagonal()[rows])
        return out

    def diagonal(self) -> Floats:
        return self.source.source_diagonal

    def subset(self, rows: Rows) -> Form:
        return self.source.subset(rows).with_source_diagonal()

    def times(self, V: Floats) -> Floats:
        product = self.source.times(V)
        if self.properties.symmetric:
            product += self.shortfall[:, None] * V
        return product

    def quadratic_cost(self) -> float:
        return self.source.quadratic_cost()

    def for_new(self, leaves: Leaves) -> Form:
        return self.source.for_new(leaves).with_source_diagonal()

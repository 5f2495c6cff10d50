"""A subset that repeats rows, of a form that treats its diagonal apart."""

import numpy as np
from scipy.sparse import csr_array

from proximum.forms.block import Block
from proximum.forms.form import Form, lazy, require_sound
from proximum.forms.leaves import Leaves
from proximum.types import Array, Floats, Rows


class Repeated(Form):
    """The rows and columns of `source` at `places`, so that a row is to its copy as to itself.

    If `source` sets new rows against the known ones, only the columns are repeated.
    """

    def __init__(self, source: Form, places: Rows) -> None:
        self.source, self.places, self.properties = source, places, source.properties
        self.dtype, self.divisor = source.dtype, source.divisor
        self.row_places = places if source.properties.symmetric else np.arange(source.shape[0])
        self.shape = len(self.row_places), len(places)

    def raw(self, rows: Rows, first: int = 0) -> Array:
        return self.source.raw(self.row_places[rows]).take(self.places[first:], axis=1)

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        distinct = self.source.whole_rows(self.row_places[rows]).to_scipy(self.source.shape[1])
        return Block.from_scipy(distinct @ self._copies).from_floors(floors)

    def sparse_cost(self) -> float:
        return self.source.sparse_cost() * self.shape[1] / self.source.shape[1]

    def prepare(self) -> None:
        self.source.prepare()

    def diagonal(self) -> Floats:
        return self.source.diagonal()[self.row_places]

    def subset(self, rows: Rows) -> Form:
        return self.source.subset(self.places[rows])

    def times(self, V: Floats) -> Floats:
        return self.source.times(np.ascontiguousarray(self._copies @ V))[self.row_places]

    def quadratic_cost(self) -> float:
        return self.source.quadratic_cost()

    @property
    def has_fast_product(self) -> bool:
        return self.source.has_fast_product

    def weights_of_trees(self) -> Floats | None:
        return self.source.weights_of_trees()

    def on_leaves(self, leaves: Leaves) -> Form | None:
        _, first_copies = np.unique(self.places, return_index=True)
        source = self.source.on_leaves(leaves.of_rows(first_copies))
        return None if source is None else Repeated(source, self.places)

    def factor(self) -> Floats | None:
        factor = self.source.factor()
        return None if factor is None else factor[self.row_places]

    def with_source_diagonal(self) -> Form:
        restored = self.source.with_source_diagonal()
        return self if restored is self.source else Repeated(restored, self.places)

    def for_new(self, leaves: Leaves) -> Form:
        return Repeated(self.source.for_new(leaves), self.places)

    def verify(self) -> None:
        every_row = np.arange(self.source.shape[1])
        require_sound(np.array_equal(np.unique(self.places), every_row), "the repeated rows")

    @lazy
    def n_undefined(self) -> int:
        return self.count_undefined() if self.source.n_undefined else 0

    @lazy
    def _copies(self) -> csr_array:
        """Distinct rows by all rows, with 1 where the second is a copy of the first."""
        n = len(self.places)
        return csr_array((np.ones(n, self.dtype), (self.places, np.arange(n))))


def with_repeats(form: Form, rows: Rows) -> Repeated | None:
    """Return the subset of `form` if `rows` holds a row twice, and else None."""
    distinct, places = np.unique(rows, return_inverse=True)
    return Repeated(form.subset(distinct), places) if len(distinct) < len(rows) else None

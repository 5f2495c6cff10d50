"""Forms that hold the entries themselves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.forms.block import Block, Pile
from proximum.forms.form import Form, positions, require_shape
from proximum.forms.properties import Properties
from proximum.types import Array, Floats, Ints, Rows

_SMALLER = "Raise the threshold with sparsify(), or take a subset() of the rows"


class Dense(Form):
    """A symmetric matrix with every entry stored."""

    has_fast_product = True

    def __init__(self, matrix: Floats, properties: Properties) -> None:
        self.matrix, self.properties = matrix, properties
        self.shape = len(matrix), len(matrix)

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        return self.matrix[rows, first:]

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def subset(self, rows: Rows) -> "Dense":
        return Dense(self.matrix[np.ix_(rows, rows)], self.properties)

    def verify(self) -> None:
        require_shape(self.matrix, self.shape, "the entries")

    def quadratic_cost(self) -> float:
        return self.matrix.size / 2

    def times(self, V: Floats) -> Floats:
        out = np.empty((len(self.matrix), V.shape[1]))
        with runtime.serial_blas():
            return runtime.fill_here(_dense_times, (self, V), self.spans(), out, "Multiplying")


class Sparse(Form):
    """The entries that are not zero, undefined ones included."""

    has_fast_product = True

    def __init__(
        self,
        indptr: Ints,
        indices: NDArray[np.uint32],
        data: Array,
        divisor: float,
        properties: Properties,
    ) -> None:
        self.indptr, self.indices, self.data = indptr, indices, data
        self.divisor, self.properties = divisor, properties
        self.shape, self.dtype = (len(indptr) - 1, len(indptr) - 1), data.dtype

    @property
    def n_stored(self) -> int:  # type: ignore[override]
        return len(self.data)

    @classmethod
    def build(cls, source: Form, threshold: float | None = None) -> "Sparse":
        """Return a copy of the source: whole, or without the entries at or below the threshold."""
        if threshold is None or (threshold == 0 and not _has_negative_entry(source)):
            return cls(*collect(source), source.divisor, source.properties)
        block = collect(source, threshold)
        properties = replace(
            source.properties,
            is_kernel=False,
            is_nonnegative=has_no_negative(block.data),
            is_thinned=True,
            tree_share=None,
        )
        return cls(*block, source.divisor, properties)

    def raw(self, rows: Rows, first: int = 0) -> Array:
        dense: Array = self._rows(rows).to_scipy(self.shape[1]).toarray()
        return np.ascontiguousarray(dense[:, first:])

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        return self._rows(rows).from_floors(floors)

    def sparse_cost(self) -> float:
        return len(self.data) / self.shape[0]

    @property
    def is_sparse(self) -> bool:
        return True

    def diagonal(self) -> Floats:
        raw: Array = self._whole().to_scipy(self.shape[1]).diagonal()
        return raw / self.divisor

    def subset(self, rows: Rows) -> "Sparse":
        return self._like(Block.from_scipy(self._rows(rows).to_scipy(self.shape[1])[:, rows]))

    def transposed(self) -> "Sparse":
        return self._like(Block.from_scipy(self._whole().to_scipy(self.shape[1]).T.tocsr()))

    def verify(self) -> None:
        self._whole().to_scipy(self.shape[1]).check_format(full_check=True)

    def _like(self, block: Block) -> "Sparse":
        """Return a form with other entries, and this one's divisor and properties."""
        return Sparse(*block, self.divisor, self.properties)

    def _whole(self) -> Block:
        return Block(self.indptr, self.indices, self.data)

    def _rows(self, rows: Rows) -> Block:
        """Return these rows: as a view, if they are consecutive."""
        if (np.diff(rows) != 1).any():
            return Block.from_scipy(self._whole().to_scipy(self.shape[1])[rows])
        indptr = self.indptr[rows[0] : rows[-1] + 2]
        entries = slice(indptr[0], indptr[-1])
        return Block(indptr - indptr[0], self.indices[entries], self.data[entries])


def has_no_negative(values: Array) -> bool:
    """Return whether no value is below 0. NaN is not."""
    return not np.fmin.reduce(values, axis=None, initial=0) < 0


def collect(form: Form, threshold: float | None = None, *, as_float: bool = False) -> Block:
    """Return the non-zeros: all, or the undefined, the diagonal and those above a threshold."""
    items, expected = [positions(span) for span in form.spans(sparse=True)], 0.0
    if len(items) > 4:  # a few rows tell the size before the work starts
        rows = np.linspace(0, form.shape[0] - 1, 64).astype(np.int64)
        sample = _kept(form, threshold, as_float, rows)
        expected = len(sample.data) * form.shape[0] / len(rows)
        runtime.require_memory(expected * (4 + sample.data.itemsize), "The sparse matrix", _SMALLER)
    pile = Pile(expected)
    for part in runtime.each(_kept, (form, threshold, as_float), items, "Collecting entries"):
        pile.add(*part)
        runtime.require_memory(pile.n_bytes, "Part of the sparse matrix", _SMALLER)
    return Block(*pile.joined())


def ready_for_products(form: Form) -> Form:
    """Return a stored copy, if rows are dear to compute and the budget has room to keep them."""
    n_cells, room = form.shape[0] * form.shape[1], runtime.budget() / 2
    is_small = form.shape[0] <= costs.FEW_ROWS
    if form.has_fast_product and not is_small:
        return form
    is_full = is_small or form.density > costs.STORE_DENSE_ABOVE_DENSITY
    with runtime.preparing():
        if costs.choose("products with a dense copy", is_full and 8 * n_cells < room):
            return Dense(form.to_numpy(), form.properties)
        fits = costs.choose("products with a sparse copy", 12 * form.density * n_cells < room)
        return Sparse.build(form) if fits else form


def _kept(form: Form, threshold: float | None, as_float: bool, rows: Rows) -> Block:
    """Return what `collect` keeps of these rows."""
    block = form.whole_rows(rows)
    if threshold is not None:
        dropped = block.data / form.divisor <= threshold
        block = block.where(~dropped | (block.indices == block.by_entry(rows)))
    return block._replace(data=block.data / form.divisor) if as_float else block


def _has_negative_entry(form: Form) -> bool:
    """Return whether any entry is below 0, from a scan unless that is known."""
    if form.properties.is_nonnegative:
        return False
    return not all(runtime.each(_span_has_no_negative, (form,), form.spans(), "Checking signs"))


def _span_has_no_negative(form: Form, span: slice) -> bool:
    return has_no_negative(form.raw(positions(span)))


def _dense_times(form: Dense, V: Floats, span: slice, out: Floats) -> None:
    np.matmul(form.matrix[span], V, out=out)

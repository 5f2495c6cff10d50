"""A few rows of a matrix, in compressed form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from proximum.kernels import blocks
from proximum.types import Array, Floats, Ints, Mask, Rows


class Block(NamedTuple):
    """Entries that are not listed are zero. The columns of a row come in any order."""

    indptr: Ints
    indices: NDArray[np.uint32]
    data: Array

    @classmethod
    def from_dense(cls, dense: Array, first: int, floors: Rows) -> "Block":
        """Return the non-zeros from column floors[r] on, of rows that start at column `first`."""
        block = cls.with_room(len(dense), dense.size + 1, dense.dtype)
        blocks.compress(dense, first, floors, *block)
        return block.trimmed()

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Block":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)

    @classmethod
    def with_room(cls, n_rows: int, n_entries: int, dtype: Any) -> "Block":
        """Return an empty block for a kernel to fill."""
        indptr = np.zeros(n_rows + 1, np.int64)
        return cls(indptr, np.empty(n_entries, np.uint32), np.empty(n_entries, dtype))

    def trimmed(self) -> "Block":
        """Return a copy without the room that was not needed."""
        end = self.indptr[-1]
        return Block(self.indptr, self.indices[:end].copy(), self.data[:end].copy())

    def by_entry(self, of_row: Array) -> Array:
        """Return a value of each row, repeated for each of its entries."""
        return np.repeat(of_row, np.diff(self.indptr))

    def where(self, keep: Mask) -> "Block":
        """Return the entries that `keep` marks."""
        kept = np.flatnonzero(keep)
        return Block(np.searchsorted(kept, self.indptr), self.indices[kept], self.data[kept])

    def from_floors(self, floors: Rows) -> "Block":
        """Return the entries of the r-th row from column floors[r] on."""
        return self.where(self.indices >= self.by_entry(floors)) if floors.any() else self

    def row_sums(self, of_entry: Array) -> Floats:
        """Return, for each row, the sum of a value of each of its entries."""
        filled = np.diff(self.indptr) > 0
        sums = np.zeros(len(filled))
        sums[filled] = np.add.reduceat(of_entry, self.indptr[:-1][filled], dtype=np.float64)
        return sums

    def to_scipy(self, n_columns: int) -> Any:
        """Return a CSR array that shares this block's memory where it can."""
        narrow = len(self.data) < 2**31
        indices = self.indices.view(np.int32) if narrow else self.indices.astype(np.int64)
        arrays = self.data, indices, self.indptr.astype(indices.dtype)
        return sparse.csr_array(arrays, shape=(len(self.indptr) - 1, n_columns))


class Pile:
    """Joins blocks as they come, so that no entry is held twice."""

    def __init__(self, expected_entries: float) -> None:
        self.room = int(1.25 * expected_entries)  # memory that is never written costs nothing
        self.indptrs = [np.zeros(1, np.int64)]
        self.arrays: list[Array] = []
        self.n_entries = self.n_bytes = 0

    def add(self, indptr: Rows, *arrays: Array) -> None:
        """Add rows, with their columns and any number of arrays of values."""
        start, self.n_entries = self.n_entries, self.n_entries + len(arrays[0])
        self.arrays = self.arrays or [np.empty(self.room, array.dtype) for array in arrays]
        for whole, part in zip(self.arrays, arrays, strict=True):
            if len(whole) < self.n_entries:
                whole.resize(int(1.25 * self.n_entries), refcheck=False)
            whole[start : self.n_entries] = part
            self.n_bytes += part.nbytes
        self.indptrs.append(indptr[1:] + start)

    def joined(self) -> list[Array]:
        """Return what `add` takes, for all the rows."""
        for whole in self.arrays:
            whole.resize(self.n_entries, refcheck=False)
        return [np.concatenate(self.indptrs), *self.arrays]


def on_common_cells(parts: Sequence[Block], n_columns: int) -> list[Block]:
    """Return the same blocks, each listing every cell that any of them lists, in one order."""
    if len(parts) == 1:
        return list(parts)
    bounds = np.cumsum([0, *(len(part.data) for part in parts)])
    indptrs = np.array([part.indptr for part in parts]) + bounds[:-1, None]
    indices = np.concatenate([part.indices for part in parts])
    places, indptr = np.empty(len(indices), np.int64), np.zeros(indptrs.shape[1], np.int64)
    blocks.unite(indptrs, indices, np.full(n_columns, -1), places, indptr)
    columns = np.empty(indptr[-1], np.uint32)
    columns[places] = indices
    united = [Block(indptr, columns, np.zeros(len(columns), part.data.dtype)) for part in parts]
    for whole, part, start, stop in zip(united, parts, bounds, bounds[1:], strict=False):
        whole.data[places[start:stop]] = part.data
    return united

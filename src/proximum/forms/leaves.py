"""Which leaf each row reaches in each tree, and the look-ups built on that."""

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.engines import Codes
from proximum.forms.block import Array, Rows
from proximum.forms.form import CELLS_PER_TASK, Floats, Stored, lazy
from proximum.kernels import index, totals


class Leaves(Stored):
    """Codes, tree by row. The code n_leaves[t] marks a row that takes no part in tree t.

    A slot is a code numbered across all trees: offsets[t] + code.
    """

    def __init__(self, codes: Codes, n_leaves: NDArray[np.int64]) -> None:
        self.codes = codes
        self.n_leaves = n_leaves

    @property
    def n_trees(self) -> int:
        return len(self.codes)

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    @lazy
    def offsets(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(self.n_leaves + 1)])

    @lazy
    def sizes(self) -> NDArray[np.uint32]:
        """The number of rows in each slot; 0 in those of absent rows."""
        out = np.empty(self.offsets[-1], np.uint32)
        return runtime.fill_here(_count, (self,), self._slot_spans(), out, "Sizing leaves")

    @lazy
    def starts(self) -> NDArray[np.uint32]:
        """Where each slot begins in its tree's `members`."""
        # The sums wrap around at 2**32, which leaves their differences within a tree right.
        starts: NDArray[np.uint32] = np.cumsum(self.sizes, dtype=np.uint32) - self.sizes
        starts -= self.by_slot(starts[self.offsets[:-1]])
        return starts

    @lazy
    def members(self) -> Array:
        """For each tree, the rows leaf by leaf."""
        out = np.empty(self.codes.shape, np.uint16 if self.n_rows <= 2**16 else np.uint32)
        shared = self, self.starts
        return runtime.fill_here(_sort, shared, self.tree_spans(), out, "Indexing leaves")

    @lazy
    def mates_per_row(self) -> float:
        """How many rows share a leaf with a row, summed over the trees, on average."""
        return float(np.einsum("i,i", self.sizes, self.sizes, dtype=np.float64)) / self.n_rows

    def verify(self) -> None:
        fits = self.codes.dtype.kind == "u" and self.n_leaves.shape == (self.n_trees,)
        if not fits or (self.codes.max(axis=1) > self.n_leaves).any():
            raise ValueError("leaf codes are out of range")

    def by_slot(self, of_tree: Array) -> Array:
        """Repeat a value of each tree for each of its slots."""
        return np.repeat(of_tree, self.n_leaves + 1)

    def present(self) -> NDArray[np.bool_]:
        return self.codes < self._absent()

    def only(self, keep: NDArray[np.bool_]) -> "Leaves":
        """The same leaves, with a row absent from a tree wherever `keep` is false."""
        return Leaves(np.maximum(self.codes, ~keep * self._absent()), self.n_leaves)

    def of_rows(self, rows: Rows) -> "Leaves":
        return Leaves(self.codes.take(rows, axis=1), self.n_leaves)

    def of_trees(self, trees: slice) -> "Leaves":
        return Leaves(self.codes[trees], self.n_leaves[trees])

    def totals(self, V: Floats, weights: Array | None = None) -> Floats:
        """Sum the rows of V by slot."""
        out = np.empty((self.offsets[-1], V.shape[1]))
        spans = self._slot_spans(V.shape[1])
        runtime.fill_here(_sum, (self, weights, V), spans, out, "Summing leaves")
        out[self.offsets[1:] - 1] = 0
        return out

    def spread(self, by_slot: Floats, weights: Array | None = None) -> Floats:
        """For each row, sum the rows of `by_slot` that belong to its leaves."""
        out = np.empty((self.n_rows, by_slot.shape[1]))
        # Every task reads all of `by_slot`, so tasks are few.
        rows = np.clip(self.n_rows / runtime.n_threads() / 2 + 1, 1024, 2**16 / out.shape[1] ** 0.5)
        spans = runtime.spans(self.n_rows, rows)
        return runtime.fill_here(_spread, (self, weights, by_slot), spans, out, "Spreading totals")

    def tree_spans(self, work_per_cell: float = 1) -> list[slice]:
        cells = CELLS_PER_TASK * (1 if self.codes.size * work_per_cell > 2**24 else 0.25)
        return runtime.spans(self.n_trees, cells / (self.n_rows * work_per_cell))

    def _slot_spans(self, n_columns: int = 1) -> list[slice]:
        spans = self.tree_spans(n_columns**0.5)
        return [slice(self.offsets[span.start], self.offsets[span.stop]) for span in spans]

    def _holding(self, slots: slice) -> tuple[slice, NDArray[np.int64]]:
        """The trees that own these slots, and their offsets."""
        first, last = np.searchsorted(self.offsets, [slots.start, slots.stop])
        return slice(first, last), self.offsets[first : last + 1]

    def _absent(self) -> Array:
        return self.n_leaves.astype(self.codes.dtype)[:, None]


def _count(leaves: Leaves, slots: slice, out: Array) -> None:
    trees, offsets = leaves._holding(slots)
    out[...] = 0
    index.count_leaves(leaves.codes[trees], offsets, out)


def _sort(leaves: Leaves, starts: Array, trees: slice, out: Array) -> None:
    offsets = leaves.offsets[trees.start : trees.stop + 1]
    index.sort_by_leaf(leaves.codes[trees], offsets, starts[offsets[0] : offsets[-1]].copy(), out)


def _sum(leaves: Leaves, weights: Array | None, V: Floats, slots: slice, out: Floats) -> None:
    trees, offsets = leaves._holding(slots)
    out[...] = 0
    some = None if weights is None else weights[trees]
    totals.sum_by_leaf(leaves.codes[trees], some, offsets, V, out)


def _spread(leaves: Leaves, weights: Array | None, sums: Floats, rows: slice, out: Floats) -> None:
    out[...] = 0
    totals.spread(leaves.codes, weights, leaves.offsets, sums, rows.start, out)

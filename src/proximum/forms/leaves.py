"""Which leaf each row reaches in each tree, and the look-ups built on that."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from proximum import costs, runtime
from proximum.forms.form import Stored, lazy, require_shape, require_sound
from proximum.kernels import index
from proximum.types import Array, Codes, Floats, Ints, Mask, Rows


class Leaves(Stored):
    """Codes, tree by row. The code n_leaves[t] marks a row that takes no part in tree t.

    A slot is a code numbered across all trees: offsets[t] + code.
    """

    def __init__(self, codes: Codes, n_leaves: Ints) -> None:
        self.codes = codes
        self.n_leaves = n_leaves

    @property
    def n_trees(self) -> int:
        return len(self.codes)

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    @lazy
    def offsets(self) -> Ints:
        """The first slot of each tree, and last the number of slots."""
        return np.concatenate([[0], np.cumsum(self.n_leaves + 1)])

    @lazy
    def sizes(self) -> NDArray[np.uint32]:
        """The number of rows in each slot; 0 in those of absent rows."""
        out = np.empty(self.offsets[-1], np.uint32)
        spans = [slice(self.offsets[t.start], self.offsets[t.stop]) for t in self.tree_spans()]
        return runtime.fill_here(_count, (self,), spans, out, "Sizing leaves")

    @lazy
    def ranges(self) -> NDArray[np.uint32]:
        """Where each slot begins and ends in its tree's `members`."""
        # The sums wrap around at 2**32, which leaves their differences within a tree right.
        ends: NDArray[np.uint32] = np.cumsum(self.sizes, dtype=np.uint32)
        ends -= self.by_slot((ends - self.sizes)[self.offsets[:-1]])
        return np.column_stack([ends - self.sizes, ends])

    @lazy
    def members(self) -> Array:
        """For each tree, the rows leaf by leaf."""
        out = np.empty(self.codes.shape, np.uint16 if self.n_rows <= 2**16 else np.uint32)
        shared = self, self.ranges[:, 0]
        return runtime.fill_here(_sort, shared, self.tree_spans(), out, "Indexing leaves")

    @lazy
    def mates_per_row(self) -> float:
        """How many rows share a leaf with a row, summed over the trees, on average."""
        return float(np.einsum("i,i", self.sizes, self.sizes, dtype=np.float64)) / self.n_rows

    def verify(self) -> None:
        require_sound(self.codes.ndim == 2 and self.codes.dtype.kind == "u", "the leaf codes")
        require_shape(self.n_leaves, (self.n_trees,), "the numbers of leaves")
        require_sound((self.codes.max(axis=1) <= self.n_leaves).all(), "the leaf codes")

    def by_slot(self, of_tree: Array) -> Array:
        """Return a value of each tree, repeated for each of its slots."""
        return np.repeat(of_tree, self.n_leaves + 1)

    def present(self) -> Mask:
        """Return, tree by row, whether the row takes part."""
        return self.codes < self._absent()

    def only(self, keep: Mask) -> "Leaves":
        """Return the same leaves, with a row absent from a tree wherever `keep` is false."""
        return Leaves(np.maximum(self.codes, ~keep * self._absent()), self.n_leaves)

    def of_rows(self, rows: Rows) -> "Leaves":
        return Leaves(self.codes.take(rows, axis=1), self.n_leaves)

    def of_trees(self, trees: slice) -> "Leaves":
        return Leaves(self.codes[trees], self.n_leaves[trees])

    def totals(self, weights: Array) -> Floats:
        """Return, for each slot, the sum of the weights, given tree by row, of its rows."""
        by_tree = zip(self.codes, weights, self.n_leaves + 1, strict=True)
        return np.concatenate([np.bincount(codes, own, size) for codes, own, size in by_tree])

    def sum_over_trees(self, by_slot: Floats) -> Floats:
        """Return, for each row, the sum of a value of each of its slots."""
        sums = np.zeros(self.n_rows)
        for codes, start in zip(self.codes, self.offsets, strict=False):
            sums += by_slot[start:].take(codes)
        return sums

    def variances(self, values: Sequence[Floats]) -> Floats:
        """Return each tree's variance of its leaves' values over the rows, summed over outputs."""
        variances = np.zeros(self.n_trees)
        for t, of_leaf in enumerate(values):
            sizes = self.sizes[self.offsets[t] :][: len(of_leaf)]
            reached, shares = of_leaf[sizes > 0], sizes[sizes > 0] / self.n_rows
            reached = reached - reached[0]  # so that a tree that adds a constant gets exactly 0
            variances[t] = (shares @ (reached - shares @ reached) ** 2).sum()
        return variances

    def by_row(self, dtype: DTypeLike | None = None, n_more: int = 0) -> Array:
        """Return the codes as rows by trees, and then `n_more` columns of zeros."""
        out = np.zeros((self.n_rows, self.n_trees + n_more), dtype or self.codes.dtype)
        for rows in runtime.spans(self.n_rows, 2048):  # few enough to stay in cache
            out[rows, : self.n_trees] = self.codes[:, rows].T
        return out

    def tree_spans(self) -> list[slice]:
        """Return the trees, cut into tasks."""
        cells = costs.CELLS_PER_TASK * (1 if self.codes.size > 2**24 else 0.25)
        return runtime.spans(self.n_trees, cells / self.n_rows)

    def _absent(self) -> Array:
        """Return each tree's code for an absent row, as a column."""
        return self.n_leaves.astype(self.codes.dtype)[:, None]


def _count(leaves: Leaves, slots: slice, out: Array) -> None:
    """Write the sizes of the slots of some whole trees."""
    first, last = np.searchsorted(leaves.offsets, [slots.start, slots.stop])
    out[...] = 0
    index.count_leaves(leaves.codes[first:last], leaves.offsets[first : last + 1], out)


def _sort(leaves: Leaves, starts: Array, trees: slice, out: Array) -> None:
    """Write the members of some trees."""
    offsets = leaves.offsets[trees.start : trees.stop + 1]
    index.sort_by_leaf(leaves.codes[trees], offsets, starts[offsets[0] : offsets[-1]].copy(), out)

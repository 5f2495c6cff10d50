"""Sums of a similarity over blocks of rows, which score every split of those rows."""

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form, lazy
from proximum.forms.leaves import Leaves
from proximum.kernels import splits
from proximum.pairs.strips import Strip, strips
from proximum.types import Array, Floats, Ints, Rows

_STEPS_BETWEEN_CHECKS = 2**26


class BlockSums:
    """For any form, from a list of the pairs among `rows`. Positions count within `rows`."""

    def __init__(self, form: Form, diagonal: Floats, rows: Rows) -> None:
        self.form, self.whole_diagonal, self.rows = form, diagonal, rows
        self.diagonal = diagonal[rows]

    def of_rows(self, rows: Rows) -> "BlockSums":
        """The same for other rows of the form."""
        return BlockSums(self.form, self.whole_diagonal, rows)

    def earlier(self, order: Rows) -> Floats:
        """For each row of an order in turn, its summed similarity to those before it."""
        ranks, out = np.empty_like(order), np.zeros(len(order))
        ranks[order] = np.arange(len(order))
        for strip in self._strips:
            splits.add_to_later(strip.top, strip.indptr, strip.indices, strip.data[0], ranks, out)
        return out / self._part.divisor

    def between(self, groups: Ints, n_groups: int) -> Floats:
        """The sum of the block of each two groups, groups by groups."""
        members = np.equal.outer(groups, np.arange(n_groups)).astype(np.float64)
        return members.T @ self._part.times(members)

    @lazy
    def row_sums(self) -> Floats:
        """Each row's summed similarity to all the rows, itself included."""
        forward = np.arange(len(self.rows))
        return self.earlier(forward) + self.earlier(forward[::-1].copy())[::-1] + self.diagonal

    @lazy
    def _part(self) -> Form:
        return self.form.subset(self.rows)

    @lazy
    def _strips(self) -> list[Strip]:
        runtime.require_memory(
            6 * self._part.density * len(self.rows) ** 2,
            "Listing the pairs",
            "Use an in-bag proximity, or a subset() of the rows",
        )
        return list(strips([self._part]))


class LeafSums(BlockSums):
    """The same in time linear in the rows, for a sum of `weights`, by slot, of shared leaves."""

    def __init__(
        self,
        form: Form,
        diagonal: Floats,
        rows: Rows,
        leaves: Leaves,
        weights: Floats,
        codes_by_row: Array | None = None,
    ) -> None:
        super().__init__(form, diagonal, rows)
        self.leaves, self.weights = leaves, weights
        self.codes_by_row = leaves.by_row() if codes_by_row is None else codes_by_row

    def of_rows(self, rows: Rows) -> "LeafSums":
        return LeafSums(
            self.form, self.whole_diagonal, rows, self.leaves, self.weights, self.codes_by_row
        )

    def earlier(self, order: Rows) -> Floats:
        rows, sums, out = self.rows[order], np.zeros(len(self.weights)), np.empty(len(order))
        for span in runtime.spans(len(rows), _STEPS_BETWEEN_CHECKS / self.leaves.n_trees):
            runtime.checkpoint()
            splits.sum_earlier(
                self.codes_by_row, self.leaves.offsets, self.weights, rows[span], sums, out[span]
            )
        return out

    def between(self, groups: Ints, n_groups: int) -> Floats:
        if n_groups * len(self.weights) > costs.MOST_GROUP_COUNTS:
            return super().between(groups, n_groups)
        counts = np.zeros((n_groups, len(self.weights)), np.uint32)
        splits.count_by_group(self.codes_by_row, self.leaves.offsets, self.rows, groups, counts)
        scaled = counts.astype(np.float64) * np.sqrt(self.weights)
        sums: Floats = scaled @ scaled.T
        return sums

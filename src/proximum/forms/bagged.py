"""The kinds that depend on which rows each tree drew."""

import numpy as np

from proximum.forms.derived import Scaled
from proximum.forms.form import Form, lazy
from proximum.forms.leaves import Leaves
from proximum.forms.properties import TreeShare, of_out_of_bag
from proximum.forms.tree_sums import LeafWeighted, TreeSum, shared_leaves
from proximum.kernels import blocks
from proximum.types import Array, Floats, Rows


class OutOfBag(Form):
    """Shared leaves over the trees that drew neither row. `leaves` lacks the rows in the bag."""

    def __init__(
        self,
        leaves: Leaves,
        tree_weights: Floats | None,
        independent: bool,
        new: Leaves | None = None,
    ) -> None:
        self.leaves, self.tree_weights, self.new = leaves, tree_weights, new
        self.shape = (new or leaves).n_rows, leaves.n_rows
        self.independent = independent
        share = TreeShare(None, independent) if tree_weights is None else None
        self.properties = of_out_of_bag(symmetric=new is None, tree_share=share)

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        shared, trials = self._shared.raw(rows, first), self._trials.raw(rows, first)
        out = np.empty(shared.shape)
        blocks.divide_each(shared.ravel(), trials.ravel(), out.ravel())
        if self.properties.symmetric:
            own = np.flatnonzero(rows >= first)
            out[own, rows[own] - first] = 1
        return out

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def subset(self, rows: Rows) -> "OutOfBag":
        return OutOfBag(self.leaves.of_rows(rows), self.tree_weights, self.independent)

    def prepare(self) -> None:
        self._shared.prepare()
        self._trials.prepare()

    def trials(self, rows: Rows, cols: Rows) -> Array:
        right = self._known_bits
        left = right if self.new is None else _bits(self.new)
        counts: Array = np.bitwise_count(left[rows] & right[cols]).sum(axis=1)
        return counts

    def for_new(self, leaves: Leaves) -> "OutOfBag":
        other = OutOfBag(self.leaves, self.tree_weights, self.independent, leaves)
        vars(other).update(_bags=self._bags, _known_bits=self._known_bits)  # no need to redo these
        return other

    @lazy
    def _shared(self) -> TreeSum:
        return shared_leaves(self.new or self.leaves, self.leaves, self.tree_weights)

    @lazy
    def _trials(self) -> TreeSum:
        query = self._bags if self.new is None else _one_leaf(self.new)
        return shared_leaves(query, self._bags, self.tree_weights)

    @lazy
    def _bags(self) -> Leaves:
        return _one_leaf(self.leaves)

    @lazy
    def _known_bits(self) -> Array:
        return _bits(self.leaves)


def _bits(leaves: Leaves) -> Array:
    return np.ascontiguousarray(np.packbits(leaves.present(), axis=0).T)


def _one_leaf(leaves: Leaves) -> Leaves:
    """Trees in which two rows share a leaf whenever both are present."""
    return Leaves((~leaves.present()).view(np.uint8), np.ones_like(leaves.n_leaves))


class Gap(Scaled):
    """RF-GAP: sums of shares of leaves, each row over the weight of the trees that omit it."""

    source: LeafWeighted

    def __init__(self, source: LeafWeighted, tree_weights: Floats) -> None:
        out_of_bag = _one_leaf(source.query)
        by_slot = out_of_bag.by_slot(tree_weights) * np.tile([1, 0], len(tree_weights))
        weight = out_of_bag.sum_over_trees(by_slot)
        row_scale = 1 / np.where(weight > 0, weight, np.nan)
        super().__init__(source, row_scale, np.ones(source.shape[1]))
        self.tree_weights = tree_weights

    @classmethod
    def build(cls, leaves: Leaves, bags: Array, weights: Array, tree_weights: Floats) -> "Gap":
        drawn = leaves.only(weights > 0)
        shares = per_leaf(leaves, tree_weights, drawn.totals(weights))
        return cls(LeafWeighted(leaves.only(bags == 0), drawn, shares, None, weights), tree_weights)

    def subset(self, rows: Rows) -> "Gap":
        return Gap(self.source.subset(rows), self.tree_weights)

    def for_new(self, leaves: Leaves) -> "Gap":
        return Gap(self.source.for_new(leaves), self.tree_weights)


def per_leaf(leaves: Leaves, tree_weights: Floats, leaf_totals: Array) -> Floats:
    """Each tree's weight over the total of each of its leaves; an empty leaf adds nothing."""
    out = np.zeros(len(leaf_totals))
    np.divide(leaves.by_slot(tree_weights), leaf_totals, out=out, where=leaf_totals > 0)
    return out

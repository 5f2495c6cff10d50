"""Forms that add something for each tree in which two rows share a leaf."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from proximum import costs, runtime
from proximum.forms.block import Block
from proximum.forms.form import Form, SharedSlots, lazy, require_shape, require_sound
from proximum.forms.large_leaves import LargeLeaves, aligned_zeros, find_large_leaves, steps_per_row
from proximum.forms.leaves import Leaves
from proximum.forms.properties import TreeShare, Truth, of_shared_leaves
from proximum.kernels import mates, totals
from proximum.types import Array, Floats, Rows

_SLOTS_IN_CACHE = 2048  # of 64 columns each


class TreeSum(Form):
    """Sets the rows of `query` against those of `reference`, which are often the same."""

    query: Leaves
    reference: Leaves
    leaf_weights: Floats | None = None  # by slot
    query_weights: Array | None = None  # tree by row
    reference_weights: Array | None = None
    n_undefined = 0
    has_fast_product = has_single_precision = True

    def __init__(self, query: Leaves, reference: Leaves) -> None:
        self.query, self.reference = query, reference
        self.shape = query.n_rows, reference.n_rows
        self.properties = of_shared_leaves(symmetric=query is reference)

    def raw(self, rows: Rows, first: int = 0) -> Array:
        return self._add_mates(rows, first, self.reference.ranges)

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        if self.sparse_cost() == self.shape[1]:
            return super().sparse(rows, floors)
        lo, hi, members, weights, member_weights = self._find_mates(rows, self.reference.ranges)
        n_mates = (hi - lo).sum(axis=1, dtype=np.int64)
        room = np.minimum(n_mates, self.shape[1]).sum() + n_mates.max()
        block = Block.with_room(len(rows), room, self.dtype)
        sums = np.zeros(self.shape[1], self.dtype)
        mates.list_mates(lo, hi, members, weights, member_weights, floors, sums, *block)
        return block.trimmed()

    def sparse_cost(self) -> float:
        n_mates = self.reference.mates_per_row
        return n_mates if 2 * n_mates < self.shape[1] else self.shape[1]

    def prepare(self) -> None:
        _ = self.reference.members, self._member_weights

    def shared_slots(self) -> SharedSlots | None:
        if self.query_weights is not None or self.reference_weights is not None:
            return None
        return SharedSlots(self.query, self.reference, self.leaf_weights)

    def dense_time(self) -> float:
        return super().dense_time() + costs.WEIGHTED_MATE * self.reference.mates_per_row

    def times(self, V: Floats) -> Floats:
        # Two columns travel as one complex number. A weight would spread NaN from one to the
        # other, so those go singly.
        step = 2 if self.leaf_weights is None or np.isfinite(V).all() else 1
        groups = runtime.spans(self.reference.n_trees, max(25, 2**18 / max(self.shape)))
        parts = list(product(runtime.spans(V.shape[1], step), groups))
        sums = np.zeros((self.shape[0], V.shape[1]))
        with runtime.here():
            found = runtime.each(self._multiply, (V,), parts, "Multiplying")
            for (columns, _), part in zip(parts, found, strict=True):
                sums[:, columns] += part
        sums /= self.divisor
        return sums

    def _multiply(self, V: Floats, part: tuple[slice, slice]) -> Floats:
        """Return what some trees add to the product with one or two columns."""
        columns, trees = part
        v = np.require(V[:, columns], np.float64, ["C", "W"])
        v = v.ravel().view(np.complex128 if v.shape[1] == 2 else np.float64)
        offsets = self.reference.offsets[trees.start : trees.stop + 1]
        scratch = np.empty(np.diff(offsets).max(), v.dtype)
        out = np.zeros(self.shape[0], v.dtype)
        totals.multiply(
            self.reference.codes[trees],
            None if self.reference_weights is None else self.reference_weights[trees],
            self.query.codes[trees],
            None if self.query_weights is None else self.query_weights[trees],
            offsets,
            self.leaf_weights,
            v,
            scratch,
            out,
        )
        return out.view(np.float64).reshape(len(out), -1)

    def quadratic(self, V: Array) -> Floats:
        leaves, out = self.reference, aligned_zeros(V.shape[1:], np.float64)
        n_slots = int(leaves.n_leaves.max()) + 1
        group = int(np.clip(min(_SLOTS_IN_CACHE / n_slots, 2**24 / leaves.n_rows), 1, 32))
        scratch = aligned_zeros((group * n_slots * V.shape[1],), V.dtype)
        for trees in runtime.spans(leaves.n_trees, group):
            runtime.checkpoint()
            offsets = leaves.offsets[trees.start : trees.stop + 1]
            totals.square_totals(leaves.codes[trees], offsets, self.leaf_weights, V, scratch, out)
        return out / self.divisor

    def quadratic_cost(self) -> float:
        return self.reference.codes.size

    def verify(self) -> None:
        require_sound(np.array_equal(self.query.n_leaves, self.reference.n_leaves), "the leaves")
        require_shape(self.leaf_weights, (self.reference.offsets[-1],), "the leaf weights")
        require_shape(self.query_weights, self.query.codes.shape, "the row weights")
        require_shape(self.reference_weights, self.reference.codes.shape, "the row weights")

    def _sides_of(self, rows: Rows) -> tuple[Leaves, Leaves]:
        """Return the query and the reference of a subset."""
        reference = self.reference.of_rows(rows)
        query = reference if self.properties.symmetric else self.query.of_rows(rows)
        return query, reference

    def _add_mates(self, rows: Rows, first: int, ranges: Array) -> Array:
        """Return raw rows, counting only the leaves whose `ranges` are not empty."""
        out = np.empty((len(rows), self.shape[1] - first), self.dtype)
        mates.add_mates(*self._find_mates(rows, ranges), first, out)
        return out

    def _find_mates(self, rows: Rows, ranges: Array) -> tuple[Array, Array, Array, Any, Any]:
        """Return where each row's mates begin and end in the members, those, and the weights."""
        leaves = self.reference
        lo, hi = np.empty((2, len(rows), leaves.n_trees), np.uint32)
        mates.find_mates(self.query.codes, rows, leaves.offsets, ranges, lo, hi)
        weights = None
        if self.leaf_weights is not None:
            slots = np.add(self.query.codes.take(rows, axis=1).T, leaves.offsets[:-1], order="C")
            weights = self.leaf_weights[slots]
            if self.query_weights is not None:
                weights *= self.query_weights.take(rows, axis=1).T
            np.copyto(hi, lo, where=weights == 0)
        return lo, hi, leaves.members, weights, self._member_weights

    @lazy
    def _member_weights(self) -> Array | None:
        """`reference_weights` in the order of the members."""
        if self.reference_weights is None:
            return None
        by_tree = zip(self.reference_weights, self.reference.members, strict=True)
        return np.array([weights[members] for weights, members in by_tree])


class Counts(TreeSum):
    """The share of the trees in which two rows share a leaf."""

    def __init__(self, query: Leaves, reference: Leaves, independent: Truth = False) -> None:
        super().__init__(query, reference)
        self.independent = independent
        share = TreeShare(reference.n_trees, independent)
        self.properties = replace(self.properties, tree_share=share)
        self.divisor = reference.n_trees
        self.dtype = np.min_scalar_type(reference.n_trees)

    def raw(self, rows: Rows, first: int = 0) -> Array:
        if self._large is None:
            return super().raw(rows, first)
        out = self._add_mates(rows, first, self._large.other_ranges)
        self._large.add_matches(self._query_planes, rows, first, out)
        return out

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def subset(self, rows: Rows) -> "Counts":
        return Counts(*self._sides_of(rows), self.independent)

    def prepare(self) -> None:
        super().prepare()
        if self._large is not None:
            _ = self._query_planes

    def trees(self) -> tuple[Leaves, None]:
        return self.reference, None

    def held_leaves(self) -> Leaves:
        return self.reference

    def weights_of_trees(self) -> Floats:
        return tree_shares(None, self.reference.n_trees)

    def on_leaves(self, leaves: Leaves) -> "Counts":
        return Counts(leaves, leaves, self.independent)

    def for_new(self, leaves: Leaves) -> "Counts":
        return Counts(leaves, self.reference, self.independent)

    def dense_time(self) -> float:
        return costs.COUNTED_MATE * steps_per_row(self.reference)

    @property
    def _large(self) -> LargeLeaves | None:
        return find_large_leaves(self.reference)

    @lazy
    def _query_planes(self) -> Array:
        assert self._large is not None
        return self._large.planes if self.properties.symmetric else self._large.pack(self.query)


class TreeWeighted(TreeSum):
    """The same share, where each tree has a weight."""

    def __init__(self, query: Leaves, reference: Leaves, tree_weights: Floats) -> None:
        super().__init__(query, reference)
        self.tree_weights = tree_weights
        # Summed in the kernels' order, so that a row's proximity to itself is exactly 1.
        self.divisor = float(np.cumsum(tree_weights)[-1])

    @lazy
    def leaf_weights(self) -> Floats:
        return self.reference.by_slot(self.tree_weights)

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def subset(self, rows: Rows) -> "TreeWeighted":
        return TreeWeighted(*self._sides_of(rows), self.tree_weights)

    def trees(self) -> tuple[Leaves, Floats]:
        return self.reference, self.tree_weights

    def held_leaves(self) -> Leaves:
        return self.reference

    def weights_of_trees(self) -> Floats:
        return tree_shares(self.tree_weights, self.reference.n_trees)

    def on_leaves(self, leaves: Leaves) -> "TreeWeighted":
        return TreeWeighted(leaves, leaves, self.tree_weights)

    def verify(self) -> None:
        require_shape(self.tree_weights, (self.reference.n_trees,), "the tree weights")
        super().verify()

    def for_new(self, leaves: Leaves) -> "TreeWeighted":
        return TreeWeighted(leaves, self.reference, self.tree_weights)


class LeafWeighted(TreeSum):
    """The sum of a weight for each shared leaf, times any weights of the two rows in that tree."""

    leaf_weights: Floats

    def __init__(
        self,
        query: Leaves,
        reference: Leaves,
        leaf_weights: Floats,
        query_weights: Array | None = None,
        reference_weights: Array | None = None,
    ) -> None:
        super().__init__(query, reference)
        self.leaf_weights = leaf_weights
        self.query_weights, self.reference_weights = query_weights, reference_weights
        is_kerf = query_weights is None and reference_weights is None
        self.properties = replace(
            self.properties, needs_unit_diagonal=is_kerf, is_out_of_bag=not is_kerf
        )

    def diagonal(self) -> Floats:
        if self.query_weights is not None or self.reference_weights is not None:
            return np.zeros(self.shape[0])  # no row is both in and out of a tree's bag
        return self.query.sum_over_trees(self.leaf_weights)

    def subset(self, rows: Rows) -> "LeafWeighted":
        left, right = (
            None if weights is None else weights.take(rows, axis=1)
            for weights in (self.query_weights, self.reference_weights)
        )
        return LeafWeighted(*self._sides_of(rows), self.leaf_weights, left, right)

    def for_new(self, leaves: Leaves) -> "LeafWeighted":
        return LeafWeighted(leaves, self.reference, self.leaf_weights, None, self.reference_weights)

    def transposed(self) -> "LeafWeighted":
        return LeafWeighted(
            self.reference,
            self.query,
            self.leaf_weights,
            query_weights=self.reference_weights,
            reference_weights=self.query_weights,
        )


class Kerf(LeafWeighted):
    """KeRF: each shared leaf adds its tree's share over the number of its rows."""

    def __init__(
        self, query: Leaves, reference: Leaves, leaf_weights: Floats, tree_weights: Floats | None
    ) -> None:
        super().__init__(query, reference, leaf_weights)
        self.tree_weights = tree_weights

    @classmethod
    def build(cls, leaves: Leaves, tree_weights: Floats | None) -> "Kerf":
        """Return the form with the sizes of the leaves counted over these rows."""
        shares = tree_shares(tree_weights, leaves.n_trees)
        return cls(leaves, leaves, per_leaf(leaves, shares, leaves.sizes), tree_weights)

    def subset(self, rows: Rows) -> "Kerf":
        return Kerf(*self._sides_of(rows), self.leaf_weights, self.tree_weights)

    def held_leaves(self) -> Leaves:
        return self.reference

    def weights_of_trees(self) -> Floats:
        return tree_shares(self.tree_weights, self.reference.n_trees)

    def on_leaves(self, leaves: Leaves) -> "Kerf":
        return Kerf.build(leaves, self.tree_weights)

    def verify(self) -> None:
        require_shape(self.tree_weights, (self.reference.n_trees,), "the tree weights")
        super().verify()


def tree_shares(tree_weights: Floats | None, n_trees: int) -> Floats:
    """Return the weights, or equal ones, scaled to sum to 1."""
    weights = np.ones(n_trees) if tree_weights is None else tree_weights
    shares: Floats = weights / weights.sum()
    return shares


def per_leaf(leaves: Leaves, tree_weights: Floats, leaf_totals: Array) -> Floats:
    """Return each tree's weight over the total of each of its leaves; 0 for an empty leaf."""
    out = np.zeros(len(leaf_totals))
    np.divide(leaves.by_slot(tree_weights), leaf_totals, out=out, where=leaf_totals > 0)
    return out


def shared_leaves(
    query: Leaves, reference: Leaves, tree_weights: Floats | None, independent: Truth = False
) -> TreeSum:
    """Return the share of the trees, weighted or not, in which two rows share a leaf."""
    if tree_weights is None:
        return Counts(query, reference, independent)
    return TreeWeighted(query, reference, tree_weights)

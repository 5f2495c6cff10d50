"""The kinds that depend on which rows each tree drew."""

import numpy as np

from proximum import costs, runtime
from proximum.forms.block import Block
from proximum.forms.derived import Scaled
from proximum.forms.form import Form, lazy, require_shape, require_sound, set_diagonal
from proximum.forms.leaves import Leaves
from proximum.forms.properties import TreeShare, Truth, of_out_of_bag
from proximum.forms.tree_sums import LeafWeighted, TreeSum, per_leaf, shared_leaves, tree_shares
from proximum.kernels import bags, blocks
from proximum.types import Array, Floats, Mask, Rows


class OutOfBag(Form):
    """Shared leaves over the trees that drew neither row.

    `bits` has a row for each row, with a bit set for each tree that did not draw it. Without
    `bits`, `leaves` itself lacks the rows in the bag.
    """

    def __init__(
        self,
        leaves: Leaves,
        tree_weights: Floats | None,
        independent: Truth,
        bits: Array | None = None,
        new: Leaves | None = None,
    ) -> None:
        self.leaves, self.bits, self.new = leaves, bits, new
        self.tree_weights, self.independent = tree_weights, independent
        self.shape = (new or leaves).n_rows, leaves.n_rows
        share = TreeShare(None, independent) if tree_weights is None else None
        self.properties = of_out_of_bag(symmetric=new is None, tree_share=share)

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        shared, trials = self._shared.raw(rows, first), self._trials.raw(rows, first)
        out = np.empty(shared.shape)
        blocks.divide_each(shared.ravel(), trials.ravel(), out.ravel())
        if self.properties.symmetric:
            set_diagonal(out, rows, first, 1)
        return out

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        if not self._lists_mates:
            return super().sparse(rows, floors)
        block = self._shared.sparse(rows, floors)
        shares = np.empty(len(block.data))
        bags.divide_by_trials(*block, self._words[rows], self._words, shares)
        return block._replace(data=shares)

    def sparse_cost(self) -> float:
        return self._shared.sparse_cost() if self._lists_mates else self.shape[1]

    def dense_time(self) -> float:
        return super().dense_time() + self._shared.dense_time() + self._trials.dense_time()

    def count_undefined(self) -> int:
        if not self._is_counted_in_bits:
            return super().count_undefined()
        # About a hundred rows to a pattern.
        n_patterns = 2 ** (self.shape[0] // 200).bit_length()
        patterns = (self._words[:, 0] % np.uint64(n_patterns)).astype(np.int64)
        words = self._words[np.argsort(patterns)]
        bounds = np.cumsum(np.append(0, np.bincount(patterns, minlength=n_patterns)))
        screen = words[:, int(self.leaves.n_trees >= 128)].copy()  # a full word, and a fresh one
        spans = runtime.spans(n_patterns, 2**30 * n_patterns / self.shape[0] ** 2)
        return sum(runtime.each(_count_disjoint, (words, screen, bounds), spans, "Checking pairs"))

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def subset(self, rows: Rows) -> "OutOfBag":
        bits = None if self.bits is None else self.bits[rows]
        return OutOfBag(self.leaves.of_rows(rows), self.tree_weights, self.independent, bits)

    def prepare(self) -> None:
        self._shared.prepare()
        if not self.is_sparse:
            self._trials.prepare()

    def held_leaves(self) -> Leaves | None:
        return None if self.bits is None else self.leaves

    def weights_of_trees(self) -> Floats:
        return tree_shares(self.tree_weights, self.leaves.n_trees)

    def on_leaves(self, leaves: Leaves) -> "OutOfBag":
        return OutOfBag(leaves, self.tree_weights, self.independent, self._known_bits)

    def trials(self, rows: Rows, cols: Rows) -> Array:
        right = self._known_bits
        left = right if self.new is None else packed(self.new.present())
        counts: Array = np.bitwise_count(left[rows] & right[cols]).sum(axis=1)
        return counts

    def for_new(self, leaves: Leaves) -> "OutOfBag":
        other = OutOfBag(self._left_out, self.tree_weights, self.independent, new=leaves)
        vars(other).update(_bags=self._bags, _known_bits=self._known_bits)  # no need to redo these
        return other

    def verify(self) -> None:
        n_trees, n_rows = self.leaves.codes.shape
        require_shape(self.tree_weights, (n_trees,), "the tree weights")
        require_shape(self.bits, (n_rows, (n_trees + 7) // 8), "the bags")

    @property
    def _is_counted_in_bits(self) -> bool:
        is_plain = self.new is None and self.tree_weights is None
        return is_plain and self.shape[0] >= costs.LIST_OUT_OF_BAG_FROM_ROWS

    @property
    def _lists_mates(self) -> bool:
        """Whether a row is 0 but for its mates, and they are few."""
        if not self._is_counted_in_bits or self._shared.sparse_cost() == self.shape[1]:
            return False
        return not self.n_undefined

    @lazy
    def _words(self) -> Array:
        """The bits of each row, 64 to a word."""
        bits = self._known_bits
        return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64)

    @lazy
    def _left_out(self) -> Leaves:
        """The leaves, without the rows that each tree drew."""
        if self.bits is None:
            return self.leaves
        by_tree = np.ascontiguousarray(self.bits.T)
        return self.leaves.only(np.unpackbits(by_tree, 0, self.leaves.n_trees).view(bool))

    @lazy
    def _shared(self) -> TreeSum:
        """The numerators."""
        return shared_leaves(self.new or self._left_out, self._left_out, self.tree_weights)

    @lazy
    def _trials(self) -> TreeSum:
        """The denominators."""
        query = self._bags if self.new is None else _one_leaf(self.new)
        return shared_leaves(query, self._bags, self.tree_weights)

    @lazy
    def _bags(self) -> Leaves:
        return _one_leaf(self._left_out)

    @lazy
    def _known_bits(self) -> Array:
        return packed(self.leaves.present()) if self.bits is None else self.bits


class Gap(Scaled):
    """RF-GAP: sums of shares of leaves, each row over the weight of the trees that omit it."""

    source: LeafWeighted

    def __init__(self, source: LeafWeighted, tree_weights: Floats) -> None:
        require_shape(tree_weights, (source.query.n_trees,), "the tree weights")
        # Each of these trees has two slots: for the rows that it omits, and for the others.
        by_slot = np.column_stack([tree_weights, np.zeros_like(tree_weights)]).ravel()
        weight = _one_leaf(source.query).sum_over_trees(by_slot)
        row_scale = 1 / np.where(weight > 0, weight, np.nan)
        super().__init__(source, row_scale, np.ones(source.shape[1]))
        self.tree_weights = tree_weights

    @classmethod
    def build(cls, leaves: Leaves, left_out: Mask, weights: Array, tree_weights: Floats) -> "Gap":
        """Return the form for these training `weights`, which like `left_out` are tree by row."""
        drawn = leaves.only(weights > 0)
        shares = per_leaf(leaves, tree_weights, drawn.totals(weights))
        sums = LeafWeighted(leaves.only(left_out), drawn, shares, reference_weights=weights)
        return cls(sums, tree_weights)

    def subset(self, rows: Rows) -> "Gap":
        return Gap(self.source.subset(rows), self.tree_weights)

    def weights_of_trees(self) -> Floats:
        return tree_shares(self.tree_weights, len(self.tree_weights))

    def on_leaves(self, leaves: Leaves) -> "Gap":
        weights = self.source.reference_weights
        assert weights is not None
        return Gap.build(leaves, self.source.query.present(), weights, self.tree_weights)

    def for_new(self, leaves: Leaves) -> "Gap":
        return Gap(self.source.for_new(leaves), self.tree_weights)

    def verify(self) -> None:
        require_sound(self.source.reference_weights is not None, "the bags")


def _count_disjoint(words: Array, screen: Array, bounds: Rows, patterns: slice) -> int:
    return bags.count_disjoint(words, screen, bounds, patterns.start, patterns.stop)


def packed(by_tree: Mask) -> Array:
    """Return a mask that is tree by row as bits, with the bytes of each row together."""
    return np.ascontiguousarray(np.packbits(by_tree, axis=0).T)


def _one_leaf(leaves: Leaves) -> Leaves:
    """Return trees in which two rows share a leaf whenever both are present."""
    return Leaves((~leaves.present()).view(np.uint8), np.ones_like(leaves.n_leaves))

"""Forms that are computed from another one, a block at a time."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from proximum import runtime
from proximum.forms.block import Block, on_common_cells
from proximum.forms.form import Form, lazy, positions, set_diagonal
from proximum.forms.leaves import Leaves
from proximum.forms.properties import SIMILARITY, Properties
from proximum.forms.repeated import with_repeats
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Rows


class Derived(Form):
    """Has the shape of its source and, unless it says otherwise, its zeros and undefined pairs."""

    def __init__(self, source: Form, properties: Properties) -> None:
        self.source, self.shape, self.properties = source, source.shape, properties

    def sparse_cost(self) -> float:
        return self.source.sparse_cost()

    def dense_time(self) -> float:
        return super().dense_time() + self.source.dense_time()

    def prepare(self) -> None:
        self.source.prepare()

    @lazy
    def n_undefined(self) -> int:
        return self.source.n_undefined


class Mapped(Derived):
    """A function of each entry, which takes 0 to 0 and NaN to NaN."""

    def __init__(self, source: Form) -> None:
        super().__init__(source, replace(SIMILARITY, symmetric=source.properties.symmetric))

    @abstractmethod
    def apply(self, raw: Array) -> Floats:
        """Return the new values for raw values of the source."""

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        return self.apply(self.source.raw(rows, first))

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        block = self.source.sparse(rows, floors)
        return block._replace(data=self.apply(block.data))


class Scaled(Derived):
    """Each entry times a factor of its row and one of its column. NaN leaves a line undefined.

    No factor is negative, and those of a symmetric source are the same on both sides.
    """

    def __init__(self, source: Form, left: Floats, right: Floats) -> None:
        super().__init__(source, replace(source.properties, tree_share=None))
        self.left, self.right, self.divisor = left, right, source.divisor

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        out = np.outer(self.left[rows], self.right[first:])
        out *= self.source.raw(rows, first)
        return out

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        if self._n_lost:
            return super().sparse(rows, floors)
        block = self.source.sparse(rows, floors)
        factors = block.by_entry(self.left[rows]) * self.right[block.indices]
        return block._replace(data=factors * block.data)

    def sparse_cost(self) -> float:
        return self.shape[1] if self._n_lost else self.source.sparse_cost()

    def diagonal(self) -> Floats:
        return self.left * self.right * self.source.diagonal()

    def subset(self, rows: Rows) -> "Scaled":
        return Scaled(self.source.subset(rows), self.left[rows], self.right[rows])

    def times(self, V: Floats) -> Floats:
        return self.left[:, None] * self.source.times(self.right[:, None] * V)

    @property
    def has_fast_product(self) -> bool:
        return self.source.has_fast_product

    def unscaled(self) -> tuple[Form, Floats | None]:
        is_plain = self.properties.symmetric and not self._n_lost
        return (self.source, self.left) if is_plain else (self, None)

    def transposed(self) -> "Scaled":
        return Scaled(self.source.transposed(), self.right, self.left)

    @lazy
    def n_undefined(self) -> int:
        return self._n_lost + self.source.n_undefined

    @lazy
    def _n_lost(self) -> int:
        """The cells in a row or a column whose factor is NaN."""
        kept = np.count_nonzero(~np.isnan(self.left)) * np.count_nonzero(~np.isnan(self.right))
        return self.shape[0] * self.shape[1] - int(kept)


class Normalised(Scaled):
    """P[i, j] / sqrt(P[i, i] P[j, j]), which has a unit diagonal."""

    def __init__(self, source: Form, right: Floats | None = None) -> None:
        own = np.sqrt(source.diagonal())
        left = np.divide(1, own, out=np.zeros_like(own), where=own > 0)
        super().__init__(source, left, left if right is None else right)
        self.properties = replace(self.properties, needs_unit_diagonal=False)
        self.has_single_precision = source.has_single_precision

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def quadratic(self, V: Array) -> Floats:
        return self.source.quadratic(V * self.left[:, None].astype(V.dtype))

    def quadratic_cost(self) -> float:
        return self.source.quadratic_cost()

    def for_new(self, leaves: Leaves) -> "Normalised":
        return Normalised(self.source.for_new(leaves), self.right)


class Symmetrized(Derived):
    """(P + P') over `largest`, with a unit diagonal."""

    def __init__(self, source: Form, largest: float) -> None:
        # The mirror image sets a row that is in the bag against the others.
        super().__init__(source, replace(source.properties, symmetric=True, is_out_of_bag=False))
        self.largest = self.divisor = largest

    @classmethod
    def build(cls, source: Form) -> "Symmetrized":
        """Return the form whose largest entry off the diagonal is 1."""
        total = cls(source, 1.0)
        tops = runtime.each(_largest_pair, (total,), total.spans(sparse=True), "Symmetrizing")
        return cls(source, max(tops) or 1.0)

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        out = self.source.values(rows, first) + self._mirror.values(rows, first)
        set_diagonal(out, rows, first, self.largest)
        return out

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        own = rows >= floors
        diagonal = Block(np.cumsum([0, *own]), rows[own].astype(np.uint32), np.ones(own.sum()))
        parts = [self.source.sparse(rows, floors), self._mirror.sparse(rows, floors), diagonal]
        one, other, diagonal = on_common_cells(parts, self.shape[1])
        total = one.data / self.source.divisor + other.data / self.source.divisor
        return one._replace(data=np.where(diagonal.data, self.largest, total))

    def prepare(self) -> None:
        self.source.prepare()
        self._mirror.prepare()

    def diagonal(self) -> Floats:
        return np.ones(self.shape[0])

    def subset(self, rows: Rows) -> Form:
        # A row is at 1 from its copy, where the source says 0.
        return with_repeats(self, rows) or Symmetrized(self.source.subset(rows), self.largest)

    def weights_of_trees(self) -> Floats | None:
        return self.source.weights_of_trees()

    def on_leaves(self, leaves: Leaves) -> Form | None:
        source = self.source.on_leaves(leaves)
        return None if source is None else Symmetrized.build(source)

    def times(self, V: Floats) -> Floats:
        return (self.source.times(V) + self._mirror.times(V)) / self.largest + V

    @property
    def has_fast_product(self) -> bool:
        return self.source.has_fast_product

    def for_new(self, leaves: Leaves) -> Form:
        raise ValueRefusal(
            "A new row is in no tree's bag, so its gap proximity has no mirror image.",
            "Use the proximity from before symmetrize().",
        )

    @lazy
    def n_undefined(self) -> int:
        return self.count_undefined() if self.source.n_undefined else 0

    @lazy
    def _mirror(self) -> Form:
        return self.source.transposed()


def _largest_pair(form: Form, span: slice) -> float:
    """Return the largest raw value of these rows to the right of the diagonal."""
    rows = positions(span)
    return float(np.fmax.reduce(form.sparse(rows, rows + 1).data, initial=0))

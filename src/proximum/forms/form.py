"""The primitives that every way of holding a matrix supplies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from proximum import costs, runtime
from proximum.forms.block import Block
from proximum.forms.properties import Properties
from proximum.kernels import blocks
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Rows

if TYPE_CHECKING:
    from proximum.forms.leaves import Leaves

T = TypeVar("T")


class lazy(Generic[T]):
    """`cached_property` without a lock, which on Python 3.11 all instances would share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))
        return value


class Stored(runtime.Resident):
    """Immutable data, of which the `lazy` parts are neither counted nor pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), lazy)
        }

    def verify(self) -> None:
        """Refuse data from a file that would lead a kernel out of bounds."""

    def arrays(self) -> dict[int, Array]:
        """Return the arrays held here and below, by their ids."""
        found: dict[int, Array] = {}
        for value in self.__getstate__().values():
            if isinstance(value, Stored):
                found |= value.arrays()
            elif isinstance(value, np.ndarray):
                found[id(value)] = value
        return found


class SharedSlots(NamedTuple):
    """Raw entries as sums over the slots that a row of `query` shares with one of `reference`."""

    query: "Leaves"
    reference: "Leaves"
    weights: Floats | None  # by slot; None counts each as 1


class Form(Stored, ABC):
    """A matrix, equal to its `raw` values over `divisor`, so that counts can stay whole numbers.

    It is square, unless it sets new rows against the known ones. A form must supply `raw`; it
    overrides the rest to be faster or to offer more.
    """

    shape: tuple[int, int]
    properties: Properties
    dtype: np.dtype[Any] = np.dtype(np.float64)
    divisor: float = 1
    has_single_precision = False  # `quadratic` is faster on float32
    n_stored: int | None = None  # the entries of a sparse form

    @abstractmethod
    def raw(self, rows: Rows, first: int = 0) -> Array:
        """Return a new C-ordered array with these rows, from column `first` on."""

    def diagonal(self) -> Floats:
        """Return each row's proximity to itself."""
        parts = [
            self.values(positions(span), span.start).diagonal().copy() for span in self.spans()
        ]
        return np.concatenate(parts)

    def subset(self, rows: Rows) -> "Form":
        """Return these rows and the same columns. Every form that a `Proximity` holds has this."""
        raise NotImplementedError

    def sparse(self, rows: Rows, floors: Rows) -> Block:
        """Return the raw non-zeros of these rows, those of the r-th from column floors[r] on."""
        first = int(floors.min())
        return Block.from_dense(self.raw(rows, first), first, floors)

    def sparse_cost(self) -> float:
        """Return the steps that `sparse` takes for one row: by default, one for each column."""
        return self.shape[1]

    def dense_time(self) -> float:
        """Return the nanoseconds that it takes to make one row with `raw` and look at it."""
        return costs.DENSE_ENTRY * self.shape[1]

    def scan_time(self) -> float:
        """Return the nanoseconds that it takes to look at all rows, sparse or dense."""
        of_row = costs.LISTED_ENTRY * self.sparse_cost() if self.is_sparse else self.dense_time()
        return of_row * self.shape[0]

    def prepare(self) -> None:
        """Build what `raw` and `sparse` look things up in, before several threads need it."""

    def times(self, V: Floats) -> Floats:
        """Return the product with a C-ordered matrix."""
        out = np.empty((self.shape[0], V.shape[1]))
        with runtime.serial_blas():
            return runtime.fill(_times, (self, V), self.spans(self.is_sparse), out, "Multiplying")

    def row_sums(self) -> Floats:
        return self._row_sums.copy()

    @lazy
    def _row_sums(self) -> Floats:
        return self.times(np.ones((self.shape[1], 1)))[:, 0]

    def quadratic(self, V: Array) -> Floats:
        """Return v'Pv for each column v, in the precision of V or better."""
        V = V.astype(np.float64, copy=False)
        squares: Floats = np.einsum("ij,ij->j", V, self.times(V))
        return squares

    def quadratic_cost(self) -> float:
        """Return the time that `quadratic` takes for a column, in units of one row in one tree."""
        return 6 * self.density * self.shape[0] ** 2

    @property
    def has_fast_product(self) -> bool:
        """Whether `times` is no slower than it would be on a stored copy."""
        return False

    def trees(self) -> "tuple[Leaves, Floats | None] | None":
        """Return the leaves and tree weights, if raw values are sums of shared leaves."""
        return None

    def shared_slots(self) -> SharedSlots | None:
        """Return the slots, if each raw entry is a sum over those that its two rows share."""
        return None

    def slot_weights(self) -> "tuple[Leaves, Floats] | None":
        """Return the leaves and a weight by slot, if the entries are symmetric sums of those."""
        if (slots := self.shared_slots()) is None or not self.properties.symmetric:
            return None
        weights = np.ones(slots.reference.offsets[-1]) if slots.weights is None else slots.weights
        return slots.reference, weights / self.divisor

    def unscaled(self) -> "tuple[Form, Floats | None]":
        """Return a form and s, such that raw entry (i, j) is that form's times s[i] and s[j]."""
        return self, None

    def held_leaves(self) -> "Leaves | None":
        """Return the leaves that this form was built on, if it holds that very object."""
        return None

    def weights_of_trees(self) -> Floats | None:
        """Return each tree's share, which sum to 1, or None if the form holds no leaves."""
        return None

    def on_leaves(self, leaves: "Leaves") -> "Form | None":
        """Return the same kind, bags and tree weights on other leaves of the same rows.

        The sizes of leaves, by which KeRF and RF-GAP divide, are counted over these rows. A form
        that holds no leaves returns None.
        """
        return None

    def trials(self, rows: Rows, cols: Rows) -> Array | None:
        """Return the number of trees behind each of these pairs, if it varies and is known."""
        return None

    def factor(self) -> Floats | None:
        """Return F, if the matrix is held as FF'."""
        return None

    def with_source_diagonal(self) -> "Form":
        """Return this form with the exact diagonal put back.

        Distances from a low-rank diagonal would be too small. Other forms return themselves.
        """
        return self

    def for_new(self, leaves: "Leaves") -> "Form":
        """Return the form of new rows, given by their leaves, against the rows held here."""
        raise ValueRefusal(
            "This proximity no longer holds the leaves, which new rows need.",
            "Use the one that as_proximity(model, X) returned.",
        )

    def transposed(self) -> "Form":
        """Return the transpose. A square form that is not symmetric overrides this."""
        return self

    @lazy
    def n_undefined(self) -> int:
        """The pairs i < j without a value; for an asymmetric matrix, the cells."""
        with runtime.preparing():
            return self.count_undefined()

    def count_undefined(self) -> int:
        """Return `n_undefined` from a scan of all rows."""
        counts = runtime.each(_count_nan, (self,), self.spans(self.is_sparse), "Checking pairs")
        return sum(counts)

    @lazy
    def density(self) -> float:
        """The share of the cells that are not zero, judged from a few rows."""
        rows = np.unique(np.linspace(0, self.shape[0] - 1, 32).astype(np.int64))
        return len(self.whole_rows(rows).data) / (len(rows) * self.shape[1])

    @property
    def is_sparse(self) -> bool:
        """Whether scanning `sparse` rows beats scanning `raw` ones."""
        return self.sparse_cost() * costs.SPARSE_ENTRY < self.shape[1] * math.sqrt(
            self.dtype.itemsize
        )

    def whole_rows(self, rows: Rows) -> Block:
        """Return the raw non-zeros of these rows, in all columns."""
        return self.sparse(rows, np.zeros_like(rows))

    def values(self, rows: Rows, first: int = 0) -> Floats:
        """Return the entries of these rows, from column `first` on."""
        raw = self.raw(rows, first)
        return raw if raw.dtype == np.float64 and self.divisor == 1 else raw / self.divisor

    def spans(self, sparse: bool = False) -> list[slice]:
        """Return the rows, cut into tasks. The cuts depend on no setting, so sums repeat."""
        return row_spans([self], sparse)

    def to_numpy(self, dtype: Any = np.float64) -> Array:
        out = np.empty(self.shape, dtype)
        return runtime.fill(_write_rows, (self,), self.spans(), out, "Building the matrix")


def row_spans(forms: "list[Form]", sparse: bool) -> list[slice]:
    """Return the rows, cut into tasks that each read all these forms, and prepare the forms."""
    with runtime.preparing():
        for form in forms:
            form.prepare()
    cost = sum(form.sparse_cost() if sparse else form.shape[1] for form in forms)
    n = forms[0].shape[0]
    by_cost = max(costs.CELLS_PER_TASK / max(cost, 1), 16)
    to_share_out = max(n // 16, 256)  # so that cheap rows still keep several threads busy
    return runtime.spans(n, min(by_cost, to_share_out, 2048))


def positions(span: slice) -> Rows:
    """Return the rows of a span."""
    return np.arange(span.start, span.stop, dtype=np.int64)


def set_diagonal(block: Array, rows: Rows, first: int, values: float | Floats) -> None:
    """Set each row's own cell in a block of `rows` that starts at column `first`.

    `values` is one number, or one for each of `rows`.
    """
    in_block = np.flatnonzero(rows >= first)
    block[in_block, rows[in_block] - first] = np.broadcast_to(values, rows.shape)[in_block]


def require_sound(is_sound: bool | np.bool_, what: str) -> None:
    """Refuse a part of a file unless it `is_sound`."""
    if not is_sound:
        raise ValueRefusal(f"{what} do not fit the rest")


def require_shape(array: Array | None, shape: tuple[int, ...], what: str) -> None:
    """Refuse an array from a file that has another shape. None passes."""
    require_sound(array is None or array.shape == shape, what)


def _write_rows(form: Form, span: slice, out: Array) -> None:
    blocks.divide(form.raw(positions(span)).ravel(), float(form.divisor), out.ravel())


def _times(form: Form, V: Floats, span: slice, out: Floats) -> None:
    rows = positions(span)
    block = form.whole_rows(rows).to_scipy(len(V)) if form.is_sparse else form.raw(rows)
    np.divide(block @ V, form.divisor, out=out)


def _count_nan(form: Form, span: slice) -> int:
    """Return what the rows of a span add to `n_undefined`."""
    rows = positions(span)
    if not form.properties.symmetric:
        return int(np.isnan(form.whole_rows(rows).data).sum())
    if form.is_sparse:
        return int(np.isnan(form.sparse(rows, rows + 1).data).sum())
    missing = np.isnan(form.raw(rows, span.start))
    seen_twice = np.count_nonzero(missing[:, : len(rows)]) // 2
    return int(np.count_nonzero(missing) - seen_twice)

"""The correlation of two forms under relabellings of the second."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proximum import runtime
from proximum.forms.form import Form, positions
from proximum.forms.matrices import ready_for_products
from proximum.forms.properties import SIMILARITY
from proximum.inference.correlation import correlation, is_constant, ranked
from proximum.inference.permutations import BATCH, Relabellings
from proximum.kernels import permuted
from proximum.pairs.moments import Moments, pair_moments
from proximum.pairs.strips import Strip, strips
from proximum.types import Array, Floats, Rows

_KEPT_BYTES = 2**29  # beyond this, making the moving rows afresh for each batch costs little more
_STEPS_PER_TASK = 2**29
_N_SUMS, _AB, _BC = 10, 5, 8  # the columns of `add_moments`
# Rows: from here a permutation outgrows the cache, unless similar rows stand next to each other.
_REORDER_FROM = 2**15


def complete_null(a: Form, b: Form, moments: Moments, relabellings: Relabellings) -> Floats:
    """Where every pair is defined, a relabelling changes only the sum of products."""
    swap = b.density < a.density  # the work is the number of non-zeros on the fixed side
    products = _permuted_sums([b if swap else a], a if swap else b, relabellings, swap)
    centred = np.tile(moments.centred(), (len(products), 1, 1))
    expected = float(moments.sums[0] * moments.sums[1] / moments.count)
    centred[:, 0, 1] = products[:, _AB] / (a.divisor * b.divisor) - expected
    return correlation(centred)


def general_null(forms: Sequence[Form], moments: Moments, relabellings: Relabellings) -> Floats:
    """With a third form or undefined pairs: all the sums, over the pairs that then are defined.

    Given a third form c, it is b's residuals on c that move. Moving b itself, as vegan does,
    rejects a true null twice as often as it should where b and c differ in structure.
    """
    a, b, *given = forms
    n_pairs = math.comb(a.shape[0], 2)
    fixed, moving = (
        moments.of(side) if moments.count == n_pairs else pair_moments([forms[k] for k in side])
        for side in ([0, 2][: 1 + len(given)], [1, 2][: 1 + len(given)])
    )
    mix = np.ones(1)
    if given:
        mix = np.array([1, -moments.centred()[1, 2] / moments.centred()[2, 2]])
        b = _Residuals(b, given[0], -mix[1])
    n_both, lost, changes = np.split(
        _permuted_sums([a, *given], b, relabellings, False), [1, 4], axis=1
    )

    # The variables are a, b and c, in that order. Without a third form, c is a again.
    scale = np.array([a.divisor, b.divisor, given[0].divisor if given else a.divisor], np.float64)
    sums, whole = np.full(3, float(moving.sums @ mix)), np.zeros((3, 3))
    sums[::2], whole[::2, ::2], whole[1, 1] = (
        fixed.sums,
        fixed.products,
        mix @ moving.products @ mix,
    )
    sums, products = sums - lost / scale, np.zeros((len(lost), 3, 3))
    products[:, *np.triu_indices(3)] = changes
    products = whole + products / np.outer(scale, scale)
    count = fixed.count + moving.count - n_pairs + n_both[:, 0]
    centred = products - sums[:, :, None] * sums[:, None, :] / count.clip(1)[:, None, None]
    is_flat = (centred.diagonal(0, 1, 2) <= 1e-12 * whole.diagonal()).any(axis=1)
    null = correlation(centred[:, : len(forms), : len(forms)])
    return np.where(is_flat | (count <= len(forms)), np.nan, null)


def reranked_null(a: Form, b: Form, relabellings: Relabellings) -> Floats:
    """Spearman with undefined pairs: the ranks change too, so each draw starts from scratch."""
    return relabellings.run(_reranked, (ready_for_products(a), ready_for_products(b)))


def _reranked(a: Form, b: Form, permutations: Array) -> Floats:
    null = np.full(len(permutations), np.nan)
    for p, forward in enumerate(permutations):
        runtime.checkpoint()
        moments = pair_moments(ranked([a, b.subset(forward.astype(np.int64))]))
        if moments.count > 2 and not is_constant(moments).any():
            null[p] = correlation(moments.centred())
    return null


class _Residuals(Form):
    def __init__(self, b: Form, c: Form, slope: float) -> None:
        self.b, self.c, self.slope, self.shape = b, c, slope, b.shape
        self.properties = SIMILARITY

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        out = self.c.raw(rows, first) * (-self.slope / self.c.divisor)
        out += self.b.values(rows, first)
        return out

    def prepare(self) -> None:
        self.b.prepare()
        self.c.prepare()


class _Moving(runtime.Resident):
    """Whole raw rows: kept if they are small, and otherwise made when they are needed."""

    def __init__(self, form: Form, keep: bool) -> None:
        self.form, self.kept = form, None
        if keep:
            out = np.empty(form.shape, form.dtype)
            self.kept = runtime.fill(_write_raw, (form,), form.spans(), out, "Building rows")

    def blocks(self, rows: slice) -> Iterator[tuple[int, Array]]:
        for start in range(rows.start, rows.stop, step := self.form.spans()[0].stop):
            span = slice(start, min(start + step, rows.stop))
            yield start, self.form.raw(positions(span)) if self.kept is None else self.kept[span]


def _permuted_sums(
    fixed: list[Form], moving: Form, relabellings: Relabellings, inverse: bool
) -> Floats:
    n = moving.shape[0]
    fits = n * n * moving.dtype.itemsize < min(_KEPT_BYTES, runtime.budget() / 4)
    rows = _Moving(moving, fits and len(relabellings.batches) > 1)
    total = np.zeros((relabellings.count, _N_SUMS))
    order = None
    if n > _REORDER_FROM and (trees := fixed[0].trees()) and len(fixed) == 1:
        order = np.argsort(trees[0].codes[0], kind="stable")
        fixed = [form.subset(order) for form in fixed]
    for strip in strips(fixed):
        steps = min(BATCH, relabellings.count) * len(strip.indices) + (not fits) * n * n
        n_parts = min(math.ceil(steps / _STEPS_PER_TASK + 1e-9), 64)
        parts = [slice(*ends) for ends in pairwise(np.linspace(0, n, n_parts + 1).astype(int))]
        total += relabellings.run(_sums, (strip, rows, order, inverse), parts)
        del strip
    return total


def _write_raw(form: Form, span: slice, out: Array) -> None:
    out[...] = form.raw(positions(span))


def _sums(
    strip: Strip,
    moving: _Moving,
    order: Rows | None,
    inverse: bool,
    forward: Array,
    rows: slice,
) -> Floats:
    forward = _inverted(forward) if inverse else forward
    forward = forward if order is None else forward.take(order, axis=1)
    maps = forward, _inverted(forward)
    cells, out = (strip.top, strip.indptr, strip.indices), np.zeros((len(forward), _N_SUMS))
    for first, dense in moving.blocks(rows):
        runtime.checkpoint()
        products = np.empty((len(strip.data), len(dense), len(forward)))
        for data, by_row in zip(strip.data, products, strict=True):
            permuted.row_products(*cells, data, first, dense, *maps, by_row)
        undefined: Array = np.isnan(products.sum(axis=0))
        if undefined.any():
            products[:, undefined] = 0
            permuted.add_moments(
                *cells, strip.data[0], strip.data[-1], first, dense, *maps, undefined, out
            )
        out[:, [_AB, _BC]] += products.sum(axis=1).T
    return out


def _inverted(forward: Array) -> Array:
    backward = np.empty_like(forward)
    permuted.invert(forward, backward)
    return backward

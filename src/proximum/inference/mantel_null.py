"""The correlation of two forms under relabellings of the second."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form, positions
from proximum.forms.matrices import ready_for_products
from proximum.forms.properties import SIMILARITY
from proximum.inference.correlation import correlation, is_constant, ranked
from proximum.inference.permutations import BATCH, Relabellings
from proximum.kernels import permuted
from proximum.pairs.moments import Moments, pair_moments
from proximum.pairs.strips import Strip, strips
from proximum.types import Array, Floats, Rows

_STEPS_PER_TASK = 2**29

_A, _B, _C = range(3)  # the fixed side, the moving side and `given`
_SUMS = np.array([permuted.SUM_A, permuted.SUM_B, permuted.SUM_C])
_PRODUCTS = np.array(
    [
        [permuted.SUM_AA, permuted.SUM_AB, permuted.SUM_AC],
        [permuted.SUM_AB, permuted.SUM_BB, permuted.SUM_BC],
        [permuted.SUM_AC, permuted.SUM_BC, permuted.SUM_CC],
    ]
)


def complete_null(a: Form, b: Form, moments: Moments, relabellings: Relabellings) -> Floats:
    """Return the permuted correlations of complete forms, where only the products change."""
    swap = b.density < a.density  # the work is the number of non-zeros on the fixed side
    fixed, moving = (b, a) if swap else (a, b)
    products = _permuted_sums([fixed], moving, relabellings, inverse=swap)[:, permuted.SUM_AB]
    centred = np.tile(moments.centred(), (len(products), 1, 1))
    expected = float(moments.sums[0] * moments.sums[1] / moments.count)
    centred[:, 0, 1] = products / (a.divisor * b.divisor) - expected
    return correlation(centred)


def general_null(forms: Sequence[Form], moments: Moments, relabellings: Relabellings) -> Floats:
    """Return the permuted correlations with a third form, or over the pairs that stay defined.

    Given a third form c, it is b's residuals on c that move. Moving b itself, as vegan does,
    rejects a true null twice as often as it should where b and c differ in structure.
    """
    n_pairs = math.comb(forms[0].shape[0], 2)

    def moments_of(which: list[int]) -> Moments:
        """Return the moments of some forms, over all the pairs that those forms define."""
        if moments.count == n_pairs:
            return moments.of(which)
        return pair_moments([forms[k] for k in which])

    moving: Form
    if len(forms) == 3:
        centred = moments.centred()
        slope = centred[_B, _C] / centred[_C, _C]
        fixed, of_fixed = [forms[_A], forms[_C]], moments_of([_A, _C])
        moving = _Residuals(forms[_B], forms[_C], slope)
        of_sources, weights = moments_of([_B, _C]), np.array([1, -slope])
    else:
        fixed, of_fixed = [forms[_A]], moments_of([_A]).of([0, 0])  # a stands in for c
        moving = forms[_B]
        of_sources, weights = moments_of([_B]), np.ones(1)

    # What each side has on its own, whatever the relabelling.
    own_sums, own_products = np.zeros(3), np.zeros((3, 3))
    own_sums[[_A, _C]] = of_fixed.sums
    own_products[np.ix_([_A, _C], [_A, _C])] = of_fixed.products
    own_sums[_B] = of_sources.sums @ weights
    own_products[_B, _B] = weights @ of_sources.products @ weights

    table = _permuted_sums(fixed, moving, relabellings, inverse=False)
    divisors = np.array([fixed[0].divisor, moving.divisor, fixed[-1].divisor], np.float64)
    sums = own_sums + table[:, _SUMS] / divisors
    products = own_products + table[:, _PRODUCTS] / np.outer(divisors, divisors)
    count = of_fixed.count + of_sources.count - n_pairs + table[:, permuted.BOTH_UNDEFINED]
    centred = products - sums[:, :, None] * sums[:, None, :] / count.clip(1)[:, None, None]

    squares = centred.diagonal(axis1=1, axis2=2)
    is_flat = (squares <= 1e-12 * own_products.diagonal()).any(axis=1)
    null = correlation(centred[:, : len(forms), : len(forms)])
    return np.where(is_flat | (count <= len(forms)), np.nan, null)


def reranked_null(a: Form, b: Form, relabellings: Relabellings) -> Floats:
    """Return Spearman's permuted correlations, where undefined pairs change the ranks too."""
    return relabellings.run(_reranked, (ready_for_products(a), ready_for_products(b)))


def _reranked(a: Form, b: Form, permutations: Array) -> Floats:
    """Return the correlation under each permutation, ranked from scratch."""
    null = np.full(len(permutations), np.nan)
    for p, forward in enumerate(permutations):
        runtime.checkpoint()
        moments = pair_moments(ranked([a, b.subset(forward.astype(np.int64))]))
        if moments.count > 2 and not is_constant(moments).any():
            null[p] = correlation(moments.centred())
    return null


class _Residuals(Form):
    """The form b less `slope` times the form c."""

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
        """Yield these rows in blocks, each with the position of its first row."""
        step = self.form.spans()[0].stop
        for start in range(rows.start, rows.stop, step):
            span = slice(start, min(start + step, rows.stop))
            yield start, self.form.raw(positions(span)) if self.kept is None else self.kept[span]


def _permuted_sums(
    fixed: list[Form], moving: Form, relabellings: Relabellings, *, inverse: bool
) -> Floats:
    """Return the kernels' table of raw sums, with a row for each relabelling or its inverse."""
    n = moving.shape[0]
    fits = n * n * moving.dtype.itemsize < min(
        costs.KEEP_MOVING_ROWS_UP_TO_BYTES, runtime.budget() / 4
    )
    rows = _Moving(moving, fits and len(relabellings.batches) > 1)
    total = np.zeros((relabellings.count, permuted.N_SUMS))
    order = None
    if n > costs.REORDER_FROM_ROWS and (trees := fixed[0].trees()) and len(fixed) == 1:
        order = np.argsort(trees[0].codes[0], kind="stable")
        fixed = [form.subset(order) for form in fixed]
    for strip in strips(fixed):
        steps = min(BATCH, relabellings.count) * len(strip.indices)
        if not fits:
            steps += n * n  # to make the moving rows
        n_parts = min(math.ceil(steps / _STEPS_PER_TASK + 1e-9), 64)
        parts = [slice(*ends) for ends in pairwise(np.linspace(0, n, n_parts + 1).astype(int))]
        total += relabellings.run(_sums, (strip, rows, order, inverse), parts)
        del strip  # before the next one is built
    return total


def _write_raw(form: Form, span: slice, out: Array) -> None:
    """Write some raw rows into `out`."""
    out[...] = form.raw(positions(span))


def _sums(
    strip: Strip,
    moving: _Moving,
    order: Rows | None,
    inverse: bool,
    forward: Array,
    rows: slice,
) -> Floats:
    """Return the part of the table that one strip and some moving rows give."""
    if inverse:
        forward = _inverted(forward)
    if order is not None:
        forward = forward.take(order, axis=1)
    maps = forward, _inverted(forward)
    cells = strip.top, strip.indptr, strip.indices
    out = np.zeros((len(forward), permuted.N_SUMS))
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
        out[:, permuted.SUM_AB] += products[0].sum(axis=0)
        out[:, permuted.SUM_BC] += products[-1].sum(axis=0)
    return out


def _inverted(forward: Array) -> Array:
    """Return the inverse of each permutation."""
    backward = np.empty_like(forward)
    permuted.invert(forward, backward)
    return backward

"""The correlation of two forms under relabellings of the second."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proximum import runtime
from proximum.forms.block import Array
from proximum.forms.form import Floats, Form, positions
from proximum.forms.matrices import ready_for_products
from proximum.forms.moments import Moments, pair_moments
from proximum.inference.correlation import correlation, is_constant, ranked
from proximum.inference.permutations import BATCH, Relabellings
from proximum.inference.strips import Strip, strips
from proximum.kernels import permuted

_KEPT_BYTES = 2**29  # beyond this, making the moving rows afresh for each batch costs little more
_STEPS_PER_TASK = 2**29


def complete_null(a: Form, b: Form, moments: Moments, relabellings: Relabellings) -> Floats:
    """Where every pair is defined, a relabelling changes only the sum of products."""
    swap = b.density < a.density  # the work is the number of non-zeros on the fixed side
    products = _permuted_sums([b if swap else a], a if swap else b, relabellings, swap, False)
    centred = np.tile(moments.centred(), (len(products), 1, 1))
    expected = float(moments.sums[0] * moments.sums[1] / moments.count)
    centred[:, 0, 1] = products[:, 0] / (a.divisor * b.divisor) - expected
    return correlation(centred)


def general_null(forms: Sequence[Form], moments: Moments, relabellings: Relabellings) -> Floats:
    """With a third form or undefined pairs: all the sums, over the pairs that then are defined."""
    a, b, *given = forms
    n_pairs = math.comb(a.shape[0], 2)
    sides = [0, 2][: 1 + len(given)], [1]
    if moments.count == n_pairs:
        own = [Moments(n_pairs, moments.sums[s], moments.products[np.ix_(s, s)]) for s in sides]
    else:
        own = [pair_moments([forms[k] for k in side]) for side in sides]
    found = _permuted_sums([a, *given], b, relabellings, False, True)

    # Variables in the order a, b, c. Without a third form, c is a and is dropped below.
    scale = np.array([a.divisor, b.divisor, forms[-1].divisor], np.float64)
    sums, products = np.zeros((len(found), 3)), np.zeros((len(found), 3, 3))
    ab, cb, n_both, *lost = found.T
    for value, (i, j) in zip((ab, cb), [(0, 1), (1, 2)], strict=True):
        products[:, i, j] = value / (scale[i] * scale[j])
    for value, i in zip((lost[0], lost[2], lost[3]), (1, 0, 2), strict=True):
        sums[:, i] = -value / scale[i]
    for value, (i, j) in zip((lost[1], *lost[4:]), [(1, 1), (0, 0), (0, 2), (2, 2)], strict=True):
        products[:, i, j] = -value / (scale[i] * scale[j])
    whole = np.zeros((3, 3))
    for side, part in zip(sides, own, strict=True):
        sums[:, side] += part.sums.astype(np.float64)
        whole[np.ix_(side, side)] = part.products
    count = own[0].count + own[1].count - n_pairs + n_both
    centred = products + whole - sums[:, :, None] * sums[:, None, :] / count.clip(1)[:, None, None]
    flat = (centred.diagonal(0, 1, 2) <= 1e-12 * whole.diagonal())[:, : len(forms)].any(axis=1)
    null = correlation(centred[:, : len(forms), : len(forms)])
    return np.where(flat | (count <= len(forms)), np.nan, null)


def reranked_null(forms: Sequence[Form], relabellings: Relabellings) -> Floats:
    """Spearman with undefined pairs: the ranks change too, so each draw starts from scratch."""
    return relabellings.run(_reranked, ([ready_for_products(form) for form in forms],))


def _reranked(forms: list[Form], permutations: Array) -> Floats:
    a, b, *given = forms
    null = np.full(len(permutations), np.nan)
    for p, forward in enumerate(permutations):
        runtime.checkpoint()
        moments = pair_moments(ranked([a, b.subset(forward.astype(np.int64)), *given]))
        if moments.count > len(forms) and not is_constant(moments).any():
            null[p] = correlation(moments.centred())
    return null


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
    fixed: list[Form], moving: Form, relabellings: Relabellings, inverse: bool, general: bool
) -> Floats:
    n = moving.shape[0]
    fits = n * n * moving.dtype.itemsize < min(_KEPT_BYTES, runtime.budget() / 4)
    rows = _Moving(moving, fits and len(relabellings.batches) > 1)
    total = np.zeros((relabellings.count, 10 if general else 1))
    for strip in strips(fixed):
        steps = min(BATCH, relabellings.count) * len(strip.indices) + (not fits) * n * n
        n_parts = min(math.ceil(steps / _STEPS_PER_TASK + 1e-9), 64)
        parts = [slice(*ends) for ends in pairwise(np.linspace(0, n, n_parts + 1).astype(int))]
        total += relabellings.run(_sums, (strip, rows, inverse, general), parts)
        del strip
    return total


def _write_raw(form: Form, span: slice, out: Array) -> None:
    out[...] = form.raw(positions(span))


def _sums(
    strip: Strip, moving: _Moving, inverse: bool, general: bool, forward: Array, rows: slice
) -> Floats:
    backward = np.empty_like(forward)
    permuted.invert(forward, backward)
    maps = (backward, forward) if inverse else (forward, backward)
    fixed = strip.top, strip.indptr, strip.indices, strip.data[0]
    out = np.zeros((len(forward), 10 if general else 1))
    for first, dense in moving.blocks(rows):
        runtime.checkpoint()
        if general:
            permuted.add_moments(*fixed, strip.data[-1], first, dense, *maps, out)
        else:
            permuted.add_products(*fixed, first, dense, *maps, out.reshape(-1))
    return out

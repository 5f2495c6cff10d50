"""The correlation of two forms under relabellings of the second."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proximum import runtime
from proximum.forms.block import Array, Block, on_common_cells
from proximum.forms.form import Floats, Form, positions, row_spans
from proximum.forms.matrices import ready_for_products
from proximum.forms.moments import Moments, pair_moments
from proximum.inference.correlation import correlation, is_constant, ranked
from proximum.inference.permutations import BATCH, Relabellings
from proximum.kernels import permuted

_STRIP_BYTES = 2**30  # more of the fixed side at once would save little
_KEPT_BYTES = 2**29  # likewise for rows of the moving side, which can be made afresh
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
    stored = [ready_for_products(form) for form in forms]
    return relabellings.run(_reranked, stored)


def _reranked(a: Form, b: Form, *rest: Form | Array) -> Floats:
    *given, permutations = rest
    null = np.full(len(permutations), np.nan)  # type: ignore[arg-type]
    for p, forward in enumerate(permutations):  # type: ignore[arg-type]
        runtime.checkpoint()
        forms = [a, b.subset(forward.astype(np.int64)), *given]
        moments = pair_moments(ranked(forms))  # type: ignore[arg-type]
        if moments.count > len(forms) and not is_constant(moments).any():
            null[p] = correlation(moments.centred())
    return null


class _Strip(runtime.Resident):
    """Consecutive upper-triangle rows of the fixed forms, on their common non-zeros."""

    def __init__(self, top: int, parts: list[list[Block]]) -> None:
        self.top = top
        by_form = [list(blocks) for blocks in zip(*parts, strict=True)]
        parts.clear()
        self.data = [np.concatenate([block.data for block in form]) for form in by_form[1:]]
        del by_form[1:]
        first = by_form.pop()
        self.indptr, self.indices, data = Block.stack(first.pop(0) for _ in range(len(first)))
        self.data.insert(0, data)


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
    for strip in _strips(fixed):
        steps = min(BATCH, relabellings.count) * len(strip.indices) + (not fits) * n * n
        n_parts = min(math.ceil(steps / _STEPS_PER_TASK + 1e-9), 64)
        parts = [slice(*ends) for ends in pairwise(np.linspace(0, n, n_parts + 1).astype(int))]
        total += relabellings.run(_sums, (strip, rows, inverse, general), parts)
        del strip
    return total


def _strips(fixed: list[Form]) -> Iterator[_Strip]:
    limit = min(_STRIP_BYTES, runtime.budget() / 2)
    spans, parts, top, n_bytes = row_spans(fixed, sparse=True), [], 0, 0
    for span, blocks in zip(
        spans, runtime.each(_upper, fixed, spans, "Listing pairs"), strict=True
    ):
        parts.append(blocks)
        n_bytes += blocks[0].indices.nbytes + sum(block.data.nbytes for block in blocks)
        if n_bytes > limit or span is spans[-1]:
            yield _Strip(top, parts)
            top, n_bytes = span.stop, 0


def _upper(*arguments: Form | slice) -> list[Block]:
    *forms, span = arguments
    rows, n = positions(span), forms[0].shape[1]  # type: ignore[arg-type, union-attr]
    blocks = on_common_cells([form.sparse(rows, rows + 1) for form in forms], n)  # type: ignore[union-attr]
    narrow = blocks[0].indices.astype(np.uint16) if n <= 2**16 else blocks[0].indices
    return [block._replace(indices=narrow) for block in blocks]


def _write_raw(form: Form, span: slice, out: Array) -> None:
    out[...] = form.raw(positions(span))


def _sums(
    strip: _Strip, moving: _Moving, inverse: bool, general: bool, forward: Array, rows: slice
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

"""Passes over the pairs i < j of one or more forms on the same rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from proximum import runtime
from proximum.forms.block import on_common_cells
from proximum.forms.form import Form, positions, row_spans
from proximum.kernels import blocks
from proximum.types import Array, Floats

T = TypeVar("T")


class Pairs(NamedTuple):
    """Raw values of the `count` pairs, from some rows, that every form defines.

    The arrays are in one order. They hold every such pair that is not zero in all forms, and any
    number of zeros.
    """

    values: list[Array]
    count: int  # type: ignore[assignment]


class Histogram(NamedTuple):
    """The distinct raw values in ascending order, and how many pairs have each."""

    levels: Array
    counts: NDArray[np.int64]


def over_pairs(
    task: Callable[..., T], forms: Sequence[Form], label: str, *shared: Any, sparse: bool
) -> Iterator[T]:
    """Yield ``task(*shared, pairs)`` for each block of rows in turn."""
    spans = row_spans(list(forms), sparse)
    visit = partial(_visit, task, len(forms), sparse)
    return runtime.each(visit, (*forms, *shared), spans, label)


def mostly_zero(forms: Sequence[Form]) -> bool:
    """Whether to skip the zeros, in a pass that spends several steps on each value."""
    return sum(form.density for form in forms) < 0.4


def histograms(forms: Sequence[Form]) -> list[Histogram]:
    """For each form, the histogram of the pairs that all of them define."""
    parts: list[list[Histogram]] = [[] for _ in forms]
    held = limit = 2**20
    for found in over_pairs(_histograms, forms, "Counting values", sparse=mostly_zero(forms)):
        for waiting, histogram in zip(parts, found, strict=True):
            waiting.append(histogram)
        held += sum(len(histogram.levels) for histogram in found)
        if held > 2 * limit:  # merging whenever the pile doubles keeps the work near linear
            runtime.require_memory(
                48 * held,
                "Sorting the distinct values so far",
                "Use method='pearson', a counting kind ('inbag', 'oob') or a subset() of the rows",
            )
            parts = [[merged(waiting)] for waiting in parts]
            held = limit = max(limit, sum(len(waiting[0].levels) for waiting in parts))
    return [merged(waiting) for waiting in parts]


def row_products(a: Form, b: Form) -> Floats:
    """For each row, the sums of a², ab and b² over its pairs that both forms define."""
    sparse = a.is_sparse and b.is_sparse
    out, spans = np.empty((a.shape[0], 3)), row_spans([a, b], sparse)
    runtime.fill(_row_products, (a, b, sparse), spans, out, "Comparing rows")
    return out / [a.divisor**2, a.divisor * b.divisor, b.divisor**2]


def _row_products(a: Form, b: Form, sparse: bool, span: slice, out: Floats) -> None:
    rows, n, forms = positions(span), a.shape[1], [a] if a is b else [a, b]
    if sparse:
        parts = on_common_cells([form.whole_rows(rows) for form in forms], n)
        indptr, values = parts[0].indptr, [part.data.copy() for part in parts]
        own = np.flatnonzero(parts[0].indices == parts[0].by_entry(rows))
    else:
        indptr, values = np.arange(len(rows) + 1) * n, [form.raw(rows).ravel() for form in forms]
        own = indptr[:-1] + rows
    values[0][own] = values[-1][own] = 0
    blocks.row_products(indptr, values[0], values[-1], out)


def _visit(task: Callable[..., T], n_forms: int, sparse: bool, *arguments: Any) -> T:
    forms, shared, span = arguments[:n_forms], arguments[n_forms:-1], arguments[-1]
    rows, n = positions(span), forms[0].shape[1]
    if sparse:
        parts = on_common_cells([form.sparse(rows, rows + 1) for form in forms], n)
        values = [part.data for part in parts]
    else:
        above = np.tri(len(rows), dtype=bool)
        values = []
        for form in forms:
            dense = form.raw(rows, span.start)
            dense[:, : len(rows)][above] = 0
            values.append(dense.ravel())
    count = int((n - 1 - rows).sum())
    floats = [array for array in values if array.dtype.kind == "f"]
    if gaps := [np.isnan(array) for array in floats if np.isnan(array.max(initial=0))]:
        defined = ~np.logical_or.reduce(gaps)
        count -= len(defined) - int(np.count_nonzero(defined))
        values = [array[defined] for array in values]
    return task(*shared, Pairs(values, count))


def _histograms(pairs: Pairs) -> list[Histogram]:
    found = []
    for values in pairs.values:
        if values.dtype.kind == "u":
            counts = np.zeros(int(values.max(initial=0)) + 1, np.int64)
            blocks.tally(values, counts)
            levels, counts = np.arange(1, len(counts), dtype=values.dtype), counts[1:]
        else:
            levels, counts = np.unique(values[values != 0], return_counts=True)
        zeros = pairs.count - counts.sum()
        found.append(Histogram(np.append(levels, levels.dtype.type(0)), np.append(counts, zeros)))
    return found


def merged(parts: list[Histogram]) -> Histogram:
    levels, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = runtime.interruptible(partial(np.argsort, levels, kind="stable"))
    order = order[counts[order] > 0]
    levels, counts = levels[order], counts[order]
    firsts = np.flatnonzero(np.append(len(levels) > 0, levels[1:] != levels[:-1]))
    return Histogram(levels[firsts], np.add.reduceat(counts, firsts))

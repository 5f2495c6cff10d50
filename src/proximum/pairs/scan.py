"""Passes over the pairs i < j of one or more forms on the same rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.forms.block import on_common_cells
from proximum.forms.form import Form, positions, row_spans
from proximum.kernels import blocks
from proximum.types import Array

T = TypeVar("T")

_VALUES_AT_ONCE = 2**17  # in a merge, which needs some fifty bytes for each
_BYTES_PER_LEVEL = 16  # of a finished histogram
_MOST_OF_BUDGET = 0.93  # for the histograms; the rest is for the range in hand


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
    """Return whether to skip the zeros, in a pass that spends several steps on each value."""
    return sum(form.density for form in forms) < costs.SKIP_ZEROS_BELOW_DENSITY


def histograms(forms: Sequence[Form]) -> list[Histogram]:
    """Return, for each form, the histogram of the pairs that all of them define."""
    parts: list[list[Histogram]] = [[] for _ in forms]
    n_zeros = [0 for _ in forms]  # apart, since the other counts then fit in a byte or two
    n_merged = _VALUES_AT_ONCE
    for found in over_pairs(_histograms, forms, "Counting values", sparse=mostly_zero(forms)):
        for k, (histogram, zeros) in enumerate(found):
            parts[k].append(histogram)
            n_zeros[k] += zeros
        n_held = sum(map(_n_levels, parts))
        is_due = n_held > 2 * n_merged  # merging as the pile doubles keeps the work near linear
        if is_due or (n_held > 1.1 * n_merged and _bytes_to_finish(parts) > runtime.budget()):
            for k in range(len(parts)):
                parts[k] = [_narrowed(merged(parts[k]))]
            n_merged = max(sum(map(_n_levels, parts)), _VALUES_AT_ONCE)
            if n_held > 2 * _VALUES_AT_ONCE:
                runtime.require_memory(
                    _bytes_to_finish(parts),
                    "Sorting the distinct values so far",
                    "Use method='pearson', a counting kind ('inbag', 'oob') or a subset() of the "
                    "rows",
                )
    finished = []
    for zeros in n_zeros:
        own = parts.pop(0)  # so that each form's parts are freed before the next form's merge
        own.append(Histogram(np.zeros(1, own[0].levels.dtype), np.array([zeros])))
        finished.append(merged(own))
    return finished


def _n_levels(parts: list[Histogram]) -> int:
    """Return the number of levels in all the parts, repeats included."""
    return sum(len(part.levels) for part in parts)


def _bytes_to_finish(parts: list[list[Histogram]]) -> float:
    """Return the budget that merging needs: all the results, and one form's parts beside them."""
    results = _BYTES_PER_LEVEL * sum(map(_n_levels, parts))
    held = [sum(part.levels.nbytes + part.counts.nbytes for part in own) for own in parts]
    return (results + max(held)) / _MOST_OF_BUDGET


def _narrowed(histogram: Histogram) -> Histogram:
    """Return a histogram with its counts in the smallest type, to wait for a merge."""
    smallest = np.min_scalar_type(int(histogram.counts.max(initial=0)))
    return histogram._replace(counts=histogram.counts.astype(smallest))


def _visit(task: Callable[..., T], n_forms: int, sparse: bool, *arguments: Any) -> T:
    """Return the task's result on the pairs of one span; the arguments are forms, shared, span."""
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


def _histograms(pairs: Pairs) -> list[tuple[Histogram, int]]:
    """Return, for each form, the histogram of the values that are not zero, and how many are."""
    found = []
    for values in pairs.values:
        if values.dtype.kind == "u":
            counts = np.zeros(int(values.max(initial=0)) + 1, np.int64)
            blocks.tally(values, counts)
            levels, counts = np.arange(1, len(counts), dtype=values.dtype), counts[1:]
        else:
            levels, counts = np.unique(values[values != 0], return_counts=True)
        found.append((_narrowed(Histogram(levels, counts)), pairs.count - int(counts.sum())))
    return found


def merged(parts: list[Histogram]) -> Histogram:
    """Return the sum of some histograms, a range of values at a time so as to need little room."""
    most = _n_levels(parts)
    levels = np.empty(most, np.result_type(*(part.levels.dtype for part in parts)))
    counts, size = np.empty(most, np.int64), 0
    for pieces in _by_range(parts):
        some_levels = np.concatenate([piece.levels for piece in pieces])
        some_counts = np.concatenate([piece.counts for piece in pieces], dtype=np.int64)
        order = np.argsort(some_levels, kind="stable")
        order = order[some_counts[order] > 0]
        if not len(order):
            continue
        some_levels, some_counts = some_levels[order], some_counts[order]
        firsts = np.flatnonzero(np.append(True, some_levels[1:] != some_levels[:-1]))
        levels[size : size + len(firsts)] = some_levels[firsts]
        counts[size : size + len(firsts)] = np.add.reduceat(some_counts, firsts)
        size += len(firsts)
    levels.resize(size, refcheck=False)
    counts.resize(size, refcheck=False)
    return Histogram(levels, counts)


def _by_range(parts: list[Histogram]) -> Iterator[list[Histogram]]:
    """Yield the parts cut at the same values, in ascending ranges of about equally many levels."""
    step = 256
    sample = np.sort(np.concatenate([part.levels[::step] for part in parts]))
    per_range = _VALUES_AT_ONCE // step
    pivots = sample[per_range::per_range]
    cuts = [[0, *part.levels.searchsorted(pivots), len(part.levels)] for part in parts]
    for k in range(len(pivots) + 1):
        spans = [slice(own[k], own[k + 1]) for own in cuts]
        yield [
            Histogram(part.levels[span], part.counts[span])
            for part, span in zip(parts, spans, strict=True)
        ]

"""For each row, the sums of squares and products of its entries in two forms."""

import numpy as np

from proximum import costs, runtime
from proximum.forms.block import on_common_cells
from proximum.forms.form import Form, positions, row_spans
from proximum.kernels import blocks
from proximum.pairs.entrywise import entrywise_time, entrywise_times
from proximum.types import Floats


def row_products(a: Form, b: Form) -> Floats:
    """Return, for each row, the raw sums of a², ab and b² over the pairs that both forms define.

    They are exact for counts.
    """
    couples = [(a, a)] if a is b else [(a, a), (a, b), (b, b)]
    scan = sum(form.scan_time() for form in {a, b})
    times = [entrywise_time(*couple, at_most=scan) for couple in couples]
    if costs.choose("sums of squares tree by tree", sum(times) < scan):
        sums = runtime.in_parts(products_with_others, couples, times)
        return np.column_stack(3 * sums if a is b else sums)
    sparse = a.is_sparse and b.is_sparse
    out, spans = np.empty((a.shape[0], 3)), row_spans([a, b], sparse)
    return runtime.fill(_row_products, (a, b, sparse), spans, out, "Comparing rows")


def products_with_others(a: Form, b: Form) -> Floats:
    """Return each row's raw sum of ab without its own entry, from the leaves."""
    whole = entrywise_times(a, b, np.ones((a.shape[0], 1), np.uint32))[:, 0]
    own = (a.diagonal() * a.divisor) * (b.diagonal() * b.divisor)
    others: Floats = whole - own
    others[others < 1e-12 * own] = 0  # a row that shares no leaf is left with rounding
    return others


def _row_products(a: Form, b: Form, sparse: bool, span: slice, out: Floats) -> None:
    """Write the raw sums of `row_products` for some rows into `out`."""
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

"""The null of one factor from the pairs within its groups, however many groups there are."""

import numpy as np

from proximum import runtime
from proximum.forms.block import Array, Rows
from proximum.forms.form import Floats, Form
from proximum.forms.large_leaves import aligned_zeros
from proximum.inference.permutations import Relabellings
from proximum.inference.strips import Strip, strips
from proximum.kernels.permuted import add_within_groups, side_by_side


def permuted_sum_sq(form: Form, groups: Rows, total: float, relabellings: Relabellings) -> Floats:
    """The sum of squares between the groups under each relabelling. `total` is that of all rows."""
    weights, diagonal = 1 / np.bincount(groups), form.diagonal()
    codes = groups.astype(np.min_scalar_type(len(weights)))[:, None]
    within = np.zeros(relabellings.count)
    for strip in strips([form]):
        own = diagonal / 2 if strip.top == 0 else None
        within += relabellings.run(_within, (strip, form.divisor, own, codes, weights))
        del strip
    return total - float(diagonal.sum()) / 2 + within


def _within(
    strip: Strip, divisor: float, own: Floats | None, codes: Array, weights: Floats, forward: Array
) -> Floats:
    """Half the sum over the groups of their block of the matrix over their size."""
    (data,), n = strip.data, len(codes)
    groups, out = aligned_zeros((n, len(forward)), codes.dtype), np.zeros(len(forward))
    side_by_side(codes, forward, groups)
    is_narrow = data.dtype.kind == "u" and n * divisor < 2**32
    sums = aligned_zeros((len(forward),), np.uint32 if is_narrow else np.float64)
    for rows in runtime.spans(len(strip.indptr) - 1, 2**26 / n):
        runtime.checkpoint()
        indptr, top = strip.indptr[rows.start : rows.stop + 1], strip.top + rows.start
        add_within_groups(top, indptr, strip.indices, data, groups, weights, sums, out)
    out /= divisor
    if own is not None and own.min() == own.max():
        out += own[0] * len(weights)
    elif own is not None:
        out += [own @ weights[line] for line in groups.T]
    return out

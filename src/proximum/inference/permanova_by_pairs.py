"""One factor's sums of squares from the pairs within its groups, however many groups there are."""

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form
from proximum.forms.large_leaves import aligned_zeros
from proximum.geometry import gower
from proximum.inference.formula import Term
from proximum.inference.permanova_sums import SumsOfSquares
from proximum.inference.permutations import BATCH, Relabellings
from proximum.kernels.permuted import WIDTH, add_within_groups, side_by_side
from proximum.pairs.strips import Strip, strips
from proximum.types import Array, Floats, Rows


def is_cheaper_by_pairs(form: Form, design: list[Term], n_perm: int) -> bool:
    """Return whether the design is one factor whose pairs cost less than a product a level."""
    if len(design) > 1 or not design[0].is_coded:
        return False
    df, n_pairs = design[0].columns.max(), form.density * form.shape[0] ** 2 / 2
    steps = n_pairs * (costs.COUNTED_PAIR if form.dtype.kind == "u" else 1)
    return bool(steps < df * form.quadratic_cost() * min(1, (n_perm + 1) / BATCH))


def by_pairs(form: Form, groups: Rows, relabellings: Relabellings) -> tuple[SumsOfSquares, Floats]:
    """Return the observed sums of squares, and the F of each relabelling."""
    n, weights, half = len(groups), 1 / np.bincount(groups), form.diagonal() / 2
    total = gower.total_variation(form, gower.row_means(form), "PERMANOVA")
    codes = groups.astype(np.min_scalar_type(len(weights)))[:, None]
    # The first entry is for the rows as they stand.
    within, unmoved = np.zeros(1 + relabellings.count), np.arange(n, dtype=relabellings.rows.dtype)
    for strip in strips([form]):
        diagonal = half if strip.top == 0 else None  # it counts once, with the first strip
        shared = strip, form.divisor, diagonal, codes, weights
        within += np.append(_within(*shared, unmoved[None]), relabellings.run(_within, shared))
        del strip, shared
    residual = (half.sum() - within)[:, None]
    sums = SumsOfSquares(
        df=np.array([len(weights) - 1]),
        explained=total - residual[0],
        residual=float(residual[0, 0]),
        total=total,
        df_residual=n - len(weights),
    )
    return sums, sums.f_of(total - residual[1:], residual[1:])


def _within(
    strip: Strip, divisor: float, own: Floats | None, codes: Array, weights: Floats, forward: Array
) -> Floats:
    """Return, for each permutation, half the sum over the groups of their block over their size."""
    (data,), n = strip.data, len(codes)
    groups, out = aligned_zeros((n, WIDTH), codes.dtype), np.zeros(len(forward))
    side_by_side(codes, forward, groups)
    is_narrow = data.dtype.kind == "u" and divisor < 2**12
    run = int(2**14 / divisor - 1) * 4 if is_narrow else n
    sums = aligned_zeros((WIDTH,), np.uint16 if is_narrow else np.float64)
    for rows in runtime.spans(len(strip.indptr) - 1, 2**26 / n):
        runtime.checkpoint()
        indptr, top = strip.indptr[rows.start : rows.stop + 1], strip.top + rows.start
        add_within_groups(top, indptr, strip.indices, data, groups, weights, run, sums, out)
    out /= divisor
    if own is not None and own.min() == own.max():
        out += own[0] * len(weights)
    elif own is not None:
        out += [own @ weights[line] for line in groups.T[: len(forward)]]
    return out

"""Sums and inner products over the pairs i < j, by the cheapest exact route."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from proximum import runtime
from proximum.forms.form import Form
from proximum.kernels import blocks
from proximum.pairs.scan import Pairs, mostly_zero, over_pairs
from proximum.pairs.tree_pairs import shared_pairs
from proximum.types import Array, Floats

# From this many rows, forests of up to this many trees always take time linear in the rows.
_LINEAR_FROM_ROWS, _LINEAR_UP_TO_TREES = 20_000, 256
_SMALL_LEAF = 8  # listing the mates in leaves this small is linear too


class Moments(NamedTuple):
    """Over the `count` pairs that all forms define. Exact fractions, where values are counts."""

    count: int  # type: ignore[assignment]
    sums: Array
    products: Array

    def of(self, which: list[int]) -> "Moments":
        return Moments(self.count, self.sums[which], self.products[np.ix_(which, which)])

    def centred(self) -> Floats:
        """The sums of products about the means."""
        about_means = self.products - np.outer(self.sums, self.sums) / max(self.count, 1)
        return about_means.astype(np.float64)  # type: ignore[no-any-return]


def pair_moments(forms: Sequence[Form]) -> Moments:
    n = forms[0].shape[0]
    if any(form.factor() is not None for form in forms) and not any(f.n_undefined for f in forms):
        return _through_factors(forms)
    if _trees_are_cheaper(forms):
        count, (sums, products) = n * (n - 1) // 2, _through_trees(forms)
    else:
        sparse = all(form.is_sparse for form in forms)
        sparse |= any(form.dtype.kind == "f" for form in forms) and mostly_zero(forms)
        count, sums, products = 0, np.zeros(len(forms), object), np.zeros(2 * [len(forms)], object)
        for part in over_pairs(_moments, forms, "Comparing pairs", sparse=sparse):
            count, sums, products = count + part.count, sums + part.sums, products + part.products
    divisors = np.array([Fraction(form.divisor) for form in forms])
    return Moments(count, sums / divisors, products / np.outer(divisors, divisors))


def _moments(pairs: Pairs) -> Moments:
    values = pairs.values
    products = np.empty((len(values), len(values)), object)
    for i, j in combinations_with_replacement(range(len(values)), 2):
        products[i, j] = products[j, i] = _dot(values[i], values[j])
    sums = [blocks.sum_counts(v) if v.dtype.kind == "u" else float(v.sum()) for v in values]
    return Moments(pairs.count, np.array(sums, object), products)


def _dot(a: Array, b: Array) -> Any:
    if a.dtype.kind == b.dtype.kind == "u":
        return blocks.dot_counts(a, b)
    return float(np.einsum("i,i", a, b))


def _trees_are_cheaper(forms: Sequence[Form]) -> bool:
    forests = [trees[0] for form in forms if (trees := form.trees())]
    if len(forests) < len(forms):
        return False
    n, n_trees = forms[0].shape[0], [leaves.n_trees for leaves in forests]
    mates = [leaves.mates_per_row for leaves in forests]
    if n >= _LINEAR_FROM_ROWS and max(n_trees) <= _LINEAR_UP_TO_TREES:
        return sum(mates) > _SMALL_LEAF * sum(n_trees) or sum(n_trees) ** 2 < sum(mates)
    # Steps for one row. Bit planes cap the cost of counting, though not of weighing.
    caps = [
        n * b / 200 if f.dtype.kind == "u" else np.inf for f, b in zip(forms, n_trees, strict=True)
    ]
    return bool(sum(n_trees) ** 2 + 2**22 / n < np.minimum(mates, caps).sum())


def _through_trees(forms: Sequence[Form]) -> tuple[Array, Array]:
    forests = [trees for form in forms if (trees := form.trees())]
    weights = [np.ones(leaves.n_trees, object) if w is None else w for leaves, w in forests]
    sums, products = np.empty(len(forms), object), np.empty((len(forms), len(forms)), object)
    for i, j in combinations_with_replacement(range(len(forms)), 2):
        table = shared_pairs(forests[i][0], forests[j][0]).astype(object)
        products[i, j] = products[j, i] = weights[i] @ table @ weights[j]
        if i == j:
            sums[i] = weights[i] @ table.diagonal()
    return sums, products


def _through_factors(forms: Sequence[Form]) -> Moments:
    n, k = forms[0].shape[0], len(forms)
    sums, products = np.empty(k, object), np.empty((k, k), object)
    if others := [i for i, form in enumerate(forms) if form.factor() is None]:
        _, sums[others], products[np.ix_(others, others)] = pair_moments([forms[i] for i in others])
    for i, form in enumerate(forms):
        if (factor := form.factor()) is not None:
            diagonal = form.diagonal()
            sums[i] = float(np.square(factor.sum(axis=0)).sum() - diagonal.sum()) / 2
            for j in {*others, *range(i + 1)}:
                whole = _trace_with(forms[j], factor)
                products[i, j] = products[j, i] = (whole - diagonal @ forms[j].diagonal()) / 2
    return Moments(n * (n - 1) // 2, sums, products)


def _trace_with(form: Form, factor: Floats) -> float:
    """The inner product of a form with FF'."""
    if (other := form.factor()) is not None:
        return float(np.square(runtime.interruptible(lambda: other.T @ factor)).sum())
    columns = runtime.spans(factor.shape[1], 32 if form.has_fast_product else factor.shape[1])
    return sum(runtime.each(_quadratic, (form, factor), columns, "Comparing pairs"))


def _quadratic(form: Form, factor: Floats, columns: slice) -> float:
    return float(form.quadratic(np.ascontiguousarray(factor[:, columns])).sum())

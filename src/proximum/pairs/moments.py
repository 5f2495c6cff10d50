"""Sums and inner products over the pairs i < j, by the cheapest exact route."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form
from proximum.kernels import blocks
from proximum.kernels.tree_pairs import LANES
from proximum.pairs.entrywise import entrywise_time
from proximum.pairs.row_products import products_with_others
from proximum.pairs.scan import Pairs, mostly_zero, over_pairs
from proximum.pairs.tree_pairs import shared_pairs
from proximum.types import Array, Floats

_COLUMNS_PER_TASK = 32  # of a factor, in a product with leaves


class Moments(NamedTuple):
    """Sums and products over the `count` pairs that all forms define.

    They are exact fractions where the values are counts.
    """

    count: int  # type: ignore[assignment]
    sums: Array
    products: Array

    def of(self, which: list[int]) -> "Moments":
        """Return the moments of some of the forms, over the same pairs."""
        return Moments(self.count, self.sums[which], self.products[np.ix_(which, which)])

    def centred(self) -> Floats:
        """Return the sums of products about the means."""
        about_means = self.products - np.outer(self.sums, self.sums) / max(self.count, 1)
        return about_means.astype(np.float64)  # type: ignore[no-any-return]


def pair_moments(forms: Sequence[Form]) -> Moments:
    """Return the sum of each form and the inner product of each two, over the pairs i < j."""
    has_factor = any(form.factor() is not None for form in forms)
    if has_factor and not any(form.n_undefined for form in forms):
        return _through_factors(forms)
    couples = list(combinations_with_replacement(forms, 2))
    scan = sum(form.scan_time() for form in forms) / 2
    by_cells = [entrywise_time(*couple, at_most=scan) for couple in couples]
    by_trees = [_tree_pairs_time(*couple) for couple in couples]
    if costs.choose("inner products row by row", sum(by_cells) < min(scan, sum(by_trees))):
        by_row = runtime.in_parts(products_with_others, couples, by_cells)
        return moments_from_rows(forms, by_row)
    if costs.choose("inner products tree by tree", sum(by_trees) < scan):
        return _divided(_through_trees(forms, by_trees), forms)
    return _divided(_through_pairs(forms), forms)


def moments_from_rows(forms: Sequence[Form], by_row: Iterable[Floats]) -> Moments:
    """Return the moments of forms without undefined pairs, from their `row_products`.

    Those come for each two forms in turn: (0, 0), (0, 1), ..., (1, 1), ...
    """
    n, n_forms = forms[0].shape[0], len(forms)
    sums = np.empty(n_forms, object)
    products = np.empty((n_forms, n_forms), object)
    couples = combinations_with_replacement(range(n_forms), 2)
    for (i, j), values in zip(couples, by_row, strict=True):
        products[i, j] = products[j, i] = _half_sum(values, forms[i], forms[j])
    for i, form in enumerate(forms):
        sums[i] = _half_sum((form.row_sums() - form.diagonal()) * form.divisor, form)
    return _divided(Moments(n * (n - 1) // 2, sums, products), forms)


def _half_sum(values: Floats, *forms: Form) -> int | float:
    """Return half of the sum, which is exact if the values come from forms of counts."""
    if all(form.dtype.kind == "u" for form in forms):
        return int(sum(np.rint(values).astype(np.int64).tolist()) // 2)
    return float(values.sum()) / 2


def _divided(raw: Moments, forms: Sequence[Form]) -> Moments:
    """Return the moments of the entries, from those of the raw values."""
    divisors = np.array([Fraction(form.divisor) for form in forms])
    return Moments(raw.count, raw.sums / divisors, raw.products / np.outer(divisors, divisors))


def _through_pairs(forms: Sequence[Form]) -> Moments:
    """Return the moments of the raw values, from a pass over the pairs."""
    has_floats = any(form.dtype.kind == "f" for form in forms)
    sparse = all(form.is_sparse for form in forms) or (has_floats and mostly_zero(forms))
    count = 0
    sums = np.zeros(len(forms), object)
    products = np.zeros((len(forms), len(forms)), object)
    for part in over_pairs(_moments, forms, "Comparing pairs", sparse=sparse):
        count += part.count
        sums += part.sums
        products += part.products
    return Moments(count, sums, products)


def _moments(pairs: Pairs) -> Moments:
    """Return the moments of the raw values of one block of pairs."""
    values = pairs.values
    products = np.empty((len(values), len(values)), object)
    for i, j in combinations_with_replacement(range(len(values)), 2):
        products[i, j] = products[j, i] = _dot(values[i], values[j])
    sums = np.array([_sum(array) for array in values], object)
    return Moments(pairs.count, sums, products)


def _sum(a: Array) -> int | float:
    """Return the sum, which is exact for counts."""
    if a.dtype.kind == "u":
        return int(blocks.sum_counts(a))
    return float(a.sum())


def _dot(a: Array, b: Array) -> int | float:
    """Return the inner product, which is exact for counts."""
    if a.dtype.kind == b.dtype.kind == "u":
        return int(blocks.dot_counts(a, b))
    return float(np.einsum("i,i", a, b))


def _tree_pairs_time(a: Form, b: Form) -> float:
    """Return the nanoseconds that `shared_pairs` takes; infinity unless both sum over trees."""
    first, second = a.trees(), b.trees()
    if first is None or second is None:
        return np.inf
    n_pairs = first[0].n_trees * (second[0].n_trees + LANES) / (2 if a is b else 1)
    return costs.TREE_PAIRS_START + costs.ROW_IN_TREE_PAIR * a.shape[0] * n_pairs


def _through_trees(forms: Sequence[Form], times: list[float]) -> Moments:
    """Return the moments of the raw values, from the pairs that each two trees share."""
    forests, weights = [], []
    for leaves, tree_weights in filter(None, (form.trees() for form in forms)):
        forests.append(leaves)
        weights.append(np.ones(leaves.n_trees, object) if tree_weights is None else tree_weights)
    n, n_forms = forms[0].shape[0], len(forms)
    sums = np.empty(n_forms, object)
    products = np.empty((n_forms, n_forms), object)
    tables = runtime.in_parts(shared_pairs, combinations_with_replacement(forests, 2), times)
    for i, j in combinations_with_replacement(range(n_forms), 2):
        table = tables.pop(0).astype(object)
        products[i, j] = products[j, i] = weights[i] @ table @ weights[j]
        if i == j:
            sums[i] = weights[i] @ table.diagonal()
    return Moments(n * (n - 1) // 2, sums, products)


def _through_factors(forms: Sequence[Form]) -> Moments:
    """Return the moments where some forms are FF': half of the whole, less the diagonal."""
    n, n_forms = forms[0].shape[0], len(forms)
    sums = np.empty(n_forms, object)
    products = np.empty((n_forms, n_forms), object)
    unfactored = [i for i, form in enumerate(forms) if form.factor() is None]
    if unfactored:
        among_them = pair_moments([forms[i] for i in unfactored])
        sums[unfactored] = among_them.sums
        products[np.ix_(unfactored, unfactored)] = among_them.products
    for i, form in enumerate(forms):
        if (factor := form.factor()) is None:
            continue
        diagonal = form.diagonal()
        sums[i] = float(np.square(factor.sum(axis=0)).sum() - diagonal.sum()) / 2
        for j in {*unfactored, *range(i + 1)}:  # a later factor comes back to this one
            whole = _trace_with(forms[j], factor)
            products[i, j] = products[j, i] = (whole - diagonal @ forms[j].diagonal()) / 2
    return Moments(n * (n - 1) // 2, sums, products)


def _trace_with(form: Form, factor: Floats) -> float:
    """Return the inner product of a form with FF', for the factor F."""
    if (other := form.factor()) is not None:
        return float(np.square(runtime.interruptible(lambda: other.T @ factor)).sum())
    rank = factor.shape[1]
    columns = runtime.spans(rank, _COLUMNS_PER_TASK if form.has_fast_product else rank)
    return sum(runtime.each(_quadratic, (form, factor), columns, "Comparing pairs"))


def _quadratic(form: Form, factor: Floats, columns: slice) -> float:
    """Return the sum of f'Pf over some columns f of the factor."""
    return float(form.quadratic(np.ascontiguousarray(factor[:, columns])).sum())

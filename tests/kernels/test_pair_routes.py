"""Sums over the pairs are the same by every route."""

import math
from fractions import Fraction

import naive
import numpy as np
import pytest
from form_cases import SYMMETRIC, case
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import proximum
from proximum.pairs import scan as pairs
from proximum.pairs.moments import pair_moments
from proximum.pairs.row_products import row_products
from proximum.pairs.tree_pairs import shared_pairs

sizes = st.tuples(st.integers(1, 35), st.sampled_from([1, 2, 7, 1000]))


def leaves_of(ids):
    return proximum.from_leaves(ids)._form.trees()[0]


def together(ids):
    return np.array([naive.pairs(tree[:, None] == tree) for tree in ids.T], np.int64)


def assert_moments_match(found, matrices):
    values = np.array([naive.pairs(P) for P in matrices])
    values = values[:, ~np.isnan(values).any(axis=0)]
    assert found.count == values.shape[1]
    assert_allclose(found.sums.astype(float), values.sum(axis=1), 1e-11)
    assert_allclose(found.products.astype(float), values @ values.T, 1e-11)


@given(st.integers(0, 2**16), st.integers(1, 60), sizes, sizes, st.sampled_from([1, 3]))
@example(0, 1, (1, 1), (1, 1), 1)
@example(0, 2, (16, 1), (17, 2), 3)
@example(0, 600, (3, 2), (3, 1000), 3)
def test_tree_pairs_match_the_definition(seed, n, size_a, size_b, n_jobs):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(n_leaves, size=(n, n_trees)) for n_trees, n_leaves in (size_a, size_b))
    one, other = leaves_of(a), leaves_of(b)
    with proximum.config(n_jobs=n_jobs):
        assert_array_equal(shared_pairs(one, other), together(a) @ together(b).T)
        assert_array_equal(shared_pairs(one, one), together(a) @ together(a).T)


def test_tree_pairs_count_past_32_bits_and_past_65_535_leaves():
    n = 140_000
    leaves = leaves_of(np.column_stack([np.zeros(n, int), np.arange(n) % 2, np.arange(n) // 2]))
    every, halves, couples = math.comb(n, 2), 2 * math.comb(n // 2, 2), n // 2
    expected = [[every, halves, couples], [halves, halves, 0], [couples, 0, couples]]
    assert shared_pairs(leaves, leaves).tolist() == expected


@pytest.mark.parametrize("n_leaves", [3, 290])
@pytest.mark.parametrize(
    "route", [None, "inner products tree by tree", "inner products row by row"]
)
def test_the_tree_routes_and_the_scan_are_all_exact(route, n_leaves, take):
    take(route)
    a, b = naive.random_forest(0, 300, 7, n_leaves)[0], naive.random_forest(1, 300, 19, n_leaves)[0]
    forms = [proximum.from_leaves(ids)._form for ids in (a, b)]
    found = pair_moments(forms)
    counts_a, counts_b = together(a).sum(axis=0), together(b).sum(axis=0)
    assert found.sums[0] == Fraction(int(counts_a.sum()), 7)
    assert found.products[0, 1] == Fraction(int(counts_a @ counts_b), 7 * 19)
    assert found.products[1, 1] == Fraction(int(counts_b @ counts_b), 19 * 19)
    weights = np.arange(7)
    forms.append(proximum.from_leaves(a, tree_weights=weights)._form)
    matrices = [naive.proximity(a), naive.proximity(b), naive.proximity(a, tree_weights=weights)]
    assert_moments_match(pair_moments(forms), matrices)


@pytest.mark.parametrize("name", SYMMETRIC)
@pytest.mark.parametrize("others", [[], ["sparse"], ["nystrom"], ["nystrom kerf", "inbag"]])
def test_moments_of_any_mix_of_forms(name, others):
    for names in ([name, *others], [*others, name]):
        proximities, matrices = zip(*map(case, names), strict=True)
        assert_moments_match(pair_moments([prox._form for prox in proximities]), matrices)


@pytest.mark.parametrize("name", SYMMETRIC)
def test_row_products(name):
    (a, A), (b, B) = case(name), case("sparse")
    skipped = np.isnan(A) | np.eye(len(A), dtype=bool)
    A, B = np.where(skipped, 0, A), np.where(skipped, 0, B)
    expected = np.column_stack([(A * A).sum(axis=1), (A * B).sum(axis=1), (B * B).sum(axis=1)])
    x, y = a._form.divisor, b._form.divisor
    assert_allclose(row_products(a._form, b._form) / [x * x, x * y, y * y], expected, 1e-10)


@pytest.mark.parametrize("skip_zeros", [False, True])
def test_histograms_count_the_pairs_that_all_forms_define(skip_zeros, monkeypatch):
    monkeypatch.setattr(pairs, "mostly_zero", lambda forms: skip_zeros)
    (a, A), (b, B) = case("inbag"), case("oob undefined")
    defined = ~np.isnan(naive.pairs(B))
    for found, prox, P in zip(pairs.histograms([a._form, b._form]), (a, b), (A, B), strict=True):
        levels, counts = np.unique(naive.pairs(P)[defined], return_counts=True)
        assert_array_equal(found.levels / prox._form.divisor, levels)
        assert_array_equal(found.counts, counts)


def test_histograms_merge_range_by_range(monkeypatch):
    monkeypatch.setattr(pairs, "_VALUES_AT_ONCE", 256)
    samples = np.random.default_rng(0).integers(-3000, 3000, (5, 4000)) / 8
    parts = [pairs.Histogram(*np.unique(sample, return_counts=True)) for sample in samples]
    assert_array_equal(pairs.merged(parts), np.unique(samples, return_counts=True))

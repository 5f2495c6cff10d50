from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cosine

import proximum
from proximum import compare, from_leaves


def indicators(leaves):
    return np.array([naive.pairs(tree[:, None] == tree) for tree in leaves.T], float)


def test_every_field_equals_its_definition():
    leaves = [naive.random_forest(seed, n_trees=trees)[0] for seed, trees in [(0, 7), (1, 9)]]
    a, b = (from_leaves(own, index=[f"r{i}" for i in range(30)]) for own in leaves)
    result = compare(a, b)
    x, y = map(indicators, leaves)

    norms = [np.square(signs @ (x - y[:7])).sum() for signs in product([1, -1], repeat=7)]
    assert result.exact
    assert result.pvalue == np.mean(np.array(norms) >= norms[0])

    x, y = (trees - trees.mean(axis=1, keepdims=True) for trees in (x, y))
    xx, xy, yy = (
        (u @ v.T)[~np.eye(len(u), len(v), dtype=bool)].mean() for u, v in [(x, x), (x, y), (y, y)]
    )
    assert_allclose(result.adjusted_correlation, min(1, xy / np.sqrt(xx * yy)))
    assert_allclose(result.correlation, np.corrcoef(x.sum(axis=0), y.sum(axis=0))[0, 1])
    assert_allclose(result.cka_debiased, proximum.cka(a, b, debiased=True))
    A, B = (prox.to_numpy() - np.eye(30) for prox in (a, b))
    assert_allclose(result.drift, [*map(cosine, A, B)])
    assert result.drift.index.equals(a.index)


def test_a_model_against_itself():
    a = from_leaves(naive.random_forest(0, n_trees=20)[0])
    result = compare(a, a, rng=0)
    assert (result.pvalue, result.drift.max()) == (1, 0)
    assert_allclose([result.correlation, result.adjusted_correlation], 1)


def test_the_rows_that_moved_drift_most():
    leaves = naive.random_forest(0, n=600, n_trees=30, n_leaves=200)[0]
    changed = leaves.copy()
    changed[[5, 17]] = leaves[[17, 5]]
    assert set(compare(from_leaves(leaves), from_leaves(changed)).drift.nlargest(2).index) == {
        5,
        17,
    }


@pytest.mark.parametrize(
    ("n_trees", "options", "reason"),
    [
        (5, {}, "fewer than 6"),
        (12, {"independent": False}, "independently"),
        (12, {"kind": "oob"}, "plain in-bag"),
        (12, {"tree_weights": np.arange(12)}, "plain in-bag"),
    ],
)
def test_no_test_comes_with_its_reason(n_trees, options, reason):
    leaves, bags = naive.random_forest(0, n_trees=n_trees)
    result = compare(
        from_leaves(leaves, inbag=bags, **options), from_leaves(naive.random_forest(1)[0])
    )
    assert np.isnan([result.pvalue, result.adjusted_correlation]).all()
    assert result.correlation > 0
    assert result.drift.notna().all()
    assert reason in " ".join(repr(result).split())

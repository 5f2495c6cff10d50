"""The routes that avoid a scan of all pairs give what the dense matrix gives."""

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal

import proximum
from proximum import costs
from proximum.explain import prototypes as picking
from proximum.forms.derived import Normalised
from proximum.kernels import halving
from proximum.pairs.entrywise import entrywise_times
from proximum.pairs.leaf_search import LeafIndex

SEARCH = "an index of leaves", "neighbours by search"
OPTIONS = [{}, {"kind": "kerf"}, {"tree_weights": "variance"}]
seeds = st.integers(0, 2**16)


@pytest.fixture(scope="module")
def boosted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3)).round(1)
    X[600:] = X[:300]  # equal rows, and many ties
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=900)
    return LGBMRegressor(n_estimators=70, min_child_samples=5, verbose=-1).fit(X, y), X


def by_sorting(P, k, skip_own):
    ranked = np.argsort(-P, axis=1, kind="stable")
    if skip_own:
        ranked = ranked[ranked != np.arange(len(P))[:, None]].reshape(len(P), -1)
    return ranked[:, :k].ravel(), np.take_along_axis(P, ranked[:, :k], axis=1).ravel()


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("k", [1, 10, 200, 900])
@pytest.mark.parametrize("routes", [(), SEARCH], ids=["scan", "search"])
def test_neighbours_of_known_and_new_rows_equal_a_stable_sort(boosted, options, k, routes, take):
    take(*routes)
    model, X = boosted
    prox = proximum.as_proximity(model, X, **options)
    for X_new, P in (None, prox.to_numpy()), (X[:150] + 0.2, prox.cross(X[:150] + 0.2).toarray()):
        found = proximum.neighbors(prox, X_new, k=k)
        columns, values = by_sorting(P, k, X_new is None)
        assert_array_equal(found["neighbor"], columns)
        assert_array_equal(found["proximity"], values)


@given(seeds, st.integers(1, 400), st.integers(1, 64), st.sampled_from([1, 2, 30, 100, 400]))
def test_the_search_is_exact_on_any_leaves_and_weights(seed, n, n_trees, n_leaves):
    ids = naive.random_forest(seed, n, n_trees, n_leaves)[0]
    weights = 10 ** np.random.default_rng(seed).uniform(-8, 0, n_trees)
    weights[1::5] = 0
    for tree_weights in None, weights:
        form = proximum.from_leaves(ids, tree_weights=tree_weights)._form
        index, k = LeafIndex(form.reference), min(n, 5)
        columns, _, _ = index.search(form.leaf_weights, k, index.rows.by_row)
        expected = by_sorting(form.raw(np.arange(n)).astype(float), k, False)[0]
        assert_array_equal(columns[index.rows.of_row].ravel(), expected)


def test_rows_whose_hashes_collide_stay_apart(monkeypatch, take):
    take(*SEARCH)
    monkeypatch.setattr(halving, "hash_rows", lambda codes, out: out.fill(0))
    ids = naive.random_forest(0, 200, 4, 3)[0]
    found = proximum.neighbors(proximum.from_leaves(ids), k=3)
    assert_array_equal(found["neighbor"], by_sorting(naive.proximity(ids), 3, True)[0])


def test_the_search_passes_over_most_rows_of_few_columns():
    X = np.random.default_rng(0).normal(size=(8000, 2))
    model = LGBMRegressor(n_estimators=60, verbose=-1).fit(X, np.sin(3 * X).sum(axis=1))
    index = LeafIndex(proximum.as_proximity(model, X)._form.reference)
    of_all_rows = index.rows.by_row.nbytes * costs.SEARCHED_BYTE
    assert index.search_cost(index.rows.by_row, None, 1) < of_all_rows / 4


@pytest.mark.parametrize("table_cell", [0, 1e9], ids=["trees in groups", "each tree alone"])
@given(seeds, st.integers(1, 300), st.integers(1, 40), st.sampled_from([1, 3, 20, 290]))
def test_entrywise_products_equal_the_dense_ones(table_cell, seed, n, n_trees, n_leaves):
    a, b = naive.random_forest(seed, n, n_trees, n_leaves)[0], naive.random_forest(1, n, 19, 4)[0]
    weights, V = np.arange(1, 20), np.random.default_rng(seed).normal(size=(n, 2))
    kerf = naive.proximity(a, "kerf")
    forms = [
        proximum.from_leaves(a)._form,
        proximum.from_leaves(b, tree_weights=weights)._form,
        Normalised(proximum.from_leaves(a, kind="kerf")._form),
    ]
    matrices = [
        naive.proximity(a),
        naive.proximity(b, tree_weights=weights),
        kerf / np.sqrt(np.outer(kerf.diagonal(), kerf.diagonal())),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "TABLE_CELL", table_cell)
        for i, j in (0, 0), (0, 1), (1, 2), (2, 2):
            found = entrywise_times(forms[i], forms[j], V) / forms[i].divisor / forms[j].divisor
            assert_allclose(found, (matrices[i] * matrices[j]) @ V, 1e-10, 1e-10)


@pytest.mark.parametrize("options", OPTIONS)
def test_calls_agree_between_the_scan_and_the_leaves(boosted, options, take):
    model, X = boosted
    a = proximum.as_proximity(model, X, **options)
    b = proximum.coarsen(a, leaves=4)

    def results():
        change = proximum.compare(a, b)
        with proximum.config(memory="3 MB"):  # no room for a copy of the matrix
            axes = proximum.embedding(a, transform="linear")
        figures = [change.correlation, change.cka_debiased, *axes.eigenvalues]
        return figures, change.drift, proximum.outliers(a, X[:, 0] > 0)

    take()
    scanned = results()
    take("sums of squares tree by tree", "squares tree by tree")
    for found, expected in zip(results(), scanned, strict=True):
        assert_allclose(found, expected, 1e-9, 1e-11)


def test_screened_prototypes_say_so_and_cover_as_much(boosted, monkeypatch):
    prox = proximum.as_proximity(*boosted)
    exact = proximum.prototypes(prox, k=3)
    monkeypatch.setattr(picking, "_EXACT_UP_TO_ROWS", 500)
    found = proximum.prototypes(prox, k=3)
    assert found.pop("screened").tolist() == [False, True, True]
    pd.testing.assert_frame_equal(found, exact)


@pytest.mark.parametrize(("n_trees", "has_gaps"), [(9, True), (45, True), (200, False)])
def test_out_of_bag_rows_from_the_mates_alone(n_trees, has_gaps, monkeypatch):
    monkeypatch.setattr(costs, "LIST_OUT_OF_BAG_FROM_ROWS", 0)
    ids, bags = naive.random_forest(0, 900, n_trees, 200)
    P = naive.proximity(ids, "oob", bags)
    form = proximum.from_leaves(ids, inbag=bags, kind="oob")._form
    assert form.n_undefined == np.isnan(naive.pairs(P)).sum()
    assert bool(form.n_undefined) == has_gaps
    assert (form.sparse_cost() == 900) == has_gaps
    assert_array_equal(form.whole_rows(np.arange(900)).to_scipy(900).toarray(), P)

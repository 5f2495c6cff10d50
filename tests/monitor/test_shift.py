import lightgbm
import naive
import naive_trees
import numpy as np
import pandas as pd
import pytest
from engine_cases import raw_answers
from explained_models import every_model, loan_forest, loans, model_and_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from skbio import DistanceMatrix
from skbio.stats.distance import permanova
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from proximum import as_proximity, shift
from proximum.engines import ensemble_of
from proximum.inference.permutations import Relabellings


def psi_beyond_chance(leaves, is_new):
    n_new, n = is_new.sum(), len(is_new)
    sizes = pd.Series(leaves).value_counts()

    def term(count, size):
        new = (count + 0.5) / (n_new + len(sizes) / 2)
        known = (size - count + 0.5) / (n - n_new + len(sizes) / 2)
        return (new - known) * np.log(new / known)

    psi = 0
    for leaf, size in sizes.items():
        counts = np.arange(size + 1)
        by_chance = stats.hypergeom(n, n_new, size).pmf(counts) @ term(counts, size)
        psi += term(is_new[leaves == leaf].sum(), size) - by_chance
    return psi


def share_between_leaves(leaves, v):
    v = v - v.mean()
    return v @ naive.proximity(leaves, "kerf") @ v / (v @ v)


@every_model
def test_it_equals_the_definition_for_every_engine(name):
    model, X, new = model_and_rows(name)
    found = shift(as_proximity(model, X), new, leaves=100, n_perm=9, rng=0)
    names, trees = naive_trees.trees_of(model, X, new)
    leaves, is_new = np.transpose([t.coarse_leaves(100) for t in trees]), np.arange(100) >= 70
    assert_allclose(found.statistic, share_between_leaves(leaves, is_new), atol=1e-12)
    assert_allclose(found.columns["separation"].sum(), found.statistic, atol=1e-12)
    psi = np.mean([psi_beyond_chance(tree, is_new) for tree in leaves.T[:8]])
    first = np.arange(len(trees)) < 8
    assert_allclose(
        shift(as_proximity(model, X, tree_weights=first), new, leaves=100, n_perm=0).psi,
        psi,
        atol=1e-10,
    )
    if (ensemble := ensemble_of(model)).outputs() is None:
        assert np.isnan(found.output_gap)
    else:
        gap = raw_answers(ensemble, new).mean(axis=0) - raw_answers(ensemble, X).mean(axis=0)
        assert_allclose(found.output_gap, gap, atol=1e-12)
    assert len(found.columns) == len(names)


@given(st.integers(0, 1000), st.integers(1, 600), st.integers(1, 130))
def test_the_null_relabels_the_rows_of_trees_pruned_on_both_sets(seed, n_new, n_perm):
    model, X, new = loan_forest(), loans()[0], loans(600, 1)[0][:n_new]
    found = shift(as_proximity(model, X), new, leaves=5, n_perm=n_perm, rng=seed, n_jobs=2)
    names, trees = naive_trees.trees_of(model, X, new)
    leaves, is_new = (
        np.transpose([t.coarse_leaves(5) for t in trees]),
        np.arange(200 + n_new) >= 200,
    )
    expected = naive_trees.separation(names, trees, is_new, ~is_new, 5)
    assert_allclose(found.columns.loc[X.columns, ["separation", "chance"]], expected, atol=1e-12)
    draws = Relabellings(len(is_new), n_perm, seed, classes=is_new.astype(int))
    V = is_new[np.concatenate([draws.draw(batch) for batch in draws.batches])] - is_new.mean()
    null = ((V @ naive.proximity(leaves, "kerf")) * V).sum(axis=1) / np.square(V[0]).sum()
    assert_allclose(found.null_distribution, null, atol=1e-12)


def test_the_statistic_is_permanovas_between_sum_of_squares():
    model, X, new = loan_forest(), loans()[0], loans(50, 1)[0]
    trees = naive_trees.trees_of(model, X, new)[1]
    K = naive.proximity(np.transpose([tree.coarse_leaves(16) for tree in trees]), "kerf")
    D = np.sqrt((np.add.outer(K.diagonal(), K.diagonal()) - 2 * K).clip(0))
    f = permanova(DistanceMatrix(D), np.arange(250) >= 200, permutations=0)["test statistic"]
    between = (K.trace() - 1) * f / (f + 248)
    assert_allclose(shift(as_proximity(model, X), new, n_perm=0).statistic, between, rtol=1e-6)


def test_a_moved_column_is_named_with_where_the_rows_went():
    prox, new = as_proximity(loan_forest(), loans()[0]), loans(300, 1)[0]
    moved = new.assign(income=new["income"] + 12)
    found = shift(prox, moved, rng=0)
    assert (found.pvalue, found.columns.index[0]) == (0.001, "income")
    assert found.psi > 0.25
    assert "(large)" in repr(found)
    for rule, known, share in found.destinations.itertuples(index=False):
        assert "income" in rule
        assert share > known
    rule, known, share = found.destinations.iloc[0]
    assert_allclose(share, moved.eval(rule).mean())
    assert_allclose(known, loans()[0].eval(rule).mean(), atol=0.02)

    still = shift(prox, new, rng=0)
    assert still.pvalue > 0.05
    assert abs(still.psi) < 0.05
    assert still.destinations.empty
    assert "No move is shown" in repr(still)


def test_a_rule_says_where_the_new_rows_do_not_show_all_that_it_admits():
    X = pd.DataFrame({"shop": np.arange(800) % 8})
    model = lightgbm.LGBMRegressor(n_estimators=3, min_data_per_group=1, n_jobs=1, verbose=-1)
    model.fit(X, X["shop"].isin([1, 4, 6]), categorical_feature=["shop"])
    prox = as_proximity(model, X)
    some = shift(prox, X[X["shop"].isin([0, 1, 6])], rng=0)
    assert some.destinations.to_numpy().tolist() == [["(shop in {1, 6} or alike)", 3 / 8, 2 / 3]]
    assert "Or alike" in repr(some)
    every = shift(prox, pd.concat([X, *[X[X["shop"] == 4]] * 8]), rng=0)
    assert every.destinations["rule"].tolist() == ["shop in {1, 4, 6}"]
    assert "alike" not in repr(every)

    prox = as_proximity(RandomForestRegressor(3, random_state=0).fit(X, X["shop"] > 3), X)
    found = shift(prox, X[X["shop"] > 5], rng=0).destinations
    assert found.to_numpy().tolist() == [["(shop from 6 to 7 or alike)", 0.5, 1]]


def test_the_repr_names_the_classes_that_changed_most():
    X = np.arange(300)[:, None] // 10
    prox = as_proximity(RandomForestClassifier(5, random_state=0).fit(X, X[:, 0]), X)
    shown = repr(shift(prox, X[170:180], rng=0))
    assert "17 +0.967, " in shown
    assert "and 26 smaller" in shown
    assert "column 0 (100%)" in shown


def test_few_rows_are_enumerated_and_threads_change_nothing():
    X = loans()[0]
    few = shift(as_proximity(loan_forest(), X[:4]), X[4:6], leaves=3)
    assert (few.exact, len(few.null_distribution)) == (True, 15)
    one, three = (shift(as_proximity(loan_forest(), X), X[:90], rng=1, n_jobs=k) for k in (1, 3))
    assert_array_equal(one.null_distribution, three.null_distribution)


def test_other_columns_and_a_constant_model_are_refused():
    X, y = loans()
    with pytest.raises(ValueError, match="lacks the model's columns 'job'"):
        shift(as_proximity(loan_forest(), X), X.drop(columns="job"))
    constant = RandomForestRegressor(3).fit(X[["income"]], 0 * y)
    with pytest.raises(ValueError, match="the model is constant"):
        shift(as_proximity(constant, X[["income"]]), X[["income"]])

"""What scikit-learn's trees accept, refuse and round."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from engine_cases import N, assert_same_partition, fit, fitted, hist_nodes, table, target
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import proximum
from proximum.engines import ensemble_of


def test_values_next_to_a_threshold_go_where_apply_sends_them():
    model = fitted("forest", "array")
    cuts = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    narrow = cuts.astype(np.float32)
    near = [cuts, *(np.nextafter(c, side) for c in (cuts, narrow) for side in (-9, 9))]
    X = np.random.default_rng(0).choice(np.concatenate(near), (5000, 5))
    assert_same_partition(ensemble_of(model).leaves(X), model.apply(X))


def test_a_forest_fitted_without_nan_accepts_every_kind_of_missing_value():
    model, X = fitted("forest"), table("nan")
    for form in X, X.astype("Float64"), X.astype(object).where(X.notna(), None):
        assert_same_partition(ensemble_of(model).leaves(form), model.apply(X))


@pytest.mark.parametrize("name", ["boosting", "adaboost"])
def test_boosting_refuses_nan_as_its_predict_does(name):
    with pytest.raises(ValueError, match="NaN"):
        fitted(name).predict(table("nan"))
    with pytest.raises(ValueError, match="X holds NaN"):
        ensemble_of(fitted(name)).leaves(table("nan"))


@pytest.mark.parametrize(
    ("X", "complaint"),
    [
        (np.full((2, 5), np.inf), "infinity"),
        (np.full((2, 5), -1e300), "too large for float32"),
        (sparse.csr_array(np.full((2, 5), np.inf)), "infinity"),
        (sparse.csr_array(np.full((2, 5), np.nan)), "NaN.*in a sparse matrix"),
        (np.full((2, 5), 1j), "real numbers"),
        (np.zeros((2, 5), "datetime64[D]"), "real numbers"),
        (table("categorical"), "real numbers"),
    ],
)
def test_values_that_a_forest_cannot_compare_are_refused(X, complaint):
    with pytest.raises(ValueError, match=complaint):
        ensemble_of(fitted("forest")).leaves(X)


def test_a_masked_array_is_not_read_through_its_mask():
    with pytest.raises(TypeError, match="filled"):
        ensemble_of(fitted("forest")).leaves(np.ma.masked_less(table("array"), 0))


def test_numbered_columns_are_taken_by_position():
    model = fitted("forest")
    assert_same_partition(
        ensemble_of(model).leaves(pd.DataFrame(table("array"))), model.apply(table())
    )


@pytest.mark.parametrize("layout", ["sparse", "dense"])
def test_a_large_table_is_converted_in_parts(layout):
    X = sparse.random_array((10_000, 3_000), density=0.002, format="csr", rng=0)
    model = DecisionTreeRegressor(max_depth=20).fit(X[:200], np.arange(200))
    ensemble, expected = ensemble_of(model), model.apply(X)
    ensemble.leaves(X[:1])
    X = X if layout == "sparse" else X.toarray()
    tracemalloc.start()
    with proximum.config(n_jobs=2):
        leaves = ensemble.leaves(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.shape[0] * X.shape[1] / 2
    assert_same_partition(leaves, expected)


def test_trees_without_a_split_put_all_rows_together():
    model = sk.RandomForestRegressor(3).fit(table(), np.ones(N))
    ensemble = ensemble_of(model)
    assert_array_equal(ensemble.leaves(table()), np.zeros((3, N)))
    assert ensemble.bags(ensemble.leaves(table()), check_rows=True).sum() == 3 * N


def test_adaboost_that_stopped_early_has_only_its_trees():
    model = sk.AdaBoostClassifier(DecisionTreeClassifier()).fit(table(), target("binary"))
    assert len(model.estimator_weights_) == 50
    assert len(ensemble_of(model).leaf_values()) == 1


def test_hist_boosting_keeps_float64_and_infinity():
    X = table("array") + 1.7e9
    X[::9, 0], X[1::9, 0], X[2::9, 0] = np.inf, -np.inf, np.nan
    model = sk.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3)
    model.fit(X, target("number") + 9 * np.isnan(X[:, 0]))
    assert_same_partition(ensemble_of(model).leaves(X), hist_nodes(model, X))


def test_hist_boosting_takes_many_levels_and_unseen_ones():
    levels = np.arange(1000) % 200
    X = np.column_stack([levels % 7, levels])
    model = sk.HistGradientBoostingRegressor(max_iter=3, categorical_features=[1])
    model.fit(np.tile(X, (4, 1)), np.tile(np.sin(levels), 4))
    X[:5, 1] = 999
    assert_same_partition(ensemble_of(model).leaves(X), hist_nodes(model, X))


def test_hist_boosting_that_predicts_otherwise_than_its_trees_is_refused():
    class Changed(sk.HistGradientBoostingRegressor):
        def _preprocess_X(self, X, *, reset):
            return super()._preprocess_X(X if reset else -X, reset=reset)

    with pytest.raises(ValueError, match="cannot read the trees"):
        ensemble_of(Changed(max_iter=3).fit(table(), target("number")))


@pytest.mark.parametrize("name", ["forest", "boosting", "hist"])
def test_a_warm_start_does_not_reach_an_earlier_ensemble(name):
    model, X = fit(name), table()
    ensemble = ensemble_of(model)
    more = {"max_iter": 6} if name == "hist" else {"n_estimators": model.n_estimators + 2}
    model.set_params(warm_start=True, **more).fit(X, target("classes"))
    assert_array_equal(ensemble.leaves(X), ensemble_of(fitted(name)).leaves(X))


def test_trees_that_need_more_columns_than_their_forest_has_are_refused():
    model = fit("forest").set_params(warm_start=True, n_estimators=9)
    model.fit(table().iloc[:, :2], target("classes"))
    with pytest.raises(ValueError, match="columns that it no longer has"):
        ensemble_of(model)

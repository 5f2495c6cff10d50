"""The sieve finds the leaf that LightGBM finds, for every row."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import proximum
from proximum.engines import ensemble_of
from proximum.engines.lightgbm_sieve import sieve_for

ODD = [np.nan, 0, -0.0, 1e-36, -1e-36, 1e-35, 2e-35, -0.5, -1, 0.5, 31, 32, 64, 1e9, 1e30, -1e300]


def fitted(seed, **settings):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(600, 3)).round(1), rng.integers([3, 70], size=(600, 2))])
    y = np.sin(X * [1, 2, 3, 4, 5]).sum(axis=1)
    X[:, 1:][rng.random((600, 4)) < 0.1] = np.nan
    y += 2 * np.isnan(X[:, 1])
    settings |= {"min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1, "verbose": -1}
    data = lightgbm.Dataset(X, y, categorical_feature=[3, 4])
    return lightgbm.train(settings | {"num_threads": 1}, data, 12), X


@pytest.mark.parametrize(
    "settings", [{}, {"zero_as_missing": True}, {"use_missing": False}, {"linear_tree": True}]
)
@given(st.integers(0, 2**16), st.sampled_from([2, 7, 32, 33, 64]))
def test_every_row_reaches_the_boosters_own_leaf(settings, seed, n_leaves):
    booster, X = fitted(seed, num_leaves=n_leaves, **settings)
    ensemble, rng = ensemble_of(booster), np.random.default_rng(seed)
    thresholds = np.concatenate(ensemble._arrays("threshold", np.float64))
    values = np.concatenate([ODD * 20, [np.inf, -np.inf], thresholds, np.nextafter(thresholds, 9)])
    X = np.vstack([X, np.where(rng.random(X.shape) < 0.4, rng.choice(values, X.shape), X)])
    sieve = sieve_for(10**6, ensemble.n_leaves, ensemble._arrays)
    assert_array_equal(sieve.leaves(X).T, booster.predict(X, pred_leaf=True, num_threads=1))


def test_many_rows_take_the_sieve_and_do_not_fall_back(monkeypatch):
    booster, X = fitted(0)
    X, asked, predict = np.tile(X, (9, 1)), [], lightgbm.Booster.predict
    expected = booster.predict(X, pred_leaf=True)

    def noting(self, rows, **options):
        asked.append(rows.shape[0])
        return predict(self, rows, **options)

    monkeypatch.setattr(lightgbm.Booster, "predict", noting)
    assert_array_equal(proximum.as_proximity(booster, X)._model_leaves.codes.T, expected)
    assert 0 < max(asked) < 100


def test_trees_of_one_leaf_among_others():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, X[:, 0] > 0), 3)
    ensemble = ensemble_of(booster)
    assert ensemble.n_leaves.min() == 1
    sieve = sieve_for(10**6, ensemble.n_leaves, ensemble._arrays)
    assert_array_equal(sieve.leaves(X).T, booster.predict(X, pred_leaf=True))

"""One battery, run on every engine."""

import pickle

import numpy as np
import polars as pl
import pytest
from engine_cases import (
    CASES,
    COLUMNS,
    N,
    assert_same_partition,
    every_engine,
    every_form,
    fit,
    fitted,
    table,
    target,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone

import proximum
from proximum import costs
from proximum.engines import code_dtype, ensemble_of
from proximum.engines.sklearn import walked


@every_form
def test_leaves_are_the_engines_own(name, form):
    model = fitted(name, form)
    ensemble = ensemble_of(model)
    for X in table(form), table(form, seed=1):
        leaves = ensemble.leaves(X)
        assert_same_partition(leaves, CASES[name].own(model, X))
        assert leaves.dtype == code_dtype(ensemble.n_leaves)
        assert leaves.flags.c_contiguous
        assert leaves.flags.writeable
        assert (leaves.max(axis=1) < ensemble.n_leaves).all()
        assert leaves.any()
    assert_array_equal(ensemble.leaves(X[7:8]), leaves[:, 7:8])
    assert ensemble.independent == CASES[name].independent


@every_form
def test_leaves_do_not_depend_on_chunks_or_threads(name, form, monkeypatch):
    ensemble, X = ensemble_of(fitted(name, form)), table(form)
    whole = ensemble.leaves(X)
    monkeypatch.setattr(costs, "CELLS_PER_TASK", 50 * max(32, len(whole)))
    monkeypatch.setattr(walked, "_CELLS_AT_ONCE", 0)
    with proximum.config(n_jobs=3):
        assert_array_equal(ensemble.leaves(X), whole)


@every_form
def test_other_containers_give_the_same_leaves(name, form):
    ensemble, X = ensemble_of(fitted(name, form)), table(form)
    if form == "sparse":
        others = [X.tocsc(), X.tocoo()]
    elif form == "categorical":
        reordered = {c: X[c].cat.reorder_categories(X[c].cat.categories[::-1]) for c in "ce"}
        others = [X.assign(**reordered)]
    else:
        frozen = X.to_numpy().copy(order="F")
        frozen.flags.writeable = False
        others = [pl.from_pandas(X), frozen, frozen.tolist()]
    for other in others:
        assert_array_equal(ensemble.leaves(other), ensemble.leaves(X))


@every_engine
def test_a_model_fitted_on_an_array_takes_columns_by_position(name):
    model = fitted(name, "array")
    ensemble = ensemble_of(model)
    assert (ensemble.feature_names, ensemble.n_features) == (None, 5)
    assert_same_partition(ensemble.leaves(table()), CASES[name].own(model, table("array")))


@every_engine
def test_wrong_tables_are_refused(name):
    ensemble, X = ensemble_of(fitted(name)), table()
    assert [c.replace("_", " ") for c in ensemble.feature_names] == COLUMNS
    for wrong, complaint in [
        (X[COLUMNS[::-1]], "another order: column 0 is 'e' where the model has 'age'"),
        (pl.from_pandas(X[COLUMNS[::-1]]), "another order"),
        (X.drop(columns="d"), "lacks the model's columns 'd'"),
        (X.assign(y=1), "not fitted on: 'y'"),
        (X[[*COLUMNS, "d"]], "repeats the columns 'd'"),
        (np.zeros((3, 4)), "4 columns but the model was fitted on 5"),
        (np.zeros((3, 600)), "600 columns"),
        (table("sparse")[:, :2], "2 columns"),
        (X.iloc[:0], "no rows"),
        (X.iloc[0], "two dimensions"),
        (np.zeros((2, 5, 2)), "two dimensions"),
        (X.assign(d="text"), "text"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            ensemble.leaves(wrong)
    with pytest.raises(TypeError, match="not str"):
        ensemble.leaves("rows.csv")


@every_engine
def test_an_unfitted_model_is_refused(name):
    with pytest.raises(ValueError, match="is not fitted"):
        ensemble_of(clone(CASES[name].model))


@every_form
def test_the_fingerprint_follows_the_model(name, form):
    model = fitted(name, form)
    fingerprint = ensemble_of(model).fingerprint()
    assert ensemble_of(pickle.loads(pickle.dumps(model))).fingerprint() == fingerprint
    assert ensemble_of(fit(name, form, seed=1)).fingerprint() != fingerprint


@every_engine
def test_an_ensemble_outlives_a_refit_and_a_pickle(name):
    model, X = fit(name), table()
    ensemble = ensemble_of(model)
    untouched = ensemble_of(fitted(name))
    model.fit(table(seed=2, n=N - 9).iloc[:, 1:], target(CASES[name].target)[9:])
    for kept in ensemble, pickle.loads(pickle.dumps(ensemble)):
        leaves = kept.leaves(X)
        assert_array_equal(leaves, untouched.leaves(X))
        assert kept.fingerprint() == untouched.fingerprint()
        if CASES[name].bags:
            bags = untouched.bags(leaves, check_rows=True)
            assert_array_equal(kept.bags(leaves, check_rows=True), bags)


@every_form
def test_bags_are_verified_or_refused(name, form):
    model = fitted(name, form)
    ensemble = ensemble_of(model)
    leaves = ensemble.leaves(table(form))
    if not CASES[name].bags:
        with pytest.raises(ValueError, match=r"out of bag.*kind='inbag'"):
            ensemble.bags(leaves, check_rows=False)
        return
    bags = ensemble.bags(leaves, check_rows=True)
    assert bags.dtype == np.uint8
    if hasattr(model, "estimators_samples_"):
        listed = [np.bincount(rows, minlength=N) for rows in model.estimators_samples_]
        assert_array_equal(bags, listed)
    assert ensemble.training_weights(leaves, bags, None) is bags

    with pytest.raises(ValueError, match=r"not the training rows.*check_rows=False"):
        ensemble.bags(leaves[:, ::-1], check_rows=True)
    assert_array_equal(ensemble.bags(leaves[:, ::-1], check_rows=False), bags)
    with pytest.raises(ValueError, match="has 100 rows but the model was fitted on"):
        ensemble.bags(leaves[:, :100], check_rows=False)

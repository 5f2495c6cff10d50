"""The ways in which XGBoost, LightGBM and CatBoost go silently wrong."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from engine_cases import CASES, N, assert_same_partition, cb, fitted, lgb, light, table, target, xgb
from numpy.testing import assert_array_equal

from proximum.engines import ensemble_of, xgboost_labels

X, y = table(), target("binary")
HELD_OUT = table(seed=1), y  # unrelated, so that boosting soon stops
LABELLED = table("categorical")
LIBRARIES = ["xgboost", "lightgbm", "catboost"]


def test_xgboost_and_its_booster_stop_at_the_best_round():
    model = xgb(n_estimators=50, early_stopping_rounds=3)
    booster = model.fit(X, y, eval_set=[HELD_OUT], verbose=False).get_booster()
    for form in model, booster:
        ensemble = ensemble_of(form)
        assert len(ensemble.leaf_values()) == booster.num_boosted_rounds() - 3
        assert_same_partition(ensemble.leaves(X), model.apply(X))
    assert len(ensemble_of(booster[:]).n_leaves) == booster.num_boosted_rounds()


def test_lightgbm_stops_at_the_best_round():
    rows = lightgbm.Dataset(X, y)
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1},
        rows,
        valid_sets=[lightgbm.Dataset(*HELD_OUT, reference=rows)],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    ensemble = ensemble_of(booster)
    assert len(ensemble.n_leaves) == booster.best_iteration < booster.num_trees()
    assert_same_partition(ensemble.leaves(X), booster.predict(X, pred_leaf=True))


@pytest.mark.parametrize("cut", [True, False])
def test_catboost_has_the_trees_that_it_kept(cut):
    model = cb(iterations=50, early_stopping_rounds=3, use_best_model=cut)
    model.fit(X, y, eval_set=HELD_OUT)
    assert model.tree_count_ < 50
    assert_same_partition(ensemble_of(model).leaves(X), model.calc_leaf_indexes(X))


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_model_reloaded_from_its_own_format_is_the_same_model(name, tmp_path):
    model, path = fitted(name, "categorical"), str(tmp_path / "model.json")
    getattr(model, "booster_", model).save_model(path)
    reloaded = {
        "xgboost": lambda: xgboost.Booster(model_file=path),
        "lightgbm": lambda: lightgbm.Booster(model_file=path),
        "catboost": lambda: catboost.CatBoost().load_model(path),
    }[name]()
    before, after = ensemble_of(model), ensemble_of(reloaded)
    assert after.fingerprint() == before.fingerprint()
    assert_array_equal(after.leaves(LABELLED), before.leaves(LABELLED))


@pytest.mark.parametrize("name", LIBRARIES)
def test_polars_categories_are_matched_by_label(name):
    rows = LABELLED.astype({"e": int})
    model = CASES[name].model.__sklearn_clone__() if name != "catboost" else cb(cat_features=["c"])
    ensemble = ensemble_of(model.fit(rows, target("classes")))
    for dtype in pl.Categorical, pl.Enum(list("srqp")):
        frame = pl.from_pandas(rows.astype({"c": str})).cast({"c": dtype})
        assert_same_partition(ensemble.leaves(frame), CASES[name].own(model, rows))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_categories_that_lost_their_type_are_refused(name):
    ensemble = ensemble_of(fitted(name, "categorical"))
    for wrong in LABELLED.astype({"c": str}), LABELLED.astype({"e": int}), X, X.to_numpy():
        with pytest.raises(ValueError, match="type 'category'"):
            ensemble.leaves(wrong)
    with pytest.raises(ValueError, match="type 'category'"):
        ensemble_of(fitted(name)).leaves(LABELLED)


def test_unseen_labels_pass_only_where_the_engine_has_a_rule_for_them():
    rows = LABELLED.assign(c=LABELLED["c"].cat.rename_categories({"q": "new"}))
    for name in "lightgbm", "catboost":
        model = fitted(name, "categorical")
        assert_same_partition(ensemble_of(model).leaves(rows), CASES[name].own(model, rows))
    with pytest.raises(ValueError, match="'c' holds labels that the model has not seen: 'new'"):
        ensemble_of(fitted("xgboost", "categorical")).leaves(rows)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_missing_labels_are_missing(name):
    model, rows = fitted(name, "categorical"), LABELLED.copy()
    rows.loc[::3, ["c", "e"]] = np.nan
    assert_same_partition(ensemble_of(model).leaves(rows), CASES[name].own(model, rows))


def test_xgboost_labels_beyond_ascii_must_be_as_fitted():
    rows = LABELLED.assign(c=LABELLED["c"].cat.rename_categories(["é", "a", "b", "ü"]))
    model = xgb().fit(rows, y)
    assert_same_partition(ensemble_of(model).leaves(rows), model.apply(rows))
    fewer = rows.assign(c=pd.Categorical(["a"] * N))
    if xgboost_labels._KEEPS_TEXT_WHOLE:  # from 3.4 on, the labels can be matched
        as_fitted = fewer.astype({"c": rows["c"].dtype})
        assert_same_partition(ensemble_of(model).leaves(fewer), model.apply(as_fitted))
    else:
        with pytest.raises(ValueError, match="exactly the categories"):
            ensemble_of(model).leaves(fewer)


def test_categories_given_as_codes_in_an_array():
    codes = np.column_stack([X["age"], LABELLED["c"].cat.codes])
    model = xgb(feature_types=["q", "c"]).fit(codes, y)
    assert_same_partition(ensemble_of(model).leaves(codes), model.apply(codes))
    model = lgb().fit(codes, y, categorical_feature=[1])
    assert_same_partition(ensemble_of(model).leaves(codes), light(model, codes))


def test_xgboost_notices_numbered_columns_in_another_order():
    rows = pd.DataFrame(table("array"))
    with pytest.raises(ValueError, match="another order"):
        ensemble_of(xgb().fit(rows, y)).leaves(rows[[4, 3, 2, 1, 0]])


def test_xgboost_refuses_infinity_unless_it_marks_missing_values():
    rows = table("nan").fillna(np.inf)
    with pytest.raises(ValueError, match="infinity"):
        ensemble_of(fitted("xgboost")).leaves(rows)
    model = xgb(missing=np.inf).fit(rows, y)
    assert_same_partition(ensemble_of(model).leaves(rows), model.apply(rows))


@pytest.mark.parametrize("model", [xgb(gamma=1e6), lgb(min_child_samples=N)], ids=["xgb", "lgb"])
def test_trees_without_a_split_have_one_leaf(model):
    ensemble = ensemble_of(model.fit(X, y))
    assert (ensemble.n_leaves == 1).all()
    assert not ensemble.leaves(X).any()
    assert {tree.shape for tree in ensemble.leaf_values()} == {(1, 1)}


def test_lightgbm_keeps_large_whole_numbers_exact():
    seconds = (10 * X).round().astype(np.int64) + 1_700_000_000
    model = lgb().fit(seconds, y)
    assert_same_partition(ensemble_of(model).leaves(seconds.to_numpy()), light(model, seconds))


@pytest.mark.filterwarnings("ignore:.*gblinear. is deprecated")
def test_models_without_trees_are_refused():
    with pytest.raises(TypeError, match="linear and has no trees"):
        ensemble_of(xgboost.XGBRegressor(booster="gblinear", n_estimators=2).fit(X, y))
    untrained = lightgbm.Booster({"verbose": -1}, lightgbm.Dataset(X, y))
    for booster in xgboost.Booster(), xgboost.train({}, xgboost.DMatrix(X, y), 0), untrained:
        with pytest.raises(ValueError, match="is not fitted"):
            ensemble_of(booster)

"""What XGBoost, LightGBM and CatBoost tell about their trees agrees with their own answers."""

import json
import pickle
import warnings
from functools import cache

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from proximum.engines import catboost as catboost_engine
from proximum.engines import ensemble_of
from proximum.engines import lightgbm as lightgbm_engine
from proximum.engines import xgboost as xgboost_engine
from proximum.engines.boosters import summed

N = 240


def table(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(size=N),
            "town": pd.Categorical(rng.choice(list("pqrs"), N)),
            "net income": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
            "band": pd.Categorical(rng.choice([10, 20, 30], N)),
        }
    )


X, OTHER = table(0), table(1)
NUMBERS = ["age", "net income"]
SIGNAL = X.age + X["net income"].fillna(1) + 3 * (X.town.isin(["p", "r"]) ^ (X.band == 10))
TARGETS = {
    "number": SIGNAL,
    "count": np.exp(SIGNAL / 3).round(),
    "two": (SIGNAL > 2).astype(int),
    "three": np.digitize(SIGNAL, [0.5, 3]),
    "words": np.where(SIGNAL > 2, "yes", "no"),
    "pair": np.column_stack([SIGNAL, X.age]),
}


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(
        **{"n_estimators": 5, "max_depth": 3, "enable_categorical": True} | options, n_jobs=1
    )


def lgb(kind=lightgbm.LGBMClassifier, **options):
    small = {"n_estimators": 5, "num_leaves": 7, "min_child_samples": 5, "min_data_per_group": 5}
    return kind(**small | options, verbose=-1, n_jobs=1)


def cb(kind=catboost.CatBoostClassifier, **options):
    small = {"iterations": 5, "depth": 3, "cat_features": ["town", "band"]}
    return kind(**small | options, allow_writing_files=False, verbose=0, thread_count=1)


BAGGED = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
PRUNED = {"tree_method": "exact", "gamma": 8, "max_depth": 6, "enable_categorical": False}
CASES = {  # the model, its target, and its link
    "xgboost": (xgb(), "two", "logit"),
    "xgboost classes": (xgb(num_parallel_tree=2), "three", "softmax"),
    "xgboost two by softmax": (xgb(objective="multi:softprob", num_class=2), "two", "logit"),
    "xgboost vectors": (xgb(multi_strategy="multi_output_tree"), "three", "softmax"),
    "xgboost dart": (xgb(booster="dart", rate_drop=0.5), "three", "softmax"),
    "xgboost pruned": (xgb(xgboost.XGBRegressor, **PRUNED), "number", "identity"),
    "xgboost stumps": (xgb(xgboost.XGBRegressor, gamma=1e6), "number", "identity"),
    "xgboost pair": (xgb(xgboost.XGBRegressor), "pair", "identity"),
    "xgboost counts": (xgb(xgboost.XGBRegressor, objective="count:poisson"), "count", "log"),
    "xgboost forest": (xgb(xgboost.XGBRFRegressor), "number", "identity"),
    "lightgbm": (lgb(), "words", "logit"),
    "lightgbm classes": (lgb(), "three", "softmax"),
    "lightgbm two by softmax": (lgb(objective="multiclass", num_class=2), "words", "logit"),
    "lightgbm one against all": (lgb(objective="multiclassova"), "three", "logit"),
    "lightgbm dart": (lgb(boosting_type="dart", drop_rate=0.5, skip_drop=0), "two", "logit"),
    "lightgbm forest": (lgb(lightgbm.LGBMRegressor, **BAGGED), "number", "identity"),
    "lightgbm forest of classes": (lgb(**BAGGED), "three", "softmax"),
    "lightgbm counts": (lgb(lightgbm.LGBMRegressor, objective="poisson"), "count", "log"),
    "lightgbm stumps": (lgb(lightgbm.LGBMRegressor, min_child_samples=N), "number", "identity"),
    "catboost": (
        cb(iterations=20, depth=4, learning_rate=0.5, max_ctr_complexity=3),
        "words",
        "logit",
    ),
    "catboost classes": (cb(one_hot_max_size=9), "three", "softmax"),
    "catboost two by softmax": (cb(loss_function="MultiClass"), "words", "logit"),
    "catboost one-hot": (cb(catboost.CatBoostRegressor, one_hot_max_size=9), "number", "identity"),
    "catboost counts": (cb(catboost.CatBoostRegressor, loss_function="Poisson"), "count", "log"),
    "catboost depthwise": (
        cb(grow_policy="Depthwise", min_data_in_leaf=60, one_hot_max_size=9),
        "three",
        "softmax",
    ),
    "catboost lossguide": (cb(grow_policy="Lossguide", depth=5, max_leaves=9), "two", "logit"),
}
INVERSES = {
    "identity": lambda raw: raw,
    "log": np.exp,
    "logit": expit,
    "softmax": lambda raw: softmax(raw, axis=1),
}


def rows_for(name, rows=X):
    return rows[NUMBERS] if name in ("xgboost pruned", "xgboost vectors") else rows


@cache
def fitted(name):
    model, target, _ = CASES[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*booster=dart.* is deprecated")
        return model.fit(rows_for(name), TARGETS[target])


def raw_answers(ensemble, rows):
    return summed(ensemble.outputs(), ensemble.leaves(rows))


@pytest.mark.parametrize("name", CASES)
def test_outputs_give_the_prediction(name):
    model, rows = fitted(name), rows_for(name, OTHER)
    ensemble = pickle.loads(pickle.dumps(ensemble_of(model)))
    outputs = ensemble.outputs()
    if CASES[name][1] in ("two", "three", "words"):
        kept = slice(1, None) if len(model.classes_) == 2 else slice(None)
        expected, classes = model.predict_proba(rows)[:, kept], list(model.classes_[kept])
    else:
        expected, classes = model.predict(rows).reshape(N, -1), None
    assert (outputs.link, outputs.classes) == (CASES[name][2], classes)
    precision = 2e-6 if name.startswith("xgboost") else 1e-12  # it sums in float32
    answers = INVERSES[outputs.link](raw_answers(ensemble, rows))
    assert_allclose(answers, expected, rtol=precision, atol=precision)


@pytest.mark.parametrize("name", CASES)
def test_rows_part_at_a_split_on_the_column_in_which_they_differ(name):
    ensemble, rows = ensemble_of(fitted(name)), rows_for(name)
    structure, leaves = ensemble.structure(), ensemble.leaves(rows)
    spelling = getattr(ensemble, "spelling", str)
    assert list(structure.columns[: rows.shape[1]]) == [spelling(column) for column in rows]
    for tree, n_leaves in zip(structure.trees, ensemble.n_leaves, strict=True):
        assert len(tree.leaf_nodes) == n_leaves
        assert (tree.parent < np.arange(2 * n_leaves - 1)).all()
        assert_array_equal(np.sort(tree.leaf_nodes), np.flatnonzero(tree.column < 0))
        n_children = np.bincount(tree.parent[1:], minlength=len(tree.parent))
        assert_array_equal(n_children, 2 * (tree.column >= 0))
    parted = 0
    for column in rows:
        changed = ensemble.leaves(rows.assign(**{column: OTHER[column]}))
        for tree, before, after in zip(structure.trees, leaves, changed, strict=True):
            for one, other in set(
                zip(tree.leaf_nodes[before], tree.leaf_nodes[after], strict=True)
            ):
                if one != other:
                    while one != other:
                        one, other = min(one, other), tree.parent[max(one, other)]
                    assert spelling(column) in structure.columns[tree.column[one]].split(" × ")
                    parted += 1
    assert parted or name.endswith("stumps")


def test_the_cases_hold_a_combined_counter_and_a_removed_node():
    assert "town × band" in ensemble_of(fitted("catboost")).structure().columns[4:]
    assert (ensemble_of(fitted("xgboost pruned")).leaf_records(1)[0].sizes == 0).any()


@pytest.mark.parametrize(
    "name",
    [
        "xgboost pruned",
        "xgboost pair",
        "lightgbm",
        "catboost classes",
        "catboost depthwise",
        "catboost one-hot",
    ],
)
def test_leaf_records_count_the_training_rows(name):
    ensemble = ensemble_of(fitted(name))
    records, leaves = ensemble.leaf_records(3), ensemble.leaves(rows_for(name))
    assert len(records) == 3
    for record, codes, values in zip(records, leaves, ensemble.leaf_values(), strict=False):
        assert_array_equal(record.sizes, np.bincount(codes, minlength=len(values)))
        assert_array_equal(record.values, values)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_leaves_change_only_across_split_points(name):
    ensemble = ensemble_of(fitted(name))
    points = ensemble.split_points()
    assert list(points) == [0, 2]
    ages = np.linspace(-3, 3, N)
    leaves = ensemble.leaves(X.iloc[[0] * N].assign(age=ages))
    moved = np.diff(leaves.astype(int)).any(axis=0)
    assert moved.any()
    assert (np.diff(np.searchsorted(points[0], ages))[moved] > 0).all()


def test_outputs_stop_at_the_best_round():
    model = xgb(n_estimators=40, early_stopping_rounds=2)
    model.fit(X, TARGETS["two"], eval_set=[(OTHER, TARGETS["two"])], verbose=False)
    answers = raw_answers(ensemble_of(model.get_booster()), X)
    assert_allclose(answers[:, 0], model.predict(X, output_margin=True), atol=1e-6)


def test_catboost_outputs_have_its_scale_and_bias():
    model = fitted("catboost classes").copy()
    before = ensemble_of(model)
    model.set_scale_and_bias(0.5, [1, 2, 3])
    expected = model.predict(X, prediction_type="RawFormulaVal")
    assert_allclose(raw_answers(ensemble_of(model), X), expected, atol=1e-12)
    assert ensemble_of(model).values_digest() != before.values_digest()


def test_catboost_with_text_has_outputs_but_no_structure():
    rows = X.assign(note=np.where(TARGETS["two"], "very good fit", "rather bad fit"))
    model = cb(text_features=["note"]).fit(rows, TARGETS["two"])
    expected = model.predict(rows, prediction_type="RawFormulaVal")
    assert_allclose(raw_answers(ensemble_of(model), rows)[:, 0], expected, atol=1e-12)
    assert ensemble_of(model).structure() is None


@pytest.mark.parametrize(
    "model", [lgb(sigmoid=2.0), lgb(lightgbm.LGBMRegressor, reg_sqrt=True)], ids=["slope", "root"]
)
def test_a_link_that_has_no_name_is_unknown(model):
    ensemble = ensemble_of(model.fit(X, TARGETS["two"]))
    assert ensemble.outputs().link == "unknown"
    assert_allclose(raw_answers(ensemble, X)[:, 0], model.predict(X, raw_score=True), atol=1e-12)


def test_linear_leaves_have_no_outputs():
    model = lgb(lightgbm.LGBMRegressor, linear_tree=True).fit(X[NUMBERS].to_numpy(), SIGNAL)
    assert ensemble_of(model).outputs() is None
    assert ensemble_of(model).structure().columns == [0, 1]


def test_variance_weights_of_dart_follow_each_trees_contribution():
    model = fitted("xgboost dart")
    ensemble = ensemble_of(model)
    margins = [model.predict(X, output_margin=True, iteration_range=(0, k)) for k in range(1, 6)]
    added = np.diff(margins, axis=0).var(axis=1).ravel()
    pairs = zip(ensemble.leaf_values(), ensemble.leaves(X), strict=True)
    assert_allclose([values[codes].var() for values, codes in pairs][3:], added, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("xgboost dart", "json"),
        ("xgboost vectors", "ubj"),
        ("lightgbm dart", "txt"),
        ("catboost", "cbm"),
        ("catboost classes", "json"),
        ("catboost lossguide", "json"),
    ],
)
def test_the_digest_of_values_survives_a_file(name, suffix, tmp_path):
    model, path = fitted(name), str(tmp_path / f"model.{suffix}")
    if name.startswith("catboost"):
        model.save_model(path, format=suffix)
        reloaded = catboost.CatBoost().load_model(path, format=suffix)
    else:
        getattr(model, "booster_", model).save_model(path)
        reloaded = (lightgbm if suffix == "txt" else xgboost).Booster(model_file=path)
    before, after = ensemble_of(model), ensemble_of(reloaded)
    assert after.values_digest() == before.values_digest()
    assert after.outputs().link == before.outputs().link


def test_the_digest_of_values_changes_with_a_refit():
    rows, y = X[NUMBERS], TARGETS["two"]
    booster = lgb().fit(rows, y).booster_
    before, after = ensemble_of(booster), ensemble_of(booster.refit(rows, 1 - y))
    assert after.fingerprint() == before.fingerprint()
    assert after.values_digest() != before.values_digest()

    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, y), 3)
    before = ensemble_of(booster)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*specified the `updater`")
        refresh = {"process_type": "update", "updater": "refresh", "nthread": 1}
        refreshed = xgboost.train(refresh, xgboost.DMatrix(rows, 1 - y), 3, xgb_model=booster)
        assert ensemble_of(refreshed).values_digest() != before.values_digest()


# A library that changes its format


def assert_loud(call):
    with pytest.raises(ValueError, match="contradict the model's own answers") as caught:
        call()
    assert caught.value.code == "engine_changed"


def test_a_changed_xgboost_dump_is_refused(monkeypatch):
    ensemble, loads = ensemble_of(fitted("xgboost dart")), json.loads

    def changed(fields):
        fields.pop("weight_drop", None)
        if "split_indices" in fields:
            fields["split_indices"] = [(at + 2) % 4 for at in fields["split_indices"]]
        return fields

    monkeypatch.setattr(xgboost_engine.json, "loads", lambda text: loads(text, object_hook=changed))
    for call in ensemble.leaf_values, ensemble.outputs, ensemble.structure:
        assert_loud(call)


def test_a_changed_lightgbm_text_is_refused():
    ensemble = ensemble_of(fitted("lightgbm"))
    text = ensemble.text
    ensemble.text = text.replace("leaf_value=", "old=").replace("leaf_weight=", "leaf_value=")
    assert_loud(ensemble.outputs)
    ensemble.text = text.replace("\nsplit_feature=0", "\nsplit_feature=2")
    assert_loud(ensemble.structure)


def test_a_changed_catboost_export_is_refused(monkeypatch):
    ensemble, exported = ensemble_of(fitted("catboost one-hot")), catboost_engine._exported

    def reversed_levels(model):
        export = exported(model)
        for tree in export["oblivious_trees"]:
            tree["splits"].reverse()
        return export

    monkeypatch.setattr(catboost_engine, "_exported", reversed_levels)
    assert_loud(ensemble.structure)
    monkeypatch.setattr(ensemble.model, "get_scale_and_bias", lambda: (1, 0))
    assert_loud(ensemble.outputs)


@pytest.mark.parametrize(
    ("name", "engine"), [("xgboost", xgboost_engine), ("lightgbm", lightgbm_engine)]
)
def test_a_conversion_that_the_engine_does_not_share_gives_way(name, engine, monkeypatch):
    ensemble, encoded = ensemble_of(fitted(name)), engine.encoded
    expected = ensemble.leaves(X)
    monkeypatch.setattr(engine, "encoded", lambda *arguments: encoded(*arguments) + 1)
    assert not np.array_equal(ensemble._converted_leaves(X), expected)
    assert_array_equal(ensemble.leaves(X), expected)

"""Labels, names and markers that a booster's file does not state, or states in a misleading way."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_array_equal
from scipy import sparse

from proximum.engines import ensemble_of
from proximum.engines.structure import Category

N = 300
QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "min_data_per_group": 5}


def assert_same_leaves(ours, theirs):
    theirs = np.reshape(theirs, (ours.shape[1], -1)).T
    for mine, own in zip(ours, theirs, strict=True):
        assert_array_equal(pd.factorize(mine)[0], pd.factorize(own)[0])


def refusal(call, *arguments):
    with pytest.raises(ValueError, match=r"\w") as caught:
        call(*arguments)
    return caught.value


def labelled(labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(labels), size=N)
    X = pd.DataFrame({"x": rng.normal(size=N), "c": pd.Categorical.from_codes(codes, labels)})
    return X, X.x + 3 * np.sin(2 * codes)


def light(X, y, **options):
    return lightgbm.LGBMRegressor(n_estimators=4, **QUIET).fit(X, y, **options)


def xgb(X, y, **options):
    options = {"n_estimators": 6, "max_depth": 4, "enable_categorical": True} | options
    return xgboost.XGBRegressor(**options, n_jobs=1).fit(X, y)


# LightGBM


@pytest.mark.parametrize(
    "convert",
    [np.int32, np.uint64, np.float64, lambda X: X.astype(object), pd.DataFrame, np.ndarray.tolist],
)
@pytest.mark.parametrize("names", ["auto", ["start", "end"]])
def test_lightgbm_rounds_dates_where_its_own_route_does(convert, names):
    days = np.random.default_rng(0).integers(1, 29, size=(N, 2))
    X = convert(20_240_100 + days)
    booster = light(X, np.sin(days).sum(axis=1), feature_name=names).booster_
    if isinstance(X, pd.DataFrame) and names != "auto":
        X.columns = names
    own = X.astype(float) if isinstance(X, np.ndarray) and X.dtype == object else X
    assert_same_leaves(ensemble_of(booster).leaves(X), booster.predict(own, pred_leaf=True))


@pytest.mark.parametrize(
    "name",
    ["num_leaves", "leaf_value", "leaf_count", "is_linear", "threshold", "left_child", "Tree",
     "average_output", "objective", "threshold=x", "end of trees", "feature_infos=none"],
)  # fmt: skip
def test_lightgbm_takes_a_column_named_like_a_key(name):
    X, y = labelled(list("abc"))
    plain, odd = (ensemble_of(light(X.rename(columns={"x": label}), y)) for label in ("x", name))
    assert_array_equal(odd.leaves(X.rename(columns={"x": name})), plain.leaves(X))
    assert odd.values_digest() == plain.values_digest()
    assert odd.fingerprint()
    assert (odd.outputs().link, odd.categories()) == ("identity", plain.categories())
    assert len(odd.structure().trees) == len(odd.leaf_records(9)) == 4


def test_lightgbm_finds_the_columns_of_its_labels():
    X, y = labelled(["NA", " b", "c", "d"])
    rng = np.random.default_rng(1)
    X = X.assign(
        count=rng.integers(9, size=N),
        constant=pd.Categorical(["only"] * N),
        size=pd.Categorical.from_codes(rng.integers(3, size=N), ["s", "m", "l"], ordered=True),
        coded=rng.choice([2, 5], N),
        digits=pd.Categorical(rng.choice([10, 20], N)),
    )
    y = y + X["size"].cat.codes + X["count"]
    model = light(X, y, categorical_feature=["c", "constant", "coded", "digits"])
    ensemble = ensemble_of(lightgbm.Booster(model_str=model.booster_.model_to_string()))
    assert ensemble.categories() == {
        1: Category(["NA", " b", "c", "d"], needs_dtype=True),
        3: Category(["only"], needs_dtype=True),
        4: Category(["s", "m", "l"], needs_dtype=True),
        5: Category([2, 5]),
        6: Category([10, 20], needs_dtype=True),
    }
    assert list(ensemble.split_points()) == [0, 2]
    swapped = X.astype({"digits": int, "count": "category"})
    assert refusal(ensemble.leaves, swapped).details["column"] == "digits"


def test_lightgbm_asks_for_a_column_that_it_cannot_place():
    X, y = labelled(["s", "m", "l"])
    X = X.assign(c=X.c.cat.as_ordered(), twin=np.arange(N) % 3)
    ensemble = ensemble_of(light(X, y))
    assert ensemble.categories() == {}
    error = refusal(ensemble.leaves, X.astype({"c": str}))
    assert error.code == "unknown_levels"
    assert error.details == {"column": "c", "candidates": ["c", "twin"], "labels": ["s", "m", "l"]}


# XGBoost's labels


@pytest.mark.parametrize(
    "labels",
    [["a", "b", "é", "ü"], ["Köln", "München", "Zürich", "Århus"], ["éa", "bc"], list("東西南北")],
)
def test_xgboost_labels_beyond_ascii_give_its_own_leaves_or_a_refusal(labels):
    X, y = labelled(labels)
    model = xgb(X, y)
    ensemble = ensemble_of(model)
    assert_same_leaves(ensemble.leaves(X), model.apply(X))
    assert ensemble.categories()[1].labels in (labels, None)
    for order in [*labels[:-2], labels[-1], labels[-2]], labels[::-1]:
        other = X.assign(c=X.c.cat.reorder_categories(order))
        try:
            leaves = ensemble.leaves(other)
        except ValueError as error:
            assert (error.code, ensemble.categories()[1].labels) == ("unknown_levels", None)  # noqa: PT017
        else:
            assert_same_leaves(leaves, model.apply(other))


def test_xgboost_keeps_labels_beyond_ascii_from_polars():
    X, y = labelled(["é", "a", "üx", "ö"])
    frame = pl.from_pandas(X.astype({"c": str})).cast({"c": pl.Enum(["é", "a", "üx", "ö"])})
    model = xgb(frame, y)
    for rows in frame, X, X.astype({"c": str}).astype({"c": "category"}):
        assert_same_leaves(ensemble_of(model).leaves(rows), model.apply(frame))


def test_a_slice_takes_the_order_of_an_enum_and_refuses_labels_without_one():
    labels = ["small", "medium", "large", "huge"]
    X, y = labelled(labels)
    model = xgb(X, y)
    ensemble, frame = ensemble_of(model.get_booster()[:]), pl.from_pandas(X.astype({"c": str}))
    for rows in X, frame.cast({"c": pl.Enum(labels)}):
        assert_same_leaves(ensemble.leaves(rows), model.apply(X))
    if ensemble.categories()[1].labels is None:
        error = refusal(ensemble.leaves, frame.cast({"c": pl.Categorical}))
        assert (error.code, error.details) == ("unknown_levels", {"column": "c"})


def test_xgboost_names_its_labels_and_those_it_has_not_seen():
    X, y = labelled(["NA", " b", "10"])
    ensemble = ensemble_of(xgb(X, y))
    assert ensemble.categories() == {1: Category(["NA", " b", "10"], needs_dtype=True)}
    error = refusal(ensemble.leaves, X.assign(c=X.c.cat.rename_categories({" b": "b"})))
    assert (error.code, error.details) == ("unseen_labels", {"column": "c", "labels": ["b"]})
    codes = np.column_stack([X.x, X.c.cat.codes])
    assert ensemble_of(xgb(codes, y, feature_types=["q", "c"])).categories() == {1: Category(None)}


# XGBoost's marker of missing values


def with_gaps(marker, seed, effect):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 40, N), "b": rng.normal(size=N)})
    gaps = rng.random(N) < 0.2
    y = np.where(gaps, effect, X.a / 10) + X.b
    return X.assign(a=X.a.mask(gaps, marker)), y


@pytest.mark.parametrize("effect", [2, 9])
@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("marker", [-999, -9999.0, -999.25, 999, -1, -32768])
def test_a_booster_asks_about_a_marker_that_it_was_fitted_with(marker, method, effect):
    X, y = with_gaps(marker, 0, effect)
    model = xgb(X, y, missing=marker, tree_method=method, enable_categorical=False)
    booster = model.get_booster()
    as_number = booster.predict(xgboost.DMatrix(X), pred_leaf=True)
    if not np.array_equal(as_number, model.apply(X)):
        for rows in X, X[:40]:
            error = refusal(ensemble_of(booster).leaves, rows)
            assert (error.code, error.details) == (
                "missing_marker",
                {"column": "a", "value": marker},
            )
    assert_same_leaves(ensemble_of(booster).leaves(X.replace(marker, np.nan)), model.apply(X))
    booster.set_attr(missing=str(marker))
    assert_same_leaves(ensemble_of(booster).leaves(X), model.apply(X))
    assert ensemble_of(booster).fingerprint() == ensemble_of(model).fingerprint()


@pytest.mark.parametrize("effect", [0, 2, 9])
@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("number", [-999, 999, -1])
@pytest.mark.parametrize("with_nan", [False, True])
def test_a_booster_takes_such_a_number_if_it_was_fitted_on_it(number, method, effect, with_nan):
    X, y = with_gaps(number, 1, effect)
    X.loc[::7, "b"] = np.nan if with_nan else 0
    model = xgb(X, y, tree_method=method, enable_categorical=False)
    for rows in X, X[:40], sparse.csr_array(X.to_numpy()):
        expected = model.get_booster().predict(
            xgboost.DMatrix(rows), pred_leaf=True, validate_features=False
        )
        assert_same_leaves(ensemble_of(model.get_booster()).leaves(rows), expected)


def test_small_whole_numbers_are_no_markers():
    rng = np.random.default_rng(0)
    clean = np.column_stack(
        [
            rng.integers(-1, 2, N),
            rng.choice([-1, 1], N),
            rng.choice([-5, 0, 99], N),
            rng.poisson(2, N) - 1,
        ]
    ).astype(float)
    model = xgb(np.where(rng.random(clean.shape) < 0.1, np.nan, clean), np.sin(clean).sum(axis=1))
    assert_same_leaves(ensemble_of(model.get_booster()).leaves(clean), model.apply(clean))


def test_an_ensemble_pickled_without_the_newer_fields_reads_its_booster_again():
    X, y = labelled(list("abc"))
    ensemble = ensemble_of(xgb(X, y))
    expected = ensemble.leaves(X)
    for field in "knows_missing", "classes", "code_of_node", "coders":
        delattr(ensemble, field)
    assert_array_equal(pickle.loads(pickle.dumps(ensemble)).leaves(X), expected)


# CatBoost


def cat(X, y, **options):
    quiet = {"allow_writing_files": False, "verbose": 0, "thread_count": 1}
    return catboost.CatBoostRegressor(8, depth=3, cat_features=["c"], **quiet, **options).fit(X, y)


def test_catboost_tells_which_labels_it_has_seen():
    labels = [" a", "NA", "é", "10", "x", "y", "z"]
    ensemble = ensemble_of(cat(*labelled(labels)))
    assert ensemble.categories() == {1: Category(None)}
    assert ensemble.knows(1, [*labels, 10]) == [True] * 8
    assert ensemble.knows(1, ["a", "10.0", ""]) == [False] * 3
    one_hot = ensemble_of(cat(*labelled(labels), one_hot_max_size=9))
    assert True in one_hot.knows(1, labels)
    assert one_hot.knows(1, ["a"]) == [None]


def test_catboost_takes_integer_categories_in_any_type():
    X, y = labelled([10, 20, 30, 40])
    model = cat(X, y)
    for rows in X, X.astype({"c": int}), X.astype({"c": str}), pl.from_pandas(X.astype({"c": int})):
        assert_same_leaves(ensemble_of(model).leaves(rows), model.calc_leaf_indexes(X))

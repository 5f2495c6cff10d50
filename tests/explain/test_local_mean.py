import lightgbm
import numpy as np
import pandas as pd
import pytest
from explained_models import every_model, loan_forest, loans, model_and_rows
from form_cases import ALL, LABELS, case
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import proximum
from proximum import as_proximity, label_issues, local_mean


def of_others(P, values):
    weights = np.nan_to_num(P * ~np.eye(len(P), dtype=bool)) * ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(values) / weights.sum(axis=1)


@every_model
def test_it_is_the_dense_weighted_mean_for_every_engine(name):
    model, X, new = model_and_rows(name)
    prox, values = as_proximity(model, X), np.random.default_rng(0).normal(size=70)
    assert_allclose(local_mean(prox, values), of_others(prox.to_numpy(), values), atol=1e-10)
    cross = prox.cross(new).toarray()
    found = local_mean(prox, values, new)
    assert found.index.equals(new.index)
    with np.errstate(invalid="ignore"):
        assert_allclose(found, cross @ values / cross.sum(axis=1), atol=1e-10)
    flags = values > 0
    share = of_others(prox.to_numpy(), flags.astype(float))
    assert_allclose(
        label_issues(prox, flags)["score"], np.where(flags, 1 - share, share), atol=1e-10
    )


@pytest.mark.parametrize("name", [name for name in ALL if name != "distance"])
def test_every_form_leaves_out_the_row_and_what_is_missing(name):
    prox, P = case(name)
    values = pd.Series(np.random.default_rng(0).normal(size=30), LABELS, name="v")
    values.iloc[::7] = np.nan
    found = local_mean(prox, values[::-1])
    assert (found.name, list(found.index)) == ("v", list(LABELS))
    assert_allclose(found, of_others(P, values.to_numpy()), atol=1e-9)


def test_categories_give_shares():
    prox, P = case("inbag")
    labels = np.array([*"abc"] * 10)
    found = local_mean(prox, labels)
    assert list(found.columns) == [*"abc"]
    assert_allclose(found["b"], of_others(P, (labels == "b") * 1.0))
    issues = label_issues(prox, labels)
    assert (issues["suggested"] == found.idxmax(axis=1)).all()


@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf"])
def test_the_training_outcome_gets_the_out_of_bag_prediction(kind):
    model, (X, y) = loan_forest(n_trees=40), loans()
    prox = as_proximity(model, X, kind=kind)
    assert_allclose(local_mean(prox, y), model[-1].oob_prediction_)
    residuals = y - model[-1].oob_prediction_
    z = residuals / stats.median_abs_deviation(residuals, scale="normal")
    found = label_issues(prox, y)
    assert_allclose(found["score"], z**2 / (z**2 + 9), rtol=1e-5)
    assert_allclose(found["suggested"], model[-1].oob_prediction_)


def test_renamed_training_classes_get_the_out_of_bag_probability():
    model, (X, y) = loan_forest(classes=True, n_trees=40), loans()
    is_high, high = y > y.median(), model[-1].oob_decision_function_[:, 1]
    found = label_issues(as_proximity(model, X), is_high.map({True: "bad", False: "good"}))
    assert_allclose(found["score"], np.where(is_high, 1 - high, high), atol=1e-12)
    assert (found["suggested"][high > 0.5001] == "bad").all()


def test_a_booster_has_memorised_its_training_rows_but_not_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y, is_wrong = np.exp(X[:, 0]) + X[:, 1], rng.random(1200) < 0.05
    y = np.where(is_wrong, rng.permutation(y), y)
    model = lightgbm.LGBMRegressor(n_estimators=60, n_jobs=1, verbose=-1).fit(X[:600], y[:600])
    training = as_proximity(model, X[:600])
    with pytest.raises(ValueError, match="held-out rows"):
        local_mean(training, y[:600])
    with pytest.warns(UserWarning, match="memorised can be missed"):
        assert roc_auc_score(is_wrong[:600], label_issues(training, y[:600])["score"]) > 0.8
    assert local_mean(training, y[:600], X[600:]).notna().all()

    held_out = as_proximity(model, X[600:])
    found, P, predicted = (
        label_issues(held_out, y[600:]),
        held_out.to_numpy(),
        model.predict(X[600:]),
    )
    lean, means = predicted - of_others(P, predicted), of_others(P, y[600:])
    slope = np.linalg.lstsq(lean[:, None], y[600:] - means)[0]
    assert_allclose(found["suggested"], means + slope * lean, atol=1e-9)
    assert roc_auc_score(is_wrong[600:], found["score"]) > 0.85


def test_a_lonely_or_unlabelled_row_has_no_score():
    prox = proximum.from_leaves([0, 0, 0, 1])
    found = label_issues(prox, ["a", "a", None, "b"])
    assert_allclose(found["score"], [0, 0, np.nan, np.nan])
    assert found["suggested"].isna().tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], "covers 3 rows"),
        ([np.nan] * 3, "missing in every row"),
        ([1, 2, np.inf], "infinite"),
        (pd.date_range("2024", periods=3), "real numbers or categories"),
    ],
)
@pytest.mark.parametrize("call", [local_mean, label_issues])
def test_bad_values_are_refused(call, values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(proximum.from_leaves([0, 0, 1]), values)

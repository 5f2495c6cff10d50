import lightgbm
import naive_trees
import numpy as np
import pandas as pd
import pytest
import xgboost
from engine_cases import raw_answers, table, target
from explained_models import every_model, loan_forest, loans, model_and_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier

from proximum import as_proximity, coarsen, contrast, label_issues
from proximum.engines import ensemble_of


@every_model
def test_it_equals_a_walk_down_the_trees(name):
    model, X, _ = model_and_rows(name)
    a, b = np.arange(70) % 5 == 0, np.arange(70) % 5 > 2
    found = contrast(as_proximity(model, X), a, b)
    assert set(X.columns) <= set(found.index)
    names, trees = naive_trees.trees_of(model, X)
    found = found.loc[[*X.columns, *names[X.shape[1] :]]]
    assert_allclose(found.iloc[:, :2], naive_trees.separation(names, trees, a, b), atol=1e-12)
    gaps = found.iloc[:, 2:]
    if ensemble_of(model).outputs() is None:
        assert gaps.empty
    else:
        assert_allclose(gaps, naive_trees.output_gaps(model, names, trees, a, b), atol=1e-12)
        raw = raw_answers(ensemble_of(model), X)  # the engines' tests hold these to `predict`
        assert_allclose(gaps.sum(), raw[a].mean(axis=0) - raw[b].mean(axis=0), atol=1e-12)


@every_model
def test_two_rows_add_up_to_their_distance(name):
    model, X, _ = model_and_rows(name)
    prox = as_proximity(model, X)
    found = contrast(prox, X.index[3], [X.index[11]])
    assert_allclose(found["separation"].sum(), 1 - prox.block([3], [11]).item(), atol=1e-12)
    assert found["separation"].is_monotonic_decreasing


def test_the_gaps_are_those_of_xgboosts_path_attribution():
    X, y = table("nan"), target("number")
    model = xgboost.XGBRegressor(n_estimators=8, n_jobs=1).fit(X, y)
    parts = model.get_booster().predict(
        xgboost.DMatrix(X), pred_contribs=True, approx_contribs=True
    )
    a = y > 1
    found = contrast(as_proximity(model, X), a)["output_gap"][X.columns]
    assert_allclose(found, (parts[a].mean(axis=0) - parts[~a].mean(axis=0))[:-1], atol=1e-5)


@given(st.integers(0, 1000), st.sampled_from([None, 2, 7]))
def test_weights_and_pruning_change_the_separation_but_not_the_gaps(seed, n_leaves):
    model, (X, _), rng = loan_forest(), loans(), np.random.default_rng(seed)
    weights, a = rng.uniform(size=12), rng.random(40) < 0.3
    a[:2], X = (True, False), X[:40]
    prox = as_proximity(model, X, tree_weights=weights)
    found = contrast(prox if n_leaves is None else coarsen(prox, leaves=n_leaves), a)
    expected = naive_trees.separation(*naive_trees.trees_of(model, X), a, ~a, n_leaves, weights)
    assert_allclose(found.loc[X.columns, ["separation", "chance"]], expected, atol=1e-12)
    predicted = model.predict(X)
    assert_allclose(
        found["output_gap"].sum(), predicted[a].mean() - predicted[~a].mean(), atol=1e-12
    )
    assert (found["separation"] - found["chance"]).round(12).is_monotonic_decreasing


def test_chance_is_the_mean_over_all_relabellings():
    prox = as_proximity(loan_forest(), loans()[0][:7])
    every = [contrast(prox, [a, b]) for a in prox.index for b in prox.index if a < b]
    mean = sum(found["separation"] for found in every) / len(every)
    assert_allclose(mean[every[0].index], every[0]["chance"], atol=1e-12)


@pytest.mark.parametrize("kind", ["oob", "gap", "kerf"])
def test_every_kind_gives_the_same(kind):
    model, (X, y) = loan_forest(), loans()
    found = contrast(as_proximity(model, X, kind=kind), y > 0)
    pd.testing.assert_frame_equal(found, contrast(as_proximity(model, X), y > 0))


def test_columns_have_the_users_names():
    X, y = table(), target("classes")
    with_spaces = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(X, np.array([*"xyz"])[y])
    found = contrast(as_proximity(with_spaces, X), y == 0)
    assert "net income" in found.index
    assert list(found.columns[2:]) == ["output_gap_x", "output_gap_y", "output_gap_z"]
    nameless = RandomForestClassifier(2, random_state=0).fit(X.to_numpy(), y)
    assert set(contrast(as_proximity(nameless, X), y == 0).index) == set(X.columns)
    assert set(contrast(as_proximity(nameless, X.to_numpy()), [0, 1]).index) == set(range(5))


def test_masks_and_labels_travel():
    X, y = loans()
    prox = as_proximity(loan_forest(), X)
    expected = contrast(prox, (y > 0).to_numpy())
    for a in (y > 0)[::-1], X.index[y > 0], set(X.index[y > 0]), [*X.index[y > 0]] * 2:
        pd.testing.assert_frame_equal(contrast(prox, a), expected)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([], None, "`a` selects no row"),
        (["L0-1"], np.zeros(200, bool), "`b` selects no row"),
        (np.ones(200, bool), None, "leaves none to contrast"),
        (["L0-1", "L0-2"], ["L0-2"], "overlap in 1 row, such as 'L0-2'"),
        (["nobody"], None, "`a` does not select rows.*no row is labelled 'nobody'. Give"),
        (np.arange(200) % 2, None, "could be a mask or row labels"),
        (np.ones(3, bool), None, "the mask has 3 entries for 200 rows"),
    ],
)
def test_bad_selections_are_refused(a, b, message):
    with pytest.raises(ValueError, match=message):
        contrast(as_proximity(loan_forest(), loans()[0]), a, b)


def test_zeros_and_ones_are_not_taken_for_the_first_two_rows():
    X = loans()[0].reset_index(drop=True)
    prox = as_proximity(loan_forest(), X)
    with pytest.raises(ValueError, match="For a mask, pass a == 1"):
        contrast(prox, X["owner"].astype(int))
    with pytest.raises(TypeError, match="a mask or row labels, not DataFrame"):
        contrast(prox, X[X["owner"]])
    assert contrast(prox, [0, 1])["separation"].sum() > 0


def test_a_constant_model_is_refused():
    X, y = loans()
    prox = as_proximity(RandomForestClassifier(3).fit(X[["income"]], y < 99), X[["income"]])
    for call in contrast, label_issues:
        with pytest.raises(ValueError, match=rf"{call.__name__}\(\).*the model is constant"):
            call(prox, y > 0)

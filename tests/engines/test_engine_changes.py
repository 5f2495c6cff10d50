"""scikit-learn's trees on categorical columns, and changes of an engine that we do not know yet."""

import pickle

import numpy as np
import polars as pl
import pytest
from engine_cases import (
    CASES,
    applied,
    assert_outputs_predict,
    assert_same_partition,
    fitted,
    table,
    target,
)
from numpy.testing import assert_array_equal
from sklearn import ensemble as sk
from sklearn import tree

import proximum
from proximum.engines import ensemble_of
from proximum.engines.flat_trees import FlatTrees

WALKED = ["forest", "tree", "bagging", "isolation", "boosting", "adaboost", "hist", "quantile"]
splits_on_labels = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="needs scikit-learn 1.10",
)


@pytest.mark.parametrize("name", WALKED)
def test_the_engine_takes_over_from_a_walker_that_misreads_thresholds(name, monkeypatch):
    expected = ensemble_of(fitted(name)).leaves(table())
    pack = FlatTrees.__init__

    def misread(flat, trees, precision):
        pack(flat, trees, precision)
        flat.nodes["threshold"][flat.nodes["feature"] == 2] = -np.inf

    monkeypatch.setattr(FlatTrees, "__init__", misread)
    ensemble = ensemble_of(fitted(name))
    assert (getattr(ensemble, "inner", ensemble).flat.leaves(table("array")) != expected).any()
    assert_array_equal(ensemble.leaves(table()), expected)


@pytest.mark.parametrize("name", ["forest", "hist"])
def test_a_misreading_of_missing_values_shows_in_a_single_row(name):
    model, X = fitted(name, "nan"), table()
    X.iloc[101] = np.nan
    ensemble = ensemble_of(model)
    getattr(ensemble, "inner", ensemble).flat.rules ^= 1
    assert_same_partition(ensemble.leaves(X), CASES[name].own(model, X))


@pytest.mark.parametrize("name", WALKED)
def test_a_walker_that_is_right_is_not_overruled(name, monkeypatch):
    ensemble = ensemble_of(fitted(name))
    monkeypatch.setattr(getattr(ensemble, "inner", ensemble), "_ask_engine", None)
    ensemble.leaves(table("nan" if "nan" in CASES[name].forms else "frame"))


@pytest.mark.parametrize("base", [sk.RandomForestRegressor, tree.DecisionTreeRegressor])
def test_a_model_that_changes_x_before_its_trees_see_it_is_refused(base):
    class Changed(base):
        def _validate_X_predict(self, X, *options, **more):
            return -super()._validate_X_predict(X, *options, **more)

    with pytest.raises(ValueError, match="cannot read the trees"):
        ensemble_of(Changed(max_depth=3).fit(table(), target("number")))


@splits_on_labels
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from a forest's own fit
@pytest.mark.parametrize("chosen", ["from_dtype", ["c", "e"], [2, 4]])
@pytest.mark.parametrize(
    ("kind", "options", "outcome"),
    [
        (tree.DecisionTreeClassifier, {}, "binary"),
        (tree.ExtraTreeRegressor, {}, "number"),
        (sk.RandomForestRegressor, {"n_estimators": 5}, "number"),
        (sk.RandomForestClassifier, {"n_estimators": 5}, "binary"),
        (sk.ExtraTreesClassifier, {"n_estimators": 5, "bootstrap": True}, "classes"),
    ],
)
def test_trees_on_categories_give_the_leaves_of_apply(kind, options, outcome, chosen):
    X = table("categorical")
    model = kind(**options, categorical_features=chosen, random_state=0).fit(X, target(outcome))
    ensemble = ensemble_of(model)
    new = table("categorical", seed=1).astype({"c": object})
    new.loc[:9, "c"], new.loc[10:19, "c"], new.loc[20:29, "age"] = "unseen", np.nan, np.nan
    for rows in X, new:
        assert_same_partition(ensemble.leaves(rows), model.apply(rows))
    for form in X.to_numpy(), pl.DataFrame(X.to_dict("list")):
        assert_array_equal(ensemble.leaves(form), ensemble.leaves(X))
    assert_outputs_predict(model, new)
    labels = {j: category.labels for j, category in ensemble.categories().items()}
    assert labels == {2: list("pqrs"), 4: [10, 20, 30]}
    assert list(ensemble.split_points()) == [0, 1, 3]
    assert ensemble_of(pickle.loads(pickle.dumps(model))).fingerprint() == ensemble.fingerprint()
    if options:
        proximum.as_proximity(model, X, kind="oob")  # which counts the rows of every leaf again

    leaves = ensemble.leaves(X)
    model.fit(X.assign(c=X["e"]), target(outcome))
    assert_array_equal(pickle.loads(pickle.dumps(ensemble)).leaves(X), leaves)


@splits_on_labels
@pytest.mark.parametrize("kind", [sk.BaggingClassifier, sk.AdaBoostClassifier])
def test_members_may_encode_their_own_categories(kind):
    X = table("categorical").assign(c=0).astype(float)
    member = tree.DecisionTreeClassifier(max_depth=3, categorical_features=[4])
    model = kind(member, n_estimators=4, random_state=0).fit(X, X["e"] + X["age"].round() == 20)
    assert_same_partition(ensemble_of(model).leaves(X), applied(model, X))
    assert ensemble_of(model).categories()[4].labels == [10, 20, 30]
    assert_outputs_predict(model, X)


@splits_on_labels
def test_the_fingerprint_covers_the_sets_of_labels():
    X = table("categorical")[["c"]]
    stumps = [
        tree.DecisionTreeRegressor(categorical_features=[0]).fit(X, X["c"] == label)
        for label in "pq"
    ]
    assert len({ensemble_of(stump).fingerprint() for stump in stumps}) == 2

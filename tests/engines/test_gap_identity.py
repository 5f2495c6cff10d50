"""RF-GAP times y is the out-of-bag prediction, however the rows were weighted."""

import numpy as np
import pytest
from engine_cases import N, table, target
from imblearn.ensemble import BalancedRandomForestClassifier
from numpy.testing import assert_allclose
from sklearn import ensemble as sk
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import proximum

X, y = table(), target("classes")
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, N)
CLASS_WEIGHTS = [None, {0: 1, 1: 2.5, 2: 0.7}, "balanced", "balanced_subsample"]


def assert_reproduces(model, y, expected, X=X, **options):
    gap = proximum.as_proximity(model, X, kind="gap", **options)
    assert_allclose(gap @ y, expected, rtol=0, atol=1e-12)


def assert_reproduces_classes(model, **options):
    assert_reproduces(model, np.eye(3)[y], model.oob_decision_function_, **options)


def forest(n_trees=50, **options):
    return sk.RandomForestClassifier(n_trees, oob_score=True, random_state=0, **options)


@pytest.mark.parametrize("class_weight", CLASS_WEIGHTS, ids=str)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", [{}, {"max_samples": 0.6, "min_samples_leaf": 8}], ids=str)
def test_classifier(class_weight, weights, options):
    model = forest(150, class_weight=class_weight, **options).fit(X, y, sample_weight=weights)
    assert_reproduces_classes(model, sample_weight=weights)
    if hasattr(model, "_sample_weight"):  # the weights ruled the draw, so the bags hold them
        assert_reproduces_classes(model)


@pytest.mark.parametrize("kind", [sk.RandomForestRegressor, sk.BaggingRegressor])
@pytest.mark.parametrize("form", ["frame", "nan", "sparse"])
def test_regressor(kind, form):
    rows, number = table(form), target("number")
    model = kind(n_estimators=40, max_samples=100, oob_score=True, random_state=0)
    model.fit(rows, number, sample_weight=WEIGHTS)
    assert_reproduces(model, number, model.oob_prediction_, rows, sample_weight=WEIGHTS)


@pytest.mark.parametrize("class_weight", CLASS_WEIGHTS[:3], ids=str)
def test_bagged_trees_with_class_weights_of_their_own(class_weight):
    tree = DecisionTreeClassifier(class_weight=class_weight, max_depth=4)
    model = sk.BaggingClassifier(tree, 40, max_features=0.8, oob_score=True, random_state=0)
    assert_reproduces_classes(model.fit(X, y))


def test_classes_that_the_leaves_do_not_reveal_are_asked_for():
    model = forest(30, class_weight="balanced_subsample", max_depth=1).fit(X, y)
    with pytest.raises(ValueError, match=r"does not reveal.*`sample_weight`"):
        assert_reproduces_classes(model)
    assert_reproduces_classes(model, sample_weight=compute_sample_weight("balanced", y))
    assert_reproduces_classes(model, sample_weight=y + 1.0)


def test_weights_that_the_model_does_not_keep_are_asked_for():
    model = BalancedRandomForestClassifier(20, max_depth=3, random_state=0)
    model.fit(X, y, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match=r"does not reveal.*`sample_weight`"):
        proximum.as_proximity(model, X, kind="gap")
    out = np.array([~np.isin(range(N), sampler.sample_indices_) for sampler in model.samplers_])
    votes = np.array([tree.predict_proba(X.to_numpy()) for tree in model.estimators_])
    expected = np.einsum("ti,tic->ic", out / out.sum(axis=0), votes)
    assert_reproduces(model, np.eye(3)[y], expected, sample_weight=WEIGHTS)


@pytest.mark.parametrize("class_weight", CLASS_WEIGHTS, ids=str)
@pytest.mark.parametrize("fitted_with", [None, WEIGHTS], ids=["plain", "weighted"])
def test_wrong_weights_are_refused(class_weight, fitted_with):
    model = sk.RandomForestClassifier(20, class_weight=class_weight, random_state=0)
    model.fit(X, y, sample_weight=fitted_with)
    with pytest.raises(ValueError, match="`sample_weight` does not match"):
        proximum.as_proximity(model, X, kind="gap", sample_weight=WEIGHTS[::-1])

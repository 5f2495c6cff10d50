"""The values of the leaves add up to each engine's own raw prediction."""

import numpy as np
import pytest
from engine_cases import fitted, table
from numpy.testing import assert_allclose

from proximum.engines import ensemble_of


def margin(model, X):
    return model.predict(X, output_margin=True)


def raw(model, X):
    return model.predict(X, raw_score=True)


def formula(model, X):
    return model.predict(X, prediction_type="RawFormulaVal")


def decision(model, X):
    return model.decision_function(X)


def prediction(model, X):
    return model.predict(X)


def weighted_mean(model, X):
    members = [tree.predict(X.to_numpy()) for tree in model.estimators_]
    return np.average(members, axis=0, weights=model.estimator_weights_)


@pytest.mark.parametrize(
    ("name", "form", "own"),
    [
        ("boosting", "frame", prediction),
        ("boosting classes", "frame", decision),
        ("survival boosting", "frame", prediction),
        ("hist", "nan", prediction),
        ("hist classes", "nan", decision),
        ("hist classes", "categorical", decision),
        ("adaboost", "frame", weighted_mean),
        ("adaboost classes", "frame", decision),
        ("xgboost", "categorical", margin),
        ("xgboost pruned", "nan", margin),
        ("xgboost dart", "nan", margin),
        ("xgboost vectors", "nan", margin),
        ("lightgbm", "categorical", raw),
        ("lightgbm dart", "nan", raw),
        ("catboost", "categorical", formula),
        ("catboost depthwise", "nan", formula),
        ("catboost lossguide", "nan", formula),
    ],
)
def test_values_rebuild_the_prediction(name, form, own):
    model, X = fitted(name, form), table(form, seed=1)
    ensemble, expected = ensemble_of(model), own(model, X).reshape(len(X), -1)
    values = ensemble.leaf_values()
    assert [len(tree) for tree in values] == list(ensemble.n_leaves)
    added = np.array([tree[codes] for tree, codes in zip(values, ensemble.leaves(X), strict=True)])
    if added.shape[2] < expected.shape[1]:  # a round has one tree for each class
        added = added.reshape(-1, expected.shape[1], len(X)).transpose(0, 2, 1)
    total = added.sum(axis=0)
    precision = 1e-6 if name.startswith("xgboost") else 1e-12  # it sums in float32
    assert_allclose(total - total[0], expected - expected[0], rtol=0, atol=precision)


@pytest.mark.parametrize("name", ["forest", "bagging", "tree", "xgboost forest", "lightgbm forest"])
def test_trees_that_are_not_boosted_have_no_contributions(name):
    with pytest.raises(ValueError, match="is for boosted trees"):
        ensemble_of(fitted(name)).leaf_values()


def test_linear_leaves_have_no_single_value():
    with pytest.raises(ValueError, match="linear_tree"):
        ensemble_of(fitted("lightgbm linear")).leaf_values()

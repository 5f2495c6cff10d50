"""Every engine with its own way to the leaves, for the tests that run on all of them."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import catboost
import imblearn.ensemble as imb
import lightgbm
import numpy as np
import pandas as pd
import pytest
import quantile_forest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import ensemble as sk
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from proximum.engines import ensemble_of

N = 160
COLUMNS = ["age", "net income", "c", "d", "e"]


def table(form="frame", seed=0, n=N):
    """Values of one decimal, which float32 cannot hold and which fall on the thresholds."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, len(COLUMNS))).round(1)
    gaps = rng.random(values.shape) < 0.15
    if form == "sparse":
        return sparse.csr_matrix(np.where(gaps, 0, values))
    if form == "array":
        return values
    frame = pd.DataFrame(np.where(gaps, np.nan, values) if form == "nan" else values)
    frame.columns = COLUMNS
    if form == "categorical":
        frame["c"] = pd.Categorical(np.array(list("pqrs"))[np.digitize(values[:, 2], [-1, 0, 1])])
        frame["e"] = pd.Categorical(10 * np.digitize(values[:, 4], [-0.5, 0.5]) + 10)
    return frame


def target(kind):
    signal = table("array") @ [1, 0.5, 1, 0, 1] + np.random.default_rng(9).normal(size=N)
    return {
        "number": signal,
        "binary": (signal > 1).astype(int),
        "classes": np.digitize(signal, [0, 2]),
        "survival": np.array(
            list(zip(np.arange(N) % 4 > 0, np.exp(signal / 2), strict=True)),
            [("event", bool), ("time", float)],
        ),
    }[kind]


def assert_same_leaves(leaves, others):
    """Both are tree by row."""
    assert_same_partition(leaves, np.transpose(others))


def assert_same_partition(ours, theirs):
    """Ours has a row for each tree, and theirs a row for each row of the data."""
    theirs = np.reshape(theirs, (ours.shape[1], -1)).T
    assert ours.shape == theirs.shape
    for mine, own in zip(ours, theirs, strict=True):
        assert_array_equal(pd.factorize(mine)[0], pd.factorize(own)[0])


def raw_answers(ensemble, X):
    """The base plus what each row's leaves add."""
    outputs, leaves = ensemble.outputs(), ensemble.leaves(X)
    total = np.tile(outputs.base, (leaves.shape[1], 1))
    trees = zip(outputs.values, outputs.first, leaves, ensemble.n_leaves, strict=True)
    for values, first, codes, n_leaves in trees:
        assert len(values) == n_leaves
        total[:, first : first + values.shape[1]] += values[codes]
    return total


def assert_outputs_predict(model, X):
    ensemble = ensemble_of(model)
    outputs = ensemble.outputs()
    inverse = {
        "identity": lambda raw: raw,
        "log": np.exp,
        "logit": special.expit,
        "softmax": lambda raw: special.softmax(raw, axis=1),
    }[outputs.link]
    if hasattr(model, "predict_proba"):
        first = 1 if len(model.classes_) == 2 else 0
        assert list(outputs.classes) == list(model.classes_[first:])
        own = model.predict_proba(X)[:, first:]
    else:
        assert outputs.classes is None
        own = -model.score_samples(X) if hasattr(model, "score_samples") else model.predict(X)
    tolerance = 1e-5 if ensemble.name.startswith("XGB") else 1e-10  # XGBoost adds in float32
    ours = inverse(raw_answers(ensemble, X))
    assert_allclose(ours, own.reshape(len(own), -1), rtol=0, atol=tolerance)


def plain(X):
    return X.to_numpy() if hasattr(X, "to_numpy") else X


def applied(model, X):
    if hasattr(model, "steps"):
        for _, step in model.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        return applied(model[-1], X)
    if hasattr(model, "estimators_features_"):
        members = zip(model.estimators_, model.estimators_features_, strict=True)
        return np.column_stack([applied(member, plain(X)[:, used]) for member, used in members])
    if hasattr(model, "estimator_weights_"):
        return np.column_stack([applied(member, plain(X)) for member in model.estimators_])
    if type(model).__name__ == "SurvivalTree":
        return model.tree_.apply(plain(X).astype(np.float32))
    if hasattr(model, "init_") and not sparse.issparse(X):  # its apply warns of column names
        return model.apply(plain(X))
    return model.apply(X)


def hist_nodes(model, X):
    values = model._preprocess_X(X, reset=False)
    known = model._bin_mapper.make_known_categories_bitsets()
    trees = deepcopy([tree for trees in model._predictors for tree in trees])
    for tree in trees:
        tree.nodes["value"] = np.arange(len(tree.nodes))
    return np.column_stack([tree.predict(values, *known, 1) for tree in trees])


def light(model, X):
    return model.booster_.predict(X, pred_leaf=True)


def cat(model, X):
    return model.calc_leaf_indexes(X)


class Case(NamedTuple):
    model: Any
    target: str
    forms: str = "nan sparse"
    own: Callable[..., Any] = applied
    bags: bool = False
    independent: bool = False


def xgb(kind=xgboost.XGBClassifier, **options):
    defaults = {"n_estimators": 4, "max_depth": 3, "subsample": 0.8, "enable_categorical": True}
    return kind(**defaults | options, n_jobs=1)


def lgb(kind=lightgbm.LGBMClassifier, **options):
    defaults = {"n_estimators": 4, "min_child_samples": 5, "min_data_per_group": 5}
    return kind(**defaults | options, subsample=0.8, subsample_freq=1, verbose=-1, n_jobs=1)


def cb(kind=catboost.CatBoostClassifier, **options):
    defaults = {"iterations": 4, "depth": 3, "allow_writing_files": False}
    return kind(**defaults | options, verbose=0, thread_count=1)


def forest(model, target, forms="nan sparse", bags=True):
    return Case(model, target, forms, bags=bags, independent=True)


ALL = "nan sparse categorical"
SUBSETS = {"max_features": 0.6, "n_estimators": 6}
HIST = {"max_iter": 4, "max_features": 0.6, "min_samples_leaf": 5}
CASES = {
    "forest": forest(sk.RandomForestClassifier(8), "classes"),
    "pruned forest": forest(sk.RandomForestRegressor(8, ccp_alpha=0.05, max_samples=90), "number"),
    "best-first forest": forest(sk.RandomForestRegressor(8, max_leaf_nodes=9), "number"),
    "extra trees": forest(sk.ExtraTreesClassifier(8), "binary", bags=False),
    "bagged extra trees": forest(sk.ExtraTreesRegressor(8, bootstrap=True), "number"),
    "embedding": forest(sk.RandomTreesEmbedding(8), "number", bags=False),
    "tree": Case(DecisionTreeClassifier(max_features=2), "classes"),
    "extra tree": Case(ExtraTreeRegressor(), "number"),
    "bagging": forest(sk.BaggingClassifier(**SUBSETS), "classes"),
    "bagged columns": forest(sk.BaggingRegressor(bootstrap_features=True), "number"),
    "pasting": forest(sk.BaggingRegressor(bootstrap=False, max_samples=0.5), "number"),
    "bagged pipelines": forest(
        sk.BaggingRegressor(make_pipeline(MaxAbsScaler(), DecisionTreeRegressor()), **SUBSETS),
        "number",
    ),
    "bagged forests": Case(sk.BaggingRegressor(sk.RandomForestRegressor(2), **SUBSETS), "number"),
    "isolation": forest(sk.IsolationForest(max_samples=64), "number"),
    "isolation on columns": forest(sk.IsolationForest(max_samples=64, **SUBSETS), "number"),
    "boosting": Case(sk.GradientBoostingRegressor(subsample=0.5), "number", "sparse"),
    "boosting classes": Case(
        sk.GradientBoostingClassifier(subsample=0.5, n_iter_no_change=1, tol=0.05),
        "classes",
        "sparse",
    ),
    "hist": Case(sk.HistGradientBoostingRegressor(**HIST), "number", "nan categorical", hist_nodes),
    "hist classes": Case(
        sk.HistGradientBoostingClassifier(**HIST, early_stopping=True, n_iter_no_change=1, tol=1),
        "classes",
        "nan categorical",
        hist_nodes,
    ),
    "adaboost": Case(sk.AdaBoostRegressor(n_estimators=6), "number", "sparse"),
    "adaboost classes": Case(
        sk.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2, max_features=2), n_estimators=6),
        "classes",
        "sparse",
    ),
    "boosted forests": Case(
        sk.AdaBoostRegressor(sk.RandomForestRegressor(2), n_estimators=3), "number", "sparse"
    ),
    "balanced": forest(imb.BalancedRandomForestClassifier(8), "classes"),
    "balanced twice": forest(imb.BalancedRandomForestClassifier(8, bootstrap=True), "classes"),
    "balanced bagging": forest(imb.BalancedBaggingClassifier(**SUBSETS), "binary", bags=False),
    "easy ensemble": Case(
        imb.EasyEnsembleClassifier(2, sk.AdaBoostClassifier(n_estimators=3)), "binary", "sparse"
    ),
    "rusboost": Case(imb.RUSBoostClassifier(n_estimators=5), "binary", "sparse"),
    "quantile": forest(quantile_forest.RandomForestQuantileRegressor(6), "number", "sparse"),
    "xgboost": Case(xgb(), "classes", ALL),
    "xgboost one tree": Case(xgb(xgboost.XGBRegressor, n_estimators=1), "number", ALL),
    "xgboost pruned": Case(
        xgb(tree_method="exact", gamma=3, max_depth=6, enable_categorical=False), "binary"
    ),
    "xgboost dart": Case(xgb(booster="dart", rate_drop=0.5), "classes", ALL),
    "xgboost vectors": Case(xgb(multi_strategy="multi_output_tree"), "classes"),
    "xgboost missing": Case(xgb(missing=0.1), "binary"),
    "xgboost forest": Case(xgb(xgboost.XGBRFRegressor), "number", ALL, independent=True),
    "xgboost forest of classes": Case(xgb(xgboost.XGBRFClassifier), "classes", ALL),
    "lightgbm": Case(lgb(), "classes", ALL, light),
    "lightgbm dart": Case(lgb(boosting_type="dart", drop_rate=0.5), "binary", ALL, light),
    "lightgbm linear": Case(lgb(lightgbm.LGBMRegressor, linear_tree=True), "number", "nan", light),
    "lightgbm forest": Case(lgb(boosting_type="rf"), "binary", ALL, light, independent=True),
    "catboost": Case(cb(), "classes", ALL, cat),
    "catboost depthwise": Case(cb(grow_policy="Depthwise"), "binary", ALL, cat),
    "catboost lossguide": Case(
        cb(catboost.CatBoostRegressor, grow_policy="Lossguide"), "number", ALL, cat
    ),
}

if find_spec("sksurv"):  # it holds scikit-learn back, so the newest environment goes without
    import sksurv.ensemble as surv
    from sksurv.tree import SurvivalTree

    CASES |= {
        "survival": forest(surv.RandomSurvivalForest(6), "survival", "nan"),
        "extra survival": forest(surv.ExtraSurvivalTrees(6), "survival", ""),
        "survival tree": Case(SurvivalTree(max_features=2), "survival", "nan"),
        "survival boosting": Case(
            surv.GradientBoostingSurvivalAnalysis(n_estimators=5, subsample=0.5, dropout_rate=0.3),
            "survival",
            "",
        ),
    }

every_engine = pytest.mark.parametrize("name", CASES)
every_form = pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name, case in CASES.items() for form in ["frame", *case.forms.split()]],
)


def fit(name, form="frame", seed=0):
    """A new fit, for a test that changes it."""
    case = CASES[name]
    model = clone(case.model).set_params(random_state=seed)
    if name.startswith("catboost") and form == "categorical":
        model.set_params(cat_features=["c", "e"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*`booster=dart` is deprecated")  # from XGBoost 3.4
        return model.fit(table(form), target(case.target))


fitted = cache(fit)

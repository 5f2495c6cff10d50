"""The outcome that a model was fitted to gets no p-value on its training rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.spatial.distance import pdist
from sklearn import ensemble
from xgboost import XGBClassifier, XGBRegressor

import proximum
from proximum import as_proximity, permanova
from proximum.core.training_outcome import is_training_outcome, is_training_rows

N = 300
TRAINING, HELD_OUT = slice(N), slice(N, None)
FOREST = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor
ENGINES = {
    "forest": (FOREST, {"n_estimators": 16}),
    "large leaves": (FOREST, {"n_estimators": 16, "min_samples_leaf": 5}),
    "extra trees": (
        (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
        {"n_estimators": 8},
    ),
    "boosting": (
        (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
        {"n_estimators": 16, "subsample": 0.7},
    ),
    "histograms": (
        (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
        {"max_iter": 16},
    ),
    "lightgbm": (
        (LGBMClassifier, LGBMRegressor),
        {"n_estimators": 16, "subsample": 0.7, "subsample_freq": 1, "n_jobs": 1, "verbose": -1},
    ),
    "xgboost": ((XGBClassifier, XGBRegressor), {"n_estimators": 16, "subsample": 0.7, "n_jobs": 1}),
    "catboost": (
        (CatBoostClassifier, CatBoostRegressor),
        {
            "iterations": 16,
            "learning_rate": 0.1,
            "thread_count": 1,
            "verbose": 0,
            "allow_writing_files": False,
        },
    ),
}


@cache
def fitted(engine="forest", n_classes=2, signal=0):
    """A model of the first N rows, and all 2N rows. Without classes it is a regression."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * N, 4))
    y = signal * X[:, 0] + rng.normal(size=2 * N)
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    (classifier, regressor), settings = ENGINES[engine]
    model = (classifier if n_classes else regressor)(random_state=0, **settings)
    return model.fit(X[TRAINING], y[TRAINING]), X, y


def pvalue(prox, values):
    return permanova(prox, "~ v", {"v": values}, n_perm=19, rng=0).table["pvalue"].iloc[0]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("engine", ENGINES)
def test_noise_is_never_a_finding(engine, n_classes):
    model, X, y = fitted(engine, n_classes)
    prox, shuffled = as_proximity(model, X), np.random.default_rng(1).permutation(N)
    for rows in (TRAINING, shuffled, shuffled[:220], slice(N + 40)):
        assert np.isnan(pvalue(prox.subset(rows), y[rows]))
    assert pvalue(prox.subset(HELD_OUT), y[HELD_OUT]) > 0


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("engine", ENGINES)
def test_held_out_rows_and_other_terms_keep_their_power(engine, n_classes):
    model, X, y = fitted(engine, n_classes, signal=1)
    prox, noise = as_proximity(model, X), np.random.default_rng(1).normal(size=N)
    training, held_out, x = prox.subset(TRAINING), prox.subset(HELD_OUT), X[TRAINING, 0]
    assert (is_training_rows(training), is_training_rows(held_out)) == (True, False)
    assert np.isnan(pvalue(training, y[TRAINING]))
    assert pvalue(held_out, y[HELD_OUT]) == 0.05
    is_identity = (engine, n_classes) == ("extra trees", 0)  # each row has a leaf to itself
    for other in (x, x > 0, x + noise, x + noise > 0):
        assert pvalue(training, other) == (1 if is_identity else 0.05)


@pytest.mark.parametrize("engine", ["forest", "histograms", "lightgbm"])
def test_a_number_however_it_is_spelled(engine):
    model, X, y = fitted(engine, 0)
    prox, y = as_proximity(model, X[TRAINING]), y[TRAINING]
    for spelling in (1e-9 * y + 3, -y, np.exp(y), y > 0, pd.qcut(y, 4).astype(str), y.round(1)):
        assert np.isnan(pvalue(prox, spelling))


def test_only_the_terms_that_hold_the_outcome_are_withheld():
    model, X, y = fitted(n_classes=3)
    prox = as_proximity(model, X[TRAINING])
    data = pd.DataFrame(
        {"y": y, "x": X[:, 0], "first": y == 0, "rest": y - 9 * X[:, 1], "z": X[:, 1]}
    )[TRAINING]
    result = permanova(prox, "~ C(y) * x", data, n_perm=19, rng=0)
    assert result.table["pvalue"][:3].isna().tolist() == [True, False, True]
    assert result.table["sum_sq"].equals(
        permanova(prox, "~ C(y) * x", data, n_perm=0).table["sum_sq"]
    )
    assert 'kind="oob"' in repr(result)
    for formula in ("~ first", "~ y:x", "~ I(np.round(rest + 9 * z))"):
        assert permanova(prox, formula, data, n_perm=19).table["pvalue"].isna().all()
    assert permanova(prox, data.y.map({0: "c", 1: "a", 2: "b"})).table["pvalue"].isna().all()


FORMS = {
    "kerf": lambda model, X: as_proximity(model, X, kind="kerf"),
    "weighted": lambda model, X: as_proximity(model, X, tree_weights=np.arange(1.0, 17)),
    "sparse": lambda model, X: proximum.sparsify(as_proximity(model, X), threshold=0.1),
    "low rank": lambda model, X: proximum.nystrom(as_proximity(model, X), landmarks=50, rng=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_its_file(form, tmp_path):
    model, X, y = fitted()
    prox = FORMS[form](model, X[TRAINING])
    proximum.save(prox, tmp_path / "saved.prox")
    for held in (prox, proximum.load(tmp_path / "saved.prox")):
        assert np.isnan(pvalue(held, y[TRAINING]))


def test_out_of_bag_keeps_its_pvalue_but_symmetrized_gap_does_not():
    _, X, y = fitted()
    X, y = X[:60], y[:60]
    model = ensemble.RandomForestClassifier(100, random_state=0).fit(X, y)
    oob, gap = (as_proximity(model, X, kind=kind) for kind in ("oob", "gap"))
    assert pvalue(oob, y) > 0
    assert pvalue(proximum.sparsify(oob), y) > 0
    assert pvalue(proximum.make_psd(oob), y) > 0
    assert np.isnan(pvalue(proximum.make_psd(proximum.symmetrize(gap)), y))
    assert np.isnan(pvalue(proximum.symmetrize(gap), y))
    assert is_training_outcome(oob, pd.Series(y))
    assert is_training_outcome(gap, pd.Series(y).mask(np.arange(60) < 3))


def test_the_tests_beside_permanova_withhold_it_too():
    model, X, y = fitted(n_classes=3)
    training, held_out = (as_proximity(model, X[rows]) for rows in (TRAINING, HELD_OUT))
    spread = proximum.permdisp(training, y[TRAINING])
    assert (np.isnan(spread.pvalue), spread.statistic > 0) == (True, True)
    assert "held-out" in repr(spread)
    with pytest.warns(UserWarning, match="held-out"):
        pairs = proximum.pairwise_permanova(training, y[TRAINING])
    assert pairs.isna().sum().tolist() == [0, 0, 0, 0, 3, 3]
    assert permanova(training, y[TRAINING], subjects=np.arange(N)).table["pvalue"].isna().all()
    assert proximum.permdisp(held_out, y[HELD_OUT], n_perm=9).pvalue > 0
    assert (proximum.pairwise_permanova(held_out, y[HELD_OUT], n_perm=9)["pvalue"] > 0).all()


def test_bare_leaves_say_that_they_cannot_tell():
    model, X, y = fitted()
    result = permanova(proximum.from_leaves(model.apply(X)), y, n_perm=9)
    assert "without a record" in repr(result)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("test", [proximum.mantel_test, proximum.protest])
def test_a_distance_made_of_the_outcome(test, n_classes):
    model, X, y = fitted(n_classes=n_classes)
    prox = as_proximity(model, X)
    of_y = proximum.from_dissimilarity(pdist(y[:, None], "hamming" if n_classes else "euclidean"))
    of_X = proximum.from_dissimilarity(pdist(X))
    options = {"n_perm": 9} if test is proximum.mantel_test else {"n_perm": 9, "k": 1}

    def run(other, rows):
        return test(other.subset(rows), prox.subset(rows), **options)

    assert np.isnan(run(of_y, TRAINING).pvalue)
    assert "held-out" in repr(run(of_y, TRAINING))
    assert run(of_y, HELD_OUT).pvalue > 0
    assert run(of_X, TRAINING).pvalue > 0

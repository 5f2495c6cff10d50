import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from xgboost import XGBClassifier

from proximum import as_proximity
from proximum.core.training_outcome import is_training_outcome

QUIET = {"learning_rate": 0.1, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
BOOSTERS = {
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=16),
    "lightgbm": lambda: LGBMClassifier(n_estimators=16, n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=16, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(16, leaf_estimation_iterations=1, **QUIET),
    "catboost, ten steps": lambda: CatBoostClassifier(16, leaf_estimation_iterations=10, **QUIET),
}
MANY, ONE_RARE = [-2, 0, 2], [2.5]  # where a score is cut into classes
CASES = [(engine, ONE_RARE) for engine in BOOSTERS]
CASES += [(engine, MANY) for engine in BOOSTERS if "ten steps" not in engine]  # as by default


@pytest.mark.parametrize(("engine", "cuts"), CASES)
def test_classes_that_the_inputs_predict_well(engine, cuts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = np.digitize(2 * X[:, 0] + X[:, 1] + rng.normal(size=2000), cuts)
    prox = as_proximity(BOOSTERS[engine]().fit(X[:1000], y[:1000]), X)
    training, held_out = prox.subset(slice(1000)), prox.subset(slice(1000, None))
    assert is_training_outcome(training, pd.Series(y[:1000]).map("class {}".format))
    assert not is_training_outcome(held_out, pd.Series(y[1000:]))
    twin = np.digitize(2 * X[:1000, 0] + X[:1000, 1] + rng.normal(size=1000), cuts)
    assert not is_training_outcome(training, pd.Series(twin))


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=16, class_weight="balanced", n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=16, scale_pos_weight=5, n_jobs=1),
        LGBMRegressor(n_estimators=16, objective="poisson", n_jobs=1, verbose=-1),
    ],
)
def test_class_weights_and_other_losses(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y, twin = rng.poisson(np.exp(X[:, 0] + X[:, 1] / 2 - 1), (2, 3000))
    if not isinstance(model, LGBMRegressor):
        y, twin = y > 1, twin > 1
    prox = as_proximity(model.fit(X[:1500], y[:1500]), X)
    training, held_out = prox.subset(slice(1500)), prox.subset(slice(1500, None))
    assert is_training_outcome(training, pd.Series(y[:1500]))
    assert not is_training_outcome(training, pd.Series(twin[:1500]))
    assert not is_training_outcome(held_out, pd.Series(y[1500:]))


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("level", [0.5, 0.75])
def test_leaves_that_hold_a_quantile(level, signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y, twin = signal * X[:, 0] + rng.normal(size=(2, 2000))
    model = LGBMRegressor(n_estimators=16, objective="quantile", alpha=level, n_jobs=1, verbose=-1)
    prox = as_proximity(model.fit(X[:1000], y[:1000]), X)
    training, held_out = prox.subset(slice(1000)), prox.subset(slice(1000, None))
    assert is_training_outcome(training, pd.Series(y[:1000]))
    assert not is_training_outcome(training, pd.Series(twin[:1000]))
    assert not is_training_outcome(training, pd.Series(X[:1000, 0]))
    assert not is_training_outcome(held_out, pd.Series(y[1000:]))

"""Data and fitted forests for the benchmarks. Fits are kept under build/ between runs."""

from pathlib import Path

import joblib
import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

MOST_TRAINING_ROWS = 100_000  # on larger data, a forest is fitted on this many of the rows
SHAPES = ["classes", "regression", "separable", "rare", "duplicates", "8-leaf", "boosting"]

_kept = joblib.Memory(Path(__file__).parent.parent / "build" / "fits", verbose=0)


def data(shape, n):
    """Six normal features, and an outcome that depends on two of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    if shape == "duplicates":
        X = X[rng.integers(n // 20, size=n)]
    score = X[:, 0] + X[:, 1] + rng.normal(size=n)
    if shape == "separable":
        X[:, :3] += 8 * (score > 0)[:, None]
    return X, score if shape == "regression" else (score > (3.5 if shape == "rare" else 0)) * 1


def forest(shape, n, n_trees=200, seed=0, *, on_all_rows=False):
    """A fitted model, with all n rows and their outcome."""
    X, y = data(shape, n)
    rows = slice(None if on_all_rows else MOST_TRAINING_ROWS)
    return _fit(shape, X[rows], y[rows], n_trees, seed), X, y


@_kept.cache
def _fit(shape, X, y, n_trees, seed):
    common = {"n_estimators": n_trees, "random_state": seed, "n_jobs": -1}
    if shape == "boosting":
        common |= {"n_estimators": 2000, "subsample": 0.8, "subsample_freq": 1, "verbose": -1}
        return LGBMClassifier(num_leaves=8, learning_rate=0.02, **common).fit(X, y)
    if shape == "regression":
        return RandomForestRegressor(max_features=2, **common).fit(X, y)
    leaves = 8 if shape == "8-leaf" else None
    return RandomForestClassifier(max_leaf_nodes=leaves, **common).fit(X, y)

"""Models of every engine with their rows, for the tests of the explanations."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from engine_cases import CASES, fitted, table
from reference_cases import FOLDER
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import proximum

OTHERS = ["one-hot search", "calibrated", "randomForest", "ranger"]
every_model = pytest.mark.parametrize("name", [*CASES, *OTHERS])


@cache
def loans(n=200, seed=0):
    """A labelled table with text, gaps, truth values, and an outcome that follows them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(50, 10, n).round(1),
            "debt": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(size=n).round(2)),
            "job": rng.choice(["clerk", "farmer", "nurse", "pilot"], n),
            "owner": rng.random(n) < 0.4,
        },
        index=[f"L{seed}-{i}" for i in range(n)],
    )
    risk = X["debt"].fillna(1.5) * 2 - X["income"] / 10 + 2 * X["job"].isin(["clerk", "pilot"])
    return X, risk + X["owner"] + rng.normal(0, 0.3, n)


def behind_encoder(model):
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    return make_pipeline(encoder, model)


@cache
def loan_forest(classes=False, n_trees=12):
    X, y = loans()
    forest = RandomForestClassifier if classes else RandomForestRegressor
    model = behind_encoder(forest(n_trees, oob_score=n_trees > 30, random_state=0))
    return model.fit(X, y > y.median() if classes else y)


@cache
def model_and_rows(name):
    """A model and two sets of rows, with missing values and categories where it takes them."""
    if name in CASES:
        forms = CASES[name].forms.split()
        form = next((form for form in ("categorical", "nan") if form in forms), "frame")
        X, new = table(form, seed=1, n=70), table(form, seed=2, n=30)
        if form == "categorical":
            X.loc[::9, "age"] = new.loc[::9, "age"] = np.nan
        return fitted(name, form), X, new
    if name in ("randomForest", "ranger"):
        model = proximum.read_r_forest(FOLDER.parent / "r" / _R_FITS[name], levels=_LEVELS[name])
        rows = pd.read_csv(FOLDER.parent / "r" / "rows.csv")[model.feature_names].dropna()
        return model, rows[:70], rows[70:100]
    X, y = loans()
    forest = behind_encoder(RandomForestClassifier(4, max_depth=5, random_state=0))
    if name == "calibrated":
        model = CalibratedClassifierCV(forest, cv=2)
    else:
        model = GridSearchCV(forest, {"randomforestclassifier__min_samples_leaf": [1, 3]}, cv=2)
    return model.fit(X, y > y.median()), X[:70], loans(30, seed=1)[0]


_LEVELS = {
    "randomForest": {"size": ["small", "medium", "large"], "word": ["apple", "fig", "pear"]},
    "ranger": None,
}
_R_FITS = {"randomForest": "randomForest/classes.rds", "ranger": "new_ranger/partition.rds"}

"""Tables and models for the tests of the report's numbers."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from proximum.reporting.given_study import given_study


@cache
def loans(n=600, seed=0):
    """Return X, whether each loan went bad, and `sex`, which only `income` follows."""
    rng = np.random.default_rng(seed)
    sex = pd.Series(rng.choice(["f", "m"], n, p=[0.4, 0.6]), name="sex")
    X = pd.DataFrame(
        {
            "income": rng.normal(40, 6, n) + 10 * (sex == "m"),
            "debt ratio": rng.random(n),
            "age": rng.uniform(20, 70, n),
        }
    )
    risk = 4 * X["debt ratio"] - X["income"] / 6 + rng.normal(0, 0.4, n)
    y = pd.Series(np.where(risk > -4.7, "bad", "good"), name="outcome")
    index = pd.Index([f"L{seed}-{row}" for row in range(n)])
    return X.set_axis(index), y.set_axis(index), sex.set_axis(index)


def forest(X, y, seed=0, n_trees=60, **options):
    kind = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    return kind(n_trees, random_state=seed, **options).fit(X, y)


def booster(X, y, seed=0, n_trees=40, **options):
    kind = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return kind(n_estimators=n_trees, random_state=seed, verbose=-1, n_jobs=1, **options).fit(X, y)


def study_of(model, X, y=None, *, audit=None, has_rows=True):
    """Return a study, for a test of one section that need not wait for the others."""
    absent = dict.fromkeys(["against", "baseline", "new"])
    return given_study(model, X, y, audit=audit, has_rows=has_rows, seed=0, **absent)


def said(report, topic):
    """Return the text of a topic's findings, and whether any needs review."""
    own = report.findings.query("topic == @topic")
    return " ".join(own["text"]), bool(own["review"].any())

"""The contents of a few small reports, each made once."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import proximum
from proximum.reporting.page import to_html

SCRIPT = "</script><script>window.ran = 1</script><!--"
IMAGE = "\"><img src=x onerror='window.ran = 1'>"
FORMULA = "</svg>`${1}` $\\frac$ {{ 7*7 }} 好"


def loans(n_rows=300, seed=0):
    """Return inputs, a default flag with a few wrong labels, and a group that income follows."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], n_rows)
    X = pd.DataFrame(
        {
            "income": (rng.normal(40, 6, n_rows) + 15 * (sex == "m")).round(2),
            "debt ratio": rng.random(n_rows).round(4),
            "fees": rng.normal(1, 5, n_rows).clip(0, 4.5).round(2),
            "region": rng.choice(["north", "south", "east"], n_rows),
        },
        index=[f"L{number:03}" for number in range(n_rows)],
    )
    is_bad = X["debt ratio"] + 0.3 * (X["region"] == "south") - X["income"] / 50 > -0.2
    is_bad ^= np.arange(n_rows) < 6
    y = is_bad.map({True: "bad", False: "good"}).rename("outcome")
    return X, y, pd.Series(sex, X.index, name="sex")


def forest(X, y, **settings):
    labels = list(X.select_dtypes(exclude="number"))
    encoder = make_column_transformer((OrdinalEncoder(), labels), remainder="passthrough")
    model = RandomForestClassifier(40, min_samples_leaf=3, random_state=0, **settings)
    return make_pipeline(encoder, model).fit(X, y)


def _with_every_section(X, y, audit, later, **options):
    second = forest(X, y, max_depth=2)
    return proximum.report(forest(X, y), X, y, audit=audit, against=second, new=later, **options)


def _later_loans():
    later = loans(150, seed=1)[0]
    return later.assign(income=later["income"] + 20).rename(index="new {}".format)


@cache
def plain(rows=True):
    return _with_every_section(*loans(), _later_loans(), rows=rows)


@cache
def marked_up():
    """Every name, label and id could be taken for code."""

    def renamed(X):
        X = X.assign(region=SCRIPT + X["region"]).rename(index=lambda name: IMAGE + name)
        return X.rename(columns={"income": IMAGE, "debt ratio": FORMULA})

    X, y, sex = loans()
    X = renamed(X)
    y = y.map({"bad": SCRIPT, "good": IMAGE}).set_axis(X.index).rename(SCRIPT)
    sex = (IMAGE + sex).set_axis(X.index).rename(FORMULA + "?")
    return _with_every_section(X, y, sex, renamed(_later_loans()))


@cache
def wide():
    """A regression in the millions, on 70 columns with long names."""
    rng = np.random.default_rng(0)
    names = [f"balance_of_the_revolving_accounts_in_month_{at}" for at in range(70)]
    X = pd.DataFrame(rng.lognormal(12, 1, (200, 70)), columns=names)
    y = (40 * X.iloc[:, :3].sum(axis=1)).rename("exposure_at_the_time_of_default")
    model, second = (
        RandomForestRegressor(20, max_depth=depth, max_features=0.3, random_state=0).fit(X, y)
        for depth in (6, 2)
    )
    return proximum.report(model, X, y, audit=X[names[:1]], against=second, new=2 * X)


@cache
def html_of(case):
    return to_html({"plain": plain, "marked_up": marked_up, "wide": wide}[case]()._contents)


def embedded(html):
    """Return the data of a page's map."""
    return json.loads(re.search(r'id="points">(.*?)</script>', html)[1])

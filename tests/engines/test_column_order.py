"""A model without column names, given its columns in another order."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from engine_cases import every_engine, fitted, table
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from proximum.engines import check_column_order, ensemble_of
from proximum.runtime.refusals import ValueRefusal

NAMES = ["age", "income", "ratio", "owns", "debts"]
MODELS = {
    "forest": lambda: sk.RandomForestRegressor(10, max_features=2, random_state=0),
    "extra trees": lambda: sk.ExtraTreesRegressor(10, random_state=0),
    "hist": lambda: sk.HistGradientBoostingRegressor(max_iter=20),
    "imputed": lambda: make_pipeline(SimpleImputer(), sk.RandomForestRegressor(10, random_state=0)),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=10, n_jobs=1),
}


def loans(seed, n=400):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, n), rng.lognormal(10, 0.5, n)
    debts = rng.exponential(3000, n) * (rng.random(n) < 0.1)
    return np.column_stack([age, income, rng.normal(0, 2, n), rng.random(n) < 0.4, debts])


@pytest.fixture(scope="module", params=MODELS)
def ensemble(request):
    X = loans(0)
    return ensemble_of(MODELS[request.param]().fit(X, (X / X.std(axis=0)).sum(axis=1)))


@pytest.mark.parametrize("order", [[1, 0, 2, 3, 4], [4, 3, 2, 1, 0], [4, 0, 1, 2, 3]])
def test_another_order_is_refused(ensemble, order):
    with pytest.raises(ValueRefusal, match=r"another order.*check_rows=False") as refusal:
        check_column_order(ensemble, loans(1)[:, order])
    assert refusal.value.code == "column_order"


def test_the_refusal_names_the_columns_of_any_table(ensemble):
    swapped = pd.DataFrame(loans(1), columns=NAMES).iloc[:, [1, 0, 2, 3, 4]]
    for X, columns in [
        (swapped, ["income", "age"]),
        (pl.DataFrame(swapped.to_dict("list")), ["income", "age"]),
        (sparse.coo_array(swapped.to_numpy()), [0, 1]),
    ]:
        with pytest.raises(ValueRefusal) as refusal:
            check_column_order(ensemble, X)
        assert refusal.value.details == {"columns": columns, "positions": [1, 0]}


def test_a_flag_swapped_with_a_wide_column_is_refused():
    X = loans(0)
    model = MODELS["forest"]().fit(X, X[:, 2] + X[:, 3])
    with pytest.raises(ValueRefusal, match="columns 2, 3"):
        check_column_order(ensemble_of(model), X[:, [0, 1, 3, 2, 4]])


def test_rows_in_the_right_order_pass_however_odd(ensemble):
    X = loans(1)
    for rows in [
        loans(0),
        X,
        X[:1],
        X[:12],
        X[X[:, 0] > 75],
        X + 5 * X.std(axis=0),
        X * [1, 100, 1, 1, 100],
        (X - X.mean(axis=0)) / X.std(axis=0),
        np.where(np.arange(5) < 2, np.nan, X),
        np.full(X.shape, "text"),
    ]:
        check_column_order(ensemble, rows)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_real_tables_pass_class_by_class_and_fail_reversed(load):
    X, y = load(return_X_y=True)
    ensemble = ensemble_of(sk.RandomForestClassifier(50, random_state=0).fit(X, y))
    for rows in X, X[::9], *(X[y == label] for label in set(y)):
        check_column_order(ensemble, rows)
    with pytest.raises(ValueRefusal, match="another order"):
        check_column_order(ensemble, X[:, ::-1])


@every_engine
def test_no_engine_raises_a_false_alarm(name):
    for X in table("array"), table("array", seed=1), table("array") + np.arange(5):
        check_column_order(ensemble_of(fitted(name, "array")), X)


def test_a_model_with_names_is_left_to_the_check_of_names():
    X = pd.DataFrame(loans(0), columns=NAMES)
    model = MODELS["forest"]().fit(X, X["age"])
    check_column_order(ensemble_of(model), loans(0)[:, ::-1])

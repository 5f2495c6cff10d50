"""Fits inside caret and tidymodels take the user's table, and give R's own leaves."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engine_cases import assert_same_leaves
from numpy.testing import assert_allclose, assert_array_equal

import proximum
from proximum.engines import read_r_forest
from proximum.engines.columns import dotted
from proximum.engines.r.contrasts import polynomials
from proximum.engines.third_party import Checked

DATA = Path(__file__).parents[1] / "data" / "r" / "wrapped"
ROWS = pd.read_csv(DATA / "rows.csv")
ROWS["moment"] = pd.to_datetime(ROWS["moment"], utc=True)
R_LEAVES = {
    f"{table.parent.name}/{name}": nodes.to_numpy()
    for table in sorted(DATA.glob("*/leaves.csv.gz"))
    for name, nodes in pd.read_csv(table, header=None, index_col=0).groupby(level=0)
}
every_fit = pytest.mark.parametrize("name", R_LEAVES)


@cache
def read(name):
    return read_r_forest(DATA / f"{name}.rds")


def assert_as_in_r(name, X):
    assert_same_leaves(read(name).leaves(X), R_LEAVES[name])


@every_fit
def test_leaves_are_those_of_r(name):
    assert_as_in_r(name, ROWS)
    leaves = read(name).leaves(ROWS)
    assert_array_equal(read(name).leaves(ROWS.iloc[::-1, ::-1]), leaves[:, ::-1])
    assert_array_equal(read(name).leaves(pl.from_pandas(ROWS)), leaves)
    for row in range(4):  # one row shows one level of each factor
        assert_array_equal(read(name).leaves(ROWS.iloc[[row]]), leaves[:, [row]])


@every_fit
def test_a_fit_answers_as_any_engine_must_and_survives_a_pickle(name):
    model = read(name)
    checked, copy = Checked(model), pickle.loads(pickle.dumps(model))
    assert len(checked.structure().trees) == len(checked.outputs().values) == 8
    assert copy.fingerprint() == model.fingerprint()
    assert_array_equal(copy.leaves(ROWS), model.leaves(ROWS))


@pytest.mark.parametrize("name", ["caret_formula", "caret_scaled", "workflow_dummies"])
def test_the_training_rows_pass_the_row_check(name):
    model = read(f"new/{name}")
    assert proximum.as_proximity(model, ROWS[:80], kind="oob").n_trees == 8
    with pytest.raises(ValueError, match="not the training rows"):
        proximum.as_proximity(model, ROWS[:80][::-1], kind="oob")


def test_own_columns_are_in_the_order_of_the_fit_and_keep_the_tables_names():
    assert list(read("old/dates_ranger").own_columns(ROWS.iloc[:, ::-1])) == ["dose (mg)", "day"]
    assert list(read("new/caret_recipe").own_columns(ROWS)) == ["a", "shift", "word"]
    made = read("new/final_model").own_columns(ROWS)
    assert_array_equal(made["shiftday"], ROWS["shift"] == "day")


def test_columns_are_the_users_and_only_those_that_are_needed():
    model = read("new/workflow_dummies")
    names = ["a", "dose (mg)", "flag", "shift", "gears", "size", "word"]
    assert model.feature_names == model.structure().columns == names
    assert model.categories()[3].labels == ["night", "day", "late shift"]
    assert set(model.split_points()) <= {2}  # the numbers are normalised
    assert "flag" not in read("new/workflow_numbers").feature_names
    products = read("new/caret_interaction")
    assert products.feature_names == ["a", "shift", "flag", "gears"]
    assert "a:shiftday" in products.structure().columns


@pytest.mark.parametrize(
    "days",
    [pd.to_datetime(ROWS["day"]), pd.to_datetime(ROWS["day"]).dt.date],
    ids=["times", "dates"],
)
@pytest.mark.parametrize("name", ["old/dates_forest", "old/dates_ranger", "new/caret_scaled"])
def test_a_date_may_have_any_type(name, days):
    assert_as_in_r(name, ROWS.assign(day=days))


def test_times_keep_their_zone_and_are_doubted_without_one():
    moments = ROWS["moment"].dt
    assert_as_in_r("old/dates_forest", ROWS.assign(moment=moments.tz_convert("Asia/Tokyo")))
    with pytest.warns(UserWarning, match="'moment' name no zone"):
        assert_as_in_r("old/dates_forest", ROWS.assign(moment=moments.tz_localize(None)))


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("caret_formula", ROWS.assign(shift="dawn"), "not among its levels in R: 'dawn'"),
        ("caret_formula", ROWS.drop(columns="shift"), "lacks the model's columns 'shift'"),
        ("caret_formula", ROWS.assign(shift=None), "120 missing values"),
        ("workflow_dummies", ROWS.assign(a="x"), "'a' was numeric"),
        ("final_model", ROWS.replace("day", "Day"), "only one of .*'Day'"),
        ("final_model", ROWS.rename(columns={"dose (mg)": "dose"}), "lacks the model's"),
    ],
)
def test_rows_without_a_sure_route_are_refused(name, rows, message):
    with pytest.raises(ValueError, match=message):
        read(f"new/{name}").leaves(rows)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("step", "the recipe's step_pca, which proximum cannot run"),
        ("pca", "caret's preProcess 'pca'"),
        ("engine", "around an R object of class 'lm'"),
        ("unfitted", "'workflow' that is not fitted"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(name, message):
    with pytest.raises(ValueError, match=message):
        read(f"new/refused_{name}")


def test_names_are_dotted_as_by_make_names():
    names = ["a b", "2nd", "_x", ".5", ".x", "if", "é-1", "", "a_b.c", "%"]
    in_r = ["a.b", "X2nd", "X_x", "X.5", ".x", "if.", "é.1", "X", "a_b.c", "X."]
    assert list(map(dotted, names)) == in_r


def test_polynomials_are_orthonormal_and_round_as_in_r():
    in_r = ["-0x1.6a09e667f3bcdp-1", "-0x1.6a09e667f3bcdp-54", "0x1.6a09e667f3bccp-1"]
    assert polynomials(3)[:, 0].tolist() == list(map(float.fromhex, in_r))
    for n in range(2, 10):
        coding = polynomials(n)
        assert_allclose(coding.T @ coding, np.eye(n - 1), atol=1e-12)
        assert (coding[-1] > 0).all()


@pytest.mark.parametrize("name", ["new/final_model", "new/workflow_dummies", "old/dates_ranger"])
def test_explanations_find_the_columns_among_others_and_in_any_order(name):
    model = read(name)
    found = []
    for X in ROWS.iloc[:, ::-1], model.own_columns(ROWS):
        prox = proximum.as_proximity(model, X)
        moved = proximum.shift(prox, X[X["dose (mg)"] > 3], rng=0)
        assert moved.columns.index[0] == "dose (mg)"
        found.append((repr(proximum.segments(prox, X)), repr(moved)))
    assert found[0] == found[1]

"""The default forest does not depend on units, and never sees row numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from proximum.cli.fitting import why_unusable


@pytest.mark.parametrize("role", ["", "--target outcome", "--target income"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e60, 0), (1, 2.0**30)])
def test_units_change_nothing(loans, study_of, role, scale, shift):
    loans["income"] = (loans["income"] * 64).round() / 64  # so that the shift is exact
    loans.to_csv("loans.csv", index=False)
    expected = study_of(f"loans.csv {role}").forest.proximity.to_numpy()
    loans[["income", "debt ratio"]] = loans[["income", "debt ratio"]] * scale + shift
    loans.to_csv("loans.csv", index=False)
    assert_array_equal(study_of(f"loans.csv {role}").forest.proximity.to_numpy(), expected)


def test_an_unnamed_first_column_with_a_repeat_is_no_input(loans, study_of):
    loans.iloc[[0, *range(0, 150, 2)]].to_csv("loans.csv")
    study = study_of("loans.csv --target outcome")
    assert study.left_out["row name"] == "it numbers the rows"
    assert "row name" not in study.forest.columns


RNG = np.random.default_rng(0)
THINNED = np.sort(RNG.choice(1000, 100))
STACKED = np.tile(np.arange(25), 4)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, THINNED) for name in ("index", "Unnamed: 0.1", "level_0", "...1", "loan_id")),
        *((name, STACKED) for name in ("Index", "row name", "__index_level_0__", "rownames")),
        ("X", [*range(1, 100), 7]),
        ("n", RNG.permutation(100)),
        ("n", range(1, 8)),
    ],
)
def test_row_numbers_are_left_out(name, values):
    assert why_unusable(pd.Series(values, dtype=float, name=name))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", RNG.integers(18, 80, 100)),
        ("income", THINNED),
        ("year", 1990 + STACKED),
        ("store_id", STACKED),
        ("index", RNG.random(100)),
        ("index", RNG.integers(1, 6, 100)),
    ],
)
def test_measurements_are_kept(name, values):
    assert why_unusable(pd.Series(values, dtype=float, name=name)) is None

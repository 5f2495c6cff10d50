"""`proximum neighbors` and `proximum embed`."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier

import proximum
from proximum.cli.parquet import read_parquet


@pytest.fixture
def prox(loans):
    X = loans.set_index("loan")[["income", "debt ratio"]]
    joblib.dump(model := RandomForestClassifier(20).fit(X, loans["outcome"]), "m.joblib")
    return proximum.as_proximity(model, X)


def test_neighbors_are_named_by_their_ids(prox, run):
    assert run("neighbors loans.csv --id loan --model m.joblib -k 3").status == 0
    written, expected = pd.read_csv("neighbors.csv"), proximum.neighbors(prox, k=3)
    assert list(written["row"]) == list(expected["row"])
    assert list(written["neighbor"]) == list(expected["neighbor"])
    assert_allclose(written["proximity"], expected["proximity"])


def test_coordinates_go_to_parquet(prox, run, tmp_path):
    assert run("embed loans.csv --id loan --model m.joblib -k 3 --out it's[1].parquet").status == 0
    written = read_parquet(tmp_path / "it's[1].parquet").set_index("row")
    assert list(written.index) == list(prox.index)
    assert_allclose(written, np.asarray(proximum.embedding(prox, k=3)))


def test_no_id_becomes_a_formula(loans, run):
    loans.loc[:5, "loan"] = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "-7", 'a;"=b"']
    loans.to_csv("loans.csv", index=False)
    assert run("embed loans.csv --id loan").status == 0
    written = list(pd.read_csv("embedding.csv")["row"][:6])
    assert written == ["'=1+1", "'@SUM(A1)", "'+A1", "'-2+3", "-7", 'a;"=b"']

import numpy as np
import pandas as pd
import polars as pl
import pytest
from explained_models import every_model, loan_forest, loans, model_and_rows
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import proximum
from proximum import as_proximity, novelty


@every_model
def test_it_ranks_the_nearest_proximity_for_every_engine(name):
    model, X, new = model_and_rows(name)
    prox = as_proximity(model, X)
    found, cross = novelty(prox, new), prox.cross(new).toarray()
    usual = (prox.to_numpy() - 2 * np.eye(70)).max(axis=1)
    assert found.index.equals(new.index)
    assert_allclose(found["proximity"], cross.max(axis=1))
    has_any = cross.any(axis=1)
    assert found["neighbor"][has_any].tolist() == X.index[cross.argmax(axis=1)][has_any].tolist()
    assert found["neighbor"][~has_any].isna().all()
    no_closer = 70 * stats.percentileofscore(usual, cross.max(axis=1), kind="weak") / 100
    assert_allclose(found["pvalue"], (1 + no_closer) / 71)


@pytest.mark.parametrize("kind", ["oob", "gap"])
def test_kinds_that_use_bags_are_ranked_in_bag(kind):
    model, X, new = loan_forest(), loans()[0], loans(40, 1)[0]
    prox = as_proximity(model, X, kind=kind)
    found = novelty(prox, new)
    assert_allclose(found["proximity"], np.nanmax(prox.cross(new).toarray(), axis=1))
    assert found["pvalue"].equals(novelty(as_proximity(model, X), new)["pvalue"])


def test_a_combination_that_never_occurred_is_flagged_and_ordinary_rows_are_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + rng.normal(0, 0.1, (1500, 3))
    model = RandomForestRegressor(40, max_features=1, min_samples_leaf=5, random_state=0)
    prox = as_proximity(model.fit(X[:500], X[:500].sum(axis=1)), X[500:1000])
    assert (novelty(prox, X[1000:])["pvalue"] <= 0.01).mean() <= 0.02
    assert novelty(prox, [[-1.5, 1.5, 0]])["pvalue"].item() <= 0.01


def test_it_needs_the_model():
    with pytest.raises(ValueError, match="New rows need the model"):
        novelty(proximum.from_leaves([0, 0, 1]), [[1.0]])


def test_a_constant_model_is_refused_but_not_known_rows_that_are_all_alike():
    X, y = loans()
    constant = RandomForestRegressor(3).fit(X[["income"]], 0 * y)
    with pytest.raises(ValueError, match="the model is constant"):
        novelty(as_proximity(constant, X[["income"]]), X[["income"]])
    found = novelty(as_proximity(loan_forest(), X.iloc[[0] * 9]), X[:2])
    assert found["pvalue"].tolist() == [1, 0.1]


@pytest.mark.parametrize("how", ["direct", "streamed", "saved", "polars"])
def test_a_label_that_no_known_row_has_is_novel(how, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=403), "town": rng.choice(["Oslo", "Rome"], 403)})
    X.loc[[0, 400, 401], "town"] = "Riga", "Lima", None
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [1]), ("passthrough", [0])
    )
    model = make_pipeline(encoder, RandomForestRegressor(9, max_depth=2, random_state=0))
    known, new = X[:400], X[400:]
    model.fit(known, known["x"])
    if how == "polars":
        known, new = pl.from_pandas(known), pl.from_pandas(new)
    prox = as_proximity(model, known)
    if how == "streamed":
        prox = proximum.proximity_stream(model, [known[:100], known[100:]])
    if how == "saved":
        proximum.save(prox, tmp_path / "known.prox")
        assert b"Oslo" not in (tmp_path / "known.prox").read_bytes()
        prox = proximum.load(tmp_path / "known.prox", model=model)
    pvalues = novelty(prox, new)["pvalue"].to_numpy()
    assert pvalues[0] == 2 / 401  # Riga was as lonely
    assert (pvalues[1:] > 0.05).all()

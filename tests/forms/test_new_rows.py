"""`cross`: new rows against the rows of a proximity."""

import pickle

import numpy as np
import pytest
from form_cases import after, fitted
from numpy.testing import assert_allclose

import proximum


def naive_cross(model, X, new, kind, weights):
    same = model.apply(new)[:, None] == model.apply(X)
    bags = np.array([np.bincount(rows, minlength=len(X)) for rows in model.estimators_samples_]).T
    if kind == "oob":
        return (same & (bags == 0)) @ weights / ((bags == 0) @ weights)
    if kind != "inbag":
        same = same * (bags if kind == "gap" else 1)
        same = same / same.sum(axis=1, keepdims=True)
    return same @ weights / weights.sum()


@pytest.mark.parametrize("n", [120, 600])  # leaf mates, then bit planes
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf"])
def test_cross_matches_the_definition(kind, weighted, n, tmp_path):
    model, X, _, new = fitted(n)
    weights = np.arange(60.0) if weighted else np.ones(60)
    prox = proximum.as_proximity(model, X, kind=kind, tree_weights=weights if weighted else None)
    expected = naive_cross(model, X, new, kind, weights)
    assert_allclose(prox.cross(new).toarray(), expected, 1e-12)
    assert_allclose(prox.cross(new[:1]).toarray(), expected[:1], 1e-12)
    # Most leaves then hold none of the rows, and add nothing.
    assert_allclose(prox.subset([5, 1]).cross(new).toarray(), expected[:, [5, 1]], 1e-12)
    proximum.save(pickle.loads(pickle.dumps(prox)), tmp_path / "file")
    loaded = proximum.load(tmp_path / "file", model=model)
    assert_allclose(loaded.cross(new).toarray(), expected, 1e-12)


@pytest.mark.parametrize("kind", ["inbag", "kerf"])
def test_a_leaf_that_no_known_row_is_in_adds_nothing(kind):
    model, X, _, new = fitted()
    same = model.apply(new)[:, None] == model.apply(X[:10])
    sizes = same.sum(axis=1, keepdims=True)
    assert not sizes.all()
    expected = (same / sizes.clip(1) if kind == "kerf" else same).mean(axis=2)
    assert_allclose(proximum.as_proximity(model, X[:10], kind=kind).cross(new).toarray(), expected)


def test_nystrom_extends_to_new_rows_even_if_made_away_from_the_model(tmp_path):
    model, X, _, new = fitted()
    prox, rows = proximum.as_proximity(model, X), np.arange(0, 120, 9)
    P = prox.to_numpy()
    expected = prox.cross(new).toarray()[:, rows] @ np.linalg.pinv(P[rows][:, rows]) @ P[rows]
    path = tmp_path / "file"
    for source in (prox, after("loaded", prox, path)):
        proximum.save(proximum.nystrom(source, landmarks=rows), path)
        assert_allclose(proximum.load(path, model=model).cross(new).toarray(), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("inbag", lambda prox: pickle.loads(pickle.dumps(prox)), r"load\(path, model=model\)"),
        ("inbag", lambda prox: proximum.sparsify(prox), "no longer holds the leaves"),
        ("oob", lambda prox: proximum.make_psd(prox), "no longer holds the leaves"),
        ("gap", lambda prox: proximum.symmetrize(prox), r"before symmetrize\(\)"),
    ],
)
def test_cross_says_why_it_cannot(kind, change, message):
    model, X, _, new = fitted(n_trees=120)
    prox = change(proximum.as_proximity(model, X, kind=kind))
    with pytest.raises(ValueError, match=message):
        prox.cross(new)

"""`embedding` against a dense eigendecomposition."""

import pickle

import naive
import numpy as np
import pytest
from form_cases import COMPLETE, LABELS, case, fitted, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import proximum
from proximum import costs


@pytest.fixture(params=["dense", "lanczos"])
def _either_solver(request, monkeypatch):
    monkeypatch.setattr(costs, "FEW_ROWS", 10**6 if request.param == "dense" else 0)


def assert_principal_axes(found, squared):
    """True of any right answer, however it turns within a repeated eigenvalue."""
    G = -naive.centred(squared) / 2
    values = np.linalg.eigvalsh(G)[::-1][: len(found.eigenvalues)]
    axes, rounding = found.coordinates, 1e-9 * values[0]
    assert_allclose(found.eigenvalues, values, 0, rounding)
    assert_allclose(found.explained, values / np.trace(G), 0, 1e-9)
    assert_allclose(G @ axes, axes * values, 0, rounding)
    assert_allclose(axes.T @ axes, np.diag(values.clip(0)), 0, rounding)


@pytest.mark.usefixtures("_either_solver")
@pytest.mark.parametrize("transform", ["sqrt", "linear"])
@pytest.mark.parametrize("name", COMPLETE)
def test_every_form(name, transform):
    power = 2 if transform == "linear" and name != "distance" else 1
    found = proximum.embedding(case(name)[0], k=3, transform=transform)
    assert_principal_axes(found, squared_distances(name) ** power)
    assert (np.abs(found.coordinates).max(axis=0) == found.coordinates.max(axis=0)).all()
    assert found.to_frame().index.equals(LABELS)


def copies(n_copies):
    leaves, _ = naive.random_forest(0, 150, 20, 20)
    return proximum.from_leaves(np.vstack([leaves + 100 * k for k in range(n_copies)]))


SYMMETRICAL = {
    "three copies": lambda: copies(3),
    "six copies": lambda: copies(6),
    "two clusters": lambda: proximum.from_leaves(np.arange(300) % 2),
    "five clusters": lambda: proximum.from_leaves(np.arange(300) % 5),
    "all apart": lambda: proximum.from_leaves(np.arange(300)),
    "grid": lambda: proximum.from_dissimilarity(pdist(list(np.ndindex(7, 7, 7)), "cityblock")),
}


@pytest.mark.parametrize("k", [1, 3, 5])
@pytest.mark.parametrize("build", SYMMETRICAL.values(), ids=SYMMETRICAL)
def test_repeated_and_zero_eigenvalues(build, k):
    prox = build()
    found = proximum.embedding(prox, k=k)
    assert_principal_axes(found, proximum.as_dissimilarity(prox) ** 2)
    assert_array_equal(proximum.embedding(prox, k=k, n_jobs=1), found)


def test_distances_that_are_not_euclidean_say_so():
    prox = case("distance")[0]
    found = proximum.embedding(prox, k=29)
    assert_principal_axes(found, squared_distances("distance"))
    star = proximum.embedding(proximum.from_dissimilarity([1, 1, 1, 2, 2, 2]))
    assert star.explained.sum() > 1
    assert "over 100%" in " ".join(repr(star).split())
    assert "Euclidean" not in repr(proximum.embedding(case("inbag")[0]))


@pytest.mark.parametrize("memory", ["1 GB", "1.4 MB", "10 kB"], ids=["dense", "sparse", "afresh"])
def test_any_memory_budget_gives_the_same_axes(memory):
    leaves, bags = naive.random_forest(0, 300, 20, 40)
    bags[:, 0] = 0
    prox = proximum.from_leaves(leaves, inbag=bags, kind="oob")
    with proximum.config(memory=memory):
        found = proximum.embedding(prox)
    assert_principal_axes(found, 1 - naive.proximity(leaves, "oob", bags))


@pytest.mark.usefixtures("_either_solver")
@pytest.mark.parametrize("transform", ["sqrt", "linear"])
@pytest.mark.parametrize("options", [{}, {"kind": "kerf"}, {"tree_weights": np.arange(60)}])
def test_known_rows_are_placed_where_they_are(options, transform):
    model, X, _, _ = fitted()
    found = proximum.embedding(proximum.as_proximity(model, X, **options), transform=transform)
    assert_allclose(found.transform(X[::7]), found.coordinates[::7], 0, 1e-9)


@pytest.mark.parametrize("transform", ["sqrt", "linear"])
@pytest.mark.parametrize("form", ["inbag", "oob", "nystrom"])
def test_new_rows_follow_gowers_formula(form, transform):
    model, X, _, new = fitted(n_trees=120)
    prox = proximum.as_proximity(model, X, kind="oob" if form == "oob" else "inbag")
    prox = proximum.nystrom(prox, landmarks=20, rng=0) if form == "nystrom" else prox
    found = proximum.embedding(prox, transform=transform)
    known = proximum.as_dissimilarity(prox, transform=transform) ** 2
    added = (1 - prox.cross(new).toarray()) ** (1 if transform == "sqrt" else 2)
    expected = (known.mean(axis=0) - added) @ found.coordinates / (2 * found.eigenvalues)
    assert_allclose(found.transform(new), expected, 0, 1e-9)


def test_conversions_are_copies_and_a_pickle_keeps_the_axes():
    found = proximum.embedding(case("kerf")[0])
    before = pickle.loads(pickle.dumps(found))
    np.asarray(found)[:] = 0
    frame = found.to_frame()
    frame.iloc[:] = 0
    assert_array_equal(found.coordinates, before.coordinates)


def test_two_rows():
    assert_allclose(proximum.embedding(np.eye(2), k=1), [[0.5], [-0.5]])


@pytest.mark.usefixtures("_either_solver")
@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda: case("inbag")[0], {"k": 30}, "below the number of rows, 30"),
        (lambda: case("inbag")[0], {"transform": "log"}, "'sqrt', 'linear'"),
        (lambda: case("gap")[0], {}, "symmetrize"),
        (lambda: case("oob undefined")[0], {}, r"\d+ undefined pairs. Grow more trees"),
        (lambda: proximum.from_leaves(np.zeros((20, 3))), {}, "constant"),
        (lambda: 2 - np.eye(20), {}, "negative squared distance"),
        (lambda: 1 - np.eye(20), {}, "from_dissimilarity"),
    ],
)
def test_refusals(build, options, message):
    with pytest.raises(ValueError, match=message):
        proximum.embedding(build(), **options)

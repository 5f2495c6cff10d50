from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference_cases import FOLDER, case
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sknetwork.clustering import Leiden, get_modularity

import proximum
from proximum import communities, from_leaves, neighbors, outliers, prototypes
from proximum.explain.communities import graph

sizes = st.sampled_from([(1, 3, 1), (2, 1, 2), (30, 12, 4), (300, 3, 150), (600, 20, 3)])


def forest(seed, size, kind="inbag"):
    leaves, bags = naive.random_forest(seed, *size)
    bags[0, 0] = 0
    return from_leaves(leaves, inbag=bags, kind=kind), bags


def expected_neighbours(P, k, skip_own=True):
    return [
        (i, rank, j, row[j])
        for i, row in enumerate(P)
        for rank, j in enumerate(
            [
                j
                for j in np.argsort(-row, kind="stable")
                if row[j] == row[j] and (j != i or not skip_own)
            ][:k],
            1,
        )
    ]


@given(sizes, st.sampled_from(["inbag", "oob", "kerf", "gap"]), st.integers(1, 40), st.booleans())
def test_neighbours_equal_a_stable_sort(size, kind, k, as_sparse):
    prox, bags = forest(k, size, kind)
    found = neighbors(proximum.sparsify(prox, threshold=0) if as_sparse else prox, k=k)
    expected = expected_neighbours(prox.to_numpy(), k)
    assert list(found.iloc[:, :4].itertuples(index=False, name=None)) == expected
    assert ("std_error" in found) == (kind in ("inbag", "oob"))
    if kind in ("inbag", "oob") and not as_sparse:
        usable = (bags == 0) | (kind == "inbag")
        trials = (usable[found.row] & usable[found.neighbor]).sum(axis=1)
        assert_allclose(found.std_error, np.sqrt(found.proximity * (1 - found.proximity) / trials))


def test_neighbours_with_negative_entries_and_of_a_distance():
    P = np.random.default_rng(0).integers(-2, 2, (40, 40)) * 1.0
    P = P + P.T + 9 * np.eye(40)
    for given_as in (P, sparse.csr_array(P)):
        found = neighbors(given_as, k=30)
        assert list(found.itertuples(index=False, name=None)) == expected_neighbours(P, 30)
    nearest = neighbors(proximum.from_dissimilarity([1, 3, 2]), k=1)
    assert (nearest.neighbor.tolist(), nearest.proximity.tolist()) == ([1, 0, 1], [1, 1, 2])


@pytest.mark.parametrize("kind", ["inbag", "oob", "kerf", "gap"])
def test_new_rows_carry_their_labels(kind):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.index = [f"wine {i}" for i in range(len(X))]
    model = RandomForestClassifier(30, random_state=0).fit(X[::2], y[::2])
    prox, new = proximum.as_proximity(model, X[::2], kind=kind), X[1::20]
    expected = expected_neighbours(prox.cross(new).toarray(), 3, skip_own=False)
    found = neighbors(prox, new, k=3).iloc[:, :4]
    labelled = [(new.index[i], rank, prox.index[j], value) for i, rank, j, value in expected]
    assert list(found.itertuples(index=False, name=None)) == labelled


def test_outliers_agree_with_r():
    births, expected = case("births"), pd.read_csv(Path(FOLDER).parent / "outliers" / "births.csv")
    assert_allclose(outliers(births.b, births.data.smoke), expected["by_smoke"], atol=1e-9)
    assert_allclose(outliers(births.b), expected["one_class"], atol=1e-9)


def test_outliers_stay_finite_where_most_rows_are_alike():
    scores = outliers(from_leaves([0] * 9 + [1] + [2] * 3), [0] * 10 + [1] * 3)
    assert scores.tolist() == [0] * 9 + [pytest.approx(10 / 1.2533)] + [0] * 3


@given(sizes, st.sampled_from(["inbag", "kerf", "signed"]), st.integers(1, 5))
def test_prototypes_equal_a_plain_greedy_search(size, kind, k):
    prox = forest(k, size, kind.replace("signed", "inbag"))[0]
    prox = proximum.from_matrix(prox.to_numpy() - 0.3) if kind == "signed" else prox
    y, P, expected = np.arange(len(prox)) % 2, prox.to_numpy(), []
    P = P / np.sqrt(np.outer(P.diagonal(), P.diagonal())) if kind == "kerf" else P
    for level in np.unique(y):
        rows, picks = np.flatnonzero(y == level), []
        for _ in rows[:k]:
            free = [row for row in rows if row not in picks]
            sums = np.array([P[np.ix_([*picks, row], rows)].max(axis=0).sum() for row in free])
            picks.append(free[np.argmax(sums >= sums.max() - 1e-10)])
            expected.append((level, len(picks), picks[-1], sums.max() / len(rows)))
    assert_allclose(prototypes(prox, y, k=k).to_numpy(float), expected, atol=1e-12)


@pytest.mark.parametrize("call", [outliers, prototypes])
def test_class_refusals(call):
    with pytest.raises(ValueError, match="undefined pair"):
        call(forest(0, (30, 12, 4), "oob")[0])
    with pytest.raises(ValueError, match="symmetrize"):
        call(forest(0, (30, 12, 4), "gap")[0])
    with pytest.raises(ValueError, match="does not hold classes"):
        call(forest(0, (30, 12, 4))[0], np.linspace(0, 1, 30))


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_communities_are_connected_repeatable_and_as_modular_as_scikit_networks(threshold):
    prox = case("gaussian").a
    labels = communities(prox, threshold=threshold, rng=3).to_numpy()
    assert (labels == communities(prox, threshold=threshold, rng=3, n_jobs=1)).all()
    assert (np.diff(np.bincount(labels)) <= 0).all()
    links = sparse.csr_matrix(graph(prox, threshold))
    inside = links.multiply(labels[:, None] == labels).toarray() > 0
    assert connected_components(inside)[0] == labels.max() + 1
    rival = get_modularity(links, Leiden(modularity="newman").fit_predict(links))
    assert get_modularity(links, labels) > rival - 0.01


def test_communities_find_separate_groups_and_leave_loners_alone():
    found = communities(from_leaves([7] * 3 + [1] * 5 + [2], index=list("abcdefghi")))
    assert found.to_dict() == dict(zip("abcdefghi", [1] * 3 + [0] * 5 + [2], strict=True))
    assert communities(from_leaves([0, 1, 2])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["inbag", "kerf"])
def test_mislabelled_rows_are_outliers(kind):
    X, y = load_wine(return_X_y=True)
    y[[5, 70, 150]] = [2, 0, 0]
    model = RandomForestClassifier(200, random_state=0).fit(X, y)
    scores = outliers(proximum.as_proximity(model, X, kind=kind), y)
    assert {5, 70, 150} <= set(scores.nlargest(15).index)


def test_entries_that_a_threshold_dropped_are_no_neighbours():
    kept = proximum.sparsify([[1, 0.6, 0.4], [0.6, 1, 0.1], [0.4, 0.1, 1]], threshold=0.5)
    assert neighbors(kept)[["row", "neighbor"]].to_numpy().tolist() == [[0, 1], [1, 0]]

"""One battery over every form and kind, as built, pickled, loaded and memory-mapped."""

import copy
import dataclasses

import naive
import numpy as np
import pandas as pd
import pytest
from form_cases import ALL, FOUR_BAGS, FOUR_LEAVES, LABELS, LEAVES, N, after, case, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import proximum
from proximum.construct.nystrom import allocate


def assert_close(found, expected):
    assert_allclose(found, expected, 0, 1e-12, strict=True)


@pytest.mark.parametrize("journey", ["built", "pickled", "loaded", "mapped"])
@pytest.mark.parametrize("name", ALL)
def test_every_way_of_reading_gives_the_matrix(name, journey, tmp_path):
    original, P = case(name)
    prox = after(journey, original, tmp_path / "file")
    assert (prox.shape, prox.nbytes, repr(prox)) == ((N, N), original.nbytes, repr(original))
    assert_close(np.asarray(prox), P)
    assert_array_equal(prox.to_numpy(), original.to_numpy())
    assert_allclose(prox.to_numpy(np.float32), P.astype(np.float32), 0, 1e-6, strict=True)
    pd.testing.assert_frame_equal(prox.to_frame(), pd.DataFrame(P, LABELS, LABELS), atol=1e-12)

    stored = prox.to_sparse()
    assert isinstance(stored, sparse.csr_array)
    assert stored.data.all()
    assert_close(stored.toarray(), P)

    everything = np.arange(N)
    for rows in ([7, -1, 2], everything % 3 == 0, slice(None, None, -2), [4]):
        assert_close(prox.block(rows), P[rows])
        assert_close(prox.block(rows, [5, 5, 2]), P[rows][:, [5, 5, 2]])
        part = prox.subset(rows)
        assert_close(part.to_numpy(), P[rows][:, rows])
        assert part.index.equals(LABELS[rows])
    assert (prox.block([]).shape, prox.block([1], []).shape) == ((0, N), (1, 0))

    V = np.random.default_rng(0).normal(size=(N, 3))
    if name.endswith("undefined"):
        with pytest.raises(ValueError, match=r"\d+ undefined pairs.*[Gg]row more trees"):
            V.T @ prox if name.startswith("gap") else prox @ V
        if not name.startswith("gap"):
            return
    else:
        for factor in (V.T, V[:, 1], V.T.tolist()):
            assert_close(factor @ prox, np.array(factor) @ P)
    for factor in (V, V[:, 1], V[:, :0], np.asfortranarray(V), V > 0, V.tolist()):
        assert_close(prox @ factor, P @ np.array(factor))
    assert_close(prox @ sparse.csr_array(V), P @ V)


@pytest.mark.parametrize("name", [name for name in ALL if not name.endswith("undefined")])
def test_a_subset_may_repeat_rows(name):
    prox, P = case(name)
    rows = [3, 0, 3, 9]
    assert_close(prox.subset(rows).to_numpy(), P[np.ix_(rows, rows)])


@pytest.mark.parametrize("name", ALL)
def test_changing_a_result_leaves_the_proximity_alone(name):
    prox, P = case(name)
    stored = prox.to_sparse()
    for array in (np.asarray(prox), prox.block(slice(None)), stored.data, stored.indices):
        array[...] = 0
    frame = prox.to_frame()
    frame.iloc[:] = 0
    frame.index.name = prox.index.name = prox.subset(slice(None)).index.name = "changed"
    assert_close(prox.to_numpy(), P)
    assert prox.index.name == "id"
    with pytest.raises(dataclasses.FrozenInstanceError):
        prox.index = None


@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf"])
def test_leaves_are_neither_changed_nor_kept(kind):
    leaves, bags = (np.asfortranarray(array, np.uint8) for array in naive.random_forest(0))
    inputs = {"inbag": bags, "tree_weights": np.linspace(0, 1, 12), "index": np.arange(30) + 5}
    before = copy.deepcopy([leaves, *inputs.values()])
    prox = proximum.from_leaves(leaves, kind=kind, **inputs)
    for array, original in zip([leaves, *inputs.values()], before, strict=True):
        assert_array_equal(array, original)
        array[...] = 1
    assert_close(prox.to_numpy(), naive.proximity(before[0], kind, *before[1:3]))
    assert_array_equal(prox.index, before[3])


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_a_matrix_is_neither_changed_nor_kept(wrap):
    P = case("inbag")[1]
    given = wrap(P)
    prox = proximum.from_matrix(given)
    proximum.embedding(given), proximum.make_psd(given), proximum.as_dissimilarity(given)
    assert_array_equal(sparse.csr_array(given).toarray(), P)
    given *= 0
    assert_array_equal(prox.to_numpy(), P)


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("oob", ["30 rows", "oob", "leaves", "80", "7.2 kB as a dense matrix"]),
        ("symmetrized weighted", ["gap, symmetrized", "80, weighted"]),
        ("sparse", ["threshold", "0.25"]),
        ("nystrom", ["landmarks", "10"]),
        ("repaired", ["repair", "clip"]),
        ("distance", ["dissimilarity"]),
    ],
)
def test_reprs_show_how_it_was_made(name, facts):
    prox = case(name)[0]
    for text in (repr(prox), prox._repr_html_()):
        assert [fact for fact in facts if fact not in text] == []


@pytest.mark.parametrize("kind", ["inbag", "oob"])
@pytest.mark.parametrize(("n_leaves", "limit"), [(255, 1.1), (2000, 2.1)])
def test_leaves_take_one_or_two_bytes(kind, n_leaves, limit):
    leaves, bags = naive.random_forest(0, 2000, 10, n_leaves)
    prox = proximum.from_leaves(leaves * 10**9, inbag=bags, kind=kind)
    prox.block([0])
    assert leaves.size <= prox.nbytes <= limit * leaves.size


def test_the_four_rows_worked_out_by_hand():
    inbag = proximum.from_leaves(FOUR_LEAVES)
    assert naive.pairs(inbag.to_numpy()).tolist() == [2 / 3, 1 / 3, 0, 2 / 3, 1 / 3, 2 / 3]
    assert inbag.to_numpy().diagonal().tolist() == [1] * 4
    assert inbag.block([0], [2, 3]).tolist() == [[1 / 3, 0]]
    oob = proximum.from_leaves(FOUR_LEAVES, inbag=FOUR_BAGS, kind="oob")
    assert_array_equal(naive.pairs(oob.to_numpy()), [1, 0, np.nan, 1 / 2, 1, 1])


def test_a_weighted_diagonal_is_exactly_one():
    assert_array_equal(case("inbag weighted")[0].to_numpy().diagonal(), 1)


def test_nystrom_on_every_row_is_exact_and_a_seed_repeats_it():
    prox, P = case("inbag")
    assert_close(proximum.nystrom(prox).to_numpy(), P)
    same, again, other = (proximum.nystrom(prox, landmarks=5, rng=seed) for seed in (0, 0, 1))
    assert_array_equal(same.to_numpy(), again.to_numpy())
    assert not np.allclose(same.to_numpy(), other.to_numpy())


def test_strata_get_landmarks_in_proportion_and_at_least_one():
    assert allocate(np.array([50, 30, 20]), 7).tolist() == [4, 2, 1]
    assert allocate(np.array([97, 1, 1, 1]), 5).tolist() == [2, 1, 1, 1]
    prox = proximum.from_leaves(LEAVES)
    fitted_exactly = proximum.nystrom(prox, landmarks=3, strata=np.arange(N) == 17, rng=0)
    assert_close(fitted_exactly.block([17]), prox.block([17]))


def test_a_copy_keeps_the_model():
    model, X, _, new = fitted()
    prox = proximum.as_proximity(model, X)
    for clone in (copy.copy(prox), copy.deepcopy(prox)):
        assert clone.cross(new).shape == (9, 120)


def test_a_product_from_the_left_builds_no_matrix():
    prox, P = case("inbag")
    with proximum.config(memory=1000):
        assert_close(np.ones(N) @ prox, P.sum(axis=0))
    assert_close(np.sqrt(prox), np.sqrt(P))
    assert_close(np.ones(N) - prox, 1 - P)


def test_only_the_documented_names_are_public():
    public = {name for name in dir(case("inbag")[0]) if not name.startswith("_")}
    assert public == {
        *("shape", "index", "loc", "engine", "n_trees", "kind", "repair", "nbytes"),
        *("to_numpy", "to_frame", "to_sparse", "block", "subset", "cross"),
    }

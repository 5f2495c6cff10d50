"""Unusual input gives the right matrix, and bad input one sentence with the cause."""

import tracemalloc

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from form_cases import BAGS, LEAVES, N, case, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import proximum
from proximum import from_dissimilarity, from_leaves, from_matrix, nystrom

CONTAINERS = {
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).convert_dtypes(),
    "polars": lambda a: pl.DataFrame(a, orient="row"),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "object": lambda a: a.astype(object),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "masked": np.ma.masked_array,
}
LOPSIDED = np.array([[1, 0.2], [0.3, 1]])
HALF_UNDEFINED = np.array([[1, np.nan, 0.5], [0, 1, 0], [0.5, 0, 1]])


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_will_do(wrap):
    prox = from_leaves(wrap(LEAVES - 2), inbag=wrap(BAGS), kind="oob")
    assert_array_equal(prox.to_numpy(), case("oob")[1])
    P = naive.proximity(LEAVES[:, :8])  # eighths, which every float holds
    assert_array_equal(from_matrix(wrap(P)).to_numpy(), P)
    assert_array_equal(from_dissimilarity(wrap(1 - P)).to_numpy(), 1 - P)
    assert_array_equal(from_matrix(P) @ wrap(BAGS), P @ BAGS)


def test_ids_of_64_bits_stay_apart():
    ids = np.array([2**64 - 1, 2**64 - 2, 2**64 - 1], np.uint64)
    assert from_leaves(ids).block([0]).tolist() == [[1, 0, 1]]


def test_a_masked_pair_is_undefined():
    P = np.ma.masked_equal([[1, 9], [9, 1]], 9)
    assert_array_equal(from_matrix(P).to_numpy(), [[1, np.nan], [np.nan, 1]])


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_rounding_between_the_triangles_is_averaged_away(wrap):
    P = from_matrix(wrap([[1, 0.2], [0.2 + 1e-10, 1]])).to_numpy()
    assert P[0, 1] == P[1, 0] == pytest.approx(0.2)


def inbag():
    return case("inbag")[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: from_leaves([]), ValueError, "a column for each tree"),
        (lambda: from_leaves(np.ones((2, 2, 2))), ValueError, r"shape \(2, 2, 2\)"),
        (lambda: from_leaves([[0.5]]), ValueError, "whole numbers"),
        (lambda: from_leaves([[1], [None]]), ValueError, "none missing"),
        (lambda: from_leaves(np.ma.masked_equal([1, 2], 2)), ValueError, "none missing"),
        (lambda: from_leaves([["a"]]), ValueError, "whole numbers"),
        (lambda: from_leaves([-1, 2**63, 2**63 + 1]), ValueError, "too large for floats"),
        (lambda: from_leaves(LEAVES, kind="OOB"), ValueError, "one of 'inbag', 'oob'"),
        (lambda: from_leaves(LEAVES, kind="oob"), ValueError, "needs `inbag`"),
        (lambda: from_leaves(LEAVES, inbag=BAGS + 1, kind="gap"), ValueError, "needs `inbag`"),
        (lambda: from_leaves(LEAVES, inbag=BAGS.T), ValueError, r"shape \(80, 30\)"),
        (lambda: from_leaves(LEAVES, inbag=BAGS - 1), ValueError, "minimum -1"),
        (lambda: from_leaves(LEAVES, tree_weights=[1]), ValueError, r"each tree \(80\)"),
        (lambda: from_leaves([[1, 1]], tree_weights=[1, -1]), ValueError, "not negative"),
        (lambda: from_leaves([[1, 1]], tree_weights=[0, 0]), ValueError, "not all zero"),
        (lambda: from_leaves(LEAVES, tree_weights="variance"), ValueError, "each tree here"),
        (lambda: from_leaves(LEAVES, index=[1]), ValueError, "1 labels for 30 rows"),
        (lambda: from_matrix(LOPSIDED), ValueError, r"\[0, 1\] is 0.2 but \[1, 0\] is 0.3"),
        (lambda: from_matrix(sparse.csr_array(LOPSIDED)), ValueError, r"\(P \+ P.T\) / 2"),
        (lambda: from_matrix(HALF_UNDEFINED), ValueError, "not symmetric"),
        (lambda: from_matrix(sparse.csr_array(HALF_UNDEFINED)), ValueError, "not symmetric"),
        (lambda: from_matrix(np.ones((1, 4))), ValueError, "square"),
        (lambda: from_matrix([[np.inf]]), ValueError, "infinite"),
        (lambda: from_matrix([[np.nan]]), ValueError, "diagonal has NaN"),
        (lambda: from_matrix([[1j]]), TypeError, "real numbers"),
        (lambda: from_matrix(sparse.csr_array([[1j]])), TypeError, "real numbers"),
        (lambda: from_matrix(1 - np.eye(3)), ValueError, "from_dissimilarity"),
        (lambda: from_dissimilarity(np.eye(3)), ValueError, "from_matrix"),
        (lambda: from_dissimilarity([1, -2, 1]), ValueError, "cannot be negative"),
        (lambda: from_dissimilarity([1, 2]), ValueError, "square or condensed"),
        (lambda: from_dissimilarity(sparse.csr_array(1 - np.eye(2))), TypeError, "dense"),
        (lambda: inbag().block([N]), ValueError, "position 30"),
        (lambda: inbag().block([0], [-N - 1]), ValueError, "position -31"),
        (lambda: inbag().block(["row 1"]), TypeError, "get_indexer"),
        (lambda: inbag().subset([True]), ValueError, "1 entries for 30 rows"),
        (lambda: inbag().subset([]), ValueError, "selects nothing"),
        (lambda: inbag().to_numpy(int), ValueError, "float64 or float32"),
        (lambda: np.asarray(inbag(), copy=False), ValueError, "cannot be viewed"),
        (lambda: inbag() @ np.ones(3), ValueError, "30 rows but `V` covers 3"),
        (lambda: inbag() @ 2, ValueError, "vector or a matrix"),
        (lambda: inbag() @ np.ones(N, complex), TypeError, "real numbers"),
        (lambda: proximum.summary(fitted()[0]), TypeError, r"as_proximity\(model, X\)"),
        (lambda: proximum.as_proximity(fitted()[0]), ValueError, "Give the rows"),
        (lambda: proximum.sparsify(inbag(), threshold=-1), ValueError, "at least 0"),
        (lambda: proximum.sparsify(case("distance")[0]), ValueError, "not a distance"),
        (lambda: nystrom(case("gap")[0]), ValueError, "symmetrize"),
        (lambda: nystrom(case("oob")[0]), ValueError, "make_psd"),
        (lambda: nystrom(inbag(), landmarks=0), ValueError, "at least 1"),
        (lambda: nystrom(inbag(), landmarks=0.5), TypeError, "whole number"),
        (lambda: nystrom(inbag(), landmarks=[]), ValueError, "must name a row"),
        (lambda: nystrom(inbag(), landmarks=2, strata=range(N)), ValueError, "30 levels"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "name",
    ["as_dissimilarity", "double_centre", "make_psd", "is_euclidean", "sparsify", "from_matrix"],
)
def test_work_over_the_budget_is_refused(name):
    prox, P = case("oob")
    with proximum.config(memory=2000), pytest.raises(MemoryError, match=r"kB.*budget of 2 kB"):
        getattr(proximum, name)(P if name == "from_matrix" else prox)


def test_a_million_rows_are_refused_at_once_but_give_a_block():
    prox = from_leaves(np.arange(10**6)[:, None] % [2, 3])
    prox.block([0], [1])  # compiles
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"1,000,000 rows needs 8 TB.*block\(\)"):
            np.asarray(prox)
        assert "8 TB" in repr(prox)
        assert prox.block([0], [1, 2, 6]).tolist() == [[0, 0.5, 1]]
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
    with pytest.raises(MemoryError, match="The sparse matrix needs"):
        prox.to_sparse()
    with proximum.config(memory="1 GB"), pytest.raises(MemoryError, match="fewer landmarks"):
        nystrom(prox)


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_a_lone_triangle_is_mirrored(turn, blank):
    is_kept = turn(np.tri(N, dtype=bool))
    D, P = case("distance")[1], case("inbag")[1]
    assert_array_equal(from_dissimilarity(np.where(is_kept, D, blank)), D)
    assert_array_equal(from_dissimilarity(np.where(is_kept, blank, D)), D)  # the diagonal too
    assert_array_equal(from_matrix(pd.DataFrame(np.where(is_kept, P, blank))), P)
    assert_array_equal(from_matrix(sparse.coo_array(is_kept * P)), P)


def test_pairs_given_once_on_either_side_are_not_told_to_halve_themselves():
    with pytest.raises(ValueError, match=r"np\.fmax\(D, D\.T\)"):
        from_dissimilarity([[0, 1, 0], [0, 0, 2], [3, 0, 0]])


def test_rows_that_are_never_out_of_bag_give_nan_and_no_advice_to_grow_trees():
    bags = BAGS + (np.arange(N) < 2)[:, None]
    gap = from_leaves(LEAVES, inbag=bags, kind="gap")
    found, expected = gap @ np.arange(N), naive.proximity(LEAVES, "gap", bags) @ np.arange(N)
    assert_array_equal(np.isnan(found), np.arange(N) < 2)
    assert_allclose(found[2:], expected[2:], 1e-12)
    for prox in (proximum.symmetrize(gap), from_leaves(LEAVES, inbag=bags, kind="oob")):
        with pytest.raises(ValueError, match=r"pairs\. Some rows are drawn by nearly every tree"):
            prox @ np.arange(N)


@pytest.mark.parametrize(("kind", "n_leaves"), [("inbag", 3), ("kerf", 3), ("inbag", 2000)])
def test_nystrom_stays_within_the_budget(kind, n_leaves):
    leaves = np.random.default_rng(0).integers(n_leaves, size=(20_000, 20))
    prox, rows = from_leaves(leaves, kind=kind), np.arange(100)
    columns = prox.block(rows)
    expected = columns[:, -3:].T @ np.linalg.pinv(columns[:, rows], 1e-8) @ columns
    nystrom(prox, landmarks=rows)  # compiles
    tracemalloc.start()
    try:
        with proximum.config(memory="18 MB"):
            found = nystrom(prox, landmarks=rows)
        assert 16e6 < tracemalloc.get_traced_memory()[1] < 18e6
    finally:
        tracemalloc.stop()
    assert_allclose(found.block([-3, -2, -1]), expected, atol=1e-10)

"""Every route from leaves to rows and products, against the plain definitions."""

import naive
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import proximum
from proximum import costs
from proximum.forms.form import Form

KINDS = ["inbag", "oob", "gap", "kerf"]
seeds = st.integers(0, 2**16)


def forest(seed, n, n_trees, n_leaves):
    """Leaves of uneven sizes, with a tree that has no split and with duplicate rows."""
    rng = np.random.default_rng(seed)
    ids = (n_leaves * rng.random((n, n_trees)) ** 2).astype(int)
    ids[:, 1:2] = 7
    ids[2:3] = ids[:1]
    bags = rng.poisson(1, ids.shape)
    bags[0, 0] = 0
    return ids, bags


def assert_rows_match(form, P, rng):
    n = len(P)
    rows, first = rng.integers(n, size=20), int(rng.integers(n + 1))
    assert_allclose(form.values(rows, first), P[rows, first:], 1e-12)
    floors = rng.integers(n + 1, size=len(rows))
    expected = np.where(np.arange(n) >= floors[:, None], P[rows], 0)
    for block in (form.sparse(rows, floors), Form.sparse(form, rows, floors)):
        assert len(block.data) == np.count_nonzero(expected)
        assert_allclose(block.to_scipy(n).toarray() / form.divisor, expected, 1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@given(seeds, st.integers(1, 70), st.integers(1, 9), st.sampled_from([1, 2, 5, 40, 9999]))
@example(0, 1, 1, 1)
@example(0, 2, 1, 2)
@example(0, 9, 256, 3)
@example(0, 300, 1, 10**9)
def test_rows_and_products_match_the_definition(kind, weighted, seed, n, n_trees, n_leaves):
    ids, bags = forest(seed, n, n_trees, n_leaves)
    rng = np.random.default_rng(seed)
    weights = np.r_[1, rng.integers(4, size=n_trees - 1) / 3] if weighted else None
    form = proximum.from_leaves(ids, inbag=bags, kind=kind, tree_weights=weights)._form
    P = naive.proximity(ids, kind, bags, weights)
    assert_allclose(form.to_numpy(), P, 1e-12)
    assert_allclose(form.diagonal(), P.diagonal(), 1e-12)
    assert_allclose(form.transposed().to_numpy(), P.T, 1e-12)
    assert form.n_undefined == np.isnan(P).sum() // (1 if kind == "gap" else 2)
    assert_rows_match(form, P, rng)
    if not form.n_undefined:
        for V in (rng.normal(size=(n, 1)), rng.normal(size=(n, 3))):
            assert_allclose(form.times(V), P @ V, atol=1e-12)
            assert_allclose(form.quadratic(V), (V * (P @ V)).sum(axis=0), atol=1e-11)


@pytest.mark.parametrize("kind", ["inbag", "oob"])
@given(seeds, st.sampled_from([1, 2, 127, 128, 129, 200]), st.sampled_from([1, 64, 65, 129, 256]))
def test_bit_planes_match_the_definition(kind, seed, n, n_trees):
    ids, bags = forest(seed, n, n_trees, [1, 3, 15, 16, 40][seed % 5])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "PLANES_FROM_ROWS", 0)
        patch.setattr(costs, "PLANE_STEP", 0)
        form = proximum.from_leaves(ids, inbag=bags, kind=kind)._form
        P = naive.proximity(ids, kind, bags)
        assert_array_equal(form.to_numpy(), P)
        assert_rows_match(form, P, np.random.default_rng(seed))
        assert getattr(form, "_shared", form)._large is not None


@pytest.mark.parametrize(("n_leaves", "planes", "listed"), [(4, True, False), (10**4, False, True)])
def test_the_cost_rule_follows_the_leaf_sizes(n_leaves, planes, listed):
    ids = np.random.default_rng(0).integers(n_leaves, size=(1100, 8))
    form = proximum.from_leaves(ids)._form
    assert (form._large is not None, form.is_sparse) == (planes, listed)
    assert_array_equal(form.to_numpy(), naive.proximity(ids))


@pytest.mark.parametrize("kind", KINDS)
def test_no_result_depends_on_the_threads(kind, monkeypatch):
    monkeypatch.setattr(costs, "CELLS_PER_TASK", 5000)
    ids, bags = forest(0, 1100, 9, 30)
    bags[:, 0] = 0
    V, found = np.random.default_rng(0).normal(size=(1100, 2)), []
    for n_jobs in (1, 2, 5):
        with proximum.config(n_jobs=n_jobs):
            prox = proximum.from_leaves(ids, inbag=bags, kind=kind)
            found.append(np.c_[prox.to_numpy(), prox.to_sparse().toarray(), prox @ V])
    P = naive.proximity(ids, kind, bags)
    assert_allclose(found[0], np.c_[P, P, P @ V], atol=1e-12)
    assert_array_equal(found[1], found[0])
    assert_array_equal(found[2], found[0])


@pytest.mark.parametrize("n_trees", [255, 256, 65_535, 65_536])
@pytest.mark.parametrize("kind", ["inbag", "oob"])
def test_counts_hold_any_number_of_trees(kind, n_trees):
    ids, bags = forest(0, 4, n_trees, 2)
    bags[[0, 2]] = 0  # so that the duplicate rows reach the largest count
    out, same = bags == 0, ids[:, None] == ids
    counted = out[:, None] & out if kind == "oob" else np.ones_like(same)
    P = (same & counted).sum(axis=2) / counted.sum(axis=2)
    prox = proximum.from_leaves(ids, inbag=bags, kind=kind)
    assert_array_equal(prox.to_numpy(), P)
    assert_array_equal(prox.to_sparse().toarray(), P)


@pytest.mark.parametrize(
    ("n", "n_leaves"),
    [(600, 255), (600, 256), (65_536, 65_535), (65_537, 65_536), (70_000, 70_000), (70_000, 3)],
)
def test_codes_and_members_hold_any_number_of_leaves_and_rows(n, n_leaves):
    rng = np.random.default_rng(0)
    ids = np.column_stack([rng.permutation(n) % n_leaves for _ in range(3)])
    bags = rng.integers(2, size=ids.shape)
    rows = np.array([0, n // 2, n - 1])
    same = ids[rows, None] == ids
    prox = proximum.from_leaves(ids)
    assert_array_equal(prox.block(rows), same.mean(axis=2))
    assert_array_equal(prox._form.whole_rows(rows).to_scipy(n).toarray(), same.sum(axis=2))
    v = rng.normal(size=n)
    assert_allclose((prox @ v)[rows], same.mean(axis=2) @ v, atol=1e-10)
    both_out = (bags[rows, None] == 0) & (bags == 0)
    with np.errstate(invalid="ignore"):
        expected = (same & both_out).sum(axis=2) / both_out.sum(axis=2)
    expected[range(3), rows] = 1
    assert_array_equal(proximum.from_leaves(ids, inbag=bags, kind="oob").block(rows), expected)


def test_single_precision_quadratic_forms_are_close():
    ids, _ = forest(0, 200, 9, 6)
    V = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    expected = (V * (naive.proximity(ids) @ V)).sum(axis=0)
    assert_allclose(proximum.from_leaves(ids)._form.quadratic(V), expected, 1e-5)

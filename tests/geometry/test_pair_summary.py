"""`summary` against NumPy on the pairs."""

import naive
import numpy as np
import pytest
from form_cases import ALL, case
from numpy.testing import assert_allclose, assert_array_equal

import proximum

SHARES = [0, 0.25, 0.5, 0.75, 1]


def assert_describes(found, P, symmetric=True, thinned=False):
    pairs = naive.pairs(P) if symmetric else P[~np.eye(len(P), dtype=bool)]
    defined = pairs[~np.isnan(pairs)]
    assert found.n_undefined == len(pairs) - len(defined)
    assert found.zero_fraction == np.mean(defined == 0)
    if found.n_stored is not None:
        assert (found.n_stored, found.n_pairs) == (np.count_nonzero(P), np.count_nonzero(defined))
    if thinned:
        defined = defined[defined != 0]
    assert ("quartiles of kept pairs" in repr(found)) == thinned
    assert_allclose(found.quantiles, np.quantile(defined, SHARES), 0, 1e-12)


@pytest.mark.parametrize("name", ALL)
def test_every_form(name):
    prox, P = case(name)
    found = proximum.summary(prox)
    thinned = name.startswith(("sparse", "gap sparse")) and name != "sparse lossless"
    assert_describes(found, P, symmetric=not name.startswith("gap"), thinned=thinned)
    assert (found.n_stored is not None) == name.startswith(("scipy", "sparse", "gap sparse"))
    assert (found.euclidean is None) == (name.startswith("gap") or name.endswith("undefined"))
    assert not found.sampled
    assert f"{found.zero_fraction:.1%}" in repr(found)


def test_zeros_count_unless_entries_were_dropped():
    leaves, bags = naive.random_forest(0, 30, 12, 8)
    gap = proximum.symmetrize(proximum.from_leaves(leaves, inbag=bags, kind="gap"))
    repeated = gap.subset([0, *range(30)])
    lossless = proximum.sparsify(proximum.from_leaves(leaves), threshold=0)
    for prox in (repeated, lossless):
        found = proximum.summary(prox)
        assert found.quantiles[0] == 0
        assert_describes(found, prox.to_numpy())


def test_nystrom():
    prox, P = case("nystrom")
    found, pairs = proximum.summary(prox), naive.pairs(P)
    expected = 10, pairs.mean(), pairs.std(ddof=1), np.abs(1 - P.diagonal()).mean()
    assert (found.rank, found.mean, found.sd, found.diagonal_error) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["oob", "gap", "kerf", "signed"])
def test_quantiles_of_many_continuous_values_are_exact(kind):
    leaves, bags = naive.random_forest(0, 1010, 9, 3)
    if kind == "signed":
        noise = np.random.default_rng(0).normal(size=(1010, 1010))
        prox = proximum.from_matrix(noise + noise.T)
    else:
        prox = proximum.from_leaves(leaves, inbag=bags, kind=kind, tree_weights=np.arange(9) + 0.3)
    assert_describes(proximum.summary(prox), prox.to_numpy(), symmetric=kind != "gap")


def test_many_rows_are_sampled_and_it_says_so():
    prox = proximum.from_leaves(np.arange(30_000) % 100)
    found = proximum.summary(prox)
    assert (found.sampled, found.euclidean) == (True, True)
    assert "sample of 20,000 rows" in repr(found)
    assert found.zero_fraction == proximum.summary(prox).zero_fraction
    assert found.zero_fraction == pytest.approx(0.99, abs=1e-3)


def test_no_pair_to_describe():
    one_row = proximum.from_leaves([[1]])
    undefined = proximum.from_matrix([[1, np.nan], [np.nan, 1]])
    none_kept = proximum.sparsify(case("inbag")[0], threshold=1)
    for prox in (one_row, proximum.nystrom(one_row), undefined, none_kept):
        found = proximum.summary(prox)
        assert_array_equal(found.quantiles, np.nan)
        assert "nan" in repr(found)

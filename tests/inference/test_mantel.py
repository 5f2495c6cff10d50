import tracemalloc
from itertools import permutations

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata
from skbio.stats.distance import mantel as skbio_mantel
from sklearn.ensemble import RandomForestRegressor

import proximum
from proximum import from_dissimilarity, from_leaves, from_matrix, mantel_test
from proximum.inference import mantel_null
from proximum.inference.permutations import Relabellings

A, B, C = (
    pdist(np.c_[values]) * 1.0 for values in ([0, 1, 3, 7, 12], [0, 2, 3, 9, 10], [1, 0, 4, 5, 11])
)


def forest(seed, kind="inbag", **sizes):
    leaves, bags = naive.random_forest(seed, **sizes)
    prox = from_leaves(leaves, inbag=bags, kind=kind)
    return proximum.symmetrize(prox)


def naive_r(matrices, method):
    values = np.array([naive.pairs(matrix) for matrix in matrices])
    values = values[:, ~np.isnan(values).any(axis=0)]
    r = np.corrcoef(rankdata(values, axis=1) if method == "spearman" else values)
    if len(r) == 2:
        return r[0, 1]
    return (r[0, 1] - r[0, 2] * r[1, 2]) / np.sqrt((1 - r[0, 2] ** 2) * (1 - r[1, 2] ** 2))


def with_residuals(a, b, c, method):
    """The three on the scale of the test, with b's fit on c taken out of b."""
    defined = ~np.isnan(naive.pairs(a + b + c))

    def scores(P):  # a value that only left-out pairs have ranks with the next one above it
        values = naive.pairs(P)[defined]
        levels, firsts = np.unique(values, return_index=True)
        ranks = rankdata(values)[firsts].take(np.searchsorted(levels, P), mode="clip")
        return np.where(np.isnan(P), np.nan, ranks) if method == "spearman" else P

    a, b, c = map(scores, (a, b, c))
    slope = np.polyfit(naive.pairs(c)[defined], naive.pairs(b)[defined], 1)[0]
    return a, b - slope * c, c


kinds = st.sampled_from(["inbag", "oob", "kerf", "gap"])


@given(
    kinds, kinds, st.none() | kinds, st.sampled_from(["pearson", "spearman"]), st.integers(0, 99)
)
def test_statistic_and_null_equal_the_definition(kind_a, kind_b, kind_c, method, seed):
    inputs = [forest(seed + k, kind) for k, kind in enumerate([kind_a, kind_b, kind_c]) if kind]
    a, b, *rest = (prox.to_numpy() for prox in inputs)
    third = inputs[2] if kind_c else None
    # One stratum permutes as none does, and has a null whatever `given` leaves behind.
    strata = np.zeros(30) if kind_c else None
    result = mantel_test(*inputs[:2], given=third, method=method, n_perm=7, strata=strata, rng=seed)
    orders = Relabellings(30, 7, seed).draw(slice(0, 7))
    assert_allclose(result.statistic, naive_r([a, b, *rest], method), atol=1e-12)
    if rest:
        (a, b, *rest), method = with_residuals(a, b, *rest, method), "pearson"
    expected = [naive_r([a, b[np.ix_(order, order)], *rest], method) for order in orders]
    assert_allclose(result.null_distribution, expected, atol=1e-11)
    assert result.n_pairs == (~np.isnan(naive.pairs(a + b + sum(rest)))).sum()


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("kind", ["inbag", "oob"])
@pytest.mark.parametrize("partial", [False, True])
def test_one_seed_gives_one_null_on_every_form_and_setting(method, kind, partial, monkeypatch):
    sizes = {"n": 700, "n_trees": 300 if method == "spearman" else 40}
    inputs = [forest(k, kind, n_leaves=leaves, **sizes) for k, leaves in enumerate([5, 300, 20])]

    def run(a, b, c, **settings):
        with proximum.config(**settings):
            third = {"given": c, "strata": np.zeros(700)} if partial else {}
            return mantel_test(a, b, **third, method=method, n_perm=70, rng=1)

    first = run(*inputs)
    others = [
        run(*(from_matrix(prox.to_numpy()) for prox in inputs), n_jobs=1),
        run(*(proximum.sparsify(prox, threshold=0) for prox in inputs), n_jobs=3),
        run(*inputs, memory="50 kB"),
    ]
    monkeypatch.setattr(mantel_null, "_STEPS_PER_TASK", 10**5)
    for other in [*others, run(*inputs)]:
        assert_allclose(other.statistic, first.statistic, atol=1e-12)
        assert_allclose(other.null_distribution, first.null_distribution, atol=1e-10)
    assert (run(*inputs, n_jobs=1).null_distribution == run(*inputs).null_distribution).all()


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_low_rank_mixes_with_other_forms(method):
    a, b = forest(0, n=60), forest(1, "oob", n=60, n_trees=200)
    low_rank = proximum.nystrom(a, landmarks=20, rng=0)
    for other in (a, b, forest(2, "oob", n=60), proximum.nystrom(a, landmarks=9, rng=1)):
        found = mantel_test(low_rank, other, method=method, n_perm=9, rng=0)
        dense = mantel_test(low_rank.to_numpy(), other.to_numpy(), method=method, n_perm=9, rng=0)
        # Ranks turn the rounding of entries that are nearly 0 into small differences.
        tolerance = 1e-10 if method == "pearson" else 1e-3
        assert_allclose(found.statistic, dense.statistic, atol=tolerance)
        assert_allclose(found.null_distribution, dense.null_distribution, atol=tolerance)


def test_more_trees_than_two_bytes_can_count():
    a, b = (forest(seed, n=12, n_trees=70_000, n_leaves=2) for seed in (0, 1))
    found, dense = (
        mantel_test(*pair, n_perm=9, rng=0) for pair in [(a, b), map(np.asarray, (a, b))]
    )
    assert_allclose(found.null_distribution, dense.null_distribution, atol=1e-10)


def test_a_missing_pair_is_left_out():
    gappy = np.r_[np.nan, B[1:]]
    for values, r, n_pairs in [(B, 0.827547, 10), (gappy, 0.800853, 9)]:
        result = mantel_test(from_dissimilarity(A), from_dissimilarity(values))
        assert (round(result.statistic, 6), result.n_pairs) == (r, n_pairs)
    assert np.isnan(result.z)


def test_partial():
    a, b, c = map(from_dissimilarity, (A, B, C))
    result = mantel_test(a, b, given=c)
    assert round(result.statistic, 6) == 0.933826
    assert "Partial" in repr(result)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("kind", ["inbag", "oob"])
def test_forests_that_share_only_the_covariate_get_no_pvalue(method, kind):
    rng, sides = np.random.default_rng(0), []
    shared = rng.normal(size=120)
    for seed in (0, 1):
        X = np.column_stack([shared, rng.normal(size=(120, 2))])
        model = RandomForestRegressor(30, random_state=seed).fit(X, shared + rng.normal(size=120))
        sides.append(proximum.as_proximity(model, X, kind=kind))
    apart = pdist(shared[:, None])
    for third in (from_dissimilarity(apart), apart.max() - squareform(apart)):
        result = mantel_test(*sides, given=third, method=method, rng=0)
        assert np.isnan(result.pvalue)
        assert "`strata`" in repr(result)
    bands = shared.argsort().argsort() // 4
    assert mantel_test(*sides, given=third, strata=bands, n_perm=19, rng=0).pvalue > 0


@pytest.mark.parametrize("has_ties", [False, True])
def test_additive_matrices_keep_their_pvalue(has_ties):
    rng = np.random.default_rng(0)
    for _ in range(10):
        c, d, e, f = (pdist(rng.normal(size=(40, 2))) for _ in range(4))
        c = c.round() if has_ties else c
        a, b, c = map(from_dissimilarity, (c + d + e, c + d + f, c))
        assert mantel_test(a, b, given=c, n_perm=19, rng=0).pvalue == 0.05


@pytest.mark.parametrize("n", [2400, 3000])
def test_spearman_stays_within_the_memory_budget(n):
    rng = np.random.default_rng(0)
    a, b = (from_dissimilarity(pdist(rng.normal(size=(n, 2)))) for _ in range(2))
    mantel_test(a.subset(slice(300)), b.subset(slice(300)), method="spearman", n_perm=1)  # compiles
    tracemalloc.start()
    try:
        with proximum.config(memory="200 MB", n_jobs=2):
            result = mantel_test(a, b, method="spearman", n_perm=1, rng=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200e6
    assert abs(result.statistic) < 0.05


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_distances_agree_with_scikit_bio_and_a_similarity_keeps_the_sign(method):
    expected = skbio_mantel(squareform(A), squareform(B), method, permutations=0)[0]
    for b in (from_dissimilarity(B), 20 - squareform(B)):
        assert_allclose(mantel_test(from_dissimilarity(A), b, method=method).statistic, expected)


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_few_rows_are_enumerated_and_the_closed_form_matches(alternative):
    a, b = squareform(A), squareform(B)
    null = np.array([naive_r([a, b[np.ix_(o, o)]], "pearson") for o in permutations(range(5))])
    turn = {"greater": np.positive, "less": np.negative, "two-sided": np.abs}[alternative]
    inputs = from_dissimilarity(a), 20 - b
    result = mantel_test(*inputs, alternative=alternative)
    assert result.exact
    assert result.pvalue == np.mean(turn(null) >= turn(null[0]) - 1e-12)
    assert_allclose(result.z, null[0] / null.std())
    bound = mantel_test(*inputs, alternative=alternative, n_perm=0)
    assert bound.pvalue_is_bound
    assert result.pvalue <= bound.pvalue <= 1
    assert alternative != "greater" or bound.pvalue == pytest.approx(1 / (1 + result.z**2))


def test_three_rows_have_a_closed_form_too():
    result = mantel_test(from_dissimilarity([1, 2, 4]), from_dissimilarity([1, 3, 4]))
    assert_allclose(result.z, result.statistic / result.null_distribution.std())


def test_no_bound_is_claimed_where_the_formula_fails():
    result = mantel_test(forest(0), forest(1), strata=np.arange(30) % 2, n_perm=0)
    assert np.isnan([result.pvalue, result.z]).all()
    assert not result.pvalue_is_bound


def test_the_default_draws_nothing_above_20000_rows():
    result = mantel_test(*(forest(seed, n=20_001, n_trees=3) for seed in (0, 1)))
    assert (result.pvalue_is_bound, len(result.null_distribution)) == (True, 0)
    assert "n_perm=999" in repr(result)


def test_permutations_with_more_rows_than_two_bytes_can_number():
    leaves = [naive.random_forest(s, 66_000, 2, 20_000)[0] for s in (0, 1)]
    a, b = map(from_leaves, leaves)
    order = Relabellings(66_000, 1, 0).draw(slice(0, 1))[0]
    expected = mantel_test(a, from_leaves(leaves[1][order])).statistic
    assert_allclose(mantel_test(a, b, n_perm=1, rng=0).null_distribution, [expected], atol=1e-12)


def test_inputs_and_strata_are_matched_by_label():
    labels = pd.Index([f"r{i}" for i in range(30)])
    a, b = (from_leaves(naive.random_forest(seed)[0], index=labels) for seed in (0, 1))
    strata, order = pd.Series(np.arange(30) % 3, labels), np.random.default_rng(0).permutation(30)
    straight = mantel_test(a, b, strata=strata, rng=0)
    shuffled = mantel_test(a, b.subset(order), strata=strata[::-1], rng=0)
    assert (straight.null_distribution == shuffled.null_distribution).all()


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        (lambda: forest(1, n=29), {}, "`a` covers 30 rows but `b` covers 29"),
        (lambda: forest(1, n_leaves=1), {}, "`b` is constant"),
        (lambda: np.full((30, 30), 0.1), {}, "`b` is constant"),
        (lambda: np.where(np.eye(30), 1, np.nan), {}, "at least 3 pairs"),
        (lambda: np.where(np.eye(30), 1, np.nan), {"method": "spearman"}, "at least 3 pairs"),
        (lambda: 1 - forest(1).to_numpy(), {}, "from_dissimilarity"),
        (lambda: forest(1), {"given": forest(1)}, "`given` explains all"),
        (lambda: forest(1), {"strata": np.arange(30)}, "no permutation moves"),
        (lambda: forest(1), {"strata": [None] + [0] * 29}, "missing in 1 of 30"),
        (lambda: forest(1), {"method": "kendall"}, "'pearson', 'spearman'"),
        (lambda: forest(1), {"n_perm": -1}, "at least 0"),
    ],
)
def test_refusals(b, options, message):
    with pytest.raises(ValueError, match=message):
        mantel_test(forest(0), b(), **options)

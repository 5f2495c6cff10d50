"""CKA, RV, PROTEST, stability and the trees required."""

import copy
import json
import pickle
from itertools import combinations, permutations

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import spatial, stats
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

import proximum
from proximum import cka, from_leaves, n_trees_required, rv_coefficient, stability


def forest(seed, kind="inbag", weights=None, **sizes):
    leaves, bags = naive.random_forest(seed, **sizes)
    return from_leaves(leaves, inbag=bags, kind=kind, tree_weights=weights)


def cosine(A, B):
    return (A * B).sum() / np.linalg.norm(A) / np.linalg.norm(B)


def u_centred(P):
    n, off = len(P), 1 - np.eye(len(P))
    sums = (P * off).sum(axis=1)
    return off * (P - np.add.outer(sums, sums) / (n - 2) + sums.sum() / (n - 1) / (n - 2))


makers = st.sampled_from(
    [
        forest,
        lambda seed: forest(seed, "kerf"),
        lambda seed: forest(seed, weights=np.arange(12)),
        lambda seed: proximum.sparsify(forest(seed), threshold=0.3),
        lambda seed: proximum.nystrom(forest(seed), landmarks=8, rng=seed),
        lambda seed: proximum.make_psd(forest(seed, "oob", n_trees=150)),
    ]
)


@given(makers, makers, st.integers(0, 99))
def test_alignments_equal_the_definition(make_a, make_b, seed):
    a, b = make_a(seed), make_b(seed + 1)
    A, B = a.to_numpy(), b.to_numpy()
    assert_allclose(
        cka(a, b, debiased=False), cosine(naive.centred(A), naive.centred(B)), rtol=1e-11
    )
    assert_allclose(cka(a, b), cosine(u_centred(A), u_centred(B)), rtol=1e-10)
    assert_allclose(rv_coefficient(a, b, debiased=False), cosine(A, B), rtol=1e-11)


def beyond_chance(A, B):
    mean = np.mean([cosine(A, B[np.ix_(o, o)]) for o in permutations(range(len(A)))])
    return (cosine(A, B) - mean) / (1 - mean)


@pytest.mark.parametrize("kind", ["inbag", "kerf"])
@pytest.mark.parametrize("n", [3, 4, 6])
def test_debiased_rv_removes_the_mean_over_all_relabellings(kind, n):
    a, b = (forest(seed, kind, n=n, n_leaves=3) for seed in (0, 1))
    assert_allclose(rv_coefficient(a, b), beyond_chance(a.to_numpy(), b.to_numpy()), rtol=1e-10)


def test_debiased_rv_of_a_distance_is_centred():
    a, b = (forest(seed, n=6, n_leaves=3) for seed in (0, 1))
    distance = proximum.from_dissimilarity(proximum.as_dissimilarity(a))
    expected = beyond_chance(naive.centred(a.to_numpy()), naive.centred(b.to_numpy()))
    assert_allclose(rv_coefficient(distance, b), expected, rtol=1e-10)


def test_cka_where_nothing_is_left_without_the_diagonal():
    a, b = (forest(seed, n=3, n_leaves=3) for seed in (0, 1))
    assert_allclose(cka(a, b), beyond_chance(*(naive.centred(p.to_numpy()) for p in (a, b))))
    assert cka(np.eye(30), forest(0)) == rv_coefficient(np.eye(30), np.eye(30)) == 0


def test_deep_forests_on_unrelated_data_are_not_alike():
    rng, found = np.random.default_rng(0), []
    for X, y in zip(rng.normal(size=(2, 200, 5)), rng.normal(size=(2, 200)), strict=True):
        found.append(
            proximum.as_proximity(
                ExtraTreesRegressor(10, bootstrap=True, random_state=0).fit(X, y), X
            )
        )
    assert cka(*found, debiased=False) > 0.6
    agreements = cka(*found), rv_coefficient(*found), stability(found, statistic="cka").median
    assert_allclose(agreements, 0, atol=0.03)


def test_a_distance_stands_for_its_gower_matrix():
    a, b = forest(0), forest(1)
    distance = proximum.from_dissimilarity(proximum.as_dissimilarity(a))
    assert_allclose(cka(distance, b), cka(a, b))
    assert_allclose(rv_coefficient(distance, b, debiased=False), cka(a, b, debiased=False))


def test_sums_over_a_trillion_pairs_are_exact():
    rows = np.arange(1_500_000)
    halves, quarters = from_leaves(rows % 2), from_leaves(rows % 4)
    assert_allclose(cka(halves, quarters, debiased=False), 3**-0.5)
    assert_allclose(rv_coefficient(halves, quarters, debiased=False), 2**-0.5)


@pytest.mark.parametrize("statistic", [cka, rv_coefficient])
def test_out_of_bag_needs_a_repair(statistic):
    oob = forest(0, "oob", n_trees=200)
    for given_as in (oob, proximum.sparsify(oob, threshold=0)):
        with pytest.raises(ValueError, match="make_psd"):
            statistic(forest(1), given_as)


def test_a_constant_matrix_has_no_alignment():
    with pytest.raises(ValueError, match="`b` is constant"):
        cka(forest(0), forest(1, n_leaves=1))


def test_protest_agrees_with_scipy():
    a, b = forest(0), forest(1)
    result = proximum.protest(a, b, k=3, n_perm=99, rng=0)
    maps = [np.asarray(proximum.embedding(prox, k=3)) for prox in (a, b)]
    assert_allclose(result.m2, spatial.procrustes(*maps)[2])
    assert (result.pvalue, len(result.null_distribution)) == (0.01, 99)


@pytest.mark.parametrize(
    ("statistic", "kind"), [("mantel", "inbag"), ("mantel", "oob"), ("cka", "inbag")]
)
def test_stability_is_every_comparison(statistic, kind):
    replicates = [forest(seed, kind) for seed in range(4)]
    one = cka if statistic == "cka" else lambda a, b: proximum.mantel_test(a, b, n_perm=0).statistic
    expected = [one(a, b) for a, b in combinations(replicates, 2)]
    result = stability(replicates, statistic=statistic, level=0.5)
    assert_allclose(result.values, expected)
    assert_allclose([result.median, *result.interval], np.percentile(expected, [50, 25, 75]))


def test_stability_needs_two():
    with pytest.raises(ValueError, match="at least two"):
        stability([forest(0)])


def test_the_binomial_law_equals_its_definition():
    prox = forest(0, n_trees=40)
    counts = np.rint(naive.pairs(prox.to_numpy()) * 40)
    kept = np.arange(21)
    half = stats.hypergeom.pmf(kept, 40, counts[:, None], 20) @ np.sqrt(kept * (20 - kept)) / 20
    whole = np.sqrt(counts * (40 - counts)) / 40
    c = (whole + (whole - half) / (2**0.5 - 1)).mean() / (counts.mean() / 40)
    for form in (prox, proximum.sparsify(prox, threshold=0)):
        assert n_trees_required(form, eps=0.001) == np.ceil((c / 0.001) ** 2)


def test_the_answer_is_an_int_for_every_purpose():
    needed = n_trees_required(forest(0, n_trees=40), eps=0.3)
    model = RandomForestClassifier(needed).fit([[0], [1]], [0, 1])
    assert len(model.estimators_) == needed == json.loads(json.dumps(needed))
    assert f"{needed}" == str(int(needed))
    for twin in (pickle.loads(pickle.dumps(needed)), copy.deepcopy(needed)):
        assert (twin, twin.path.shape) == (needed, needed.path.shape)


@pytest.mark.parametrize(
    ("prox", "options", "message"),
    [
        (from_leaves(naive.random_forest(0)[0], independent=False), {}, "not independent"),
        (forest(0, "oob"), {}, "plain in-bag"),
        (forest(0), {"method": "blocks"}, "at least 50 trees"),
        (forest(0, n_trees=50), {"method": "blocks", "eps": 0.001}, "too few blocks"),
        (forest(0, n_leaves=30), {}, "No two rows"),
        (forest(0), {"eps": 0}, "`eps` must be above"),
    ],
)
def test_trees_required_refusals(prox, options, message):
    with pytest.raises(ValueError, match=message):
        n_trees_required(prox, **options)

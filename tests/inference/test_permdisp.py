from pathlib import Path

import matplotlib.pyplot as plt
import naive
import numpy as np
import pandas as pd
import pytest
from form_cases import COMPLETE, LABELS, N, case, squared_distances
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from scipy.stats import f_oneway, levene

import proximum
from proximum import from_dissimilarity, from_leaves, permdisp
from proximum.inference.centres import pulls_on_means
from proximum.inference.permutations import Relabellings

DUNE = Path(__file__).parent.parent / "data" / "dune"
GROUPS = np.repeat(["c", "a", "b"], [5, 10, 15])[np.random.default_rng(0).permutation(N)]


def points(X):
    return from_dissimilarity(pdist(np.reshape(X, (len(X), -1))))


def to_centre(X, centre):
    """The distances of points to their centre, from a general optimiser."""
    place = X.mean(axis=0)
    if centre == "median" and X.size:
        options = {"gtol": 1e-9}
        place = minimize(lambda c: np.linalg.norm(X - c, axis=1).sum(), place, options=options).x
    return np.linalg.norm(X - place, axis=1)


def by_coordinates(squares, groups, centre):
    values, vectors = np.linalg.eigh(-naive.centred(squares) / 2)
    axes, found = vectors * np.sqrt(np.abs(values)), np.empty(len(groups))
    for group in np.unique(groups):
        own = axes[groups == group]
        real, imaginary = (to_centre(own[:, sign * values > 1e-10], centre) for sign in (1, -1))
        found[groups == group] = np.sqrt((real**2 - imaginary**2).clip(0))
    return found


def anova(values, groups):
    return f_oneway(*(values[groups == group] for group in np.unique(groups))).statistic


@pytest.mark.parametrize("metric", ["bray", "euclidean"])
@pytest.mark.parametrize("centre", ["median", "mean"])
def test_equals_vegan_on_the_dunes(metric, centre):
    species = pd.read_csv(DUNE / "dune.csv")
    management, column = species.pop("management"), f"{metric}_{centre}"
    prox = from_dissimilarity(pdist(species, metric.replace("bray", "braycurtis")))
    result = permdisp(prox, management, centre=centre, n_perm=0)
    rtol = 1e-9 if centre == "mean" else 1e-4  # vegan's search for a median stops early
    f = pd.read_csv(DUNE / "betadisper_f.csv", index_col=[0, 1])["f"][metric, centre]
    assert_allclose(result.statistic, f, rtol)
    assert_allclose(result.distances, pd.read_csv(DUNE / "betadisper_distances.csv")[column], rtol)
    spread = pd.read_csv(DUNE / "betadisper_adjusted_means.csv", index_col=0)[column]
    assert_allclose(result.table["spread"][spread.index], spread, rtol)


def test_where_the_medians_differ_vegans_is_the_worse():
    species = pd.read_csv(DUNE / "dune.csv")
    management = species.pop("management")
    ours = permdisp(points(species.to_numpy()), management, n_perm=0).distances
    theirs = pd.read_csv(DUNE / "betadisper_distances.csv")["euclidean_median"]
    assert ((theirs - ours).groupby(management).sum() > 0).all()


def test_a_negative_square_counts_as_zero_as_in_vegan():
    star = pd.read_csv(DUNE / "star.csv")
    expected = star.pop("to_mean")
    result = permdisp(from_dissimilarity(star.to_numpy()), [1] * 4 + [2] * 3, centre="mean")
    assert_allclose(result.distances, expected)
    assert "gives 1 row a negative" in repr(result)


@pytest.mark.parametrize("name", COMPLETE)
def test_every_form_gives_the_distances_of_its_coordinates(name):
    for centre, atol in [("mean", 1e-9), ("median", 1e-5)]:
        result = permdisp(case(name)[0], GROUPS, centre=centre, n_perm=9, rng=0)
        expected = by_coordinates(squared_distances(name), GROUPS, centre)
        assert_allclose(result.distances, expected, atol=atol)
        assert_allclose(result.statistic, anova(result.distances, GROUPS))
        assert result.distances.index.equals(LABELS)
    twin = permdisp(from_dissimilarity(np.sqrt(squared_distances(name))), GROUPS, n_perm=9, rng=0)
    assert_allclose(result.adjusted_statistic, twin.adjusted_statistic, rtol=1e-5)
    assert_allclose(result.null_distribution, twin.null_distribution, rtol=1e-5)


@given(st.integers(0, 999), st.sampled_from(["median", "mean"]), st.sampled_from([1e-6, 1, 1e6]))
def test_on_a_line_it_is_levenes_test(seed, centre, unit):
    # Few values, so the median is a row with copies, and the mean may be another row.
    x = np.random.default_rng(seed).integers(6, size=27) * unit
    result = permdisp(points(x), np.repeat([0, 1, 2], [7, 9, 11]), centre=centre, n_perm=0)
    expected = levene(*np.split(x, [7, 16]), center=centre).statistic
    assert_allclose(result.statistic, expected, rtol=1e-5, atol=1e-9)


@given(st.integers(0, 999), st.sampled_from(["median", "mean"]), st.sampled_from([2, 4, 10]))
def test_the_adjusted_f_and_its_null_follow_their_definitions(seed, centre, n_leaves):
    rng = np.random.default_rng(seed)
    shared = rng.integers(3, size=(N, 1)).repeat(seed % 8, axis=1)  # which makes long axes
    even = [rng.permutation(N) % n_leaves for _ in range(12)]
    prox = from_leaves(np.column_stack([shared, *even]))
    P, result = prox.to_numpy(), permdisp(prox, GROUPS, centre=centre, n_perm=5, rng=0)
    codes = np.unique_inverse(GROUPS).inverse_indices
    m = np.bincount(codes)
    z = result.distances.to_numpy() * np.sqrt(m / (m - 1))[codes]
    squares, pulls = 0, np.zeros(N)
    for group, size in enumerate(m):
        A = (P - np.eye(N))[np.ix_(codes == group, codes == group)] / 2
        products = naive.centred(A + np.eye(size) / 2)
        pulls[codes == group] = -(products / np.sqrt(products.diagonal())).sum(axis=1) / (size - 2)
        A += A.sum() / (size - 1) / (size - 2) - np.add.outer(A.sum(0), A.sum(0)) / (size - 2)
        squares += np.square(A - np.diag(A.diagonal())).sum()
    noise = squares / (m @ (m - 3)) / np.mean(z**2)
    share = min(np.sqrt(noise / np.mean(z**2)), 1 / 5)
    of_median = noise / np.mean(z**2) / ((1 - share) * np.mean(1 / z)) ** 2
    z = z + pulls * (centre == "mean")
    means = np.bincount(codes, z) / m
    within = np.square(z - means[codes]).sum()
    if centre == "median":
        noise = max(noise, min(of_median, within / 3))
    of_rows = max((within - 3 * noise) / (N - 3), -2 / 3 * noise / N)
    weights = m / (of_rows + noise / (2 * (m - 1)))
    expected = weights @ np.square(means - np.average(means, weights=weights)) / 2
    assert_allclose(result.adjusted_statistic, expected)
    null = [anova(z[order], GROUPS) for order in Relabellings(N, 5, 0).draw(slice(0, 5))]
    assert_allclose(result.null_distribution, null)
    assert result.pvalue == (1 + np.sum(null >= expected)) / 6


def test_a_pull_is_what_a_row_adds_to_the_distances_by_moving_their_mean():
    X = np.random.default_rng(0).exponential(size=(40, 3))

    def mean_distance(row, step):
        return np.linalg.norm(X - X.mean(0) - step * (row - X.mean(0)), axis=1).mean()

    slopes = [(mean_distance(row, 1e-6) - mean_distance(row, -1e-6)) / 2e-6 for row in X]
    squares = np.square(X - X.mean(0)).sum(axis=1)
    pulls = pulls_on_means(points(X), [np.arange(40)], squares)
    assert_allclose(pulls * 38 / 40, slopes, atol=1e-8)


def test_a_small_group_among_small_leaves_is_no_finding_unless_it_is_tight():
    rng, rare = np.random.default_rng(0), np.arange(400) < 40
    leaves = rng.integers(150, size=(400, 30))
    result = permdisp(from_leaves(leaves), rare, n_perm=99, rng=0)
    assert result.statistic > 100
    assert result.pvalue > 0.05
    for n_leaves, offset in [(50, 0), (10**6, 150)]:  # more alike, and then less alike
        leaves[rare] = offset + rng.integers(n_leaves, size=(40, 30))
        result = permdisp(from_leaves(leaves), rare, n_perm=99, rng=0)
        assert result.pvalue == 0.01
        assert result.table["spread"].is_monotonic_increasing == (offset > 0)


def test_rows_that_are_all_equally_far_apart_have_equal_spread():
    assert permdisp(from_leaves(np.arange(N)), GROUPS, n_perm=9).pvalue == 1
    result = permdisp(from_leaves(np.r_[np.zeros(15, int), 1:16]), np.arange(N) < 15, n_perm=9)
    assert (result.statistic, result.pvalue) == (np.inf, 0.1)


def test_strata_take_away_the_spread_that_they_explain():
    rng, site = np.random.default_rng(0), np.arange(200) % 2
    prox = points(rng.normal(size=(200, 3)) * (1 + 3 * site[:, None]))
    groups = site ^ (rng.random(200) < 0.2)
    plain, within = (permdisp(prox, groups, strata=s, n_perm=99, rng=0) for s in (None, site))
    assert plain.statistic == within.statistic
    assert plain.pvalue == 0.01
    assert within.pvalue > 0.05


@pytest.mark.parametrize("centre", ["median", "mean"])
def test_the_places_of_the_strata_are_no_spread(centre):
    site, groups = np.arange(82) >= 40, np.repeat([0, 1, 0, 1, 2], [20, 20, 4, 36, 2])
    groups[0] = 2
    X = np.random.default_rng(0).normal(size=(82, 5))
    near, far = (
        permdisp(points(X + gap * site[:, None]), groups, centre=centre, strata=site, rng=0)
        for gap in (0, 9)
    )
    assert far.distances.mean() > 2 * near.distances.mean()
    assert_allclose(far.adjusted_statistic, near.adjusted_statistic, rtol=1e-6)
    assert far.pvalue == near.pvalue
    assert "leave out 3 rows" in " ".join(repr(far).split())


def test_matched_rows_keep_the_centres_of_their_groups():
    prox, groups = case("inbag")[0], np.arange(N) % 2
    plain, matched = (permdisp(prox, groups, strata=s) for s in (None, np.arange(N) // 2))
    assert matched.table.equals(plain.table)


def test_groups_of_one_or_two_rows_are_left_out_of_the_test():
    prox, groups = case("inbag")[0], np.r_[["x", "y", "y"], GROUPS[3:]]
    options = {"n_perm": 19, "rng": 0}
    result = permdisp(prox, groups, strata=np.arange(N) % 10, **options)
    rest = permdisp(prox.subset(slice(3, None)), groups[3:], strata=np.arange(3, N) % 10, **options)
    assert_allclose(result.null_distribution, rest.null_distribution)
    assert_allclose(result.adjusted_statistic, rest.adjusted_statistic)
    assert result.table["spread"].isna().tolist() == [False] * 3 + [True] * 2
    assert "leaves out 2 groups" in repr(result)


def test_many_rows_need_no_matrix_and_no_setting_matters():
    rng = np.random.default_rng(0)
    prox, groups = from_leaves(rng.integers(8, size=(30_000, 4))), rng.integers(3, size=30_000)
    with proximum.config(memory="20 MB"):
        one, two = (permdisp(prox, groups, n_perm=70, rng=0, n_jobs=k) for k in (1, 2))
    assert_array_equal(one.null_distribution, two.null_distribution)
    assert_array_equal(one.distances, two.distances)


def test_groups_are_matched_by_label_and_shown_as_text():
    prox, groups = case("inbag")[0], pd.Series(GROUPS, LABELS).replace("a", "<a>")
    straight, reverse = (permdisp(prox, own, rng=0) for own in (groups, groups[::-1]))
    assert repr(straight) == repr(reverse)
    assert straight.table["rows"].to_dict() == {"<a>": 10, "b": 15, "c": 5}
    assert "&lt;a&gt;" in straight._repr_html_()
    ax = proximum.plot(straight)
    assert ax.lines[0].get_xdata()[0] == straight.adjusted_statistic
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("name", "groups", "options", "message"),
    [
        ("inbag", np.zeros(N), {}, "two groups of at least 3 rows, but `groups` has 1"),
        ("inbag", np.arange(N) // 2, {}, "`groups` has 0"),
        ("inbag", [None, *GROUPS[1:]], {}, "`groups` is missing in 1 of 30"),
        ("inbag", "site", {}, "one value for each row"),
        ("inbag", GROUPS, {"centre": "centroid"}, "median"),
        ("inbag", GROUPS, {"strata": GROUPS}, "No permutation moves"),
        ("oob undefined", GROUPS, {}, "undefined pairs"),
        ("gap", GROUPS, {}, "symmetrize"),
    ],
)
def test_refusals(name, groups, options, message):
    with pytest.raises(ValueError, match=message):
        permdisp(case(name)[0], groups, **options)


def test_only_the_median_of_other_matrices_than_kernels_needs_the_memory():
    prox = from_dissimilarity(squareform(np.random.default_rng(0).uniform(1, 2, 19_900)))
    with proximum.config(memory="1 MB"):
        with pytest.raises(MemoryError, match='centre="mean"'):
            permdisp(prox, np.arange(200) % 2)
        assert permdisp(prox, np.arange(200) % 2, centre="mean", n_perm=9).pvalue > 0

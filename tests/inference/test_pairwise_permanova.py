from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from form_cases import COMPLETE, LABELS, N, case
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from proximum import from_dissimilarity, from_leaves, pairwise_permanova, permanova

DUNE = Path(__file__).parent.parent / "data" / "dune"
GROUPS = np.array(list("cab"))[np.arange(N) % 3]


def line(*x):
    return from_dissimilarity(pdist(np.c_[list(x)]))


@pytest.mark.parametrize("metric", ["bray", "euclidean"])
def test_equals_vegan_on_the_dunes(metric):
    species = pd.read_csv(DUNE / "dune.csv")
    management = species.pop("management")
    prox = from_dissimilarity(pdist(species, metric.replace("bray", "braycurtis")))
    found = pairwise_permanova(prox, management, rng=0)
    expected = pd.read_csv(DUNE / "adonis2_pairs.csv", index_col=0).loc[metric]
    assert list(found) == ["a", "b", "r2", "f", "pvalue", "pvalue_raw"]
    assert found[["a", "b"]].to_numpy().tolist() == expected[["a", "b"]].to_numpy().tolist()
    assert_allclose(found[["r2", "f"]], expected[["r2", "f"]], rtol=1e-9)


@pytest.mark.parametrize("name", COMPLETE)
def test_each_row_is_the_permanova_of_its_two_groups(name):
    prox, strata, rng = case(name)[0], np.arange(N) % 2, np.random.default_rng(0)
    groups = pd.Series(GROUPS, LABELS)[::-1]
    for pair in pairwise_permanova(prox, groups, strata=strata, n_perm=19, rng=0).itertuples():
        rows = np.isin(GROUPS, [pair.a, pair.b])
        alone = permanova(prox.subset(rows), GROUPS[rows], strata=strata[rows], n_perm=19, rng=rng)
        expected = alone.table.loc["group", ["r2", "f", "pvalue"]]
        assert_allclose([pair.r2, pair.f, pair.pvalue_raw], expected)


def test_exact_pvalues_and_holms_steps():
    prox = line(0, 1, 2, 3, 4, 10, 11, 12, 13, 20, 21, 22)
    found = pairwise_permanova(prox, np.repeat([1, 2, 3], [5, 4, 3]))
    assert_allclose(found["pvalue_raw"], [1 / 126, 1 / 56, 1 / 35])
    assert_allclose(found["pvalue"], [3 / 126, 2 / 56, 2 / 56])  # the last is raised to the second


def test_a_pair_that_cannot_be_tested_spares_the_others():
    with pytest.warns(UserWarning, match="1 of 3 pairs of groups, such as 'b' and 'c'"):
        found = pairwise_permanova(line(0, 1, 2, 3, 10, 20), list("aaaabc"))
    assert_allclose(found["pvalue"], [0.4, 0.4, np.nan])
    with pytest.warns(UserWarning, match="2 of 3 pairs.*No permutation moves"):
        found = pairwise_permanova(case("inbag")[0], GROUPS, strata=GROUPS == "c", n_perm=9)
    assert found["pvalue"].isna().tolist() == [False, True, True]


def test_it_says_when_the_draws_are_too_few_for_the_pairs():
    with pytest.warns(UserWarning, match="55 pairs of groups.*n_perm=5500"):
        pairwise_permanova(line(*range(22)), np.arange(22) // 2)


def test_refusals():
    prox = case("inbag")[0]
    with pytest.raises(ValueError, match="only one value"):
        pairwise_permanova(prox, np.zeros(N))
    with pytest.raises(ValueError, match="No permutation moves"):
        pairwise_permanova(prox, GROUPS, strata=GROUPS)
    with pytest.raises(ValueError, match="undefined pairs"):
        pairwise_permanova(case("oob undefined")[0], GROUPS)
    with pytest.raises(ValueError, match="constant"):
        pairwise_permanova(from_leaves(np.zeros(N, int)), GROUPS)

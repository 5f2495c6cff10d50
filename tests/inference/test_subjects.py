"""PERMANOVA of repeated measures."""

from itertools import combinations

import naive
import numpy as np
import pandas as pd
import pytest
from form_cases import COMPLETE, LABELS, N, case, squared_distances
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import proximum
from proximum import from_dissimilarity, from_leaves, permanova
from proximum.inference.permutations import Relabellings

# Eight subjects with unequal numbers of rows, which do not stand together.
SUBJECT = np.random.default_rng(0).permutation(np.repeat(np.arange(8), [2, 3, 3, 4, 4, 4, 5, 5]))
DATA = pd.DataFrame(
    {
        "arm": SUBJECT < 4,
        "age": np.array([31, 45, 28, 60, 52, 39, 47, 70.0])[SUBJECT],
        "visit": pd.Series(SUBJECT).groupby(SUBJECT).cumcount(),
        "subject": SUBJECT.astype(str),
    }
)


def f_of(prox, groups):
    return permanova(prox, groups, n_perm=0).table["f"].iloc[0]


def hat(*blocks):
    design = np.column_stack(blocks).astype(float)
    return design @ np.linalg.pinv(design)


def test_a_factor_between_subjects_counts_the_splits_of_the_subjects():
    subject = np.repeat(np.arange(8), 3)
    x = np.array([0, 2, 5, 9, 4, 7, 10, 12.0])[subject] + np.tile([-0.3, 0, 0.3], 8)
    result = permanova(from_dissimilarity(pdist(x[:, None])), subject < 4, subjects=subject)
    assert result.table["pvalue"].iloc[0] == pytest.approx(14 / 70)
    assert result.exact
    assert "exact, all 70 relabellings of subjects" in repr(result)


@pytest.mark.parametrize("name", COMPLETE)
def test_every_form_gives_the_f_of_each_split(name):
    G = -naive.centred(squared_distances(name)) / 2
    splits = [np.isin(SUBJECT, some) for some in combinations(range(8), 4)]
    explained = np.array([(hat(split, ~split) * G).sum() for split in splits])
    result = permanova(case(name)[0], DATA.arm, subjects=pd.Series(SUBJECT, LABELS)[::-1])
    expected = explained / (np.trace(G) - explained) * (N - 2)
    assert_allclose(np.sort(result.null_distribution["arm"]), np.sort(expected))


@given(st.integers(0, 99), st.sampled_from(["margin", "terms"]))
def test_the_null_beside_other_terms_equals_hat_matrices(seed, by):
    prox = from_leaves(naive.random_forest(seed)[0])
    formula, options = "~ visit + age + arm + arm:visit", {"by": by, "n_perm": 5, "rng": seed}
    result = permanova(prox, formula, DATA, subjects=SUBJECT, **options)
    plain = permanova(prox, formula, DATA, **options)
    assert_allclose(result.table.drop(columns="pvalue"), plain.table.drop(columns="pvalue"))

    rng = np.random.default_rng(seed)
    Relabellings(N, 5, rng)  # the rows are drawn first
    by_subject, ones = DATA.groupby(SUBJECT).first(), np.ones(N)
    fit = hat(np.ones(8), by_subject.age) @ by_subject.arm
    before = [ones, DATA.visit, DATA.age]
    after = hat(*before, DATA.arm, DATA.arm * DATA.visit) - hat(*before, DATA.arm)
    G, expected = naive.centred(prox.to_numpy()) / 2, []
    for order in Relabellings(8, 5, rng).draw(slice(0, 5)):
        moved = (fit + (by_subject.arm - fit).to_numpy()[order])[SUBJECT]
        rest = hat(*before) + after
        own = hat(moved - rest @ moved)
        expected.append((own * G).sum() / ((np.eye(N) - rest - own) * G).sum() * (N - 5))
    assert_allclose(result.null_distribution["arm"], expected, rtol=1e-8)


def test_other_terms_move_within_subjects():
    prox, options = case("inbag")[0], {"n_perm": 19, "rng": 0}
    result = permanova(prox, "~ arm * visit", DATA, subjects=SUBJECT, **options)
    within = permanova(prox, "~ arm * visit", DATA, strata=SUBJECT, **options)
    assert_array_equal(result.null_distribution["visit"], within.null_distribution["visit"])
    assert "19 permutations of subjects; 19 permutations within subjects" in repr(result)
    assert "whole subjects: 'arm', 'arm:visit'." in repr(result)
    assert "subjects=" in repr(within)


@pytest.mark.parametrize("time", ["visit", "C(visit)"])
def test_an_interaction_has_the_f_of_each_split_of_the_subjects(time):
    subject, visit = np.divmod(np.arange(N), 5)
    prox, formula = case("inbag")[0], f"~ arm * {time}"
    splits = [np.isin(subject, some) for some in combinations(range(6), 3)]
    tables = [permanova(prox, formula, {"arm": a, "visit": visit}, n_perm=0).table for a in splits]
    result = permanova(prox, formula, {"arm": splits[0], "visit": visit}, subjects=subject)
    # The arms as observed stay in the model, so only the term's own sum of squares differs.
    explained = np.array([table["sum_sq"].iloc[2] for table in tables])
    left = result.table["sum_sq"].iloc[2:4].sum() - explained
    expected = explained / left * result.table["df"].iloc[3] / result.table["df"].iloc[2]
    assert_allclose(np.sort(result.null_distribution[f"arm:{time}"]), np.sort(expected))
    assert result.table["pvalue"].iloc[2] == np.mean(explained >= explained[0] - 1e-12)


@given(st.integers(0, 99), st.sampled_from(["margin", "terms"]))
def test_the_null_of_an_interaction_equals_hat_matrices(seed, by):
    prox, options = from_leaves(naive.random_forest(seed)[0]), {"by": by, "n_perm": 5, "rng": seed}
    result = permanova(prox, "~ visit * (age + arm)", DATA, subjects=SUBJECT, **options)

    rng = np.random.default_rng(seed)
    Relabellings(N, 5, rng)  # the rows are drawn first
    by_subject = DATA.groupby(SUBJECT).first()
    fit = hat(np.ones(8), by_subject.age) @ by_subject.arm
    rest = [np.ones(N), DATA.visit, DATA.age, DATA.arm, DATA.age * DATA.visit]
    G, expected = naive.centred(prox.to_numpy()) / 2, []
    for order in Relabellings(8, 5, rng).draw(slice(0, 5)):
        arm = (fit + (by_subject.arm - fit).to_numpy()[order])[SUBJECT]
        own = hat(*rest, arm, arm * DATA.visit) - hat(*rest, arm)
        expected.append((own * G).sum() / ((np.eye(N) - hat(*rest) - own) * G).sum() * (N - 6))
    assert_allclose(result.null_distribution["visit:arm"], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "moved"),
    [
        ("~ arm * age * visit", "'arm:visit', 'age:visit', 'arm:age:visit'."),
        ("~ subject + arm * visit", "subjects: 'arm:visit'."),
        ("~ subject * visit", "p-values 5 permutations within subjects"),
        ("~ visit + arm:visit", "Write it as 'arm * visit'."),
        ("~ arm + arm:visit", "Write it as 'arm * visit'."),
        ("~ arm * C(age > 40) + visit + arm:C(age > 40):visit", "only beside its lower terms"),
    ],
)
def test_an_interaction_moves_whole_only_beside_its_lower_terms(formula, moved):
    result = permanova(case("inbag")[0], formula, DATA, subjects=SUBJECT, n_perm=5)
    assert moved in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("formula", "tested"),
    [("~ arm * (visit + I(visit**2))", "arm:visit"), ("~ arm * visit * odd", "arm:visit:odd")],
)
def test_an_interaction_is_adjusted_for_the_other_products_of_the_arms_as_dealt(formula, tested):
    subject, visit = np.divmod(np.arange(N), 5)
    prox, data = case("inbag")[0], {"visit": visit, "odd": visit % 2 == 1}
    splits = [np.isin(subject, some) for some in combinations(range(6), 3)]
    tables = [permanova(prox, formula, data | {"arm": arm}, n_perm=0).table for arm in splits]
    explained = np.array([table["sum_sq"][tested] for table in tables])
    result = permanova(prox, formula, data | {"arm": splits[0]}, subjects=subject)
    left = result.table["sum_sq"][[tested, "Residual"]].sum() - explained
    expected = explained / left * result.table["df"]["Residual"]
    assert_allclose(np.sort(result.null_distribution[tested]), np.sort(expected))


def test_strata_that_hold_the_arms_still_hold_their_interaction_too():
    result = permanova(case("inbag")[0], "~ arm * visit", DATA, subjects=SUBJECT, strata=DATA.arm)
    assert result.table["pvalue"][:3].isna().tolist() == [True, False, True]


def test_trends_of_the_subjects_own_are_no_interaction():
    subject, visit = np.divmod(np.arange(48), 6)
    slopes = np.array([-3, 4, 0, 2, -1, -4, 3, -2])
    prox = from_dissimilarity(pdist((slopes[subject] * visit)[:, None]))
    data = {"arm": subject < 4, "visit": visit}
    result = permanova(prox, "~ arm * visit", data, subjects=subject)
    gaps = [abs(2 * slopes[list(some)].sum() - slopes.sum()) for some in combinations(range(8), 4)]
    assert result.table["pvalue"]["arm:visit"] == np.mean(np.array(gaps) >= gaps[0]) > 0.4


def test_subjects_stay_in_their_strata():
    prox = case("inbag")[0]
    result = permanova(prox, DATA.arm, subjects=SUBJECT, strata=SUBJECT % 2)
    halves = [list(combinations(range(first, 8, 2), 2)) for first in (0, 1)]
    expected = [f_of(prox, np.isin(SUBJECT, a + b)) for a in halves[0] for b in halves[1]]
    assert_allclose(np.sort(result.null_distribution["arm"]), np.sort(expected))


def test_many_subjects_need_no_matrix_and_no_setting_matters():
    subject = np.arange(30_000) // 3
    prox = from_leaves(np.random.default_rng(0).integers(8, size=(10_000, 4))[subject])
    with proximum.config(memory="20 MB"):
        one, two = (
            permanova(prox, subject % 2, subjects=subject, n_perm=70, rng=0, n_jobs=k)
            for k in (1, 2)
        )
    assert_array_equal(one.null_distribution["group"], two.null_distribution["group"])
    assert 2.5 < one.null_distribution["group"].mean() < 3.5  # each row stands three times


def test_the_subject_as_a_term_leaves_nothing_to_test_between_subjects():
    result = permanova(case("inbag")[0], "~ subject + visit", DATA, subjects=SUBJECT, n_perm=9)
    assert result.table["pvalue"][:2].isna().tolist() == [True, False]
    assert "can fit all 8" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": DATA.arm}, "can fit all 2 of them"),
        ({"subjects": SUBJECT, "strata": DATA.visit}, "several `strata`"),
        ({"subjects": SUBJECT, "strata": DATA.arm}, "No permutation moves 'arm'"),
        ({"subjects": [None, *SUBJECT[1:]]}, "`subjects` is missing in 1 of 30"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        permanova(case("inbag")[0], DATA.arm, **options)

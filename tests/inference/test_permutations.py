import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from proximum.inference.permutations import Relabellings, pvalue


def drawn(relabellings):
    return np.concatenate([relabellings.draw(batch) for batch in relabellings.batches])


def test_every_order_is_equally_likely():
    orders = drawn(Relabellings(9, 24_000, 0, [np.array([0, 2, 5]), np.array([1, 3, 4, 6, 7, 8])]))
    counts = Counter(map(tuple, drawn(Relabellings(9, 24_000, 0))[:, :2]))
    assert len(orders) == math.factorial(3) * math.factorial(6)
    assert len(counts) == 72
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


@given(st.lists(st.integers(0, 3), min_size=6, max_size=80), st.integers(1, 130))
def test_rows_move_only_within_their_stratum(strata, n_perm):
    strata = np.array(strata)
    blocks = [np.flatnonzero(strata == level) for level in np.unique(strata)]
    for order in drawn(Relabellings(len(strata), n_perm, 0, blocks)):
        assert sorted(order) == list(range(len(strata)))
        assert (strata[order] == strata).all()


def test_more_rows_than_two_bytes_can_number():
    assert (np.sort(drawn(Relabellings(70_000, 2, 0)), axis=1) == np.arange(70_000)).all()


def test_enumeration_lists_each_distinct_relabelling_once():
    classes = np.array([0, 1, 0, 2, 1, 0, 0])
    relabellings = Relabellings(7, 105, 0, classes=classes)
    assert relabellings.exact
    assert len({tuple(classes[order]) for order in drawn(relabellings)}) == 105
    assert not Relabellings(7, 104, 0, classes=classes).exact


def test_a_generator_moves_on_and_a_seed_repeats():
    rng = np.random.default_rng(0)
    first, second = (drawn(Relabellings(20, 5, rng)) for _ in range(2))
    assert (first != second).any()
    assert (first == drawn(Relabellings(20, 5, 0))).all()


@pytest.mark.parametrize(
    ("alternative", "exact", "expected"),
    [("greater", False, 3 / 5), ("less", False, 4 / 5), ("two-sided", False, 4 / 5),
     ("greater", True, 2 / 4)],
)  # fmt: skip
def test_pvalue_counts_ties_up_to_rounding(alternative, exact, expected):
    null = np.array([-0.9, 0.1, 0.3, 0.5, np.nan])
    assert pvalue(0.1 + 0.2, null, exact, alternative) == expected


def test_two_sides_of_a_null_that_is_not_centred():
    assert pvalue(0.5, np.linspace(0.8, 0.9, 99), False, "two-sided", centred=False) == 0.02

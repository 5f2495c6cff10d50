"""The kernels that work on blocks of rows, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from proximum.forms.block import Block, Pile, on_common_cells
from proximum.kernels import blocks, nearest

shapes = st.tuples(st.integers(1, 6), st.integers(1, 200))
seeds = st.integers(0, 2**16)


def compressed(dense, rng):
    """With the columns of each row shuffled, as the row kernels leave them."""
    block = Block.from_dense(dense, 0, np.zeros(len(dense), np.int64))
    order = np.lexsort((rng.random(len(block.data)), block.by_entry(np.arange(len(dense)))))
    return Block(block.indptr, block.indices[order], block.data[order])


@given(seeds, shapes, st.integers(1, 3))
def test_united_blocks_list_each_cell_of_any_once(seed, shape, n_blocks):
    rng = np.random.default_rng(seed)
    dense = rng.integers(-6, 4, (n_blocks, *shape)).clip(0).astype(np.float64)
    united = on_common_cells([compressed(part, rng) for part in dense], shape[1])
    for block, expected in zip(united, dense, strict=True):
        assert len(block.data) == np.count_nonzero(dense.any(axis=0))
        assert_array_equal(block.indices, united[0].indices)
        assert_array_equal(block.to_scipy(shape[1]).toarray(), expected)


@given(seeds, shapes)
def test_blocks_stack_filter_and_sum_like_arrays(seed, shape):
    rng = np.random.default_rng(seed)
    dense = rng.integers(-6, 4, (3, *shape)).clip(0).astype(np.float64)
    dense[1] = 0
    pile = Pile(expected_entries=rng.integers(40))
    for part in dense:
        pile.add(*compressed(part, rng))
    whole, expected = Block(*pile.joined()), np.vstack(dense)
    assert_array_equal(whole.row_sums(whole.data), expected.sum(axis=1))
    kept = whole.where(whole.data > 1).to_scipy(shape[1]).toarray()
    assert_array_equal(kept, expected * (expected > 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_sums_of_counts_do_not_overflow(dtype):
    top = min(np.iinfo(dtype).max, 70_000)
    values = np.full(100_000, top, dtype)
    assert blocks.sum_counts(values) == 100_000 * top
    assert blocks.dot_counts(values, values) == 100_000 * top**2
    out, counts = np.empty((1, 3)), np.zeros(top + 1, np.int64)
    blocks.row_products(np.array([0, len(values)]), values, values, out)
    assert_array_equal(out, 100_000 * top**2)
    blocks.tally(values, counts)
    assert_array_equal(counts, np.bincount(values))


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@given(seeds, shapes, st.integers(1, 8))
def test_largest_entries_equal_a_stable_sort(dtype, listed, seed, shape, k):
    rng = np.random.default_rng(seed)
    dense = rng.integers(-20, 9, shape).clip(0).astype(dtype)
    if dtype == np.float64:
        dense[rng.random(shape) < 0.1] = np.nan
    own = rng.integers(-1, shape[1], shape[0])
    every_column = np.arange(shape[0] + 1) * shape[1], None, dense.ravel()
    columns, values = np.full((shape[0], k), -1), np.full((shape[0], k), -np.inf)
    nearest.largest(*(compressed(dense, rng) if listed else every_column), own, columns, values)
    nearest.sort_heaps(values, columns)
    for r, row in enumerate(dense.astype(np.float64)):
        ranked = np.argsort(-row, kind="stable")
        best = [j for j in ranked if j != own[r] and (row[j] > 0 or (row[j] == 0 and not listed))]
        assert columns[r].tolist() == [*best, *[-1] * k][:k]
        assert values[r].tolist() == [*row[best], *[-np.inf] * k][:k]

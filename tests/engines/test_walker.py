"""The compiled walker against a naive walk."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import proximum
from proximum.engines import flat_trees
from proximum.engines.flat_trees import FlatTrees, Tree

N_COLUMNS = 4
FACTOR = 3  # the column that holds levels
GRID = np.arange(-10, 11) / 10  # for values and thresholds alike, so that they tie


def random_tree(rng, n_leaves, factors):
    n_nodes = 2 * n_leaves - 1
    left, right, tips = np.full(n_nodes, -1), np.full(n_nodes, -1), [0]
    for child in range(1, n_nodes, 2):
        parent = tips.pop(rng.integers(len(tips)))
        left[parent], right[parent] = rng.permutation([child, child + 1])
        tips += [child, child + 1]
    feature = rng.integers(N_COLUMNS, size=n_nodes)
    threshold = rng.choice([*GRID, np.inf], n_nodes)
    if not factors:
        return Tree(left, right, feature, threshold, rng.integers(2, size=n_nodes, dtype=np.uint8))
    threshold[feature == FACTOR] = np.nan
    return Tree(left, right, feature, threshold, rng.integers(2**63, size=n_nodes))


def naive_leaf(tree, row):
    node = 0
    while tree.left[node] >= 0:
        value, rule = float(row[tree.feature[node]]), int(tree.rule[node])
        if np.isnan(value):
            goes_right = rule % 2
        elif np.isnan(tree.threshold[node]):
            goes_right = rule // 2 ** int(value) % 2
        else:
            goes_right = not value <= float(tree.threshold[node])
        node = tree.right[node] if goes_right else tree.left[node]
    return np.count_nonzero(tree.left[:node] < 0)


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([1, 2, 3, 17, 255, 256, 300]), min_size=1, max_size=4),
    n=st.sampled_from([1, 2, 40, 513]),
    precision=st.sampled_from([np.float32, np.float64]),
    factors=st.booleans(),
    missing=st.sampled_from([0, 0.2]),
    n_jobs=st.integers(1, 4),
    task=st.sampled_from([7, 100, 10**6]),
)
def test_walker_matches_a_naive_walk(seed, sizes, n, precision, factors, missing, n_jobs, task):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, size, factors) for size in sizes]
    X = rng.choice(GRID, (n, N_COLUMNS)).astype(precision)
    X[:, FACTOR] = rng.integers(1, 63, n)
    X[rng.random(X.shape) < missing] = np.nan
    with pytest.MonkeyPatch.context() as patch, proximum.config(n_jobs=n_jobs):
        patch.setattr(flat_trees, "_ROWS_PER_TASK", task)
        patch.setattr(flat_trees, "_WALKS_PER_TASK", 2 * task)
        leaves = FlatTrees(trees, precision).leaves(X)
    assert leaves.dtype == (np.uint8 if max(sizes) < 256 else np.uint16)
    assert_array_equal(leaves, [[naive_leaf(tree, row) for row in X] for tree in trees])


@pytest.mark.parametrize(("depth", "dtype"), [(15, np.uint16), (16, np.uint32), (17, np.uint32)])
def test_every_leaf_of_a_large_tree_has_its_own_code(depth, dtype):
    node = np.arange(2 ** (depth + 1) - 1)
    level = np.log2(node + 1).astype(np.int64)
    width = 2.0 ** (depth - level)
    middle = (node + 1 - 2**level + 0.5) * width - 0.5
    left = np.where(level < depth, 2 * node + 1, -1)
    bisection = Tree(left, left + 1, 0 * node, middle, np.zeros(len(node), np.uint8))
    leaves = FlatTrees([bisection], np.float32).leaves(np.arange(2.0**depth)[:, None])
    assert leaves.dtype == dtype
    assert_array_equal(leaves[0], np.arange(2**depth))

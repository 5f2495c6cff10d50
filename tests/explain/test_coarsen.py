import pickle

import naive
import numpy as np
import pytest
from engine_cases import assert_same_partition
from explained_models import every_model, loan_forest, loans, model_and_rows
from hypothesis import given
from hypothesis import strategies as st
from naive_trees import trees_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import proximum
from proximum import as_proximity, coarsen


@every_model
def test_each_tree_keeps_its_best_splits(name):
    model, X, _ = model_and_rows(name)
    codes = coarsen(as_proximity(model, X), leaves=4)._form.trees()[0].codes
    trees = trees_of(model, X)[1]
    clear = [t for t, tree in enumerate(trees) if not tree.kept_splits(4)[1]]
    assert len(clear) >= len(trees) / 2
    assert_same_partition(codes[clear], np.transpose([trees[t].coarse_leaves(4) for t in clear]))
    assert max(len(np.unique(tree)) for tree in codes) <= 4


@given(st.integers(0, 1000), st.integers(2, 20))
def test_a_pruned_tree_is_the_one_that_scikit_learn_grows_best_first(seed, n_leaves):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(150, 1)), rng.normal(size=150)
    coarse = coarsen(as_proximity(DecisionTreeRegressor().fit(X, y), X), leaves=n_leaves)
    small = DecisionTreeRegressor(max_leaf_nodes=n_leaves).fit(X, y)
    assert_array_equal(coarse.to_numpy(), as_proximity(small, X).to_numpy())
    new = rng.normal(size=(20, 1))
    assert_array_equal(coarse.cross(new).toarray(), as_proximity(small, X).cross(new).toarray())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["inbag", "oob", "gap", "kerf"])
def test_the_kind_and_the_weights_stay(kind, weighted):
    model, (X, _) = loan_forest(), loans()
    weights = np.arange(1.0, 13) if weighted else None
    coarse = coarsen(as_proximity(model, X, kind=kind, tree_weights=weights), leaves=5)
    leaves = np.transpose([tree.coarse_leaves(5) for tree in trees_of(model, X)[1]])
    bags = np.transpose(
        [np.bincount(rows, minlength=200) for rows in model[-1].estimators_samples_]
    )
    assert (coarse.kind, list(coarse.index)) == (kind, list(X.index))
    assert_allclose(coarse.to_numpy(), naive.proximity(leaves, kind, bags, weights), atol=1e-12)


def test_enough_leaves_change_nothing_even_for_new_rows():
    prox, new = as_proximity(loan_forest(), loans(40, 1)[0]), loans(40, 2)[0]
    whole = coarsen(prox, leaves=40)
    assert_array_equal(whole.to_numpy(), prox.to_numpy())
    assert_array_equal(whole.cross(new).toarray(), prox.cross(new).toarray())


def test_pruning_twice_is_pruning_to_the_smaller_number():
    prox = as_proximity(loan_forest(), loans()[0])
    for first, second in (4, 9), (9, 4):
        twice = coarsen(coarsen(prox, leaves=first), leaves=second)
        assert_array_equal(twice.to_numpy(), coarsen(prox, leaves=4).to_numpy())
        assert "at most 4 leaves" in repr(twice)


def test_it_is_saved_with_what_new_rows_need(tmp_path):
    model, (X, _), new = loan_forest(), loans(), loans(9, 1)[0]
    coarse = coarsen(as_proximity(model, X)).subset(slice(50))
    proximum.save(coarse, tmp_path / "coarse.prox")
    again = proximum.load(tmp_path / "coarse.prox", model=model)
    assert_array_equal(again.cross(new).toarray(), coarse.cross(new).toarray())
    assert_array_equal(again.cross(X[:50]).toarray(), coarse.to_numpy())
    assert proximum.contrast(again, "L0-3").equals(proximum.contrast(coarse, "L0-3"))
    assert_array_equal(pickle.loads(pickle.dumps(coarse)).to_numpy(), coarse.to_numpy())


class Signs(proximum.Ensemble):
    n_leaves = np.array([2])

    def leaves(self, X):
        return np.asarray(X)[:, :1].T > 0

    def fingerprint(self):
        return "signs"


@pytest.mark.parametrize(
    ("call", "arguments"),
    [(coarsen, ()), (proximum.contrast, ([0],)), (proximum.shift, ([[1.0]],))],
)
def test_a_proximity_without_trees_is_refused_by_name(call, arguments):
    whole = as_proximity(loan_forest(), loans()[0].reset_index(drop=True))
    lacking = {
        "the model's trees": proximum.from_leaves([[1], [2]]),
        "model's trees, which": pickle.loads(pickle.dumps(whole)),
        "the leaves of the rows": proximum.sparsify(whole),
        "the splits of the trees, which the engine Signs": as_proximity(Signs(), [[1.0], [-1.0]]),
    }
    for what, prox in lacking.items():
        with pytest.raises(ValueError, match=rf"{call.__name__}\(\) needs .*{what}"):
            call(prox, *arguments)


def test_one_leaf_is_refused():
    with pytest.raises(ValueError, match="`leaves` must be at least 2"):
        coarsen(as_proximity(loan_forest(), loans()[0]), leaves=1)

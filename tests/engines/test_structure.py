"""What every engine tells about its trees, held to the engine's own answers."""

import pickle

import numpy as np
import pytest
from engine_cases import (
    CASES,
    COLUMNS,
    N,
    assert_outputs_predict,
    every_engine,
    every_form,
    fit,
    fitted,
    table,
    target,
)
from numpy.testing import assert_array_equal, assert_equal

from proximum.engines import ensemble_of

# No sum of leaves gives a median, a curve, a linear model, or a mean of probabilities.
WITHOUT_OUTPUTS = {
    "embedding",
    "adaboost",
    "boosted forests",
    "easy ensemble",
    "survival",
    "extra survival",
    "survival tree",
    "quantile",
    "lightgbm linear",
}


def ancestors(tree, node):
    path = [node]
    while tree.parent[path[-1]] >= 0:
        path.append(tree.parent[path[-1]])
    return path


@every_form
def test_outputs_add_up_to_the_engines_prediction(name, form):
    model = fitted(name, form)
    if name in WITHOUT_OUTPUTS:
        assert ensemble_of(model).outputs() is None
    else:
        assert_outputs_predict(model, table(form, seed=1))


@every_form
def test_the_structure_is_a_binary_tree_over_the_leaf_codes(name, form):
    ensemble = ensemble_of(fitted(name, form))
    columns, trees = ensemble.structure()
    expected = list(range(5)) if form == "sparse" else ensemble.feature_names
    assert list(columns)[:5] == expected
    for tree, n_leaves in zip(trees, ensemble.n_leaves, strict=True):
        assert {array.dtype for array in tree} == {np.dtype(np.int32)}
        assert tree.parent[0] == -1
        assert (tree.parent[1:] >= 0).all()
        assert (tree.parent < np.arange(len(tree.parent))).all()
        children = np.bincount(tree.parent[1:], minlength=len(tree.parent))
        assert_array_equal(children, np.where(tree.column < 0, 0, 2))
        assert tree.column.max() < len(columns)
        assert len(tree.leaf_nodes) == n_leaves
        assert (tree.column[tree.leaf_nodes] == -1).all()


@every_form
def test_rows_that_differ_in_one_column_part_at_a_split_on_it(name, form):
    ensemble = ensemble_of(fitted(name, form))
    trees = ensemble.structure().trees
    X, other = (table("array" if form == "sparse" else form, seed, n=30) for seed in (1, 2))
    before, n_parted = ensemble.leaves(X), 0
    for j, column in enumerate(COLUMNS):
        changed = X.copy()
        where = (slice(None), j) if form == "sparse" else column
        changed[where] = other[where]
        after = ensemble.leaves(changed)
        for t, row in np.argwhere(before != after)[:100]:
            a, b = (ancestors(trees[t], trees[t].leaf_nodes[c[t, row]]) for c in (before, after))
            fork = next(node for node in a if node in b)
            assert trees[t].column[fork] == j or trees[t].column[fork] >= len(COLUMNS)
            n_parted += 1
    assert n_parted


@every_engine
def test_leaves_change_only_across_split_points(name):
    ensemble = ensemble_of(fitted(name, "array"))
    points = ensemble.split_points()
    if name == "bagged pipelines":  # its trees see scaled numbers
        assert points == {}
        return
    X = table("array", seed=1) + 0.0123
    moved = X.copy()
    for j in range(5):
        cuts = points.get(j, np.array([]))
        assert_array_equal(cuts, np.sort(cuts))
        edges = np.concatenate([[-99], cuts, [99]])
        above = np.searchsorted(edges, X[:, j])
        moved[:, j] = 0.4321 * edges[above - 1] + 0.5679 * edges[above]
    assert points
    assert_array_equal(ensemble.leaves(moved), ensemble.leaves(X))


@every_form
def test_categories_are_the_labelled_columns(name, form):
    categories = ensemble_of(fitted(name, form)).categories()
    assert list(categories) == ([2, 4] if form == "categorical" else [])
    for j, category in categories.items():
        labels = table(form).iloc[:, j].cat.categories
        assert category.labels is None or set(category.labels) == set(labels)


@every_engine
def test_leaf_records_describe_the_training_rows(name):
    ensemble = ensemble_of(fitted(name))
    leaves, records = ensemble.leaves(table()), ensemble.leaf_records(3)
    assert len(records) == min(3, len(leaves))
    for (sizes, values), codes, n_leaves in zip(records, leaves, ensemble.n_leaves, strict=False):
        assert sizes is None or sizes.shape == (n_leaves,)
        assert values is None or (values.ndim, len(values)) == (2, n_leaves)
        assert sizes is None or np.isin(np.flatnonzero(sizes), codes).all()
    kind = CASES[name].target
    if records[0].values is not None and kind != "survival":
        outcome = target(kind) if kind == "number" else target(kind) == 0
        assert abs(np.corrcoef(records[0].values[leaves[0], 0], outcome)[0, 1]) > 0.2


@every_form
def test_the_values_digest_follows_the_model(name, form):
    model = fitted(name, form)
    digest = ensemble_of(model).values_digest()
    assert isinstance(digest, str)
    assert ensemble_of(pickle.loads(pickle.dumps(model))).values_digest() == digest
    assert ensemble_of(fit(name, form, seed=1)).values_digest() != digest


@pytest.mark.parametrize("name", ["forest", "bagged forests", "boosting", "adaboost", "hist"])
def test_new_leaf_values_change_the_digest_but_not_the_fingerprint(name):
    model, untouched = fit(name), ensemble_of(fitted(name))
    if name == "hist":
        model._predictors[-1][0].nodes["value"] += 1
    else:
        last = model.estimators_[-1]
        (last[-1] if hasattr(last, "__len__") else last).tree_.value[:] += 1
    assert ensemble_of(model).fingerprint() == untouched.fingerprint()
    assert ensemble_of(model).values_digest() != untouched.values_digest()


@every_engine
def test_the_answers_outlive_a_refit_and_a_pickle(name):
    model = fit(name)
    ensemble, untouched = ensemble_of(model), ensemble_of(fitted(name))
    model.fit(table(seed=2, n=N - 9).iloc[:, 1:], target(CASES[name].target)[9:])
    for kept in ensemble, pickle.loads(pickle.dumps(ensemble)):
        for member in "structure", "outputs", "values_digest", "categories", "split_points":
            assert_equal(getattr(kept, member)(), getattr(untouched, member)())
        assert_equal(kept.leaf_records(2), untouched.leaf_records(2))

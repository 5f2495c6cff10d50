import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_friedman1
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from sklearn.frozen import FrozenEstimator
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import proximum
from proximum import ProximityTransformer

OUTPUTS = ["leaves", "kernel", "graph"]
X, y = load_iris(return_X_y=True, as_frame=True)
X_smooth, y_smooth = make_friedman1(120, random_state=0)


def forest(n_trees=20):
    return RandomForestClassifier(n_trees, random_state=0)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def shared_leaves(model, rows, others, weights=None):
    return np.average(model.apply(rows)[:, None] == model.apply(others), axis=2, weights=weights)


def expected_failures(transformer):
    why = "As for the forest itself, a bootstrap of weighted rows is not one of repeated rows."
    known = {f"check_sample_weight_equivalence_on_{form}_data": why for form in ("dense", "sparse")}
    if transformer.output == "graph":
        known["check_methods_sample_order_invariance"] = (
            "The values are equal, but the check also compares which zeros are stored, and among "
            "rows at distance 0 a fitted row lists itself first."
        )
    return known


CHECKS = parametrize_with_checks(
    [ProximityTransformer(RandomForestRegressor(3), output=output) for output in OUTPUTS],
    expected_failed_checks=expected_failures,
)


# scikit-learn 1.6 gives a generator, which recent pytest deprecates.
@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, np.arange(20.0)])
def test_leaves_and_kernel_are_the_proximity(weights):
    known, new = X[::2], X[1::2]
    transformer = ProximityTransformer(forest(), tree_weights=weights).fit(known, y[::2])
    expected = shared_leaves(transformer.estimator_, new, known, weights)
    assert_allclose(
        (transformer.transform(new) @ transformer.transform(known).T).toarray(), expected
    )
    assert_allclose(transformer.set_params(output="kernel").transform(new), expected)


def test_boosted_trees_can_be_weighted_by_variance():
    booster = GradientBoostingRegressor(n_estimators=10)
    transformer = ProximityTransformer(booster, tree_weights="variance")
    features = transformer.fit_transform(X_smooth, y_smooth)
    expected = proximum.as_proximity(transformer.estimator_, X_smooth, tree_weights="variance")
    assert_allclose((features @ features.T).toarray(), expected)


@pytest.mark.parametrize("rows", [slice(0, None, 2), slice(1, None, 2)], ids=["fitted", "new"])
def test_graph_has_the_layout_of_scikit_learn(rows):
    transformer = ProximityTransformer(forest(), output="graph", n_neighbors=30)
    graph, model = transformer.fit(X[::2], y[::2]).transform(X[rows]), transformer.estimator_
    among, distances = (np.sqrt(1 - shared_leaves(model, Z, X[::2])) for Z in (X[::2], X[rows]))
    theirs = KNeighborsTransformer(n_neighbors=30, metric="precomputed").fit(among)
    expected = theirs.transform(distances)
    assert graph.shape == expected.shape
    assert_array_equal(graph.indptr, expected.indptr)
    assert_allclose(graph.data, expected.data)
    # Tied neighbours may differ, but each must be listed once and at its own distance.
    columns = graph.indices.reshape(75, 31)
    assert_allclose(np.take_along_axis(distances, columns, axis=1).ravel(), graph.data)
    assert np.diff(np.sort(columns)).all()


def test_a_fitted_row_comes_first_among_its_ties():
    transformer = ProximityTransformer(forest(), output="graph", n_neighbors=2)
    graph = transformer.fit_transform(X, y)
    assert (transformer.proximity_.block([0]) == 1).sum() > 3  # more ties than places
    assert_array_equal(graph.indices[::3], np.arange(150))
    assert_array_equal(transformer.transform(X.copy()).indices, graph.indices)
    assert_array_equal(transformer.transform(X[::-1]).toarray()[::-1], graph.toarray())


@pytest.mark.parametrize("n", [1, 4])
def test_graph_lists_every_row_when_there_are_too_few(n):
    transformer = ProximityTransformer(FrozenEstimator(forest().fit(X, y)), output="graph")
    assert transformer.fit_transform(X[:n]).nnz == n * n
    assert transformer.transform(X[-2:]).nnz == 2 * n


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (None, RandomTreesEmbedding),
        (y, RandomForestClassifier),
        (y.astype(str).astype("category"), RandomForestClassifier),
        (np.arange(150.0), RandomForestRegressor),
    ],
)
def test_default_forest_follows_the_target(target, expected):
    transformer = ProximityTransformer(output="kernel", random_state=0, n_jobs=1)
    kernel = transformer.fit_transform(X, target)
    assert type(transformer.estimator_) is expected
    assert_allclose(kernel, shared_leaves(expected(random_state=0).fit(X, target), X, X))


def test_random_state_reaches_a_nested_clone_and_leaves_the_original():
    model = make_pipeline(forest())
    seeded, kept = (ProximityTransformer(model, random_state=s).fit(X, y) for s in (7, None))
    assert seeded.estimator_[0].random_state == 7
    assert kept.estimator_[0].random_state == model[0].random_state == 0
    assert not hasattr(model[0], "estimators_")


def test_weights_and_fit_parameters_reach_the_ensemble():
    weights = np.random.default_rng(0).exponential(size=150)
    expected = shared_leaves(forest().fit(X, y, weights), X, X)
    plain = ProximityTransformer(forest(), output="kernel")
    assert_allclose(plain.fit_transform(X, y, sample_weight=weights), expected)
    nested = ProximityTransformer(make_pipeline(forest()), output="kernel")
    found = nested.fit_transform(X, y, randomforestclassifier__sample_weight=weights)
    assert_allclose(found, expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(plain.set_fit_request(sample_weight=True))
        assert_allclose(routed.fit_transform(X, y, sample_weight=weights), expected)


def test_a_frozen_model_survives_cloning_and_is_not_refitted():
    model = forest().fit(X, y)
    expected = shared_leaves(model, X[::3], X[::3])
    transformer = ProximityTransformer(FrozenEstimator(model), output="kernel", random_state=5)
    assert_allclose(clone(transformer).fit_transform(X[::3]), expected)
    assert model.random_state == 0


def test_a_frozen_model_need_not_be_an_estimator():
    lightgbm = pytest.importorskip("lightgbm")
    options = {"verbose": -1, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(X_smooth, y_smooth), 5)
    pipeline = make_pipeline(ProximityTransformer(FrozenEstimator(booster), output="kernel"))
    restored = pickle.loads(pickle.dumps(clone(pipeline).fit(X_smooth)))
    assert_allclose(restored.transform(X_smooth), proximum.as_proximity(booster, X_smooth))


MIXED = X.mask(np.random.default_rng(0).random(X.shape) < 0.1).assign(
    colour=pd.Categorical(np.array(["red", "green", "blue"])[y])
)
ENCODER = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (HistGradientBoostingClassifier(max_iter=3), MIXED),
        (make_pipeline(ENCODER, forest()), MIXED),
        (forest(), MIXED.drop(columns="colour").to_numpy()),
        (forest(), sparse.csc_array(X)),
    ],
    ids=["categorical", "pipeline", "nan", "sparse"],
)
def test_tables_reach_the_ensemble_as_they_are(model, table):
    expected = proximum.as_proximity(clone(model).fit(table, y), table)
    transformer = ProximityTransformer(model, output="kernel")
    assert_allclose(transformer.fit_transform(table, y), expected)
    assert_allclose(pickle.loads(pickle.dumps(transformer)).transform(table), expected)


def test_tags_are_those_of_the_ensemble():
    assert get_tags(ProximityTransformer()).input_tags.allow_nan
    assert not get_tags(ProximityTransformer(GradientBoostingRegressor())).input_tags.allow_nan


@pytest.mark.parametrize("output", OUTPUTS)
def test_copies_transform_alike_and_every_column_has_a_name(output):
    transformer = ProximityTransformer(forest(), output=output).fit(X[::2], y[::2])
    expected = dense(transformer.transform(X))
    for other in pickle.loads(pickle.dumps(transformer)), copy.deepcopy(transformer):
        assert_array_equal(dense(other.transform(X)), expected)
    assert len(set(transformer.get_feature_names_out())) == expected.shape[1]


def test_a_refitted_frozen_model_changes_no_copy_and_is_refused_in_a_pickle():
    model = forest().fit(X, y)
    transformer = ProximityTransformer(FrozenEstimator(model)).fit(X)
    expected = dense(transformer.transform(X))
    model.fit(X, y[::-1] == 1)
    assert_array_equal(dense(copy.deepcopy(transformer).transform(X)), expected)
    with pytest.raises(ValueError, match="was refitted"):
        pickle.loads(pickle.dumps(transformer))


def test_set_output_labels_the_kernel():
    transformer = ProximityTransformer(forest(), output="kernel").set_output(transform="pandas")
    frame = transformer.fit(X[::2], y[::2]).transform(X[1::2])
    assert frame.index.equals(X[1::2].index)
    assert frame.columns.tolist() == [f"proximitytransformer{j}" for j in range(75)]


@pytest.mark.parametrize("output", ["leaves", "kernel"])
def test_an_output_over_the_budget_is_refused(output):
    transformer = ProximityTransformer(forest(), output=output).fit(X, y)
    with proximum.config(memory=50_000):
        assert transformer.transform(X[:10]).shape[0] == 10
        with pytest.raises(MemoryError, match="over the memory budget"):
            transformer.transform(X)


@pytest.mark.parametrize("option", [{"output": "distance"}, {"n_neighbors": 0}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` must be"):
        ProximityTransformer(**option).fit(X, y)


def test_columns_in_another_order_are_refused():
    with pytest.raises(ValueError, match="same order"):
        ProximityTransformer(forest()).fit(X, y).transform(X[X.columns[::-1]])


def test_svc_cross_validates_alike_on_the_kernel_and_on_the_leaves():
    scores = [
        cross_val_score(make_pipeline(ProximityTransformer(forest(), output=output), svc), X, y)
        for output, svc in [("kernel", SVC(kernel="precomputed")), ("leaves", SVC(kernel="linear"))]
    ]
    assert_allclose(*scores)
    assert scores[0].mean() > 0.9


def test_grid_search_tunes_the_ensemble_through_the_graph():
    graph = ProximityTransformer(forest(), output="graph")
    pipeline = make_pipeline(graph, KNeighborsClassifier(metric="precomputed"))
    name = "proximitytransformer__estimator__min_samples_leaf"
    search = GridSearchCV(pipeline, {name: [100, 1]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {name: 1}
    assert search.best_score_ > 0.9


def test_kernel_pca_finds_the_embedding():
    kernel = ProximityTransformer(forest(), output="kernel")
    pipeline = make_pipeline(kernel, KernelPCA(2, kernel="precomputed")).fit(X[::2], y[::2])
    expected = proximum.embedding(kernel.proximity_).transform(X[1::2])
    assert_allclose(abs(pipeline.transform(X[1::2])), np.sqrt(2) * abs(expected), atol=1e-8)


def test_dbscan_finds_the_species():
    graph = ProximityTransformer(forest(), output="graph", n_neighbors=60)
    found = make_pipeline(graph, DBSCAN(0.5, metric="precomputed")).fit_predict(X, y)
    assert adjusted_rand_score(y, found) > 0.75


@pytest.mark.parametrize(
    "mapper",
    [
        TSNE(metric="precomputed", init="random", perplexity=5, max_iter=400, random_state=0),
        Isomap(n_neighbors=16, metric="precomputed"),
    ],
    ids=["tsne", "isomap"],
)
def test_maps_keep_the_neighbours(mapper):
    model = RandomForestRegressor(20, min_samples_leaf=5, random_state=0)
    graph = ProximityTransformer(model, output="graph", n_neighbors=16)
    points = make_pipeline(graph, mapper).fit_transform(X_smooth, y_smooth)
    distances = proximum.as_dissimilarity(graph.proximity_)
    assert trustworthiness(distances, points, metric="precomputed") > 0.8


def test_a_model_whose_leaf_values_changed_is_refused_in_a_pickle():
    model = GradientBoostingRegressor(n_estimators=3).fit(X_smooth, y_smooth)
    transformer = ProximityTransformer(FrozenEstimator(model)).fit(X_smooth)
    model.set_params(learning_rate=0.5)  # which scales every leaf in its predictions
    with pytest.raises(ValueError, match="was refitted"):
        pickle.loads(pickle.dumps(transformer))

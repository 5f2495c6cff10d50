import numpy as np
import pytest
from explained_models import loan_forest, loans
from form_cases import COMPLETE, case
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

import proximum
from proximum import as_proximity, embedding


@pytest.fixture(scope="module")
def mapped():
    prox = as_proximity(loan_forest(n_trees=40), loans()[0])
    return prox, embedding(prox, method="tsne", rng=0, n_jobs=1)


def test_it_keeps_more_neighbours_than_classical_scaling(mapped):
    prox, points = mapped
    D = proximum.as_dissimilarity(prox)
    ours, classical = (
        trustworthiness(D, np.asarray(one), metric="precomputed")
        for one in (points, embedding(prox))
    )
    assert ours > classical + 0.2
    assert (points.eigenvalues, points.explained) == (None, None)
    assert points.to_frame().index.equals(prox.index)
    assert "Neighbour map of 200 rows" in repr(points)


def test_its_neighbours_are_those_of_the_full_and_the_coarse_trees(mapped):
    prox, points = mapped
    mean = (prox.to_numpy() + proximum.coarsen(prox).to_numpy()) / 2
    assert_allclose(points._layout.similarity.to_numpy(), mean)


def test_a_seed_repeats_it_on_any_threads(mapped):
    prox, points = mapped
    assert_array_equal(
        embedding(prox, method="tsne", rng=0, n_jobs=2).coordinates, points.coordinates
    )


def test_new_rows_land_among_their_neighbours(mapped):
    prox, points = mapped
    assert_allclose(points.transform(loans()[0][:30]), points.coordinates[:30])
    new = loans(50, 1)[0]
    distances = cdist(points.transform(new), points.coordinates)
    to_nearest = distances[np.arange(50), prox.cross(new).toarray().argmax(axis=1)]
    assert np.median(to_nearest) < 0.1 * distances.mean()


@pytest.mark.parametrize("name", COMPLETE)
def test_every_form_has_one(name):
    points = embedding(case(name)[0], method="tsne", rng=0, n_jobs=1).coordinates
    assert np.isfinite(points).all()
    assert len(np.unique(points, axis=0)) == 30


@pytest.mark.parametrize(("n", "k"), [(2, 1), (3, 2), (5, 3)])
def test_very_few_rows(n, k):
    points = embedding(case("inbag")[0].subset(slice(n)), k=k, method="tsne", rng=0, n_jobs=1)
    assert np.isfinite(points.coordinates).all()
    assert points.coordinates.shape == (n, k)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="at most 3 dimensions"):
        embedding(case("inbag")[0], k=4, method="tsne")
    with pytest.raises(ValueError, match="`method` must be one of"):
        embedding(case("inbag")[0], method="umap")

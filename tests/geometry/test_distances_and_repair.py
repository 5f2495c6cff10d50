"""`as_dissimilarity`, `double_centre`, `is_euclidean` and `make_psd`."""

import naive
import numpy as np
import pytest
from form_cases import COMPLETE, LABELS, case, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import is_valid_dm, pdist
from skbio import DistanceMatrix

import proximum


@pytest.mark.parametrize("name", COMPLETE)
def test_distances_of_every_form(name):
    prox, squared = case(name)[0], squared_distances(name)
    for transform in ("sqrt", "linear"):
        D = proximum.as_dissimilarity(prox, transform=transform)
        assert is_valid_dm(D)
        assert DistanceMatrix(D).shape == prox.shape
        is_root = transform == "sqrt" or name == "distance"
        assert_allclose(D**2 if is_root else D, squared, 0, 1e-12)
    G = -naive.centred(squared) / 2
    is_euclidean = np.linalg.eigvalsh(G)[0] > -1e-10
    for given in (prox, proximum.as_dissimilarity(prox)):
        assert_allclose(proximum.double_centre(given), G, 0, 1e-12)
        assert proximum.is_euclidean(given) == is_euclidean
    assert proximum.summary(prox).euclidean == is_euclidean


def test_a_distance_comes_back_as_given():
    prox, D = case("distance")
    assert_array_equal(proximum.as_dissimilarity(prox), D)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_being_euclidean_does_not_depend_on_the_unit(scale):
    points = np.random.default_rng(0).normal(size=(40, 2)) * scale
    assert proximum.is_euclidean(pdist(points))
    assert not proximum.is_euclidean(pdist(points, "cityblock"))


def test_points_that_coincide_are_euclidean():
    assert proximum.is_euclidean(np.zeros((1, 1)))
    assert proximum.is_euclidean(np.zeros((3, 3)))


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_a_negative_squared_distance_is_refused(wrap):
    P = np.eye(300)
    P[280, 290] = P[290, 280] = 1.5
    with pytest.raises(ValueError, match=r"positions 280 and 290.*make_psd"):
        proximum.as_dissimilarity(wrap(P))
    assert proximum.summary(wrap(P)).euclidean is False


@pytest.mark.parametrize("rescale", [False, True])
@pytest.mark.parametrize("method", ["clip", "flip", "shift"])
@pytest.mark.parametrize("name", ["oob", "symmetrized", "sparse"])
def test_repairs(name, method, rescale):
    prox, P = case(name)
    values, vectors = np.linalg.eigh(P)
    repaired = {"clip": values.clip(0), "flip": abs(values), "shift": values - values[0]}[method]
    expected = vectors * repaired @ vectors.T
    if rescale:
        expected /= np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    fixed = proximum.make_psd(prox, method=method, rescale=rescale)
    found = fixed.to_numpy()
    assert_allclose(found, expected, 0, 1e-12)
    assert_array_equal(found, found.T)
    assert fixed.repair.method == method
    assert fixed.repair.min_eigenvalue == pytest.approx(values[0])
    assert fixed.index.equals(LABELS)
    if rescale:
        assert_array_equal(found.diagonal(), 1)
    elif method == "shift":
        assert_array_equal(naive.pairs(found), naive.pairs(prox.to_numpy()))


@pytest.mark.parametrize("name", ["inbag", "kerf", "dense", "nystrom", "sparse lossless"])
def test_a_kernel_comes_back_unchanged(name):
    prox = case(name)[0]
    same = proximum.make_psd(prox, rescale=True)
    assert same.repair is None
    assert_array_equal(same.to_numpy(), prox.to_numpy())


@pytest.mark.parametrize("call", ["as_dissimilarity", "double_centre", "is_euclidean", "make_psd"])
@pytest.mark.parametrize(
    ("name", "message"), [("gap", "symmetrize"), ("dense undefined", r"\d+ undefined pairs")]
)
def test_refusals(call, name, message):
    with pytest.raises(ValueError, match=message):
        getattr(proximum, call)(case(name)[0])

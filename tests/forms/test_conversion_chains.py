"""Random chains of conversions give what the same steps give on dense matrices."""

from typing import NamedTuple

import numpy as np
import pytest
from form_cases import after, case, symmetrized, thresholded
from numpy.testing import assert_allclose

import proximum


class Twin(NamedTuple):
    entries: np.ndarray
    exact: np.ndarray  # the entries that distances use: with the diagonal from before `nystrom`


def is_kernel(P):
    return np.linalg.eigvalsh(P)[0] > -1e-9


def subset(prox, twin, rng, path):
    rows = rng.choice(len(prox), len(prox) - 2, replace=rng.random() < 0.5)
    return prox.subset(rows), Twin(*(P[np.ix_(rows, rows)] for P in twin))


def sparsify(prox, twin, rng, path):
    threshold = rng.choice([0, rng.uniform(0, 0.4)])
    kept = thresholded(twin.exact, threshold)
    return proximum.sparsify(prox, threshold=threshold), Twin(kept, kept)


def nystrom(prox, twin, rng, path):
    rows = rng.choice(len(prox), 6, replace=False)
    try:
        found = proximum.nystrom(prox, landmarks=rows)
    except ValueError:
        properties = prox._form.properties
        assert properties.is_thinned or properties.is_indefinite or not is_kernel(twin.entries)
        return prox, twin
    columns = twin.entries[:, rows]
    entries = columns @ np.linalg.pinv(columns[rows], 1e-8) @ columns.T
    assert entries.max() <= 1.01 * twin.exact.max()
    exact = entries.copy()
    np.fill_diagonal(exact, twin.exact.diagonal())
    return found, Twin(entries, exact)


def make_psd(prox, twin, rng, path):
    if is_kernel(twin.entries):
        return proximum.make_psd(prox), twin
    values, vectors = np.linalg.eigh(twin.entries)
    repaired = vectors * values.clip(0) @ vectors.T
    return proximum.make_psd(prox), Twin(repaired, repaired)


def travel(prox, twin, rng, path):
    return after(rng.choice(["pickled", "loaded", "mapped"]), prox, path), twin


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("name", ["inbag", "inbag weighted", "kerf", "oob", "symmetrized", "dense"])
def test_a_chain_matches_its_dense_twin(name, seed, tmp_path):
    rng = np.random.default_rng(seed)
    prox, P = case(name)
    twin = Twin(P, P)
    for k, step in enumerate(rng.choice([subset, sparsify, nystrom, make_psd, travel], 5)):
        prox, twin = step(prox, twin, rng, tmp_path / str(k))
        V = rng.normal(size=(len(prox), 2))
        assert_allclose(prox.to_numpy(), twin.entries, 0, 1e-9)
        assert_allclose(prox.to_sparse().toarray(), twin.entries, 0, 1e-9)
        assert_allclose(prox @ V, twin.entries @ V, 0, 1e-9)
        assert_allclose(prox._form.with_source_diagonal().times(V), twin.exact @ V, 0, 1e-9)

        exact = twin.exact
        if name == "kerf":
            exact = exact / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
        squares = np.add.outer(exact.diagonal(), exact.diagonal()) / 2 - exact
        assert_allclose(proximum.as_dissimilarity(prox) ** 2, squares.clip(0), 0, 1e-9)


def test_nystrom_refuses_a_thinned_matrix_however_it_comes():
    thinned = proximum.sparsify(case("inbag")[0], threshold=0.3)
    with pytest.raises(ValueError, match=r"before sparsify\(\)"):
        proximum.nystrom(thinned, landmarks=3, rng=0)
    chain = [[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]  # its two ends alone look like a kernel
    with pytest.raises(ValueError, match="needs a kernel"):
        proximum.nystrom(chain, landmarks=[0, 2])


def test_a_repeated_row_of_a_symmetrized_proximity_keeps_the_zeros():
    leaves = np.arange(40)[:, None] // 4 + np.zeros(30, int)
    bags = np.random.default_rng(0).poisson(1, leaves.shape)
    gap, rows = proximum.from_leaves(leaves, inbag=bags, kind="gap"), [0, 0, *range(1, 20)]
    pairs = symmetrized(gap.to_numpy())[np.ix_(rows, rows)][np.triu_indices(21, 1)]
    found = proximum.summary(proximum.symmetrize(gap).subset(rows))
    assert found.n_stored is None
    assert found.zero_fraction == np.mean(pairs == 0) > 0.5
    assert_allclose(found.quantiles, np.quantile(pairs, [0, 0.25, 0.5, 0.75, 1]))

"""Every value that R and vegan gave."""

import numpy as np
import pytest
from naive import pairs
from numpy.testing import assert_allclose
from reference_cases import NAMES, case
from scipy.spatial.distance import pdist

import proximum

FORMS = {
    "leaves": lambda prox: prox,
    "dense": lambda prox: proximum.from_matrix(prox.to_numpy()),
    "sparse": lambda prox: proximum.sparsify(prox, threshold=0),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(params=NAMES)
def r(request):
    return case(request.param)


def same(found, expected):
    assert_allclose(found, np.array(expected, float), rtol=1e-9, atol=1e-12)


def test_inbag(r):
    values, summary = pairs(r.a.to_numpy()), proximum.summary(r.a)
    assert (len(r.a), r.a.n_trees) == (r.expected["n"], r.expected["n_trees"])
    same(values.sum(), r.expected["inbag"]["pair_sum"])
    same(summary.zero_fraction * len(values), r.expected["inbag"]["zero_pairs"])
    same(summary.quantiles, r.expected["inbag"]["quantiles"])


@pytest.mark.parametrize("name", ["iris", "iris_three_trees", "births"])
def test_out_of_bag(name):
    r = case(name)
    oob, expected = proximum.as_proximity(r.model, r.data, kind="oob"), r.expected["oob"]
    assert proximum.summary(oob).n_undefined == expected["undefined_pairs"]
    same(np.nansum(pairs(oob.to_numpy())), expected["pair_sum"])
    for form in FORMS.values():
        same(proximum.mantel_test(form(oob), r.a).statistic, expected["mantel_with_inbag"])


@pytest.mark.parametrize("name", ["iris", "births"])
def test_repair_and_embedding_out_of_bag(name):
    r = case(name)
    oob, expected = proximum.as_proximity(r.model, r.data, kind="oob"), r.expected["oob"]
    same(proximum.embedding(oob).eigenvalues, expected["embedding_eigenvalues"])
    for method, distance in expected["repair_frobenius"].items():
        repaired = proximum.make_psd(oob, method=method)
        same(repaired.repair.min_eigenvalue, expected["min_eigenvalue"])
        same(np.linalg.norm(repaired.to_numpy() - oob.to_numpy()), distance)


@every_form
def test_embedding(r, form):
    found, expected = proximum.embedding(form(r.a)), r.expected["embedding"]
    same(found.eigenvalues, expected["eigenvalues"])
    same(found.eigenvalues / found.explained, [expected["trace"]] * 2)
    same(abs(found.coordinates[0]), expected["abs_first_row"])


def test_sparse(r):
    found, expected = proximum.summary(proximum.sparsify(r.a)), r.expected["sparse_005"]
    assert (found.n_stored, found.n_pairs) == (expected["entries"], expected["pairs"])


def test_nystrom(r):
    low_rank = proximum.nystrom(r.a, landmarks=np.arange(0, len(r.a), 10))
    found, expected = proximum.summary(low_rank), r.expected["nystrom_every_tenth_row"]
    same(found.diagonal_error, expected["diagonal_error"])
    same(found.mean, expected["pair_mean"])
    same(proximum.cka(low_rank, r.a, debiased=False), expected["cka_with_a"])


@pytest.mark.parametrize("name", ["iris", "gaussian", "births"])
def test_block_cv(name):
    r = case(name)
    path = proximum.n_trees_required(r.a, eps=0.001, method="blocks").path.set_index("trees")
    same(path.loc[r.expected["block_cv"]["trees"], "cv"], r.expected["block_cv"]["cv"])


def test_trees_required():
    prox = case("gaussian").a
    for eps, truth in [(0.2, 220), (0.15, 392), (0.01, 88_200)]:
        assert proximum.n_trees_required(prox, eps=eps) == pytest.approx(truth, rel=0.1)
    for eps, answer, extrapolated in [(0.2, 200, False), (0.01, 20_129, True)]:
        found = proximum.n_trees_required(prox, eps=eps, method="blocks")
        assert (found, found.extrapolated) == (answer, extrapolated)


@every_form
def test_mantel(r, form):
    expected, a = r.expected["mantel"], form(r.a)
    for method in ("pearson", "spearman"):
        same(proximum.mantel_test(a, r.b, method=method, n_perm=0).statistic, expected[method])
    given = proximum.from_dissimilarity(pdist(r.data[[expected["given"]]]))
    same(proximum.mantel_test(a, r.b, given=given, n_perm=0).statistic, expected["partial"])


@every_form
def test_alignment_and_protest(r, form):
    expected, a = r.expected["alignment"], form(r.a)
    same(proximum.cka(a, r.b, debiased=False), expected["cka"])
    same(proximum.cka(a, r.b), expected["cka_debiased"])
    same(
        proximum.cka(a.to_numpy() ** 2, r.b.to_numpy() ** 2, debiased=False),
        expected["cka_of_squared_entries"],
    )
    same(proximum.rv_coefficient(a, r.b, debiased=False), expected["rv"])
    same(proximum.protest(a, r.b, n_perm=9).statistic, r.expected["protest"])


@every_form
@pytest.mark.parametrize("by", ["terms", "margin"])
def test_permanova(r, form, by):
    formula, expected = r.expected["permanova"]["formula"], r.expected["permanova"][by]
    table = proximum.permanova(form(r.a), formula, r.data, by=by, n_perm=9).table
    assert list(table.index) == expected["term"]
    for column in ("df", "sum_sq", "r2", "f"):
        same(table[column], expected[column])

"""The same jobs, done the way that other libraries document."""

import forestgeom
import numpy as np
from measure import measure
from skbio import DistanceMatrix
from skbio.stats import distance
from sklearn.decomposition import PCA

SCHEMES = {"inbag": "uniform", "oob": "oob", "kerf": "kerf", "gap": "gap"}


def geometry(model, X, y, kind="inbag"):
    return forestgeom.Proximity(model, weight_scheme=SCHEMES[kind]).fit(X, y)


def eigenvalues(leaf_map):
    """Those of the Gower matrix, by PCA on the leaves."""
    pca = PCA(2, svd_solver="arpack", random_state=0)
    pca.fit_transform(leaf_map)
    return pca.singular_values_**2 / 2


def cka(A, B):
    """From two sparse matrices, without making them dense."""
    n = A.shape[0]
    a, b = (P.sum(axis=1, dtype=float).ravel() for P in (A, B))
    a, b = np.asarray(a).ravel(), np.asarray(b).ravel()

    def centred(entries, u, v):
        return entries.sum(dtype=float) - 2 / n * u @ v + u.sum() * v.sum() / n**2

    own = centred(A.data**2, a, a) * centred(B.data**2, b, b)
    return centred(A.multiply(B).data, a, b) / np.sqrt(own)


def nearest(P, k=10):
    """The k largest entries of each row of a sparse matrix, but for the row itself."""
    best = np.zeros((P.shape[0], k))
    for i, (start, stop) in enumerate(zip(P.indptr, P.indptr[1:], strict=False)):
        values = P.data[start:stop][P.indices[start:stop] != i]
        top = values[np.argpartition(values, -k)[-k:]] if len(values) > k else values
        best[i, : len(top)] = np.sort(top)[::-1]
    return best.ravel()


def quantiles(P):
    return np.quantile(P.toarray()[np.tri(P.shape[0], k=-1, dtype=bool)], np.linspace(0, 1, 5))


def distance_matrix(D):
    return DistanceMatrix(D, validate=False)


def mantel(a, b, n_perm, method="pearson"):
    def test(count, engine):
        return distance.mantel(a, b, method, count, "greater", seed=0, engine=engine)[0]

    return _on_the_faster_engine(test, n_perm, (method, a.shape, n_perm))


def permanova(D, groups, n_perm):
    def test(count, engine):
        result = distance.permanova(D, groups, permutations=count, seed=0, engine=engine)
        return result["test statistic"]

    return _on_the_faster_engine(test, n_perm, (groups.max(), D.shape, n_perm))


_measured = {}


def _on_the_faster_engine(test, n_perm, job):
    """Measure a scikit-bio test. Its time ignores the values, so each job is timed once a run."""
    if job in _measured:
        return _measured[job]._replace(answer=test(0, "numba"))

    def estimate(engine):
        test(1, engine)  # compiles
        few, more = (measure(lambda: test(count, engine), 0).seconds for count in (1, 17))
        return more + max(more - few, 0) * n_perm / 16

    # A short trial is noisy, so it rules an engine out only by a wide margin.
    estimates = {engine: estimate(engine) for engine in ("cython", "numba")}
    rivals = [engine for engine in estimates if estimates[engine] <= 4 * min(estimates.values())]
    runs = [measure(lambda: test(n_perm, engine)) for engine in rivals]
    _measured[job] = min(runs, key=lambda found: found.seconds)
    return _measured[job]

"""One small proximity of every form and kind, each beside its matrix from the plain definitions."""

import pickle
from functools import cache

import naive
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import proximum

N = 30
LABELS = pd.Index([f"row {i}" for i in range(N)], name="id")
LEAVES, BAGS = naive.random_forest(0, N, n_trees=80)
WEIGHTS = np.random.default_rng(1).uniform(size=80) * (np.arange(80) != 3)
LANDMARKS = np.arange(0, N, 3)

# Four rows over three trees, small enough to work out by hand.
FOUR_LEAVES = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]])
FOUR_BAGS = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0], [1, 1, 0]])


def symmetrized(P):
    total = P + P.T
    np.fill_diagonal(total, 0)
    total /= np.nanmax(total) or 1
    np.fill_diagonal(total, 1)
    return total


def thresholded(P, threshold):
    return np.where((threshold >= P) & ~np.eye(len(P), dtype=bool), 0, P)


def _forest(kind, weights=None, n_trees=80):
    leaves, bags = LEAVES[:, :n_trees], BAGS[:, :n_trees]
    prox = proximum.from_leaves(leaves, inbag=bags, kind=kind, tree_weights=weights, index=LABELS)
    return prox, naive.proximity(leaves, kind, bags, weights)


def _symmetrized(prox, P):
    return proximum.symmetrize(prox), symmetrized(P)


def _sparsified(threshold, prox, P):
    return proximum.sparsify(prox, threshold=threshold), thresholded(P, threshold)


def _nystrom(prox, P):
    columns = P[:, LANDMARKS]
    approximation = columns @ np.linalg.pinv(columns[LANDMARKS]) @ columns.T
    return proximum.nystrom(prox, landmarks=LANDMARKS), approximation


def _repaired(prox, P):
    values, vectors = np.linalg.eigh(P)
    return proximum.make_psd(prox), vectors * values.clip(0) @ vectors.T


def _held(wrap, _, P):
    return proximum.from_matrix(wrap(P), index=LABELS), P


def _distance():
    condensed = pdist(LEAVES, "cityblock") / 100
    return proximum.from_dissimilarity(condensed, index=LABELS), squareform(condensed)


_BUILDERS = {
    "inbag": lambda: _forest("inbag"),
    "oob": lambda: _forest("oob"),
    "gap": lambda: _forest("gap"),
    "kerf": lambda: _forest("kerf"),
    "inbag weighted": lambda: _forest("inbag", WEIGHTS),
    "oob weighted": lambda: _forest("oob", WEIGHTS),
    "gap weighted": lambda: _forest("gap", WEIGHTS),
    "kerf weighted": lambda: _forest("kerf", WEIGHTS),
    "symmetrized": lambda: _symmetrized(*case("gap")),
    "symmetrized weighted": lambda: _symmetrized(*case("gap weighted")),
    "symmetrized sparse": lambda: _symmetrized(*case("gap sparse")),
    "dense": lambda: _held(np.array, *case("kerf")),
    "scipy": lambda: _held(sparse.coo_matrix, *case("sparse")),
    "distance": _distance,
    "sparse": lambda: _sparsified(0.25, *case("inbag")),
    "sparse lossless": lambda: _sparsified(0, *case("inbag")),
    "gap sparse": lambda: _sparsified(0.0301, *case("gap")),
    "nystrom": lambda: _nystrom(*case("inbag")),
    "nystrom kerf": lambda: _nystrom(*case("kerf")),
    "repaired": lambda: _repaired(*case("oob")),
    "oob undefined": lambda: _forest("oob", n_trees=4),
    "gap undefined": lambda: _forest("gap", n_trees=4),
    "symmetrized undefined": lambda: _symmetrized(*case("gap undefined")),
    "sparse undefined": lambda: _sparsified(0.5, *case("oob undefined")),
    "dense undefined": lambda: _held(np.array, *case("oob undefined")),
}
ALL = list(_BUILDERS)
SYMMETRIC = [name for name in ALL if not name.startswith("gap")]
COMPLETE = [name for name in SYMMETRIC if not name.endswith("undefined")]


@cache
def case(name):
    """The proximity, and its matrix."""
    return _BUILDERS[name]()


def squared_distances(name):
    """Under the "sqrt" transform."""
    P = case(name)[1].copy()
    if name == "distance":
        return P**2
    if name.startswith("nystrom"):
        np.fill_diagonal(P, case("kerf" if "kerf" in name else "inbag")[1].diagonal())
    if "kerf" in name:
        P /= np.sqrt(np.outer(P.diagonal(), P.diagonal()))
    return (np.add.outer(P.diagonal(), P.diagonal()) / 2 - P).clip(0)


def after(journey, prox, path):
    """The proximity as it is when "built", "pickled", "loaded" or "mapped"."""
    if journey in ("built", "pickled"):
        return prox if journey == "built" else pickle.loads(pickle.dumps(prox))
    proximum.save(prox, path)
    with proximum.config(memory=1 if journey == "mapped" else None):
        return proximum.load(path)


@cache
def fitted(n=120, n_trees=60, seed=0):
    """A forest, its labelled training rows, their classes, and some new rows."""
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n + 9, 4)), [f"r{i}" for i in range(n + 9)], list("abcd"))
    X = rows[:n]
    y = (X.a + X.b + rng.normal(size=n) > 0).astype(int)
    return RandomForestClassifier(n_trees, random_state=seed).fit(X, y), X, y, rows[n:]

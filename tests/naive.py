"""The definitions, written as plainly as possible. Leaves and bags are n × trees here."""

import numpy as np


def proximity(leaves, kind="inbag", bags=None, tree_weights=None):
    n, n_trees = leaves.shape
    weights = np.ones(n_trees) if tree_weights is None else np.asarray(tree_weights, float)
    total, trials = np.zeros((n, n)), np.zeros((n, n))
    for t, weight in enumerate(weights):
        same = leaves[:, t, None] == leaves[:, t]
        counts = np.ones((n, n), bool)
        if kind == "kerf":
            same = same / same.sum(axis=1)
        elif kind == "oob":
            counts = np.outer(bags[:, t] == 0, bags[:, t] == 0)
        elif kind == "gap":
            drawn = same * bags[:, t]
            same = drawn / np.maximum(drawn.sum(axis=1, keepdims=True), 1e-300)
            counts = counts & (bags[:, t, None] == 0)
        total += weight * same * counts
        trials += weight * counts
    with np.errstate(invalid="ignore"):
        P = total / trials
    if kind == "oob":
        np.fill_diagonal(P, 1)
    return P


def pairs(P):
    return P[np.triu_indices(len(P), 1)]


def centred(P):
    J = np.eye(len(P)) - 1 / len(P)
    return J @ P @ J


def random_forest(seed, n=30, n_trees=12, n_leaves=4):
    """Leaves and bootstrap counts of trees that cut three noisy features into equal parts."""
    X = np.random.default_rng(n).normal(size=(n, 3))
    rng = np.random.default_rng(seed)
    scores = X[:, rng.integers(3, size=n_trees)] + 0.5 * rng.normal(size=(n, n_trees))
    leaves = scores.argsort(axis=0).argsort(axis=0) * n_leaves // n
    return leaves, rng.multinomial(n, np.ones(n) / n, size=n_trees).T

"""The model behind the kept files and pickles. It depends on no library's version."""

import numpy as np

import proximum

X = np.sin(np.arange(36.0) ** 2).reshape(12, 3)
Y = (X[:, 0] > 0).astype(int)
NEW = np.cos(np.arange(12.0) ** 2).reshape(4, 3)


class Signs(proximum.Ensemble):
    """Trees of one split each, which leave out the rows by a fixed rule."""

    N_TREES = 24
    independent = True
    n_leaves = np.full(N_TREES, 2)

    def __init__(self, shift=0.0):
        self.thresholds = np.linspace(-0.6, 0.6, self.N_TREES) + shift

    def leaves(self, X):
        columns = np.asarray(X).T[np.arange(self.N_TREES) % 3]
        return (columns > self.thresholds[:, None]).astype(np.uint8)

    def bags(self, leaves, *, check_rows):
        cells = np.arange(leaves.size).reshape(leaves.shape)
        return np.digitize(np.sin(cells**2), [0.5, 0.9]).astype(np.uint8)

    def fingerprint(self):
        return f"signs from {self.thresholds[0]:.2f}"

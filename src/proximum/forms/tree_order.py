"""Tell a booster's leaves from a forest's, by whether the order of the trees shows in them.

Given the data, a forest's trees are exchangeable: no order is special. A booster's trees change as
the fit improves, and take the classes in turn. The test compares the given order with 1,000
shuffled ones, so it misjudges about 1 forest in 500.
"""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.forms.form import lazy
from proximum.types import Codes, Floats, Ints

_FIRST_TREES, _LATER_TREES, _ROWS = 48, 252, 320  # the sample
_FEWEST_TREES = 6  # fewer have too few orders for any of them to stand out
_MOST_CLASSES = 24
_SHUFFLES_PER_ROUND, _ROUNDS = 25, 40
_BEYOND_DOUBT = 5.0  # a score that needs no shuffles


class TreeOrder(runtime.Resident):
    """True unless the trees visibly depend on their order. It finds out when first asked."""

    def __init__(self, codes: Codes) -> None:
        n_trees, n_rows = codes.shape
        self.trees = np.arange(n_trees)
        if n_trees > _FIRST_TREES + _LATER_TREES:
            later = np.linspace(_FIRST_TREES, n_trees - 1, _LATER_TREES).astype(np.int64)
            self.trees = np.concatenate([self.trees[:_FIRST_TREES], later])
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _ROWS), replace=False)
        self.codes = codes[np.ix_(self.trees, rows)]

    def __bool__(self) -> bool:
        return self._is_exchangeable

    @lazy
    def _is_exchangeable(self) -> bool:
        n_trees, n_rows = self.codes.shape
        if n_trees < _FEWEST_TREES or n_rows < 3:
            return True
        rng, given = np.random.default_rng(0), np.arange(n_trees)
        with runtime.serial_blas():
            evidence = _Evidence(self.codes, self.trees)
            observed = evidence.strongest(given[None])[0]
            if observed > _BEYOND_DOUBT:
                return False
            n_as_strong = 0
            for _ in range(_ROUNDS):
                shuffles = rng.permuted(np.tile(given, (_SHUFFLES_PER_ROUND, 1)), axis=1)
                n_as_strong += int((evidence.strongest(shuffles) >= observed - 1e-9).sum())
                if n_as_strong > 1:  # a forest nearly always leaves in the first round
                    return True
        return False


class _Evidence:
    """Scores any order of the trees, which came from these `positions`."""

    def __init__(self, codes: Codes, positions: Ints) -> None:
        n_trees = len(codes)
        # A small leaf says most: boosted trees close in on the rows that are still fitted badly.
        sizes = np.array([np.bincount(tree)[tree] for tree in codes])
        agreements = [_agreement_on_pairs(codes, 1 / sizes), _agreement_on_rows(1 / sizes)]

        # Single trees may drift: in the size of their leaves, or in how like the others they are.
        traits = [sizes.mean(axis=1), np.log(sizes).mean(axis=1), (1 / sizes).mean(axis=1)]
        traits += [agreement.sum(axis=1) for agreement in agreements]
        ranks = pd.DataFrame(np.round(traits, 9)).rank(axis=1).to_numpy()
        self.traits = np.array([_unit(own - own.mean()) for own in ranks])
        age = np.log(positions + 3)  # the first trees change fastest
        self.drift = _unit(age - age.mean()) * np.sqrt(n_trees - 1)

        # Two trees may agree more if they are close in age, or boost the same class.
        patterns = [-np.abs(np.subtract.outer(time, time)) for time in (age, positions)]
        lags = np.abs(np.subtract.outer(positions, positions)).clip(1)
        for n_classes in range(1, min(n_trees // 2, _MOST_CLASSES) + 1):
            patterns.append(np.where(lags % n_classes == 0, np.sqrt(n_classes / lags), 0))
        self.pairs = np.triu_indices(n_trees, 1)
        self.agreements = [_interaction(agreement) for agreement in agreements]
        # Each pair counts twice in a unit length. This scale gives shuffles a variance of 1.
        scale = 2 * np.sqrt(n_trees * (n_trees - 3) / 2)
        self.patterns = scale * np.array([_interaction(own)[self.pairs] for own in patterns])

    def strongest(self, orders: Ints) -> Floats:
        """Return, for each order, the largest normal score of any drift or pattern."""
        scores: Floats = np.abs(self.traits[:, orders] @ self.drift).max(axis=0)
        first, second = self.pairs
        cells = orders[:, first] * orders.shape[1] + orders[:, second]
        for agreement in self.agreements:
            by_pattern = agreement.take(cells) @ self.patterns.T
            scores = np.maximum(scores, _normal_score(by_pattern.max(axis=1)))
        return scores


def _agreement_on_pairs(codes: Codes, weights: Floats) -> Floats:
    """Return the correlation of each two trees in the weight of the leaf that two rows share."""
    n_trees, n_rows = codes.shape
    products, sums = np.zeros((n_trees, n_trees)), np.zeros(n_trees)
    single = weights.astype(np.float32)
    for step in range(1, n_rows):  # the pairs of rows that are this far apart
        shared = (codes[:, step:] == codes[:, :-step]) * single[:, step:]
        products += shared @ shared.T
        sums += shared.sum(axis=1)
    n_pairs = n_rows * (n_rows - 1) / 2
    return _correlation(products - np.outer(sums, sums) / n_pairs)


def _agreement_on_rows(weights: Floats) -> Floats:
    """Return the correlation of each two trees in the weight of each row's leaf."""
    centred = weights - weights.mean(axis=1, keepdims=True)
    return _correlation(centred @ centred.T)


def _correlation(covariance: Floats) -> Floats:
    """Return the correlations, with 0 on the diagonal and for a tree that is constant."""
    variance = covariance.diagonal()
    spread = np.sqrt(np.where(variance > 1e-5, variance, np.inf))
    correlation: Floats = covariance / np.outer(spread, spread)
    np.fill_diagonal(correlation, 0)
    return correlation


def _interaction(matrix: Floats) -> Floats:
    """Return a symmetric matrix less its diagonal and the effects of single trees, at length 1."""
    n = len(matrix)
    off_diagonal = ~np.eye(n, dtype=bool)
    sums = (matrix * off_diagonal).sum(axis=1)
    centred = matrix - np.add.outer(sums, sums) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    return _unit(centred * off_diagonal)


def _unit(values: Floats) -> Floats:
    """Return the values at length 1, or zeros if they are mere rounding."""
    length = np.linalg.norm(values)
    return values / length if length > 1e-9 else np.zeros_like(values)


def _normal_score(standardised: Floats) -> Floats:
    """Return about normal scores for sums of squares, taken as χ² with 4 degrees of freedom."""
    variance = 2 / (9 * 4)  # of the cube root, after Wilson and Hilferty
    cube_root = np.cbrt(1 + standardised * np.sqrt(2 / 4))
    scores: Floats = (cube_root - (1 - variance)) / np.sqrt(variance)
    return scores

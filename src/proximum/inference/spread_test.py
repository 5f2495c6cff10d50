"""Whether groups differ in their distances to their centres, allowing for their sizes.

A centre is fitted to its own rows, so a small group looks tight, and the error of the centre is in
each of its distances. Where rows are almost equally far apart, as in a deep forest, those two
effects outweigh all else. docs/methods.md has the argument.
"""

import math
from functools import partial

import numpy as np

from proximum import runtime
from proximum.core.proximity import Proximity
from proximum.geometry import gower
from proximum.inference.alignment import u_centred_square
from proximum.inference.permutations import Relabellings
from proximum.types import Array, Centre, Floats, Rows

FEWEST_ROWS = 3  # two rows are equally far from their centre, so they show no error
_SAMPLE_ROWS = 10_000
_ROUNDING = 1e-24  # of a sum of squares, as a share of that of the distances


class OneWay(runtime.Resident):
    """The analysis of variance of distances between groups, which `codes` numbers from 0."""

    def __init__(self, distances: Floats, codes: Rows, strata: list[Rows] | None = None) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self.df = len(self.sizes) - 1, len(codes) - len(self.sizes)
        self.rounding = _ROUNDING * float(distances @ distances)
        self.residuals = distances.copy()
        for rows in strata or [np.arange(len(codes))]:
            self.residuals[rows] -= distances[rows].mean()
        self.means = np.bincount(codes, self.residuals) / self.sizes
        self.within = float(np.square(self.residuals - self.means[codes]).sum())

    def f(self, pair_noise: float = 0) -> float:
        """Return F. Of a row's variance in a group of m, `pair_noise`/(m − 1) counts by half."""
        weights = self.sizes.astype(np.float64)
        if pair_noise and self.within > self.rounding:
            of_pairs = min(pair_noise * len(self.sizes), self.within)
            of_rows = (self.within - of_pairs) / self.df[1]
            variances = of_rows + of_pairs / len(self.sizes) / (2 * (self.sizes - 1))
            weights *= self.within / self.df[1] / variances
        between = weights @ np.square(self.means - np.average(self.means, weights=weights))
        return self._ratio(float(between), self.within)

    def null(self, relabellings: Relabellings) -> Floats:
        """Return F under each permutation of the residuals."""
        return relabellings.run(OneWay._batch, (self,))

    def _batch(self, permutations: Array) -> Floats:
        """Return F under some permutations."""
        total = self.residuals @ self.residuals
        sums = np.array([np.bincount(self.codes, self.residuals.take(to)) for to in permutations])
        explained = (sums * sums / self.sizes).sum(axis=1)
        return np.array([self._ratio(between, total - between) for between in explained])

    def _ratio(self, between: float, within: float) -> float:
        """Return F from its sums of squares, of which either may be only rounding."""
        if between <= self.rounding:
            return 0.0
        if within <= max(self.rounding, 1e-13 * between):
            return math.inf
        return float(between / self.df[0] / (within / self.df[1]))


def size_adjusted(distances: Floats, codes: Rows, centre: Centre) -> Floats:
    """Return distances whose mean and variance do not shrink with the size of their group."""
    sizes = np.bincount(codes)[codes]
    adjusted: Floats = distances * np.sqrt(sizes / (sizes - 1))
    if centre == "mean":  # it follows a far row, which a median does not
        means = np.bincount(codes, adjusted)[codes] / sizes
        adjusted += (adjusted - means) / (sizes - 2)
    return adjusted


def pair_noise(prox: Proximity, groups: list[Rows], distances: Floats) -> float:
    """Return the variance that the errors of the centre add to a distance, times the group's size.

    It is the variance of the inner product of two rows of a group, over the mean squared distance.
    """
    found = runtime.tracked(map(partial(_products, prox), groups), len(groups), "Comparing pairs")
    squares, count = np.sum(list(found), axis=0)
    return float(max(squares, 0) / (count * np.mean(distances**2))) if squares else 0.0


def _products(prox: Proximity, rows: Rows) -> tuple[float, int]:
    """Return the sum of squares of the inner products of some rows, and its degrees of freedom."""
    sample = prox.subset(rows)._sample(_SAMPLE_ROWS)
    form = gower.similarity(sample, "sqrt", "PERMDISP")
    return u_centred_square(form) / 4, len(sample) * (len(sample) - 3)

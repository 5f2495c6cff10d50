"""Whether groups differ in their distances to their centres, allowing for their sizes.

A centre is fitted to its own rows, so a small group looks tight, and the error of the centre is in
each of its distances. Where rows are almost equally far apart, as in a deep forest, those two
effects outweigh all else. docs/methods.md has the argument.
"""

import math
from collections import Counter
from functools import partial

import numpy as np

from proximum import runtime
from proximum.core.proximity import Proximity
from proximum.geometry import gower
from proximum.inference.alignment import u_centred_square
from proximum.inference.permutations import Relabellings
from proximum.inference.strata import block_codes, blocks_among
from proximum.types import Array, Centre, Floats, Rows

FEWEST_ROWS = 3  # two rows are equally far from their centre, so they show no error
_SAMPLE_ROWS = 10_000
_LARGEST_SHARE = 0.2  # of one axis in the variance, as far as it counts for a median's error
_MOST_EVEN = 2 / 3  # of the way from independent rows to rows that all have as many mates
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

    def f(self, relative_weights: Floats | float = 1.0) -> float:
        """Return F, with each group weighed by its size times its relative weight."""
        weights = self.sizes * relative_weights
        between = weights @ np.square(self.means - np.average(self.means, weights=weights))
        return self._ratio(float(between), self.within)

    def adjusted_f(self, noises: tuple[float, float], cell_sizes: Rows) -> float:
        """Return F where, for a row whose centre has m rows, the noise over m − 1 counts by half.

        The noise is as much of the variance within the groups as lies between the two `noises`.
        """
        if not noises[0] or self.within <= self.rounding:
            return self.f()
        n_centres = np.sum(1 / cell_sizes)
        noise = max(noises[0], min(noises[1], self.within / n_centres))
        of_rows = (self.within - n_centres * noise) / self.df[1]
        of_pairs = np.bincount(self.codes, noise / (cell_sizes - 1)) / self.sizes
        # Training rows fill the leaves more evenly than independent ones, so it may be below 0.
        least = -_MOST_EVEN * noise / np.maximum(len(self.codes), 2 * self.sizes)
        variances = np.maximum(of_rows, least) + of_pairs / 2
        return self.f(self.within / self.df[1] / variances)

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


def cells_of(groups: list[Rows], strata: list[Rows] | None) -> list[Rows]:
    """Return the sets of rows that get a centre: each group's rows in each stratum.

    One centre for all strata would lie nearest to the stratum that a group has most of. Where the
    strata are too small for centres of their own, none weighs so much, and the groups will do.
    """
    if not strata:
        return groups
    stratum = block_codes(strata)
    cells = [rows[part] for rows in groups for part in blocks_among(strata, rows)]
    cells = [rows for rows in cells if len(rows) >= FEWEST_ROWS]
    n_groups = Counter(stratum[rows[0]] for rows in cells)
    if max(n_groups.values(), default=0) < 2:
        return groups
    return cells if 2 * sum(map(len, cells)) >= sum(map(len, groups)) else groups


def size_adjusted(distances: Floats, sizes: Rows) -> Floats:
    """Return distances that do not shrink with the `sizes` of the sets that made their centres."""
    adjusted: Floats = distances * np.sqrt(sizes / (sizes - 1))
    return adjusted


def pair_noise(
    prox: Proximity, groups: list[Rows], distances: Floats, centre: Centre
) -> tuple[float, float]:
    """Return bounds on the variance that the centre's error adds to a distance, times the rows.

    For a mean it is the variance of the inner product of two rows of a group, over the mean squared
    distance. A median errs more along a long axis, unless some rows lie close to it.
    """
    found = runtime.tracked(map(partial(_products, prox), groups), len(groups), "Comparing pairs")
    squares, count = np.sum(list(found), axis=0)
    mean_square = float(np.mean(distances**2))
    if squares <= 0 or not mean_square:
        return 0.0, 0.0
    noise = float(squares / count / mean_square)
    if centre == "mean" or not distances.all():
        return noise, noise
    share = min(math.sqrt(noise / mean_square), _LARGEST_SHARE)
    return noise, noise / (mean_square * ((1 - share) * float(np.mean(1 / distances))) ** 2)


def _products(prox: Proximity, rows: Rows) -> tuple[float, int]:
    """Return the sum of squares of the inner products of some rows, and its degrees of freedom."""
    sample = prox.subset(rows)._sample(_SAMPLE_ROWS)
    form = gower.similarity(sample, "sqrt", "PERMDISP")
    return u_centred_square(form) / 4, len(sample) * (len(sample) - 3)

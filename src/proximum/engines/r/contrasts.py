"""The numbers by which R codes the levels of a factor in a model matrix."""

import numpy as np

from proximum.types import Floats

DEFAULT_CONTRASTS = {"contr.treatment", "contr.poly"}


def polynomial_suffixes(n_levels: int) -> list[str]:
    """Return what R appends to the name of an ordered factor for each of its columns."""
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, n_levels))][: n_levels - 1]


def polynomials(n_levels: int) -> Floats:
    """Return the orthonormal polynomials over the levels of an ordered factor, level by degree.

    Levels that lie alike about the middle differ only by rounding, and a forest splits between
    them all the same. So these are Householder's reflections with R's order of operations.
    """
    scores = np.arange(n_levels) - (n_levels - 1) / 2
    powers = np.vander(scores, increasing=True).astype(np.float64)
    normals, lengths = [], np.zeros(n_levels)
    for k in range(n_levels - 1):
        column = powers[k:, k]
        length = np.copysign(np.sqrt(_dot(column, column)), column[0] or 1)
        normal = column * (1 / length)
        normal[0] += 1
        _reflect(powers[k:, k + 1 :], normal)
        normals.append(normal)
        lengths[k] = -length
    lengths[-1] = powers[-1, -1]
    columns = np.diag(lengths)
    for k in reversed(range(n_levels - 1)):
        _reflect(columns[k:], normals[k])
    squares = (columns**2).sum(axis=0, dtype=np.longdouble).astype(np.float64)
    return np.asarray(columns / np.sqrt(squares))[:, 1:]


def _reflect(columns: Floats, normal: Floats) -> None:
    for column in columns.T:
        column += -_dot(normal, column) / normal[0] * normal


def _dot(first: Floats, second: Floats) -> float:
    """Return a dot product that is summed from left to right."""
    return float(np.cumsum(first * second)[-1])

"""The largest eigenvalues of a symmetric matrix that is known only by its products.

This is the block Lanczos method with thick restarts. ARPACK follows one vector at a time, which
misses the second copy of a repeated eigenvalue and needs more passes over the leaves.
Vectors are rows here.
"""

from collections.abc import Callable

import numpy as np

from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats

_TOLERANCE = 1e-11  # of a residual, against the largest eigenvalue
_NEGLIGIBLE = 1e-14  # a relative length that is only rounding
_MOST_PRODUCTS = 10_000


def basis_size(k: int) -> int:
    """Return how many vectors are held at once. The matrix needs at least k rows more."""
    return max(40, 6 * k)


def largest_eigenpairs(times: Callable[[Floats], Floats], n: int, k: int) -> tuple[Floats, Floats]:
    """Return the k largest eigenvalues in ascending order, and their vectors."""
    rng = np.random.default_rng(0)
    capacity = basis_size(k)
    basis, size = np.empty((capacity, n)), 0
    projected = np.zeros((capacity, capacity))  # the matrix within the basis: its lower triangle
    block = _orthonormal(rng.uniform(-1, 1, (k, n)), basis[:0], 0, rng)
    for _ in range(_MOST_PRODUCTS):
        basis[size : size + k] = block
        size += k
        held = basis[:size]
        block = times(block)
        overlaps = block @ held.T
        projected[size - k : size, :size] = overlaps
        block -= overlaps @ held

        # Each column of `mixes` combines the basis into an estimate of an eigenvector.
        values, mixes = np.linalg.eigh(projected[:size, :size], UPLO="L")
        scale = np.abs(values).max()
        residuals = mixes[-k:, -k:].T @ block
        if np.linalg.norm(residuals, axis=1).max() <= _TOLERANCE * scale:
            return values[-k:], mixes[:, -k:].T @ held

        block = _orthonormal(block, held, _NEGLIGIBLE * scale, rng)
        if size + k > capacity:  # restart from the better half of the estimates
            size //= 2
            basis[:size] = mixes[:, -size:].T @ held
            projected[:size, :size] = np.diag(values[-size:])
    raise ValueRefusal("The leading axes are too nearly tied to tell apart.", "Try another `k`.")


def _orthonormal(
    block: Floats, basis: Floats, negligible: float, rng: np.random.Generator
) -> Floats:
    """Return orthonormal rows beyond `basis` that span `block`.

    Random directions replace those of `block` whose length is at most `negligible`.
    """
    while True:
        _, rotation = np.linalg.eigh(block @ block.T)
        block = rotation.T @ block
        spent = _squared_lengths(block) <= negligible**2
        block[spent] = rng.uniform(-1, 1, (np.count_nonzero(spent), block.shape[1]))
        block /= np.sqrt(_squared_lengths(block))[:, None]
        block -= (block @ basis.T) @ basis
        gram = block @ block.T
        if np.linalg.eigvalsh(gram)[0] > 0.25:  # so little cancelled that rounding is harmless
            unit: Floats = np.linalg.inv(np.linalg.cholesky(gram)) @ block
            return unit
        negligible = _NEGLIGIBLE  # the rows now started from length 1


def _squared_lengths(rows: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->i", rows, rows)
    return lengths

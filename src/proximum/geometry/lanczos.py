"""The largest eigenvalues of a symmetric matrix that is known only by its products.

This is the block Lanczos method with thick restarts. ARPACK follows one vector at a time, which
misses the second copy of a repeated eigenvalue and needs more passes over the leaves.
Vectors are rows here.
"""

from collections.abc import Callable

import numpy as np

from proximum.types import Floats

_TOLERANCE = 1e-11  # of a residual, against the largest eigenvalue
_MOST_PRODUCTS = 10_000


def basis_size(k: int) -> int:
    """The vectors held at once. The matrix must have at least k rows more than this."""
    return max(40, 6 * k)


def largest_eigenpairs(times: Callable[[Floats], Floats], n: int, k: int) -> tuple[Floats, Floats]:
    """The k largest eigenvalues in ascending order, and their vectors."""
    rng = np.random.default_rng(0)
    basis, projected = np.empty((basis_size(k), n)), np.zeros((basis_size(k), basis_size(k)))
    block, m = _orthonormal(rng.uniform(-1, 1, (k, n)), basis[:0], 0, rng), 0
    for _ in range(_MOST_PRODUCTS):
        basis[m : m + k], m = block, m + k
        block = times(block)
        projected[m - k : m, :m] = overlaps = block @ basis[:m].T
        block -= overlaps @ basis[:m]
        values, mixes = np.linalg.eigh(projected[:m, :m], UPLO="L")
        scale, last = np.abs(values).max(), mixes[-k:, -k:]
        if np.linalg.norm(last.T @ block, axis=1).max() <= _TOLERANCE * scale:
            return values[-k:], mixes[:, -k:].T @ basis[:m]
        block = _orthonormal(block, basis[:m], 1e-14 * scale, rng)
        if m + k > len(basis):
            kept = m // 2
            basis[:kept] = mixes[:, -kept:].T @ basis[:m]
            projected[:kept, :kept], m = np.diag(values[-kept:]), kept
    raise ValueError("The leading axes are too nearly tied to tell apart. Try another `k`.")


def _orthonormal(
    block: Floats, basis: Floats, negligible: float, rng: np.random.Generator
) -> Floats:
    """Orthonormal rows beyond `basis` that span `block`, with random ones where it has run out."""
    while True:
        block = np.linalg.eigh(block @ block.T)[1].T @ block
        spent = np.einsum("ij,ij->i", block, block) <= negligible**2
        block[spent] = rng.uniform(-1, 1, (np.count_nonzero(spent), block.shape[1]))
        block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
        block -= (block @ basis.T) @ basis
        gram, negligible = block @ block.T, 1e-14
        if np.linalg.eigvalsh(gram)[0] > 0.25:  # so little cancelled that rounding is harmless
            unit: Floats = np.linalg.inv(np.linalg.cholesky(gram)) @ block
            return unit

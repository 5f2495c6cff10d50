"""From permuted rows to permuted residuals (Freedman and Lane 1983), without an n × n matrix.

Keeping the fit of a reduced model and permuting only its residuals turns a permuted column q* of
the design into q* − H(q* − q), where H projects on that model. With strata the model holds them
too, or its residuals would not be exchangeable within them. No permutation changes a stratum's
mean, so it is enough for H to project on the model's columns less those means.
"""

import numpy as np

from proximum.forms.form import Form
from proximum.geometry import gower
from proximum.inference.formula import basis
from proximum.types import Array, Floats, Rows


class FreedmanLane:
    """The corrections for each reduced model.

    Q is the design's basis, G the Gower matrix, and `reduced` has each model in Q's terms.
    """

    def __init__(
        self, form: Form, Q: Floats, GQ: Floats, reduced: list[Floats], strata: list[Rows] | None
    ) -> None:
        U, GU = Q, GQ  # the basis of what varies within the strata
        if strata:
            U = Q.copy()
            for rows in strata:
                U[rows] -= Q[rows].mean(axis=0)
            U = basis(U)
            GU = gower.times(form, U)
        self.U_and_GU = np.ascontiguousarray(np.c_[U, GU].T)
        self.UQ, self.UGQ, self.UGU = U.T @ Q, GU.T @ Q, U.T @ GU
        self.inverse = np.linalg.pinv(self.UQ)
        self.projections = [own @ own.T for own in (basis(self.UQ @ model) for model in reduced)]

    def fitted(self, k: int, own: Floats) -> Floats:
        """Return H times the columns Q @ own, for model k."""
        fit: Floats = self.U_and_GU[: len(self.UQ)].T @ (self.projections[k] @ self.UQ @ own)
        return fit

    def overlaps(self, columns: Floats, permutations: Array) -> Floats:
        """Return U' and U'G, stacked, times the columns under each permutation."""
        return np.array([self.U_and_GU @ columns.take(to, axis=0) for to in permutations])

    def gain(self, k: int, overlaps: Floats, own: Floats) -> Floats:
        """Return what the sum of squares of the permuted Q @ own gains under model k."""
        moved, moved_by_G = np.split(overlaps, 2, axis=1)
        shift = self.projections[k] @ (moved - self.UQ @ own)
        gains: Floats = (shift * (self.UGU @ shift - 2 * moved_by_G)).sum(axis=(1, 2))
        return gains

    def total_gain(self, k: int, overlaps: Floats) -> Floats:
        """Return what the trace of G gains under model k, from the overlaps of Q."""
        H = self.projections[k]
        moved, moved_by_G = np.split(overlaps, 2, axis=1)
        crossed = H @ (moved_by_G - self.UGQ - self.UGU @ H @ (moved - self.UQ)) @ self.inverse
        gains: Floats = 2 * np.linalg.trace(crossed)
        return gains

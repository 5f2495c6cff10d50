"""From permuted rows to permuted residuals (Freedman and Lane 1983), without an n × n matrix.

Keeping the fit of a reduced model and permuting only its residuals turns a permuted column q* of
the design into q* − H(q* − q), where H projects on that model. With strata the model holds them
too, or its residuals would not be exchangeable within them. No permutation changes a stratum's
mean, so it is enough for H to project on the model's columns less those means.
"""

from collections.abc import Iterator

import numpy as np

from proximum.forms.block import Array, Rows
from proximum.forms.form import Floats, Form
from proximum.geometry import gower
from proximum.inference.design import basis


class FreedmanLane:
    """Q is the design's basis, G the Gower matrix, and `reduced` has each model in Q's terms."""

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
        self.Q, self.U_and_GU = np.ascontiguousarray(Q.T), np.ascontiguousarray(np.c_[U, GU].T)
        self.UQ, self.UGQ, self.UGU = U.T @ Q, GU.T @ Q, U.T @ GU
        self.inverse = np.linalg.pinv(self.UQ)
        self.projections = [own @ own.T for own in (basis(self.UQ @ model) for model in reduced)]

    def changes(self, permutations: Array) -> Iterator[tuple[Floats, Floats]]:
        """For each model, what each permutation's Q*'GQ* and trace of G gain."""
        both = np.array([self.U_and_GU @ self.Q.take(to, axis=1).T for to in permutations])
        UQ, UGQ = np.split(both, 2, axis=1)
        for H in self.projections:
            shift = H @ (UQ - self.UQ)
            crossed = H @ (UGQ - self.UGQ - self.UGU @ shift) @ self.inverse
            yield shift.mT @ (self.UGU @ shift - 2 * UGQ), 2 * np.linalg.trace(crossed)

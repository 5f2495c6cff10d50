"""Sums of squares of a Gower matrix G, observed and under relabellings.

The sum of squares of a term is that of q'Gq over an orthonormal basis q of the term. Every basis is
a rotation of Q, that of the whole design, so all else happens in Q's few coordinates.
"""

from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.forms.block import Array, Rows
from proximum.forms.form import Floats, Form
from proximum.forms.large_leaves import aligned_zeros
from proximum.geometry import gower
from proximum.inference.design import Term, basis, require_residual, standardised
from proximum.inference.permutations import Relabellings
from proximum.kernels.permuted import side_by_side

_COLUMNS_AT_ONCE = 64
_SINGLE_PRECISION_FROM = 1000  # rows
_NEAR_TIE = 1e-4


class SumsOfSquares(NamedTuple):
    df: Rows  # of each term
    explained: Floats
    residual: float
    total: float
    df_residual: int

    @property
    def f(self) -> Floats:
        return self.f_of(self.explained, np.array(self.residual))

    def f_of(self, explained: Floats, residual: Floats) -> Floats:
        with np.errstate(all="ignore"):  # no residual at all is an infinite F
            f: Floats = self.rounded(explained) / self.df / self.rounded(residual)
        return f * self.df_residual

    def rounded(self, sum_sq: Floats) -> Floats:
        return np.where(np.abs(sum_sq) < 1e-13 * self.total, 0, sum_sq)


class Partition(runtime.Resident):
    def __init__(self, form: Form, design: list[Term], marginal: bool) -> None:
        self.form, n = form, form.shape[0]
        columns = [standardised(term.columns) for term in design]
        Q, ends = np.empty((n, 0)), [0]
        for own in columns:
            Q = np.c_[Q, basis(own, Q)]
            ends.append(Q.shape[1])
        p = self.rank = Q.shape[1]
        require_residual(n, p)

        # For each term: its basis, the projection on what it is adjusted for, and the columns of
        # `self.columns` whose sums of squares add up to its own.
        self.terms: list[tuple[Floats, Floats, slice]] = []
        rotations = [np.eye(p)]
        for k, term in enumerate(design):
            own, reduced, place = (
                np.eye(p)[:, ends[k] : ends[k + 1]],
                np.zeros((p, 0)),
                slice(*ends[k : k + 2]),
            )
            if marginal:
                others = [j for j, other in enumerate(design) if not term.factors <= other.factors]
                reduced = basis(Q.T @ np.column_stack([Q[:, :0], *(columns[j] for j in others)]))
                if others != list(range(k)):
                    own, start = (
                        basis(Q.T @ columns[k], reduced),
                        sum(r.shape[1] for r in rotations),
                    )
                    rotations.append(own)
                    place = slice(start, start + own.shape[1])
            self.terms.append((own, reduced @ reduced.T, place))
        self.columns = np.ascontiguousarray(Q @ np.hstack(rotations))

        products = form.times(np.ascontiguousarray(np.c_[np.ones(n), Q]))
        total = gower.total_variation(form, products[:, 0] / n, "PERMANOVA")
        GQ = (products[:, 1:] - products[:, 1:].mean(axis=0)) / 2
        self.QGQ = Q.T @ GQ
        adjusts = any(projection.any() for _, projection, _ in self.terms)
        self.Q_and_GQ = np.ascontiguousarray(np.c_[Q, GQ].T) if adjusts else None
        df = np.array([own.shape[1] for own, _, _ in self.terms])
        explained = np.array([np.trace(own.T @ self.QGQ @ own) for own, _, _ in self.terms])
        self.sums = SumsOfSquares(df, explained, total - np.trace(self.QGQ), total, n - 1 - p)

    def null(self, relabellings: Relabellings) -> Floats:
        """Each term's F under each relabelling."""
        return relabellings.run(Partition._batch, (self,)).reshape(-1, len(self.terms))

    def _batch(self, permutations: Array) -> Floats:
        if len(self.columns) < _SINGLE_PRECISION_FROM or not self.form.has_single_precision:
            return self._permuted_f(permutations, np.float64)
        f = self._permuted_f(permutations, np.float32)
        # Twice as fast, but too coarse to tell a tie, or a residual that is close to 0.
        coarse = np.abs(f) * self.sums.df > 10 * self.sums.df_residual
        again = (coarse | np.isclose(f, self.sums.f, _NEAR_TIE, _NEAR_TIE)).any(axis=1)
        if again.any():
            f[again] = self._permuted_f(permutations[again], np.float64)
        return f

    def _permuted_f(self, permutations: Array, dtype: type[np.floating]) -> Floats:
        (n, width), p = self.columns.shape, self.rank
        squares = np.empty((len(permutations), width))
        for some in runtime.spans(width, max(1, _COLUMNS_AT_ONCE // len(permutations))):
            columns = self.columns[:, some].astype(dtype)
            moved = aligned_zeros((n, len(permutations) * columns.shape[1]), dtype)
            side_by_side(columns, permutations, moved)
            squares[:, some] = self.form.quadratic(moved).reshape(len(permutations), -1) / 2
            del moved
        explained = np.column_stack([squares[:, place].sum(axis=1) for _, _, place in self.terms])
        residual = np.tile(
            self.sums.total - squares[:, :p].sum(axis=1, keepdims=True), len(self.terms)
        )
        if self.Q_and_GQ is not None:
            # Freedman and Lane: with R the residual maker of the reduced model, RGR replaces G.
            Q = self.Q_and_GQ[:p]
            both = np.array([self.Q_and_GQ @ Q.take(to, axis=1).T for to in permutations])
            for k, (own, projection, _) in enumerate(self.terms):
                inside = projection @ both[:, :p]
                change = inside.mT @ (self.QGQ @ inside - 2 * both[:, p:])
                explained[:, k] += np.trace(own.T @ change @ own, axis1=1, axis2=2)
                residual[:, k] -= np.trace(projection @ self.QGQ) + np.trace(
                    change, axis1=1, axis2=2
                )
        return self.sums.f_of(explained, residual)

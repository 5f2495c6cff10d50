"""Sums of squares of a Gower matrix G, observed and under relabellings.

The sum of squares of a term is that of q'Gq over an orthonormal basis q of the term. Every basis is
a rotation of Q, that of the whole design, so all else happens in Q's few coordinates.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from proximum import runtime
from proximum.forms.form import Form
from proximum.forms.large_leaves import aligned_zeros
from proximum.geometry import gower
from proximum.inference.formula import Term, basis, require_residual, standardised
from proximum.inference.freedman_lane import FreedmanLane
from proximum.inference.permutations import Relabellings
from proximum.kernels.permuted import side_by_side
from proximum.types import Array, Floats, Rows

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
    def __init__(
        self, form: Form, design: list[Term], marginal: bool, strata: list[Rows] | None
    ) -> None:
        self.form, n = form, form.shape[0]
        columns = [standardised(term.matrix()) for term in design]
        Q, ends = np.empty((n, 0)), [0]
        for own in columns:
            Q = np.c_[Q, basis(own, Q)]
            ends.append(Q.shape[1])
        p = self.rank = Q.shape[1]
        require_residual(n, p)

        # For each term: its basis, and that of the model that it is adjusted for.
        self.bases = [np.eye(p)[:, start:stop] for start, stop in pairwise(ends)]
        reduced, has_own_columns = [], []
        for k, term in enumerate(design if marginal else []):
            others = [j for j, other in enumerate(design) if not term.factors <= other.factors]
            reduced.append(basis(Q.T @ np.hstack([Q[:, :0], *(columns[j] for j in others)])))
            if others != list(range(k)) or (strata and others):
                self.bases[k] = basis(Q.T @ columns[k], reduced[k])
                has_own_columns.append(k)

        total = gower.total_variation(form, gower.row_means(form), "PERMANOVA")
        GQ = gower.times(form, Q)
        QGQ = Q.T @ GQ
        df = np.array([own.shape[1] for own in self.bases])
        explained = np.array([np.trace(own.T @ QGQ @ own) for own in self.bases])
        self.sums = SumsOfSquares(df, explained, total - np.trace(QGQ), total, n - 1 - p)
        adjusts = any(other.size for other in reduced)
        self.refit = FreedmanLane(form, Q, GQ, reduced, strata) if adjusts else None

        # The columns to permute: Q, then those of the terms whose basis is no part of Q. With
        # strata a basis overlaps its reduced model, and moving that part would widen the null.
        self.places, parts = [slice(*span) for span in pairwise(ends)], [Q]
        for k in has_own_columns:
            start, own = sum(part.shape[1] for part in parts), self.bases[k]
            parts.append(Q @ own - (self.refit.fitted(k, own) if self.refit else 0))
            self.places[k] = slice(start, start + own.shape[1])
        self.columns = np.ascontiguousarray(np.hstack(parts))

    def null(self, relabellings: Relabellings) -> Floats:
        """Each term's F under each relabelling."""
        return relabellings.run(Partition._batch, (self,)).reshape(-1, len(self.bases))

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
        explained = np.column_stack([squares[:, place].sum(axis=1) for place in self.places])
        left_over = self.sums.total - squares[:, :p].sum(axis=1, keepdims=True)
        residual = np.tile(left_over, len(self.bases))
        if refit := self.refit:
            overlaps = refit.overlaps(self.columns, permutations)
            for k, (own, place) in enumerate(zip(self.bases, self.places, strict=True)):
                explained[:, k] += refit.gain(k, overlaps[..., place], own)
                of_design = refit.gain(k, overlaps[..., :p], np.eye(p))
                residual[:, k] += refit.total_gain(k, overlaps[..., :p]) - of_design
        return self.sums.f_of(explained, residual)

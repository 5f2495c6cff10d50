"""Sums of squares of a Gower matrix G, observed and under relabellings.

The sum of squares of a term is that of q'Gq over an orthonormal basis q of the term. Every basis is
a rotation of Q, that of the whole design, so all else happens in Q's few coordinates.
"""

from typing import NamedTuple

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form
from proximum.forms.large_leaves import aligned_zeros
from proximum.geometry import gower
from proximum.inference.formula import Term, basis, require_residual, standardised
from proximum.inference.freedman_lane import FreedmanLane
from proximum.inference.permutations import Relabellings
from proximum.kernels.permuted import side_by_side
from proximum.types import Array, Floats, Rows

COLUMNS_AT_ONCE = 64
_NEAR_TIE = 1e-4


class SumsOfSquares(NamedTuple):
    """The observed partition of the variation."""

    df: Rows  # of each term
    explained: Floats
    residual: float
    total: float
    df_residual: int

    @property
    def f(self) -> Floats:
        """The observed F of each term."""
        return self.f_of(self.explained, np.array(self.residual))

    def f_of(self, explained: Floats, residual: Floats) -> Floats:
        """Return each term's F for other sums of squares."""
        with np.errstate(all="ignore"):  # no residual at all is an infinite F
            f: Floats = self.rounded(explained) / self.df / self.rounded(residual)
        return f * self.df_residual

    def rounded(self, sum_sq: Floats) -> Floats:
        """Return the sums of squares with 0 for those that are only rounding."""
        return np.where(np.abs(sum_sq) < 1e-13 * self.total, 0, sum_sq)


class Partition(runtime.Resident):
    """The sums of squares of a design, and all that it takes to permute them."""

    def __init__(
        self, form: Form, design: list[Term], marginal: bool, strata: list[Rows] | None
    ) -> None:
        self.form, n = form, form.shape[0]
        columns = [standardised(term.matrix()) for term in design]
        Q, places = _sequential_basis(columns)
        self.rank = Q.shape[1]
        require_residual(n, self.rank)

        self.adjusted_for = [
            [j for j, other in enumerate(design) if not term.factors <= other.factors]
            if marginal
            else list(range(k))
            for k, term in enumerate(design)
        ]
        # In Q's coordinates: each term's basis, and that of the model that it is adjusted for.
        self.bases = [np.eye(self.rank)[:, place] for place in places]
        reduced: list[Floats] = []
        outside_Q = []  # the terms whose basis is not simply some columns of Q
        if marginal:
            for k, others in enumerate(self.adjusted_for):
                of_others = np.hstack([np.empty((n, 0)), *(columns[j] for j in others)])
                reduced.append(basis(Q.T @ of_others))
                follows_the_others = others == list(range(k))
                if not follows_the_others or (strata and others):
                    self.bases[k] = basis(Q.T @ columns[k], reduced[k])
                    outside_Q.append(k)

        GQ = gower.times(form, Q)
        self.sums = self._observed(Q.T @ GQ)
        adjusts = any(model.size for model in reduced)
        self.refit = FreedmanLane(form, Q, GQ, reduced, strata) if adjusts else None
        self.columns, self.places = self._columns_to_permute(Q, places, outside_Q)

    @property
    def design_basis(self) -> Floats:
        """Q."""
        return self.columns[:, : self.rank]

    def _observed(self, QGQ: Floats) -> SumsOfSquares:
        """Return the sums of squares of the rows as they stand."""
        total = gower.total_variation(self.form, gower.row_means(self.form), "PERMANOVA")
        return SumsOfSquares(
            df=np.array([own.shape[1] for own in self.bases]),
            explained=np.array([np.trace(own.T @ QGQ @ own) for own in self.bases]),
            residual=total - np.trace(QGQ),
            total=total,
            df_residual=self.form.shape[0] - 1 - self.rank,
        )

    def _columns_to_permute(
        self, Q: Floats, places: list[slice], outside_Q: list[int]
    ) -> tuple[Floats, list[slice]]:
        """Return Q followed by the bases that are no part of it, and each term's place in them."""
        parts, places, start = [Q], list(places), self.rank
        for k in outside_Q:
            own = Q @ self.bases[k]
            if self.refit:
                # With strata a basis overlaps its reduced model. That part would widen the null.
                own -= self.refit.fitted(k, self.bases[k])
            parts.append(own)
            places[k] = slice(start, start + own.shape[1])
            start += own.shape[1]
        return np.ascontiguousarray(np.hstack(parts)), places

    def null(self, relabellings: Relabellings) -> Floats:
        """Return each term's F under each relabelling."""
        return relabellings.run(Partition._batch, (self,)).reshape(-1, len(self.bases))

    def _batch(self, permutations: Array) -> Floats:
        """Return each term's F under some permutations, in single precision where that will do."""
        if (
            len(self.columns) < costs.SINGLE_PRECISION_FROM_ROWS
            or not self.form.has_single_precision
        ):
            return self._permuted_f(permutations, np.float64)
        f = self._permuted_f(permutations, np.float32)
        # Twice as fast, but too coarse to tell a tie, or a residual that is close to 0.
        coarse = np.abs(f) * self.sums.df > 10 * self.sums.df_residual
        again = (coarse | np.isclose(f, self.sums.f, rtol=_NEAR_TIE, atol=_NEAR_TIE)).any(axis=1)
        if again.any():
            f[again] = self._permuted_f(permutations[again], np.float64)
        return f

    def _permuted_f(self, permutations: Array, dtype: type[np.floating]) -> Floats:
        """Return each term's F under some permutations, from products in this precision."""
        (n, width), p = self.columns.shape, self.rank
        squares = np.empty((len(permutations), width))
        for some in runtime.spans(width, max(1, COLUMNS_AT_ONCE // len(permutations))):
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


def _sequential_basis(columns: list[Floats]) -> tuple[Floats, list[slice]]:
    """Return a basis of all the terms' columns, and the part that each adds to those before it."""
    Q, places = np.empty((len(columns[0]), 0)), []
    for own in columns:
        added = basis(own, Q)
        places.append(slice(Q.shape[1], Q.shape[1] + added.shape[1]))
        Q = np.hstack([Q, added])
    return Q, places

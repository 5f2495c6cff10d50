"""Test a term that differs only between subjects, by moving it from subject to subject.

The rows stay where they are, so subjects may have any number of them. What moves is the part of
the term that the other such terms do not predict (Dekker, Krackhardt and Snijders 2007). The rest
of the design stays, so each permuted F is that of a whole fit.
"""

import numpy as np

from proximum import runtime
from proximum.inference.formula import Term, basis, distinct_rows, standardised
from proximum.inference.permanova_sums import COLUMNS_AT_ONCE, Partition
from proximum.inference.permutations import Relabellings
from proximum.inference.strata import block_codes, blocks_among, is_constant_within
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Rows, Seed


class Subjects:
    """The subjects of a study, and the terms of its design that are constant within them."""

    def __init__(self, members: list[Rows], design: list[Term], strata: list[Rows] | None) -> None:
        self.members, self.codes = members, block_codes(members)
        firsts = np.array([rows[0] for rows in members])
        if strata:
            stratum = block_codes(strata)
            if (stratum != stratum[firsts][self.codes]).any():
                raise ValueRefusal(
                    "Some of the `subjects` have rows in several `strata`, so they cannot move "
                    "whole within one.",
                    "Leave out `strata`, and put that column in the formula.",
                )
        self.strata = blocks_among(strata, firsts) if strata else None
        # By their place in the design, with one row for each subject.
        self.terms = {
            k: term.of_rows(firsts)
            for k, term in enumerate(design)
            if is_constant_within(term, members)
        }

    def without_replicates(self) -> dict[str, ValueRefusal]:
        """Return why none of the terms can be tested, if together they fit every subject."""
        columns = [standardised(term.matrix()) for term in self.terms.values()]
        if not columns or basis(np.hstack(columns)).shape[1] < len(self.members) - 1:
            return {}
        return {
            term.name: ValueRefusal(
                f"The terms that are constant within `subjects` can fit all {len(self.members):,} "
                f"of them exactly, so {term.name!r} cannot be tested.",
                "Leave the subject itself out of the terms, or give several subjects of each sort.",
            )
            for term in self.terms.values()
        }

    def relabellings(self, n_perm: int, rng: Seed) -> Relabellings:
        """Return permutations of the subjects."""
        classes = distinct_rows(list(self.terms.values()))
        return Relabellings(len(self.members), n_perm, rng, self.strata, classes)

    def null(self, partition: Partition, k: int, relabellings: Relabellings) -> Floats:
        """Return the F of term k under each permutation of the subjects."""
        own = standardised(self.terms[k].matrix())
        others = [self.terms[j] for j in partition.adjusted_for[k] if j in self.terms]
        columns = [self._within_strata(standardised(term.matrix())) for term in others]
        predictors = basis(np.hstack([own[:, :0], *columns]))
        moving = self._within_strata(own)
        moving -= predictors @ (predictors.T @ moving)
        term = _MovingTerm(partition, k, self.codes, own - moving, moving)
        return relabellings.run(_MovingTerm.batch, (term,))

    def _within_strata(self, columns: Floats) -> Floats:
        """Return the columns less the means of their strata."""
        centred = columns.copy()
        for rows in self.strata or []:
            centred[rows] -= columns[rows].mean(axis=0)
        return centred


class _MovingTerm(runtime.Resident):
    """Term k as two parts by subject: one that stays, and one that moves."""

    def __init__(
        self, partition: Partition, k: int, codes: Rows, staying: Floats, moving: Floats
    ) -> None:
        self.form, self.sums, self.k = partition.form, partition.sums, k
        self.codes, self.staying, self.moving = codes, staying, moving
        rest = partition.design_basis @ basis(np.eye(partition.rank), partition.bases[k])
        self.rest = np.column_stack([np.full(len(codes), len(codes) ** -0.5), rest])

    def batch(self, permutations: Array) -> Floats:
        """Return the term's F under some permutations."""
        spans = runtime.spans(len(permutations), COLUMNS_AT_ONCE / self.moving.shape[1])
        return np.concatenate([self._permuted_f(permutations[some]) for some in spans])

    def _permuted_f(self, permutations: Array) -> Floats:
        """Return the term's F under as many permutations as one product takes."""
        bases = [
            basis((self.staying + self.moving[to])[self.codes], self.rest) for to in permutations
        ]
        df = np.array([own.shape[1] for own in bases])
        if not df.any():  # the term has become a copy of others
            return np.full(len(df), np.nan)
        squares = self.form.quadratic(np.ascontiguousarray(np.hstack(bases))) / 2
        explained = np.array([own.sum() for own in np.split(squares, np.cumsum(df)[:-1])])
        residual = self.sums.residual + self.sums.explained[self.k] - explained
        return self.sums._replace(df=df).f_of(explained, residual)

"""Test a term that differs only between subjects, by moving it from subject to subject.

The rows stay where they are, so subjects may have any number of them. What moves is the part of
the term that the other such terms do not predict (Dekker, Krackhardt and Snijders 2007). The rest
of the design stays, so each permuted F is that of a whole fit.

Its interaction with a term that varies within subjects moves with it. Moving rows would not do
there: subjects with trends of their own would make the trends of their groups look different.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.inference.formula import Term, basis, distinct_rows, standardised
from proximum.inference.permanova_sums import COLUMNS_AT_ONCE, Partition
from proximum.inference.permutations import Relabellings
from proximum.inference.strata import block_codes, blocks_among, is_constant_within
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Rows, Seed


class Move(NamedTuple):
    """How a term moves with the subjects."""

    between: int  # the place in the design of the term whose values are dealt out
    adjusted_for: list[int]  # those of the like terms that predict it
    within: int | None = None  # that of the term that it is multiplied by, in an interaction
    beside: Sequence[int] = ()  # those of its other partners, whose products are adjusted for


class Subjects:
    """The subjects of a study, and the terms of its design that are constant within them."""

    def __init__(self, members: list[Rows], design: list[Term], strata: list[Rows] | None) -> None:
        self.members, self.codes, self.design = members, block_codes(members), design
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
            if is_constant_within(term.columns, members)
        }

    def without_replicates(self) -> dict[str, ValueRefusal]:
        """Return why none of the terms can be tested, if together they fit every subject."""
        if not self._fit_every_subject(self.terms.values()):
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

    def move(self, partition: Partition, k: int) -> Move | ValueRefusal | None:
        """Return how term k moves with the subjects, why it cannot, or None if its rows move."""
        term, adjusted_for = self.design[k], partition.adjusted_for[k]
        between = [j for j in adjusted_for if j in self.terms]
        if k in self.terms:
            return Move(k, between)
        if not any(self._are_constant(term, names) for names in term.factor_sources if names):
            return None
        places = {self.design[j].factors: j for j in adjusted_for}
        for j in sorted(between, key=lambda j: -len(self.terms[j].factors)):
            own = self.terms[j].factors
            if not (own < term.factors and term.factors - own in places):
                continue
            if self._fit_every_subject([self.terms[j]]):
                return None  # the question is whether subjects have trends of their own
            alike = [i for i in between if self.terms[i].factors | (term.factors - own) in places]
            beside = [i for other, i in places.items() if not other & own and other | own in places]
            move = Move(j, alike, places[term.factors - own], beside)
            # Without its lower terms, an interaction stands for more than this product.
            if self._moving(partition, k, move).df_in_place() == partition.sums.df[k]:
                return move
        return ValueRefusal(
            f"{term.name!r} can be tested by moving whole subjects only beside its lower terms.",
            f"Write it as {term.name.replace(':', ' * ')!r}.",
        )

    def _are_constant(self, term: Term, names: Collection[str]) -> bool:
        """Return whether these columns of the data are constant within every subject."""
        values = np.column_stack([pd.factorize(term.sources[name])[0] for name in names])
        return is_constant_within(values, self.members)

    def _fit_every_subject(self, terms: Iterable[Term]) -> bool:
        """Return whether these terms between subjects leave no variation among them."""
        columns = [standardised(term.matrix()) for term in terms]
        return bool(columns) and basis(np.hstack(columns)).shape[1] >= len(self.members) - 1

    def null(self, partition: Partition, k: int, move: Move, relabellings: Relabellings) -> Floats:
        """Return the F of term k under each permutation of the subjects."""
        return relabellings.run(_MovingTerm.batch, (self._moving(partition, k, move),))

    def _moving(self, partition: Partition, k: int, move: Move) -> "_MovingTerm":
        """Return term k, split into what the like terms predict and what moves."""
        own = standardised(self.terms[move.between].matrix())
        others = [self.terms[j] for j in move.adjusted_for]
        columns = [self._within_strata(standardised(term.matrix())) for term in others]
        predictors = basis(np.hstack([own[:, :0], *columns]))
        moving = self._within_strata(own)
        moving -= predictors @ (predictors.T @ moving)
        partners = None
        if move.within is not None:
            beside = [standardised(self.design[j].matrix()) for j in move.beside]
            level = np.full((len(self.codes), 1), len(self.codes) ** -0.5)
            partners = standardised(self.design[move.within].matrix()), np.hstack([level, *beside])
        return _MovingTerm(partition, k, self.codes, (own - moving, moving), partners)

    def _within_strata(self, columns: Floats) -> Floats:
        """Return the columns less the means of their strata."""
        centred = columns.copy()
        for rows in self.strata or []:
            centred[rows] -= columns[rows].mean(axis=0)
        return centred


class _MovingTerm(runtime.Resident):
    """Term k as two parts by subject, one that stays and one that moves.

    An interaction is their product with the first of `partners`, beyond that with the second.
    """

    def __init__(
        self,
        partition: Partition,
        k: int,
        codes: Rows,
        parts: tuple[Floats, Floats],
        partners: tuple[Floats, Floats] | None,
    ) -> None:
        self.form, self.sums, self.k = partition.form, partition.sums, k
        self.codes, self.partners = codes, partners
        self.staying, self.moving = parts
        rest = partition.design_basis @ basis(np.eye(partition.rank), partition.bases[k])
        self.rest = np.column_stack([np.full(len(codes), len(codes) ** -0.5), rest])

    def df_in_place(self) -> int:
        """Return the degrees of freedom that the parts have if no subject moves."""
        return int(self._bases(np.arange(len(self.moving))[None]).any(axis=2).sum())

    def batch(self, permutations: Array) -> Floats:
        """Return the term's F under some permutations."""
        spans = runtime.spans(len(permutations), COLUMNS_AT_ONCE / self.sums.df[self.k])
        return np.concatenate([self._permuted_f(permutations[some]) for some in spans])

    def _permuted_f(self, permutations: Array) -> Floats:
        """Return the term's F under as many permutations as one product takes."""
        bases = self._bases(permutations)
        squares = self.form.quadratic(np.ascontiguousarray(bases.reshape(-1, len(self.codes)).T))
        explained = squares.reshape(len(bases), -1).sum(axis=1) / 2
        residual = self.sums.residual + self.sums.explained[self.k] - explained
        # Where the term has become a copy of others it has no degrees of freedom, and no F.
        return self.sums._replace(df=bases.any(axis=2).sum(axis=1)).f_of(explained, residual)

    def _bases(self, permutations: Array) -> Floats:
        """Return, by permutation, orthonormal vectors that span what the term adds, and zeros."""
        values = (self.staying + self.moving[permutations]).mT.take(self.codes, axis=2)
        if self.partners is None:
            return self._added(values)
        values *= np.sqrt(len(self.moving))  # so that the products have about unit length
        shape = len(values), -1, len(self.codes)
        products, lower = ((values[:, :, None] * some.T).reshape(shape) for some in self.partners)
        lower = self._added(lower)
        return self._added(products - products @ lower.mT @ lower)

    def _added(self, vectors: Floats) -> Floats:
        """Return what each stack of vectors adds to the rest of the design, made orthonormal."""
        flat = vectors.reshape(-1, len(self.codes))
        added: Floats = (flat - flat @ self.rest @ self.rest.T).reshape(vectors.shape)
        for one in range(added.shape[1]):  # Gram-Schmidt, on all the permutations at once
            vector = added[:, one : one + 1]
            length = np.linalg.norm(vector, axis=2, keepdims=True)
            vector /= np.where(length > 1e-9, length, np.inf)
            added[:, one + 1 :] -= added[:, one + 1 :] @ vector.mT * vector
        return added

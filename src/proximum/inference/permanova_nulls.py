"""Each term's F and its null: which permutations test it, and by which route."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from proximum import costs
from proximum.forms.form import Form
from proximum.inference.formula import Term, distinct_rows, require_residual
from proximum.inference.permanova_by_pairs import by_pairs, is_cheaper_by_pairs
from proximum.inference.permanova_sums import Partition, SumsOfSquares
from proximum.inference.permutations import Relabellings, pvalue
from proximum.inference.strata import held_still
from proximum.inference.whole_subjects import Move, Subjects
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Rows, Seed


class TermTest(NamedTuple):
    """The null of one term, or the reason that it has none."""

    null: Floats = np.empty(0)
    exact: bool = False
    moves_subjects: bool = False
    reason: str = ""

    def pvalue(self, f: float) -> float:
        """Return the p-value of the observed F."""
        return pvalue(f, self.null, self.exact)


def sums_and_nulls(
    form: Form,
    design: list[Term],
    *,
    n_perm: int,
    rng: Seed,
    marginal: bool = True,
    strata: list[Rows] | None = None,
    subjects: Subjects | None = None,
) -> tuple[SumsOfSquares, list[TermTest]]:
    """Return the sums of squares and each term's test. Refuse if no term can be tested."""
    n, rng = form.shape[0], np.random.default_rng(rng)
    require_residual(n, 1)
    between = subjects.terms if subjects else {}
    blocks, classes = subjects.members if subjects else strata, distinct_rows(design)
    if len(between) < len(design):
        of_rows = Relabellings(n, n_perm, rng, blocks, classes)
    else:
        blocks, of_rows = None, Relabellings(n, 0, rng)
    still = held_still(design, strata)
    untestable = (subjects.without_replicates() if subjects else {}) | still
    _require_a_testable_term(untestable, design)

    of_subjects = {}
    is_cheaper = not between and is_cheaper_by_pairs(form, design, n_perm)
    if costs.choose("sums over the pairs", is_cheaper):
        sums, null = by_pairs(form, classes, of_rows)
    else:
        partition = Partition(form, design, marginal, blocks)
        untestable = _aliased(design, partition.sums.df) | untestable
        _require_a_testable_term(untestable, design)
        sums, null = partition.sums, partition.null(of_rows)
        if subjects:
            draws = cache(partial(subjects.relabellings, n_perm, rng))
            of_subjects = _moving_subjects(subjects, partition, untestable, still, draws)
    return sums, [
        TermTest(reason=str(untestable[term.name]))
        if term.name in untestable
        else of_subjects.get(k, TermTest(null[:, k], of_rows.exact))
        for k, term in enumerate(design)
    ]


def _moving_subjects(
    subjects: Subjects,
    partition: Partition,
    untestable: Collection[str],
    still: Mapping[str, ValueRefusal],
    draws: Callable[[], Relabellings],
) -> dict[int, TermTest]:
    """Return the test of each term that rows cannot test, by its place in the design."""
    design, tests = subjects.design, {}
    for k, term in enumerate(design):
        move = None if term.name in untestable else subjects.move(partition, k)
        if isinstance(move, Move) and design[move.between].name in still:
            move = still[design[move.between].name]
        if isinstance(move, Move):
            null = subjects.null(partition, k, move, draws())
            tests[k] = TermTest(null, draws().exact, moves_subjects=True)
        elif move:
            tests[k] = TermTest(reason=str(move))
    return tests


def _aliased(design: list[Term], df: Rows) -> dict[str, ValueRefusal]:
    """Return why each term without degrees of freedom cannot be tested."""
    return {
        term.name: ValueRefusal(
            f"{term.name!r} is constant or repeats other terms, so it cannot be tested.",
            "Leave it out, or give rows on which it varies.",
        )
        for term, own_df in zip(design, df, strict=True)
        if not own_df
    }


def _require_a_testable_term(untestable: dict[str, ValueRefusal], design: list[Term]) -> None:
    """Refuse, for the first term's reason, if no term can be tested."""
    if len(untestable) == len(design):
        raise untestable[design[0].name]

"""PERMANOVA: how much of the variation among the rows each term explains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.inference.formula import Term, terms_of
from proximum.inference.permanova_by_pairs import by_pairs, is_cheaper_by_pairs
from proximum.inference.permanova_sums import Partition
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.types import Floats, Rows


@dataclass(frozen=True, eq=False, repr=False)
class PermanovaResult(Described):
    """The variation that each term explains, and whether chance explains that.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each term, then "Residual" and "Total", with the columns ``df``, ``sum_sq``,
        ``r2``, ``f`` and ``pvalue``.
    null_distribution : dict of str to ndarray
        The permuted F of each term.
    by : str
    exact : bool
        Whether the null holds every relabelling.
    """

    table: pd.DataFrame
    null_distribution: dict[str, Floats]
    by: str
    exact: bool
    _notes: tuple[str, ...]

    def _describe(self) -> Description:
        sums = {
            "margin": "marginal: each term after all that do not contain it",
            "terms": "sequential: each term after those above it, so the order matters",
        }
        draws = describe_draws(max(self.null_distribution.values(), key=len), self.exact)
        facts = {"sums of squares": sums[self.by], "p-values": draws}
        return Description("PERMANOVA", facts, self._notes, self.table)


def permanova(
    prox: Any,
    terms: Any,
    data: Any = None,
    *,
    by: str = "margin",
    transform: str = "sqrt",
    n_perm: int = 999,
    strata: Any = None,
    rng: Any = None,
    n_jobs: int | None = None,
) -> PermanovaResult:
    """Test whether groups or covariates explain where the rows lie.

    The outcome that a forest was trained on always explains its in-bag proximity, even if it is
    noise. Test it on the out-of-bag one.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
    terms : str or array_like of shape (n,)
        A formula such as ``"~ a * b + log(c)"``, or one vector of groups. A formula is code:
        take none from a source that you do not trust.
    data : data frame or dict of columns, optional
        The columns of the formula. Numbers and dates are covariates; ``C(x)`` makes one a factor.
    by : {"margin", "terms"}, default "margin"
        Adjust each term for all that do not contain it, and permute residuals (Freedman and
        Lane); or for those before it, and permute rows, as vegan does.
    transform : {"sqrt", "linear"}, default "sqrt"
        The distance, as in `as_dissimilarity`.
    n_perm : int, default 999
        Relabellings to draw; if there are no more, all are enumerated.
    strata : array_like of shape (n,), optional
        Permute only within these groups.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    PermanovaResult

    Examples
    --------
    >>> prox = proximum.as_proximity(model, X, kind="oob")
    >>> proximum.permanova(prox, y, n_perm=99, rng=0).table[["df", "pvalue"]]
               df  pvalue
    target      2    0.01
    Residual  147     NaN
    Total     149     NaN
    """
    prox = checked(prox)
    runtime.check_choice(by, "by", ("margin", "terms"))
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    matcher = prox._matcher()
    design = terms_of(terms, data, matcher)
    if taken := {"Residual", "Total"} & {term.name for term in design}:
        raise ValueError(f"The table has its own row {taken.pop()!r}. Rename that term.")
    blocks = None if strata is None else matcher.groups(strata, "strata")[0]
    with runtime.threads(n_jobs), runtime.serial_blas():
        form = ready_for_products(gower.similarity(prox, transform, "PERMANOVA"))
        classes = _classes(design)
        relabellings = Relabellings(len(prox), n_perm, rng, blocks, classes)
        untested = _require_testable(_held_still(design, blocks), design)
        if is_cheaper_by_pairs(form, design, n_perm):
            sums, null = by_pairs(form, classes, relabellings)
        else:
            partition = Partition(form, design, by == "margin", blocks)
            untested = _require_testable(_aliased(design, partition.sums.df) | untested, design)
            sums, null = partition.sums, partition.null(relabellings)

    names = [term.name for term in design]
    draws = {name: null[: 0 if name in untested else None, k] for k, name in enumerate(names)}
    p = [pvalue(f, draws[k], relabellings.exact) for k, f in zip(names, sums.f, strict=True)]
    sum_sq = sums.rounded(np.array([*sums.explained, sums.residual, sums.total]))
    columns = {
        "df": [*sums.df, sums.df_residual, len(prox) - 1],
        "sum_sq": sum_sq,
        "r2": sum_sq / sums.total,
        "f": [*sums.f, np.nan, np.nan],
        "pvalue": [*p, np.nan, np.nan],
    }
    table = pd.DataFrame(columns, index=[*names, "Residual", "Total"])
    return PermanovaResult(table, draws, by, relabellings.exact, tuple(untested.values()))


def _aliased(design: list[Term], df: Rows) -> dict[str, str]:
    return {
        term.name: f"{term.name!r} is constant or repeats other terms, so it cannot be tested. "
        "Leave it out, or give rows on which it varies."
        for term, own_df in zip(design, df, strict=True)
        if not own_df
    }


def _held_still(design: list[Term], blocks: list[Rows] | None) -> dict[str, str]:
    return {
        term.name: f"No permutation moves {term.name!r}, which is constant within each of the "
        "`strata`, so it cannot be tested. Drop `strata`, or use broader groups."
        for term in design
        if blocks and not any(np.ptp(term.columns[rows], axis=0).any() for rows in blocks)
    }


def _require_testable(reasons: dict[str, str], design: list[Term]) -> dict[str, str]:
    """Pass on why some terms cannot be tested, unless that is all of them."""
    if len(reasons) == len(design):
        raise ValueError(reasons[design[0].name])
    return reasons


def _classes(design: list[Term]) -> Rows:
    """Number the distinct rows of the design."""
    classes = np.zeros(len(design[0].columns), np.int64)
    for column in (column for term in design for column in term.columns.T):
        codes, levels = pd.factorize(column)
        classes = pd.factorize(classes * len(levels) + codes)[0].astype(np.int64)
    return classes

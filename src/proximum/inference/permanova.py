"""PERMANOVA: how much of the variation among the rows each term explains."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proximum import costs, runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.inference.circularity import circular_terms, unchecked_note
from proximum.inference.formula import Term, distinct_rows, terms_of
from proximum.inference.permanova_by_pairs import by_pairs, is_cheaper_by_pairs
from proximum.inference.permanova_sums import Partition, SumsOfSquares
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Adjustment, ByRow, Floats, ProximityLike, Rows, Seed, Table, Transform


@dataclass(frozen=True, eq=False, repr=False)
class PermanovaResult(Described):
    """The variation that each term explains, and whether chance explains that.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each term, then "Residual" and "Total", with the columns ``df``, ``sum_sq``,
        ``r2``, ``f`` and ``pvalue``. The printed result says why a term has no p-value.
    null_distribution : dict of str to ndarray
        The permuted F of each term; empty for a term without a p-value.
    by : str
        What each term is adjusted for.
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
        longest = max(self.null_distribution.values(), key=len)
        draws = describe_draws(longest, self.exact) if len(longest) else "none"
        facts = {"sums of squares": sums[self.by], "p-values": draws}
        return Description("PERMANOVA", facts, self._notes, self.table)


def permanova(
    prox: ProximityLike,
    terms: str | ByRow,
    data: Table | Mapping[str, ByRow] | None = None,
    *,
    by: Adjustment = "margin",
    transform: Transform = "sqrt",
    n_perm: int = 999,
    strata: ByRow | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> PermanovaResult:
    """Test whether groups or covariates explain where the rows lie.

    The outcome that a model was fitted to explains the proximity of its training rows even if it
    is noise. So a term that holds it gets sums of squares but no p-value, unless the proximity is
    out of bag.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A proximity or a distance, with every pair defined.
    terms : str or array_like of shape (n,)
        A formula such as ``"~ a * b + log(c)"``, or one vector of groups. A formula is code:
        take none from a source that you do not trust.
    data : data frame or dict of columns, optional
        The columns of the formula. Numbers and dates are covariates; text, categories and
        booleans are factors, and ``C(x)`` makes one.
    by : {"margin", "terms"}, default "margin"
        Adjust each term for all that do not contain it, and permute residuals [2]_; or for those
        before it, and permute rows, as vegan does.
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
        With the ``table`` of the terms and their ``null_distribution``.

    Raises
    ------
    ValueError
        If a pair is undefined, a value is missing, the formula cannot be used, or every term is
        constant, repeats others or is held still by `strata`.

    See Also
    --------
    mantel_test : Test a proximity against another matrix.

    References
    ----------
    .. [1] M. J. Anderson, "A new method for non-parametric multivariate analysis of variance",
           Austral Ecology 26, 32-46, 2001.
    .. [2] D. Freedman and D. Lane, "A nonstochastic interpretation of reported significance
           levels", Journal of Business & Economic Statistics 1, 292-298, 1983.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(150, random_state=0).fit(X, y)
    >>> prox = proximum.as_proximity(model, X, kind="oob")
    >>> proximum.permanova(prox, y, n_perm=99, rng=0).table[["df", "pvalue"]]
               df  pvalue
    target      2    0.01
    Residual  147     NaN
    Total     149     NaN
    """
    prox = checked(prox)
    runtime.check_choice(by, "by", Adjustment)
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    matcher = prox._matcher()
    design = terms_of(terms, data, matcher)
    if taken := {"Residual", "Total"} & {term.name for term in design}:
        raise ValueRefusal(f"The table has its own row {taken.pop()!r}.", "Rename that term.")
    blocks = None if strata is None else matcher.groups(strata, "strata")[0]
    with runtime.threads(n_jobs), runtime.serial_blas():
        form = ready_for_products(gower.similarity(prox, transform, "PERMANOVA"))
        circular = circular_terms(prox, design) if n_perm else {}
        if len(circular) == len(design):
            n_perm = 0
        classes = distinct_rows(design)
        relabellings = Relabellings(len(prox), n_perm, rng, blocks, classes)
        untestable = _held_still(design, blocks)
        _require_a_testable_term(untestable, design)
        if costs.choose("sums over the pairs", is_cheaper_by_pairs(form, design, n_perm)):
            sums, null = by_pairs(form, classes, relabellings)
        else:
            partition = Partition(form, design, by == "margin", blocks)
            untestable = _aliased(design, partition.sums.df) | untestable
            _require_a_testable_term(untestable, design)
            sums, null = partition.sums, partition.null(relabellings)

    reasons = circular | {name: str(refusal) for name, refusal in untestable.items()}
    draws = {
        term.name: np.empty(0) if term.name in reasons else null[:, k]
        for k, term in enumerate(design)
    }
    notes = list(reasons.values())
    if n_perm:
        notes += unchecked_note(prox)
    return PermanovaResult(
        table=_table(sums, draws, relabellings.exact, len(prox)),
        null_distribution=draws,
        by=by,
        exact=relabellings.exact,
        _notes=tuple(notes),
    )


def _table(sums: SumsOfSquares, draws: dict[str, Floats], exact: bool, n: int) -> pd.DataFrame:
    """Return the table of the result, from each term's permuted F."""
    pvalues = [pvalue(f, null, exact) for f, null in zip(sums.f, draws.values(), strict=True)]
    sum_sq = sums.rounded(np.array([*sums.explained, sums.residual, sums.total]))
    columns = {
        "df": [*sums.df, sums.df_residual, n - 1],
        "sum_sq": sum_sq,
        "r2": sum_sq / sums.total,
        "f": [*sums.f, np.nan, np.nan],
        "pvalue": [*pvalues, np.nan, np.nan],
    }
    return pd.DataFrame(columns, index=[*draws, "Residual", "Total"])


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


def _held_still(design: list[Term], blocks: list[Rows] | None) -> dict[str, ValueRefusal]:
    """Return why each term that is constant within every stratum cannot be tested."""
    return {
        term.name: ValueRefusal(
            f"No permutation moves {term.name!r}, which is constant within each of the `strata`, "
            "so it cannot be tested.",
            "If the strata are subjects with several rows each, those rows are not independent: "
            "test the term on one row of each subject, chosen with subset().",
        )
        for term in design
        if blocks and not any(np.ptp(term.columns[rows], axis=0).any() for rows in blocks)
    }


def _require_a_testable_term(untestable: dict[str, ValueRefusal], design: list[Term]) -> None:
    """Refuse, for the first term's reason, if no term can be tested."""
    if len(untestable) == len(design):
        raise untestable[design[0].name]

"""PERMANOVA: how much of the variation among the rows each term explains."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.inference.circularity import circular_terms, unchecked_note
from proximum.inference.formula import terms_of
from proximum.inference.permanova_nulls import TermTest, sums_and_nulls
from proximum.inference.permanova_sums import SumsOfSquares
from proximum.inference.permutations import describe_draws
from proximum.inference.whole_subjects import Subjects
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Adjustment, ByRow, Floats, ProximityLike, Seed, Table, Transform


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
        Whether each null holds every relabelling.
    """

    table: pd.DataFrame
    null_distribution: dict[str, Floats]
    by: str
    exact: bool
    _draws: str
    _notes: tuple[str, ...]

    def _describe(self) -> Description:
        sums = {
            "margin": "marginal: each term after all that do not contain it",
            "terms": "sequential: each term after those above it, so the order matters",
        }
        facts = {"sums of squares": sums[self.by], "p-values": self._draws or "none"}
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
    subjects: ByRow | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> PermanovaResult:
    """Test whether groups or covariates explain where the rows lie.

    The outcome that a model was fitted to explains the proximity of its training rows even if it
    is noise. So a term that holds it gets sums of squares but no p-value, unless the proximity is
    out of bag. Groups that differ only in spread can be significant too: see `permdisp`.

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
    subjects : array_like of shape (n,), optional
        For repeated measures, the subject of each row. A term that is constant within subjects is
        tested by moving whole subjects [3]_, as are its interactions, which need their lower terms
        in the formula. Any other term is tested by moving rows within them.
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
        If a pair is undefined, a value is missing, the formula cannot be used, a subject is in
        several strata, or every term is constant, repeats others or is held still by `strata`.

    See Also
    --------
    pairwise_permanova : Test which groups differ from which.
    permdisp : Test whether groups differ in spread.
    mantel_test : Test a proximity against another matrix.

    References
    ----------
    .. [1] M. J. Anderson, "A new method for non-parametric multivariate analysis of variance",
           Austral Ecology 26, 32-46, 2001.
    .. [2] D. Freedman and D. Lane, "A nonstochastic interpretation of reported significance
           levels", Journal of Business & Economic Statistics 1, 292-298, 1983.
    .. [3] D. Dekker, D. Krackhardt and T. A. B. Snijders, "Sensitivity of MRQAP tests to
           collinearity and autocorrelation conditions", Psychometrika 72, 563-581, 2007.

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
    study = None
    if subjects is not None:
        study = Subjects(matcher.groups(subjects, "subjects")[0], design, blocks)
    with runtime.threads(n_jobs), runtime.serial_blas():
        form = ready_for_products(gower.similarity(prox, transform, "PERMANOVA"))
        circular = circular_terms(prox, design) if n_perm else {}
        if len(circular) == len(design):
            n_perm = 0
        marginal = by == "margin"
        sums, found = sums_and_nulls(
            form, design, n_perm=n_perm, rng=rng, marginal=marginal, strata=blocks, subjects=study
        )

    tests = {term.name: test for term, test in zip(design, found, strict=True)}
    for name, why in circular.items():
        tests[name] = TermTest(reason=tests[name].reason or why)
    drawn = {name: test for name, test in tests.items() if len(test.null)}
    notes = list(dict.fromkeys(test.reason for test in tests.values() if test.reason))
    if moved := [repr(name) for name, test in drawn.items() if test.moves_subjects]:
        notes.insert(0, f"Tested by moving whole subjects: {', '.join(moved)}.")
    if n_perm:
        notes += unchecked_note(prox)
    return PermanovaResult(
        table=_table(sums, tests, len(prox)),
        null_distribution={name: test.null for name, test in tests.items()},
        by=by,
        exact=bool(drawn) and all(test.exact for test in drawn.values()),
        _draws=_describe_draws(list(drawn.values()), has_subjects=study is not None),
        _notes=tuple(notes),
    )


def _describe_draws(tests: list[TermTest], has_subjects: bool) -> str:
    """Return in words what the p-values rest on; "" if there are none."""
    moved = {True: " of subjects", False: " within subjects" if has_subjects else ""}
    texts = [describe_draws(test.null, test.exact) + moved[test.moves_subjects] for test in tests]
    return "; ".join(dict.fromkeys(texts))


def _table(sums: SumsOfSquares, tests: dict[str, TermTest], n: int) -> pd.DataFrame:
    """Return the table of the result."""
    pvalues = [test.pvalue(f) for f, test in zip(sums.f, tests.values(), strict=True)]
    sum_sq = sums.rounded(np.array([*sums.explained, sums.residual, sums.total]))
    columns = {
        "df": [*sums.df, sums.df_residual, n - 1],
        "sum_sq": sum_sq,
        "r2": sum_sq / sums.total,
        "f": [*sums.f, np.nan, np.nan],
        "pvalue": [*pvalues, np.nan, np.nan],
    }
    return pd.DataFrame(columns, index=[*tests, "Residual", "Total"])

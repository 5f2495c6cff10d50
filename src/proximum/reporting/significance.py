"""The two tests: of the target out of bag, and of audited columns given the target."""

from dataclasses import asdict

import numpy as np
import pandas as pd

import proximum
from proximum.core.value_types import holds_classes
from proximum.reporting.column_kinds import as_numbers, is_label, kind_of
from proximum.reporting.library_messages import noting, reason_of
from proximum.reporting.records import AboutColumn, Tested, Untested
from proximum.reporting.table_and_forests import Study

OUT_OF_BAG_ROWS = 2_000  # this proximity has no short cut: the work grows with the pairs
AUDITED_ROWS = 10_000
PERMUTATIONS = 999
_MOST_GROUPS = 20
_MOST_BANDS = 10
_ROWS_PER_BAND = 30
_MOST_DROPPED = 0.2  # the share of rows that undefined pairs may cost


def target(study: Study, name: str) -> Tested | Untested:
    """Return the test of the target on the out-of-bag proximity.

    In bag, any target explains the forest that was trained on it, even pure noise.
    """
    about = AboutColumn(column=name, adjusted_for=None, in_forest=name in study.forest.columns)
    if about.in_forest:
        return _untested(about, "The model takes it as an input.")
    try:
        with noting(study.cautions):  # that these may not be quite the training rows
            prox = proximum.as_proximity(
                study.forest.ensemble,
                study.forest.X,
                kind="oob",
                check_rows=not study.forest.fitted_here,
            )
        rows = study.sample(OUT_OF_BAG_ROWS)
        # Chance alone decides which pairs are never out of bag together, so dropping a row of
        # each biases nothing. Where that would cost many rows, the library's refusal stands.
        undefined = np.tril(np.isnan(prox.block(rows, rows))).any(axis=1)
        if undefined.mean() <= _MOST_DROPPED:
            rows = rows[~undefined]
        terms = pd.DataFrame({"tested": _groups(study.table[name].iloc[rows])})
        return _permanova(study, about, prox.subset(rows), terms)
    except ValueError as refusal:
        return _untested(about, reason_of(refusal))


def audit(study: Study, name: str) -> Tested | Untested:
    """Return the test of one column, alone so that two related columns cannot hide each other."""
    in_forest = name in study.forest.columns
    about = AboutColumn(column=name, adjusted_for=study.target, in_forest=in_forest)
    column = study.table[name]
    if kind_of(column) == "text" and is_label(column):
        return _untested(about, "Most of its values are distinct, so it forms no groups.")
    rows = study.sample(AUDITED_ROWS)
    terms = pd.DataFrame({"tested": _groups(column.iloc[rows])})
    if study.target is not None:
        outcome = study.table[study.target].iloc[rows]
        terms["target"] = _groups(outcome, most=len(rows))
        if not holds_classes(study.table[study.target]):  # bands leave the trend within each band
            terms["trend"] = as_numbers(outcome).to_numpy()
    try:
        return _permanova(study, about, study.forest.proximity.subset(rows), terms)
    except ValueError as refusal:
        return _untested(about, reason_of(refusal))


def _untested(about: AboutColumn, reason: str) -> Untested:
    return Untested(**asdict(about), omitted=reason)


def _groups(column: pd.Series, most: int = _MOST_GROUPS) -> pd.Categorical:
    """Return classes with the rarest pooled, or other values in bands: a forest is not linear."""
    if not holds_classes(column):
        n_bands = int(np.clip(len(column) // _ROWS_PER_BAND, 2, _MOST_BANDS))
        # The highest rank is exactly 1, and belongs in the last band.
        column = np.floor(as_numbers(column).rank(pct=True) * n_bands - 1e-9)
    numbered, _ = pd.factorize(column, use_na_sentinel=False)
    codes = pd.Series(numbered)
    common = codes.value_counts(sort=False).nlargest(most - 1).index
    return pd.Categorical(codes.where(codes.isin(common), -1))


def _permanova(
    study: Study, about: AboutColumn, prox: proximum.Proximity, terms: pd.DataFrame
) -> Tested | Untested:
    """Return the test of the term "tested" after the other `terms`."""
    if terms["tested"].nunique() < 2:
        return _untested(about, f"It has one value in the {len(terms):,} rows at hand.")
    if "target" in terms and terms.drop_duplicates(["target", "tested"])["target"].is_unique:
        return _untested(about, "The target determines it, so nothing is left to test.")
    formula = f"~ {' + '.join(terms)}"  # only our own names: it would evaluate a user's
    table = proximum.permanova(prox, formula, terms, n_perm=PERMUTATIONS, rng=study.seed).table
    term = table.loc["tested"]
    if pd.isna(term["pvalue"]):
        return _untested(
            about, "The model was trained on it, and would group these rows by it even as noise."
        )
    free = table.loc[["tested", "Residual"]].sum()  # what the target leaves
    return Tested(
        **asdict(about),
        df=int(term["df"]),
        sum_sq=term["sum_sq"],
        r2=term["r2"],
        f=term["f"],
        pvalue=term["pvalue"],
        # Shuffled, a term takes an even share of what is free for each of its degrees of freedom.
        r2_by_chance=term["df"] * free["r2"] / free["df"],
        n_rows=len(terms),
        n_groups=int(terms["tested"].nunique()),
        banded=not holds_classes(study.table[about.column]),
        n_perm=PERMUTATIONS,
    )

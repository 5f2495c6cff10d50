"""The two tests: of the target out of bag, and of audited columns given the target."""

from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.reporting.kinds import as_numbers, is_classes, is_label, kind_of
from proximum.reporting.remarks import noting, omitted
from proximum.reporting.study import Study

OUT_OF_BAG_ROWS = 2_000  # this proximity has no short cut: the work grows with the pairs
AUDITED_ROWS = 10_000
PERMUTATIONS = 999
_MOST_GROUPS = 20
_MOST_BANDS = 10


def target(study: Study, name: str) -> dict[str, Any]:
    """In bag, any target explains the forest that was trained on it, even pure noise."""
    about = {"column": name}
    if name in study.forest.columns:
        return about | {"omitted": "The model takes it as an input."}
    try:
        with noting(study.cautions):  # that these may not be quite the training rows
            prox = proximum.as_proximity(study.forest.model, study.forest.X, kind="oob")
        rows = sample = study.sample(OUT_OF_BAG_ROWS)
        # Chance alone decides which pairs are never out of bag together, so dropping a row of
        # each biases nothing. Where that would cost many rows, the library's refusal stands.
        undefined = np.tril(np.isnan(prox.block(sample, sample))).any(axis=1)
        if undefined.mean() <= 0.2:
            rows = sample[~undefined]
        terms = pd.DataFrame({"tested": _groups(study.table[name].iloc[rows])})
        return about | _permanova(study, prox.subset(rows), terms, name)
    except ValueError as refusal:
        return about | omitted(refusal)


def audit(study: Study, name: str) -> dict[str, Any]:
    """Each column is tested on its own, so that two related columns cannot hide each other."""
    about = {
        "column": name,
        "adjusted_for": study.target,
        "in_forest": name in study.forest.columns,
    }
    column = study.table[name]
    if kind_of(column) == "text" and is_label(column):
        return about | {"omitted": "Most of its values are distinct, so it forms no groups."}
    rows = study.sample(AUDITED_ROWS)
    terms = pd.DataFrame({"tested": _groups(column.iloc[rows])})
    if study.target is not None:
        outcome = study.table[study.target].iloc[rows]
        terms["target"] = _groups(outcome, most=len(rows))
        if not is_classes(study.table[study.target]):  # bands leave the trend within each band
            terms["trend"] = as_numbers(outcome).to_numpy()
    try:
        return about | _permanova(study, study.forest.proximity.subset(rows), terms, name)
    except ValueError as refusal:
        return about | omitted(refusal)


def _groups(column: pd.Series, most: int = _MOST_GROUPS) -> pd.Categorical:
    """Classes as they are, the rarest pooled; other values in bands, as a forest is not linear."""
    if not is_classes(column):
        bands = int(np.clip(len(column) // 30, 2, _MOST_BANDS))
        column = (as_numbers(column).rank(pct=True) * bands - 1e-9) // 1
    codes = pd.Series(pd.factorize(column, use_na_sentinel=False)[0])
    common = codes.value_counts(sort=False).nlargest(most - 1).index
    return pd.Categorical(codes.where(codes.isin(common), -1))


def _permanova(
    study: Study, prox: proximum.Proximity, terms: pd.DataFrame, name: str
) -> dict[str, Any]:
    """The formula holds only our own names: it would evaluate a user's."""
    if terms["tested"].nunique() < 2:
        return {"omitted": f"It has one value in the {len(terms):,} rows at hand."}
    if "target" in terms and terms.drop_duplicates(["target", "tested"])["target"].is_unique:
        return {"omitted": "The target determines it, so nothing is left to test."}
    formula = f"~ {' + '.join(terms)}"
    table = proximum.permanova(prox, formula, terms, n_perm=PERMUTATIONS, rng=study.seed).table
    free = table.loc[["tested", "Residual"]].sum()  # what the target leaves
    return table.loc["tested"].to_dict() | {  # type: ignore[no-any-return]
        "df": int(table.loc["tested", "df"]),
        # Shuffled, a term takes an even share of that for each of its degrees of freedom.
        "r2_by_chance": table["df"]["tested"] * free["r2"] / free["df"],
        "n_rows": len(terms),
        "n_groups": int(terms["tested"].nunique()),
        "banded": not is_classes(study.table[name]),
        "n_perm": PERMUTATIONS,
    }

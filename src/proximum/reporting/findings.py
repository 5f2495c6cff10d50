"""The findings, as plain sentences that each carry their number."""

from typing import NamedTuple

import pandas as pd

from proximum.core.display import counted
from proximum.reporting import records
from proximum.reporting.number_formats import percent, shown

LEVEL = 0.05


class Finding(NamedTuple):
    """One finding. `figure` is its main number, and `attention` asks for a closer look."""

    section: str
    figure: str
    text: str
    attention: bool = False


def findings(numbers: records.Numbers) -> list[Finding]:
    """Return the findings, with the answers to what the user asked first."""
    asked = []
    if numbers.comparison is not None:
        asked.append(_comparison(numbers.comparison))
    if numbers.target is not None:
        asked.append(_target(numbers.target))
    asked += [_audit(test) for test in numbers.audit or []]
    return [
        *asked,
        _trees(numbers.trees),
        _communities(numbers.communities, numbers.table.n_rows),
        _outliers(numbers.outliers, numbers.table.n_rows),
        _map(numbers.map),
    ]


def _target(test: records.Tested | records.Untested) -> Finding:
    """Return whether the forest has learned the target."""
    name = f'The target "{shown(test.column)}"'
    if isinstance(test, records.Untested):
        text = f"{name} was not tested, as no fair (out-of-bag) test is possible. {test.omitted}"
        return Finding("target", "–", text)
    unclear = test.pvalue > LEVEL
    text = f"{name} accounts for {_share(test, 'out-of-bag proximity', 'approximate p')}."
    if unclear:
        text += " That is no clear sign that the forest has learned it."
    return Finding("target", percent(test.r2), text, attention=unclear)


def _audit(test: records.Tested | records.Untested) -> Finding:
    """Return whether the forest groups rows by an audited column."""
    name = f'"{shown(test.column)}"'
    if isinstance(test, records.Untested):
        return Finding("audit", "–", f"{name} could not be audited. {test.omitted}", attention=True)
    found = test.pvalue <= LEVEL
    if found:
        how = "which is one of its inputs" if test.in_forest else "though it is not an input"
        claim = f"The forest groups rows by {name}, {how}"
    else:
        claim = f"There is no evidence that the forest groups rows by {name}"
    subject = "it" if test.adjusted_for is None else "beyond the target, it"
    text = f"{claim}: {subject} accounts for {_share(test, 'proximity', 'p')}."
    return Finding("audit", percent(test.r2), text, attention=found)


def _share(test: records.Tested, measure: str, p_name: str) -> str:
    """Return the words for a column's share of the variation, beside what chance would give."""
    return (
        f"{percent(test.r2)} of the variation in {measure}, where chance would give "
        f"{percent(test.r2_by_chance)} ({p_name} = {test.pvalue:.3f})"
    )


def _trees(trees: records.TreeCount | records.Omitted) -> Finding:
    """Return whether there are enough trees."""
    if isinstance(trees, records.Omitted):
        text = f"Whether there are enough trees was not assessed. {trees.omitted}"
        return Finding("trees", "–", text)
    short = trees.required > trees.n_trees
    text = (
        f"The forest has {'too few' if short else 'enough'} trees for steady proximities: it has "
        f"{trees.n_trees:,} and needs about {trees.required:,} to keep the noise of a "
        f"typical proximity within {trees.eps:.0%}."
    )
    return Finding("trees", f"{trees.required:,}", text, attention=short)


def _communities(communities: records.Communities, n_rows: int) -> Finding:
    """Return how many communities there are, and what marks the largest."""
    groups, sampled = communities.groups, communities.n_rows
    who = "The rows form" if sampled == n_rows else f"A sample of {sampled:,} rows forms"
    if len(groups) == 1:
        return Finding("communities", "1", f"{who} 1 community.")
    largest = groups[0]
    text = f"{who} {len(groups):,} communities; the largest holds {percent(largest.share)} of them"
    if largest.traits:
        text += f' and differs from the rest most in "{shown(largest.traits[0].column)}"'
    return Finding("communities", f"{len(groups):,}", f"{text}.")


def _outliers(outliers: records.Outliers, n_rows: int) -> Finding:
    """Return how many rows are outliers, and which scores highest."""
    n_above, top = outliers.n_above, outliers.rows[0]
    who = f"{counted(n_above, 'row')} ({percent(n_above / n_rows)})" if n_above else "No row"
    verb, own = ("lie", "their") if n_above > 1 else ("lies", "its")
    peers = f"{own} class" if outliers.within_classes else "the table"
    text = (
        f"{who} {verb} far from the rest of {peers}, with an outlier score above "
        f"{outliers.threshold}; the highest is {top.outlier_score:,.1f}, for row {shown(top.id)}."
    )
    return Finding("outliers", f"{n_above:,}", text, attention=n_above > 0)


def _map(drawn: records.MapFacts) -> Finding:
    """Return how much of the proximities the map shows."""
    share = sum(drawn.explained)
    text = f"The two axes of the map show {percent(share)} of the variation in proximity"
    if share < 0.5:
        text += ", so rows that overlap on it may still be far apart"
    return Finding("map", percent(share), f"{text}.")


def _comparison(result: records.ModelComparison) -> Finding:
    """Return whether the two models differ by more than their seeds."""
    figure = f"{result.correlation:.2f}"
    text = f"The proximities correlate {figure} with those of {result.against.file}"
    if pd.isna(result.pvalue):
        text += "; whether a new seed alone could explain the difference cannot be tested."
        return Finding("comparison", figure, text)
    changed = result.pvalue <= LEVEL
    text += (
        f", and {result.adjusted_correlation:.2f} once the noise of a finite forest is removed. "
        f"The models differ by {'more' if changed else 'no more'} than a new seed would explain "
        f"(p = {result.pvalue:.3f})."
    )
    return Finding("comparison", figure, text, attention=changed)

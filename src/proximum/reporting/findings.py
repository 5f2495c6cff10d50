"""The findings, as plain sentences that each carry their number."""

from typing import Any, NamedTuple

import pandas as pd

from proximum.reporting.kinds import shown

Numbers = dict[str, Any]

LEVEL = 0.05


class Finding(NamedTuple):
    """`figure` is the number in `text` that matters most; `attention` asks for a closer look."""

    section: str
    figure: str
    text: str
    attention: bool = False


def findings(numbers: Numbers) -> list[Finding]:
    """The answers to what the user asked come first."""
    return [
        *([_comparison(numbers["comparison"])] if "comparison" in numbers else []),
        *([_target(numbers["target"])] if "target" in numbers else []),
        *map(_audit, numbers.get("audit", [])),
        _trees(numbers["trees"]),
        _communities(numbers["communities"], numbers["table"]["n_rows"]),
        _outliers(numbers["outliers"], numbers["table"]["n_rows"]),
        _map(numbers["map"]),
    ]


def percent(share: float) -> str:
    """Two digits where they matter, and never 0% or 100% for a share that is neither."""
    if pd.isna(share):
        return "n/a"
    if 0 < abs(share) < 0.00005:
        return "<0.01%"
    if 0 < abs(share) < 0.01:
        return f"{share:.2%}"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < abs(share) < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def count(n: int, one: str, many: str | None = None) -> str:
    return f"{n:,} {one if n == 1 else many or one + 's'}"


def _target(test: Numbers) -> Finding:
    name = f'The target "{shown(test["column"])}"'
    if "omitted" in test:
        text = f"{name} was not tested, as no fair (out-of-bag) test is possible. {test['omitted']}"
        return Finding("target", "–", text)
    unclear = test["pvalue"] > LEVEL
    text = f"{name} accounts for {_share(test, 'out-of-bag proximity', 'approximate p')}."
    text += " That is no clear sign that the forest has learned it." * unclear
    return Finding("target", percent(test["r2"]), text, attention=unclear)


def _audit(test: Numbers) -> Finding:
    name = f'"{shown(test["column"])}"'
    if "omitted" in test:
        return Finding("audit", "–", f"{name} could not be audited. {test['omitted']}", True)
    found = test["pvalue"] <= LEVEL
    if found:
        how = "which is one of its inputs" if test["in_forest"] else "though it is not an input"
        claim = f"The forest groups rows by {name}, {how}"
    else:
        claim = f"There is no evidence that the forest groups rows by {name}"
    given = "beyond the target, " * (test["adjusted_for"] is not None)
    text = f"{claim}: {given}it accounts for {_share(test, 'proximity', 'p')}."
    return Finding("audit", percent(test["r2"]), text, attention=found)


def _share(test: Numbers, of: str, p: str) -> str:
    return (
        f"{percent(test['r2'])} of the variation in {of}, where chance would give "
        f"{percent(test['r2_by_chance'])} ({p} = {test['pvalue']:.3f})"
    )


def _trees(trees: Numbers) -> Finding:
    if "omitted" in trees:
        text = f"Whether there are enough trees was not assessed. {trees['omitted']}"
        return Finding("trees", "–", text)
    short = trees["required"] > trees["n_trees"]
    text = (
        f"The forest has {'too few' if short else 'enough'} trees for steady proximities: it has "
        f"{trees['n_trees']:,} and needs about {trees['required']:,} to keep the noise of a "
        f"typical proximity within {trees['eps']:.0%}."
    )
    return Finding("trees", f"{trees['required']:,}", text, attention=short)


def _communities(communities: Numbers, n_rows: int) -> Finding:
    groups, sampled = communities["groups"], communities["n_rows"]
    who = "The rows form" if sampled == n_rows else f"A sample of {sampled:,} rows forms"
    text = f"{who} {count(len(groups), 'community', 'communities')}"
    if len(groups) > 1:
        text += f"; the largest holds {percent(groups[0]['share'])} of them"
        if apart := groups[0]["traits"]:
            text += f' and differs from the rest most in "{shown(apart[0]["column"])}"'
    return Finding("communities", f"{len(groups):,}", f"{text}.")


def _outliers(outliers: Numbers, n_rows: int) -> Finding:
    n, top = outliers["n_above"], outliers["rows"][0]
    who = f"{count(n, 'row')} ({percent(n / n_rows)})" if n else "No row"
    verb, own = ("lie", "their") if n > 1 else ("lies", "its")
    peers = f"{own} class" if outliers["within_classes"] else "the table"
    text = (
        f"{who} {verb} far from the rest of {peers}, with an outlier score above "
        f"{outliers['threshold']}; the highest is {top['outlier_score']:,.1f}, for row "
        f"{shown(top['id'])}."
    )
    return Finding("outliers", f"{n:,}", text, attention=n > 0)


def _map(drawn: Numbers) -> Finding:
    shown_share = sum(drawn["explained"])
    text = f"The two axes of the map show {percent(shown_share)} of the variation in proximity"
    text += ", so rows that overlap on it may still be far apart" * (shown_share < 0.5)
    return Finding("map", percent(shown_share), f"{text}.")


def _comparison(result: Numbers) -> Finding:
    figure = f"{result['correlation']:.2f}"
    text = f"The proximities correlate {figure} with those of {result['against']['file']}"
    if pd.isna(result["pvalue"]):
        text += "; whether a new seed alone could explain the difference cannot be tested."
        return Finding("comparison", figure, text)
    changed = result["pvalue"] <= LEVEL
    text += (
        f", and {result['adjusted_correlation']:.2f} once the noise of a finite forest is removed. "
        f"The models differ by {'more' if changed else 'no more'} than a new seed would explain "
        f"(p = {result['pvalue']:.3f})."
    )
    return Finding("comparison", figure, text, attention=changed)

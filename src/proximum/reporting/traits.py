"""What sets a group of rows apart. This is description: the group came from these columns."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from proximum.reporting.kinds import as_numbers, is_classes, kind_of, shown

_MOST_TRAITS = 3
_LEAST_GAP = 0.4  # standard deviations
_MOST_LEVELS = 20

Trait = dict[str, Any]


def traits(table: pd.DataFrame, inside: pd.Series) -> list[Trait]:
    """The columns on which the rows `inside` differ most from the others."""
    found = [
        max(_contrasts(column, inside), key=_size, default={"gap": 0})
        for _, column in table.items()
    ]
    ranked = sorted(found, key=_size, reverse=True)
    return [trait for trait in ranked[:_MOST_TRAITS] if _size(trait) >= _LEAST_GAP]


def typical(column: pd.Series, inside: pd.Series) -> Trait:
    """The commonest class inside, or the median, beside its like among the other rows."""
    if is_classes(column):
        return _shares(column, column[inside].value_counts().index[0], inside)
    return _medians(column, inside)


def _size(trait: Trait) -> float:
    return float(abs(trait["gap"]))


def _contrasts(column: pd.Series, inside: pd.Series) -> Iterator[Trait]:
    if kind_of(column) in ("text", "true/false") or column.nunique() <= 2:
        levels = list(column[inside].value_counts().index[:_MOST_LEVELS])
    else:
        levels = []
        gap = _gap(as_numbers(column).rank(), inside)  # ranks, so that one wild value cannot win
        if pd.notna(gap):
            yield _medians(column, inside) | {"gap": gap}
    for level in [*levels, None]:
        has = _has(column, level)
        if (gap := _gap(has, inside)) > 0:
            yield _shares(column, level, inside) | {"gap": gap}


def _has(column: pd.Series, level: Any) -> pd.Series:
    return (column.isna() if level is None else column.isin([level])).astype(float)


def _gap(values: pd.Series, inside: pd.Series) -> float:
    spread = values.std()
    return float((values[inside].mean() - values[~inside].mean()) / spread) if spread > 0 else 0.0


def _medians(column: pd.Series, inside: pd.Series) -> Trait:
    here, elsewhere = (column[rows].dropna().median() for rows in (inside, ~inside))
    return {"column": column.name, "level": None, "here": here, "elsewhere": elsewhere}


def _shares(column: pd.Series, level: Any, inside: pd.Series) -> Trait:
    has = _has(column, level)
    here, elsewhere = has[inside].mean(), has[~inside].mean()
    return {"column": column.name, "level": shown(level), "here": here, "elsewhere": elsewhere}

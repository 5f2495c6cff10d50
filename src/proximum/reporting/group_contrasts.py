"""What sets a group of rows apart. This is description: the group came from these columns."""

from collections.abc import Iterator

import pandas as pd

from proximum.reporting.column_kinds import as_numbers, is_classes, kind_of
from proximum.reporting.number_formats import shown
from proximum.reporting.records import Contrast

_MOST_TRAITS = 3
_LEAST_GAP = 0.4  # standard deviations
_MOST_LEVELS = 20


def traits(table: pd.DataFrame, inside: pd.Series) -> list[Contrast]:
    """Return the columns on which the rows `inside` differ most from the others."""
    found = []
    for _, column in table.items():
        clear = [one for one in _contrasts(column, inside) if _size(one) >= _LEAST_GAP]
        if clear:
            found.append(max(clear, key=_size))
    return sorted(found, key=_size, reverse=True)[:_MOST_TRAITS]


def typical(column: pd.Series, inside: pd.Series) -> Contrast:
    """Return the commonest class inside, or the median, beside its like among the other rows."""
    if is_classes(column):
        return _shares(column, column[inside].value_counts().index[0], inside)
    return _medians(column, inside)


def _size(contrast: Contrast) -> float:
    """Return the gap without its sign."""
    return abs(contrast.gap)


def _contrasts(column: pd.Series, inside: pd.Series) -> Iterator[Contrast]:
    """Yield the medians of a number, and the shares of each value that is commoner inside."""
    if kind_of(column) in ("text", "true/false") or column.nunique() <= 2:
        levels = list(column[inside].value_counts().index[:_MOST_LEVELS])
    else:
        levels = []
        yield _medians(column, inside)
    for level in [*levels, None]:
        shares = _shares(column, level, inside)
        if shares.gap > 0:
            yield shares


def _gap(values: pd.Series, inside: pd.Series) -> float:
    """Return the mean inside less the mean outside, in standard deviations."""
    spread = values.std()
    return float((values[inside].mean() - values[~inside].mean()) / spread) if spread > 0 else 0.0


def _medians(column: pd.Series, inside: pd.Series) -> Contrast:
    """Return the medians inside and outside."""
    return Contrast(
        column=column.name,
        level=None,
        here=column[inside].dropna().median(),
        elsewhere=column[~inside].dropna().median(),
        gap=_gap(as_numbers(column).rank(), inside),  # ranks, so that one wild value cannot win
    )


def _shares(column: pd.Series, level: object, inside: pd.Series) -> Contrast:
    """Return the shares of `level` inside and outside. None stands for a missing value."""
    has = (column.isna() if level is None else column.isin([level])).astype(float)
    return Contrast(
        column=column.name,
        level=shown(level),
        here=has[inside].mean(),
        elsewhere=has[~inside].mean(),
        gap=_gap(has, inside),
    )

"""Dummy columns of a forest that was saved without the formula that made them.

`model.matrix` names each by its factor and a level, and makes none for the first level.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from proximum.engines.columns import few, r_spellings
from proximum.engines.r.factor_levels import is_level, label_codes
from proximum.engines.r.steps import Table
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats


@dataclass(frozen=True, eq=False)
class ImpliedDummies:
    """The step that adds the `dummy_columns` of one column."""

    column: str
    levels: dict[str, str]

    def __call__(self, table: Table) -> Table:
        dummies = dummy_columns(table[self.column], self.levels)
        return {name: pd.Series(values, name=self.column) for name, values in dummies.items()}


def implied_dummies(
    absent: Iterable[str], columns: Sequence[str], points_of: Callable[[str], Floats]
) -> dict[str, dict[str, str]]:
    """Return, for some of the `columns`, the `absent` predictors that name it, with their levels.

    Only a predictor that the trees split as a column of 0 and 1 can be a dummy.
    """
    owners = {way: name for name in columns for way in r_spellings(name) if name}
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in absent:
        prefixes = [way for way in owners if name.startswith(way) and name != way]
        if prefixes and (points_of(name) == 0.5).all():
            prefix = max(prefixes, key=len)
            found[owners[prefix]][name] = name.removeprefix(prefix)
    return dict(found)


def dummy_columns(column: "pd.Series[Any]", levels: dict[str, str]) -> dict[str, Floats]:
    """Return the dummies with these names and levels. One other label is the first level."""
    positions, seen = pd.factorize(column)
    labels = list(levels.values())
    others = [value for value in seen if not is_level(value, labels)]
    if len(others) > 1:
        raise ValueRefusal(
            f"The fit has dummy columns for the labels {few(labels)} of {column.name!r}, so only "
            f"one of {few(map(str, others))} can be a level that it knows.",
            "Drop the rows of the others, or give the dummy columns themselves.",
        )
    codes = [
        0 if value in others else label_codes([value], labels, str(column.name))[0]
        for value in seen
    ]
    by_row = np.array([*codes, np.nan])[positions]
    return {
        name: np.where(np.isnan(by_row), np.nan, by_row == code)
        for code, name in enumerate(levels, 1)
    }

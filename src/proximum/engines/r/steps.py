"""What caret and tidymodels do to a table before their forest sees it.

A table is a dict of columns: floats for numbers, labels for factors. Whatever its key, a column
is named after the input that it was made of, or None if it was made of several.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from proximum.engines.r.factor_levels import label_codes
from proximum.types import Floats

Column: TypeAlias = "pd.Series[Any]"
Table: TypeAlias = dict[str, Column]
Step: TypeAlias = Callable[[Table], Table]  # returns the columns that it adds or replaces


@dataclass(frozen=True, eq=False)
class Change:
    """Replace a column by ``function(column, *arguments)``, if the table has it."""

    column: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, table: Table) -> Table:
        if (column := table.get(self.column)) is None:
            return {}
        with np.errstate(all="ignore"):  # the forest refuses NaN where it has no route for it
            values = self.function(column, *self.arguments)
        return {self.column: pd.Series(values, name=column.name)}


@dataclass(frozen=True, eq=False)
class Dummies:
    """Add the columns `names`, which code the levels of a factor by the rows of `coding`."""

    column: str
    levels: Sequence[str | None]
    names: Sequence[str]
    coding: Floats

    def __call__(self, table: Table) -> Table:
        if (column := table.get(self.column)) is None:
            return {}
        positions, seen = pd.factorize(column)
        rows = np.array([*label_codes(seen, self.levels, self.column), 0])[positions]
        coded = np.vstack([np.full(len(self.names), np.nan), self.coding])[rows]
        return {
            name: pd.Series(values, name=column.name)
            for name, values in zip(self.names, coded.T, strict=True)
            if name not in table
        }


@dataclass(frozen=True, eq=False)
class Product:
    """Add the column `name`, the product of some others. Of one, it is a copy."""

    name: str
    factors: Sequence[str]

    def __call__(self, table: Table) -> Table:
        if not table.keys() >= set(self.factors):
            return {}
        return {self.name: reduce(pd.Series.mul, (table[name] for name in self.factors))}


def run(steps: Sequence[Step], inputs: Table) -> Table:
    """Return the inputs after all the steps."""
    table = dict(inputs)
    for step in steps:
        table |= step(table)
    return table


# A row can tie with a split point, so each function rounds exactly where R does.


def centred(column: Column, mean: float) -> Column:
    return column - mean


def scaled(column: Column, spread: float) -> Column:
    return column / spread


def in_range(column: Column, old: Floats, new: Floats, clips: bool) -> Column:
    """Return a column with the ends `old` moved to the ends `new`, as a recipe does it."""
    moved = (column - old[0]) * (new[1] - new[0]) / (old[1] - old[0]) + new[0]
    return moved.clip(*new) if clips else moved


def stretched(column: Column, new: Floats) -> Column:
    """Return a column with 0 and 1 moved to the ends `new`."""
    return column * (new[1] - new[0]) + new[0]


def filled(column: Column, value: float | str) -> Column:
    return column.where(column.notna(), value)


def pooled(column: Column, kept: Sequence[str], other: str) -> Column:
    """Return a column in which the labels that are not `kept` are one label."""
    return column.where(column.isin(kept) | column.isna(), other)


def logarithm(column: Column, base: float, offset: float) -> Floats:
    def of_one(value: float) -> float:  # NumPy's own logarithm may round otherwise than C's
        if not value > 0:
            return -math.inf if value == 0 else math.nan
        exact = {2.0: math.log2, 10.0: math.log10}.get(base)
        return exact(value) if exact else math.log(value) / math.log(base)

    values, positions = np.unique(column + offset, return_inverse=True)
    return np.array(list(map(of_one, values)), np.float64)[positions]


def square_root(column: Column) -> Floats:
    return np.asarray(np.sqrt(column))


def yeo_johnson(column: Column, power: float) -> Floats:
    def of_size(size: Floats, exponent: float) -> Floats:
        return (
            np.log(size + 1) if abs(exponent) < 0.001 else ((size + 1) ** exponent - 1) / exponent
        )

    values = column.to_numpy()
    return np.where(values >= 0, of_size(values, power), -of_size(-values, 2 - power))

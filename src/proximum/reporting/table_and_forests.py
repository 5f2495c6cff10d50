"""What a report is about: a table, the roles of its columns, and the forests."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.engines import Ensemble
from proximum.reporting.column_kinds import as_numbers, kind_of
from proximum.reporting.records import ForestFacts
from proximum.types import Model, Rows

FEWEST_TABLE_ROWS = 5

_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Forest:
    """A model, the table as that model takes it, and the in-bag proximity of the rows.

    Results on that proximity name rows by position, and the model's inputs by `columns`.
    """

    origin: str
    file: str | None
    model: Model
    X: Any
    columns: list[str]
    proximity: proximum.Proximity
    fitted_here: bool = False
    by_position: bool = True  # the trees' columns are `columns`, in that order

    def __post_init__(self) -> None:
        columns = self.columns if self.by_position else None
        vars(self)["proximity"] = replace(self.proximity, index=None, _columns=columns)

    @property
    def ensemble(self) -> Ensemble:
        """Return the model's trees."""
        assert self.proximity._ensemble is not None  # `as_proximity` made it
        return self.proximity._ensemble

    def facts(self) -> ForestFacts:
        """Return where the model comes from, and its size."""
        return ForestFacts(
            origin=self.origin,
            file=self.file,
            fitted_here=self.fitted_here,
            engine=self.proximity.engine,
            n_trees=self.proximity.n_trees,
            n_columns=len(self.columns),
        )


@dataclass(frozen=True, eq=False)
class NewRows:
    """A later table: the model's inputs under the default index, and its way through the model."""

    name: str
    table: pd.DataFrame
    ids: pd.Series
    forest: Forest


@dataclass(frozen=True, eq=False)
class Study:
    """A table with the default index, the roles of its columns, and its models.

    `left_out` gives the reason for each unused column. `notes` say how the file was read, and
    quote its text as `repr` does. `cautions` say what may bear on the findings. Without `has_rows`
    the report holds no value of any single row.
    """

    name: str
    table: pd.DataFrame
    ids: pd.Series
    id: str | None
    target: str | None
    audit: tuple[str, ...]
    left_out: dict[str, str]
    notes: list[str]
    cautions: list[str]
    forest: Forest
    against: Forest | None
    seed: int
    baseline: tuple[Forest, ...] = ()
    new: NewRows | None = None
    has_rows: bool = True

    @property
    def outcome(self) -> pd.Series | None:
        """Return the target's column, with a date as days from the earliest."""
        if self.target is None:
            return None
        column = self.table[self.target]
        return as_numbers(column) if kind_of(column) == "date" else column

    def sample(self, size: int, among: int | None = None) -> Rows:
        """Return the positions of at most `size` rows, of the table or `among` so many.

        Each sample contains the smaller ones.
        """
        return np.sort(
            np.random.default_rng(self.seed).permutation(among or len(self.table))[:size]
        )

    def caveats(self) -> list[str]:
        """Return what was set aside or assumed, in lines that are brief enough for a terminal."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(repr(name))
        unused = []
        for reason, names in by_reason.items():
            if len(names) > _MOST_NAMED:
                names = [*names[:_MOST_NAMED], "…"]
            unused.append(f"Left out {', '.join(names)}: {reason}.")
        return [f"Note: {line}" for line in dict.fromkeys([*self.notes, *unused, *self.cautions])]

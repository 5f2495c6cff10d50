"""What a report is about: a table, the roles of its columns, and the forests."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.reporting.column_kinds import is_classes
from proximum.reporting.number_formats import shown
from proximum.types import Model, Rows

_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Forest:
    """A model, the table as that model takes it, and the in-bag proximity of the rows."""

    origin: str
    file: str | None
    model: Model
    X: Any
    columns: list[str]
    proximity: proximum.Proximity


@dataclass(frozen=True, eq=False)
class Study:
    """A table with the default index, the roles of its columns, and one or two forests.

    `left_out` gives the reason for each unused column. `notes` say how the file was read, and
    quote its text as `repr` does. `cautions` say what may bear on the findings.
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

    @property
    def classes(self) -> pd.Series | None:
        """Return the class of each row, if the target is one of classes."""
        if self.target is None or not is_classes(self.table[self.target]):
            return None
        return self.table[self.target].astype(object).map(shown)

    def sample(self, size: int) -> Rows:
        """Return the positions of at most `size` rows. Each sample contains the smaller ones."""
        return np.sort(np.random.default_rng(self.seed).permutation(len(self.table))[:size])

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
        return [f"Note: {line}" for line in (*self.notes, *unused, *self.cautions)]

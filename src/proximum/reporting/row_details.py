"""What a report says of a listed row: the rows near it, and the columns that set it apart."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from proximum.core.display import format_number
from proximum.core.model_trees import trees_if_any
from proximum.forms.leaves import Leaves
from proximum.reporting.map_neighbors import parting_columns
from proximum.reporting.number_formats import shown
from proximum.reporting.records import Difference, Neighbor
from proximum.reporting.table_and_forests import NewRows, Study
from proximum.types import Floats, Mask, Rows

LISTED = 10

_MOST_DETAILS = 3
_DIGITS = 4
_SPREAD_ROWS = 5_000
_PARTING_COLUMNS = 10  # of each pair of rows
_LEAST_DIFFERENCE = 0.3  # of a column's interquartile range


@dataclass(frozen=True, eq=False)
class RowDetails:
    """Describes the rows of a study by the `inputs` that may be shown."""

    study: Study
    inputs: list[str]

    def neighbors(
        self, rows: Rows, proximities: Floats, wanted: Mask | None = None
    ) -> list[Neighbor]:
        """Return the nearest of some rows, given their proximities to the listed one."""
        found = np.flatnonzero(proximities > 0 if wanted is None else wanted & (proximities > 0))
        nearest = found[np.argsort(-proximities[found], kind="stable")[:_MOST_DETAILS]]
        table, target = self.study.table, self.study.target
        return [
            Neighbor(
                position=row,
                id=self.study.ids[row],
                proximity=proximity,
                outcome=None if target is None else outcome_in_words(table[target][row]),
            )
            for row, proximity in zip(
                rows[nearest].tolist(), proximities[nearest].tolist(), strict=True
            )
        ]

    def differences(
        self, rows: Rows, peers: list[Rows], new: NewRows | None = None
    ) -> list[list[Difference]]:
        """Return how each row differs from its peers, in the columns that part them in most trees.

        The rows are of the `new` table if one is given; their peers never are.
        """
        trees = trees_if_any(self.study.forest.proximity)
        sizes = [len(own) for own in peers]
        if trees is None or not sum(sizes):
            return [[] for _ in rows]
        source = self.study.forest if new is None else new.forest
        assert source.proximity._model_leaves is not None
        parts = (
            source.proximity._model_leaves.of_rows(rows),
            trees.leaves.of_rows(np.concatenate(peers)),
        )
        both = Leaves(np.hstack([part.codes for part in parts]), trees.leaves.n_leaves)
        owners = np.repeat(np.arange(len(rows)), sizes)
        others = len(rows) + np.arange(len(owners))
        columns, shares = parting_columns(
            replace(trees, leaves=both), owners, others, _PARTING_COLUMNS
        )
        parting = np.zeros((len(rows), len(trees.columns)))
        np.add.at(parting, (owners[:, None], columns), shares)

        table = self.study.table if new is None else new.table
        shown_inputs, found = set(self.inputs), []
        for row, own, by_column in zip(rows, peers, parting, strict=True):
            order = np.argsort(-by_column, kind="stable")[
                : min(np.count_nonzero(by_column), _PARTING_COLUMNS)
            ]
            names = [name for at in order if (name := trees.columns[at]) in shown_inputs]
            each = (
                _difference(table[name].iloc[row], self.study.table[name], own) for name in names
            )
            found.append(list(islice(filter(None, each), _MOST_DETAILS)))
        return found


def outcome_in_words(value: object, digits: int = 6) -> str:
    """Return a label or a number. A large number has its thousands apart, like a prediction."""
    if isinstance(value, float | np.number) and abs(number := float(value)) >= 10**_DIGITS:
        return format_number(number, _DIGITS)
    return shown(value, digits)


def _difference(value: Any, column: pd.Series, peers: Rows) -> Difference | None:
    """Return a value beside what is usual among the peers, unless it is usual too."""
    others = column.iloc[peers]
    if column.dtype.kind in "iufM" and others.count() > len(others) / 2:
        low, usual, high = others.quantile([0.25, 0.5, 0.75], interpolation="nearest")
        if not pd.isna(value):
            some = column.iloc[:: 1 + len(column) // _SPREAD_ROWS]
            first, third = some.quantile([0.25, 0.75], interpolation="nearest")
            distance = max(value, usual) - min(value, usual)
            if low <= value <= high or distance < _LEAST_DIFFERENCE * (third - first):
                return None
    else:
        words = Counter(map(shown, others))
        usual, count = words.most_common(1)[0]
        if words[shown(value)] > count / 2:
            return None
    return Difference(column=str(column.name), value=shown(value), usual=shown(usual, _DIGITS))

"""What a report says of a listed row: the rows near it, and the columns that set it apart."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proximum.core.model_trees import trees_if_any
from proximum.core.value_types import holds_classes
from proximum.forms.leaves import Leaves
from proximum.reporting.map_neighbors import parting_columns
from proximum.reporting.number_formats import shown
from proximum.reporting.records import Difference, Neighbor
from proximum.reporting.table_and_forests import NewRows, Study
from proximum.types import Floats, Mask, Rows

LISTED = 10

_MOST_DETAILS = 3
_PARTING_COLUMNS = 10  # of each pair of rows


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
                outcome=None if target is None else shown(table[target][row]),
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
            found.append(list(filter(None, each))[:_MOST_DETAILS])
        return found


def _difference(value: object, column: pd.Series, peers: Rows) -> Difference | None:
    """Return a value beside what is usual among the peers, unless it is usual too."""
    others = column.iloc[peers]
    if column.dtype.kind in "iufM" and not holds_classes(others) and others.count():
        low, usual, high = others.quantile([0.25, 0.5, 0.75], interpolation="nearest")
        is_usual = others.isna().mean() > 0.5 if pd.isna(value) else low <= value <= high
    else:
        words = others.astype(object).map(shown).value_counts()
        usual = words.index[0]
        is_usual = words.get(shown(value), 0) > words.iloc[0] / 2
    if is_usual or shown(value) == shown(usual):
        return None
    return Difference(column=str(column.name), value=shown(value), usual=shown(usual))

"""The data behind the map: as many rows as a page can carry, with the columns that it may hold."""

import json
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from proximum.reporting.analysis import Report
from proximum.reporting.column_kinds import as_numbers, is_classes, kind_of
from proximum.reporting.number_formats import shown
from proximum.reporting.records import NamedRow
from proximum.types import Rows

_MOST_POINTS = 5_000
_MOST_BYTES = 6_000_000
_BYTES_PER_CELL = 12  # a first guess
_COLOURS = 10  # as in map.js; rarer values share a grey
_SCORES = {"outlier_score": "outlier score", "drift": "drift"}


class Colouring(TypedDict):
    """A column as map.js takes it: each distinct value once, in the order of the colours."""

    name: str
    labels: list[str]
    codes: list[int]  # of each point; -1 is a missing value
    ramp: NotRequired[list[int]]  # of each label: its place on the colour bar, from 0 to 100
    derived: NotRequired[bool]  # found by the report, not read from the table


class MapData(TypedDict):
    """The points, and the columns that can colour them. The page opens with column `start`."""

    positions: list[int]
    ids: list[str]
    x: list[float]
    y: list[float]
    columns: list[Colouring]
    start: int


def map_data(report: Report) -> MapData:
    """Return a sample of the rows and all those that the page names, fewer if the table is wide."""
    numbers = report.numbers
    named: list[NamedRow] = [*numbers.prototypes.rows, *numbers.outliers.rows]
    if numbers.comparison is not None:
        named += numbers.comparison.rows
    size = min(_MOST_POINTS, _MOST_BYTES // (_BYTES_PER_CELL * max(1, report.cells.shape[1])))
    while True:
        positions = np.union1d(report.study.sample(size), [row.position for row in named])
        data = _points(report, positions.astype(int))
        if size == 0 or _bytes_on_page(data) <= _MOST_BYTES:
            return data
        size //= 2


def _bytes_on_page(data: MapData) -> int:
    """Return the size of `data` with six bytes for each character that could end a script."""
    text = json.dumps(data, separators=(",", ":"))
    return len(text) + 5 * sum(text.count(character) for character in "<>&'")


def _points(report: Report, positions: Rows) -> MapData:
    """Return the map of the rows at `positions`."""
    study, rows = report.study, report.rows.iloc[positions]
    # Every community keeps the colour of its card, whether or not the sample has a row of it.
    communities = pd.Index([group.community for group in report.numbers.communities.groups])
    found = [_coded("community", rows["community"], communities)]
    found += [_by_rank(name, rows[key].round(3)) for key, name in _SCORES.items() if key in rows]
    for colouring in found:
        colouring["derived"] = True

    names = [name for name in report.cells if name not in (study.id, study.target)]
    if study.target is not None:
        names.insert(0, study.target)
    given = []
    for name in names:
        colour = _by_class if is_classes(report.cells[name]) else _by_rank
        given.append(colour(name, report.cells[name].iloc[positions]))
    return MapData(
        positions=positions.tolist(),
        ids=[shown(name) for name in rows["id"]],
        x=rows["axis_1"].round(6).tolist(),
        y=rows["axis_2"].round(6).tolist(),
        columns=found + given,
        start=0 if study.target is None else len(found),
    )


def _by_class(name: str, column: pd.Series) -> Colouring:
    """Return a colour for each class, or for the commonest if there are too many."""
    if kind_of(column) == "text" and column.nunique() > _COLOURS:
        return _coded(name, column, column.value_counts().index)
    return _coded(name, column, _sorted_values(column))


def _by_rank(name: str, column: pd.Series) -> Colouring:
    """Return colours that follow the ranks, so that a long tail does not use them up."""
    values = _sorted_values(column)
    ranks = as_numbers(column).rank().groupby(column).first().reindex(values)
    # The legend has the lowest and the highest value at its ends, however many rows share them.
    places = ((ranks - ranks.min()) / (ranks.max() - ranks.min())).fillna(0)
    colouring = _coded(name, column, values)
    colouring["ramp"] = [round(100 * place) for place in places]
    return colouring


def _sorted_values(column: pd.Series) -> pd.Index:
    return pd.Index(column.dropna().unique()).sort_values()


def _coded(name: str, column: pd.Series, values: pd.Index) -> Colouring:
    """Return the column as positions among `values`."""
    return Colouring(
        name=shown(name),
        labels=[shown(value) for value in values],
        codes=values.get_indexer(column).tolist(),
    )

"""The data behind the map: as many rows as a page can carry, with every column."""

import json
from typing import Any

import numpy as np
import pandas as pd

from proximum.reporting.analysis import Report
from proximum.reporting.kinds import as_numbers, is_classes, kind_of, shown

_MOST_POINTS = 5_000
_MOST_BYTES = 6_000_000
_COLOURS = 10  # as in map.js; rarer values share a grey
_DERIVED = {"community": "community", "outlier_score": "outlier score", "drift": "drift"}


def points(report: Report) -> dict[str, Any]:
    """A sample of the rows and all those that the page names, fewer if the table is wide."""
    sections = (report.numbers.get(key, {}) for key in ("prototypes", "outliers", "comparison"))
    named = [row["position"] for section in sections for row in section.get("rows", [])]
    size = min(_MOST_POINTS, _MOST_BYTES // (12 * report.study.table.shape[1]))
    while True:
        data = _points(report, np.union1d(report.study.sample(size), named).astype(int))
        # The page spends six bytes on each character that could end a script.
        text = json.dumps(data, separators=(",", ":"))
        if size == 0 or len(text) + 5 * sum(map(text.count, "<>&'")) <= _MOST_BYTES:
            return data
        size //= 2


def _points(report: Report, positions: Any) -> dict[str, Any]:
    study, rows = report.study, report.rows.iloc[positions]
    table = study.table.iloc[positions]
    found = [
        _column(rows[key].round(3), title, key == "community") | {"derived": True}
        for key, title in _DERIVED.items()
        if key in rows
    ]
    names = sorted((name for name in table if name != study.id), key=lambda n: n != study.target)
    given = [_column(table[name], name, is_classes(study.table[name])) for name in names]
    return {
        "positions": positions.tolist(),
        "ids": [shown(name) for name in rows["id"]],
        "x": rows["axis_1"].round(6).tolist(),
        "y": rows["axis_2"].round(6).tolist(),
        "columns": found + given,
        "start": 0 if study.target is None else len(found),
    }


def _column(column: pd.Series, name: str, categories: bool) -> dict[str, Any]:
    """Distinct values once, in the order of their colours; -1 codes a missing value."""
    if categories and kind_of(column) == "text" and column.nunique() > _COLOURS:
        values = column.value_counts().index
    else:
        values = pd.Index(column.dropna().unique()).sort_values()
    data = {
        "name": shown(name),
        "labels": [shown(value) for value in values],
        "codes": values.get_indexer(column).tolist(),
    }
    return data if categories else data | {"ramp": _ramp(values, column)}


def _ramp(values: pd.Index, column: pd.Series) -> list[int]:
    """Each value's percentile, so that a long tail does not use up the colours."""
    ranks = as_numbers(column).rank(pct=True).groupby(column).first().reindex(values)
    return [round(100 * rank) for rank in ranks]

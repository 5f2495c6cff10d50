"""Notice columns that have changed places although they share a scale.

An engine puts a split on a training value, or halfway between two. So if the table holds training
rows, the exact split points tell which column they came from.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from proximum.cli.names import listed
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats

_MOST_COLUMNS = 40  # those with most split points
_MOST_POINTS = 200
_REACH = 4  # values on either side of a split point that may be its source
_PRECISION = 2e-7  # of float32, in which most engines hold the values
_CLEAR_GAIN = 5  # times as many points must come from the other column


def check_split_sources(table: pd.DataFrame, points: Mapping[int, Floats]) -> None:
    """Refuse a table if two positions' split points clearly come from other columns of it."""
    numeric = [at for at in points if table.dtypes.iloc[at].kind in "iuf"]
    places = sorted(numeric, key=lambda at: -len(points[at]))[:_MOST_COLUMNS]
    values = {at: np.unique(table.iloc[:, at].dropna().to_numpy(float)) for at in places}
    misplaced = set()
    for place in places:
        some = points[place][:: 1 + len(points[place]) // _MOST_POINTS]
        counts = {at: _n_made_from(values[at], some) for at in places}
        source = max(counts, key=counts.__getitem__)
        if counts[source] >= _CLEAR_GAIN * (counts[place] + 1):
            misplaced.add(source)
    if len(misplaced) > 1:
        raise ValueRefusal(
            "It stores no column names, and its split points come from the values of "
            f"{listed(list(table.columns[sorted(misplaced)]))} in other positions.",
            code="column_order",
        )


def _n_made_from(values: Floats, points: Floats) -> int:
    """How many of the points lie on one of these sorted values, or halfway between near ones."""
    if not len(values):
        return 0
    positions = np.searchsorted(values, points)[:, None] + np.arange(-_REACH, _REACH)
    near = values.take(positions, mode="clip")
    halfway = (near[:, :, None] + near[:, None, :]) / 2
    hits = np.isclose(halfway, points[:, None, None], rtol=_PRECISION, atol=0)
    return int(hits.any(axis=(1, 2)).sum())

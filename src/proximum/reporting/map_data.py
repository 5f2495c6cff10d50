"""What the map's script is given: the dots, what can colour them, and their nearest rows."""

import json
from collections.abc import Callable
from itertools import chain
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd

from proximum.core.model_trees import trees_if_any
from proximum.core.value_types import holds_classes
from proximum.reporting.column_kinds import kind_of
from proximum.reporting.contents import DrawnRows
from proximum.reporting.map_neighbors import nearest_pairs, parting_columns
from proximum.reporting.number_formats import fixed, percent, shown, with_minus
from proximum.reporting.records import Numbers, Segmentation
from proximum.reporting.scale_formats import ScaleFormat, round_up
from proximum.types import Floats, Ints

_N_NEAREST = 5
_N_PARTING = 3
_MOST_BYTES = 6_000_000  # with the images, a page stays under 10 MB
_N_COLOURS = 10  # as in style.css; rarer values share a grey
_RAMP = 100  # the steps of a colour bar
_CLOSEST_TICKS = 16  # in those steps


class Tick(NamedTuple):
    """A label on a colour bar."""

    place: int
    label: str


class Colouring(TypedDict):
    """A column as the script takes it: each distinct value once, in the order of the colours."""

    name: str
    labels: list[str]
    codes: list[int]  # of each dot; -1 is a missing value
    role: NotRequired[Literal["outcome", "prediction", "segment", "score"]]  # an input has none
    # Only for a number:
    ramp: NotRequired[list[int]]  # the place of each label on the colour bar
    ticks: NotRequired[list[Tick]]
    spacing: NotRequired[Literal["rank", "even", "diverging"]]


class Parting(NamedTuple):
    """A column that separates two rows, and the share of trees in which it does."""

    name: int  # a position in `MapData.parting_names`
    share: str


class Near(NamedTuple):
    """One of a row's nearest rows."""

    dot: int
    proximity: str
    partings: list[Parting]


class MapData(TypedDict):
    """The dots. The page opens with the first colouring."""

    positions: list[int]
    ids: list[str]
    x: list[float]
    y: list[float]
    nearest: list[list[Near]]
    parting_names: list[str]
    parting_columns: list[int]  # the position of each name in `columns`, or -1
    rules: list[str]  # of the segments
    columns: list[Colouring]
    n_left_out: int  # the columns for which the page has no room


def map_data(drawn: DrawnRows, numbers: Numbers) -> MapData:
    """Return the map of all drawn rows, without the least used columns if they are too many."""
    nearest, parting_names = _nearest(drawn)
    groups = numbers.segments.groups if isinstance(numbers.segments, Segmentation) else []
    x, y = drawn.coordinates.round(3).T
    data = MapData(
        positions=drawn.positions.tolist(),
        ids=[shown(name) for name in drawn.ids],
        x=x.tolist(),
        y=y.tolist(),
        nearest=nearest,
        parting_names=[shown(name) for name in parting_names],
        parting_columns=[-1] * len(parting_names),
        rules=[group.rule for group in groups],
        columns=_results(drawn, numbers, len(groups)),
        n_left_out=0,
    )

    audited = [audit.column for audit in numbers.audit or [] if audit.column in drawn.values]
    names = list(dict.fromkeys(chain(audited, drawn.values)))
    room, place_of = _MOST_BYTES - _bytes_on_page(data), {}
    for name in names:
        colouring = _by_value(name, drawn.values[name])
        room -= _bytes_on_page(colouring)
        if room < 0:
            break
        place_of[name] = len(data["columns"])
        data["columns"].append(colouring)
    data["parting_columns"] = [place_of.get(name, -1) for name in parting_names]
    data["n_left_out"] = len(names) - len(place_of)
    return data


def _bytes_on_page(data: MapData | Colouring) -> int:
    """Return the size of `data` with six bytes for each character that could end a script."""
    text = json.dumps(data, separators=(",", ":"))
    return len(text) + 5 * sum(text.count(character) for character in "<>&'")


def _nearest(drawn: DrawnRows) -> tuple[list[list[Near]], list[str]]:
    """Return the nearest rows of each dot, and the names of the columns that separate them."""
    pairs = nearest_pairs(drawn.proximity, _N_NEAREST)
    rows, others = pairs["row"].to_numpy(), pairs["neighbor"].to_numpy()
    partings: list[list[Parting]] = [[] for _ in rows]
    names: dict[str, int] = {}
    if (trees := trees_if_any(drawn.proximity)) is not None:
        columns, shares = parting_columns(trees, rows, others, _N_PARTING)
        printed = {share: percent(share) for share in np.unique(shares)}
        for pair, rank in zip(*np.nonzero(shares), strict=True):
            name = names.setdefault(str(trees.columns[columns[pair, rank]]), len(names))
            partings[pair].append(Parting(name, printed[shares[pair, rank]]))
    nearest: list[list[Near]] = [[] for _ in drawn.ids]
    for row, other, proximity, parts in zip(
        rows, others, pairs["proximity"], partings, strict=True
    ):
        nearest[row].append(Near(int(other), f"{proximity:.2f}", parts))
    return nearest, list(names)


def _results(drawn: DrawnRows, numbers: Numbers, n_segments: int) -> list[Colouring]:
    """Return the colourings by the outcome and by what the report found."""
    scale, found = ScaleFormat.of(numbers), []
    if drawn.segment is not None:
        # Every segment keeps the colour of its badge, whether or not a row of it is drawn.
        every_segment = pd.RangeIndex(1, n_segments + 1)
        found.append(_coded("Segment", pd.Series(drawn.segment), every_segment))
        found[-1]["role"] = "segment"
    if drawn.outcome is not None:
        found.append(_by_value(numbers.scale.target or "Outcome", drawn.outcome))
        found[-1]["role"] = "outcome"
    if drawn.prediction is not None:
        name = numbers.scale.prediction or "Prediction"
        if scale.is_share:
            found.append(_from_zero(name, drawn.prediction, scale.value, scale.tick))
        else:
            found.append(_by_rank(name, pd.Series(drawn.prediction), scale.value))
        found[-1]["role"] = "prediction"

    scores = {
        "Wrong-label score": drawn.label_score,
        "Unusualness": drawn.unusual_score,
        "Drift under the second model": drawn.drift,
    }
    for name, score in scores.items():
        if score is not None:
            found.append(_from_zero(name, score, _two_decimals, shown))
            found[-1]["role"] = "score"
    if drawn.change is not None:
        name = f"Change in prediction{scale.change_unit}"
        found.append(_around_zero(name, drawn.change, scale.change))
        found[-1]["role"] = "score"
    return found


def _two_decimals(value: float) -> str:
    return with_minus(fixed(value, 2))


def _by_value(name: str, column: pd.Series) -> Colouring:
    """Return a colour for each class, or for the commonest of many; or a ramp for a number."""
    n_values = column.nunique()
    if kind_of(column) == "text":
        commonest_first = pd.Index(column.astype(object).value_counts().index, tupleize_cols=False)
        if n_values > _N_COLOURS:
            return _coded(name, column, commonest_first)
        if not isinstance(column.dtype, pd.CategoricalDtype):  # may mix types that have no order
            return _coded(name, column, commonest_first.sort_values(key=lambda at: at.map(str)))
    if holds_classes(column) and n_values <= _N_COLOURS:
        return _coded(name, column, _sorted_values(column))
    return _by_rank(name, column, shown)


def _by_rank(name: str, column: pd.Series, printed: Callable[[float], str]) -> Colouring:
    """Return colours that follow the ranks, so that a long tail does not use them up."""
    values = _sorted_values(column)
    colouring = _coded(name, column, values, printed)
    if len(values) < 2:
        return colouring
    codes = np.array(colouring["codes"])
    counts = np.bincount(codes[codes >= 0])
    ranks = counts.cumsum() - counts / 2
    # The bar has the lowest and the highest value at its ends, however many rows share them.
    places = _steps((ranks - ranks[0]) / (ranks[-1] - ranks[0]))

    marked = [0, len(values) - 1]
    for wanted in _RAMP // 2, _RAMP // 4, 3 * _RAMP // 4:
        closest = int(np.abs(places - wanted).argmin())
        if np.abs(places[marked] - places[closest]).min() >= _CLOSEST_TICKS:
            marked.append(closest)
    marked.sort()
    labels = [colouring["labels"][at] for at in marked]
    short = [shown(values[at], 3) for at in marked]
    if printed is shown and len(set(short)) == len(marked):
        labels = short
    ticks = [Tick(int(places[at]), label) for at, label in zip(marked, labels, strict=True)]
    colouring.update({"ramp": places.tolist(), "ticks": ticks, "spacing": "rank"})
    return colouring


def _from_zero(
    name: str, numbers: Floats, printed: Callable[[float], str], tick: Callable[[float], str]
) -> Colouring:
    """Return colours that are even in a score, so that the few high ones stand out."""
    column = pd.Series(numbers).where(np.isfinite(numbers))
    values, end = _sorted_values(column), round_up(column.max())
    ticks = [Tick(place, tick(end * place / _RAMP)) for place in range(0, _RAMP + 1, _RAMP // 4)]
    if column.min() < 0:
        ticks[0] = Tick(0, "≤ 0")
    colouring = _coded(name, column, values, printed)
    places = _steps(values.to_numpy() / end)
    colouring.update({"ramp": places.tolist(), "ticks": ticks, "spacing": "even"})
    return colouring


def _around_zero(name: str, numbers: Floats, printed: Callable[[float], str]) -> Colouring:
    """Return two hues for a fall and a rise. The few largest share the colours at the ends."""
    column = pd.Series(numbers).where(np.isfinite(numbers))
    values = _sorted_values(column)
    end = round_up(column.abs().quantile(0.95) or column.abs().max())
    labels = [f"≤ {printed(-end)}", printed(-end / 2), "0", printed(end / 2), f"≥ {printed(end)}"]
    ticks = [Tick(at * _RAMP // 4, label) for at, label in enumerate(labels)]
    colouring = _coded(name, column, values, printed)
    places = _steps((values.to_numpy() + end) / (2 * end))
    colouring.update({"ramp": places.tolist(), "ticks": ticks, "spacing": "diverging"})
    return colouring


def _steps(shares: Floats) -> Ints:
    """Return shares of the colour bar as its steps."""
    return np.asarray(np.rint(_RAMP * shares.clip(0, 1)), np.int64)


def _sorted_values(column: pd.Series) -> pd.Index:
    return pd.Index(column.dropna().unique()).sort_values()


def _coded(
    name: str, column: pd.Series, values: pd.Index, printed: Callable[[float], str] = shown
) -> Colouring:
    """Return the column as positions among `values`."""
    return Colouring(
        name=shown(name),
        labels=[printed(value) for value in values],
        codes=values.get_indexer(column).tolist(),
    )

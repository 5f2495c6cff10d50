"""All that the page is made from."""

from dataclasses import dataclass

import pandas as pd

from proximum.core.proximity import Proximity
from proximum.reporting.records import Finding, Numbers
from proximum.types import Floats, Ints, Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnRows:
    """The rows on the map, at most some 3,000. Every field has them in the same order."""

    # Labelled by `positions`. It holds its model, if that has a structure (see `trees_if_any`),
    # and `contrast` then names the columns as `values` does, after `str`.
    proximity: Proximity
    positions: Rows  # in the table, rising
    ids: list[object]
    coordinates: Floats  # rows by 2, of t-SNE
    # The only columns of the table that may be shown, with their own types and names as text: the
    # inputs that the model uses, most used first, then the audited columns. The index is 0, 1, ...
    values: pd.DataFrame
    outcome: pd.Series | None  # each row's label or number, under the outcome's name
    prediction: Floats | None  # as `Scale.prediction` names it; may hold NaN
    segment: Ints | None  # from 1
    label_score: Floats | None  # from 0 to 1
    unusual_score: Floats | None  # as `UnusualRow.score`
    change: Floats | None  # the second model's prediction minus the first's
    drift: Floats | None  # as `MovedRow.drift`
    named: Rows  # the positions that the tables name; all are among `positions`


@dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """What `to_html` takes."""

    numbers: Numbers
    findings: list[Finding]  # in the order of the topics
    # What was found for every row of the table: the columns of the JSON's "rows". A score is NaN
    # for a row outside its sample. None for a page of aggregates.
    rows: pd.DataFrame | None
    drawn: DrawnRows | None  # None if `numbers.map` is omitted
    # Inline PNG addresses without users' text: "heatmap" and "trees", unless those are omitted.
    images: dict[str, str]
    has_rows: bool  # False for a page of aggregates
    seed: int

"""The numbers of a report. The names of the fields are the keys of the JSON and of the page."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd


@dataclass(frozen=True, kw_only=True)
class ColumnFacts:
    """How one column was read and used. It holds none of the column's values."""

    name: str
    type: str
    n_distinct: int
    n_missing: int
    role: str | None
    in_forest: bool
    left_out: str | None


@dataclass(frozen=True, kw_only=True)
class TableFacts:
    """What was read."""

    name: str
    n_rows: int
    columns: list[ColumnFacts]
    notes: list[str]
    cautions: list[str]


@dataclass(frozen=True, kw_only=True)
class ForestFacts:
    """Where a forest comes from, and its size."""

    origin: str
    file: str | None
    engine: str | None
    n_trees: int | None
    n_columns: int


@dataclass(frozen=True, kw_only=True)
class PairSummary:
    """The spread of the proximities. `quantiles` is keyed by percent."""

    quantiles: dict[str, float]
    zero_fraction: float
    euclidean: bool | None
    sampled: bool


@dataclass(frozen=True, kw_only=True)
class Omitted:
    """Stands for a result that cannot be had, and says why."""

    omitted: str


@dataclass(frozen=True, kw_only=True)
class TreeCount:
    """How many trees steady proximities need, as `n_trees_required` found it."""

    n_trees: int
    required: int
    eps: float
    cv: float
    sampled: bool
    extrapolated: bool
    path: list[dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class MapFacts:
    """The share of the variation on each axis of the map."""

    explained: list[float]


@dataclass(frozen=True, kw_only=True)
class HeatmapFacts:
    """The number of rows in the heatmap."""

    n_rows: int


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """One column in a group and outside it: the shares of `level` or, with none, the medians.

    `gap` is the difference in standard deviations.
    """

    column: str
    level: str | None
    here: float | pd.Timestamp
    elsewhere: float | pd.Timestamp
    gap: float


@dataclass(frozen=True, kw_only=True)
class Community:
    """One community. Only the largest are described by `target` and `traits`."""

    community: int
    n_rows: int
    share: float
    target: Contrast | None
    traits: list[Contrast]


@dataclass(frozen=True, kw_only=True)
class Communities:
    """The communities among a sample of `n_rows`, the largest first."""

    n_rows: int
    groups: list[Community]


@dataclass(frozen=True, kw_only=True)
class NamedRow:
    """A row that the page lists."""

    position: int
    id: object


@dataclass(frozen=True, kw_only=True)
class Prototype(NamedRow):
    """A row that stands for its class or community."""

    group: object
    coverage: float


@dataclass(frozen=True, kw_only=True)
class Outlier(NamedRow):
    """A row that is unlike its peers."""

    outlier_score: float


@dataclass(frozen=True, kw_only=True)
class MovedRow(NamedRow):
    """A row whose neighbours differ between the two models."""

    drift: float


@dataclass(frozen=True, kw_only=True)
class Prototypes:
    """The rows that stand for each class or each community."""

    of: Literal["class", "community"]
    rows: list[Prototype]


@dataclass(frozen=True, kw_only=True)
class Outliers:
    """How many rows score above the threshold, and those that score highest."""

    within_classes: bool
    threshold: float
    n_above: int
    rows: list[Outlier]


@dataclass(frozen=True, kw_only=True)
class AboutColumn:
    """The column that a test is about, and the one whose effect is removed first."""

    column: str
    adjusted_for: str | None
    in_forest: bool


@dataclass(frozen=True, kw_only=True)
class Untested(AboutColumn):
    """A column that cannot be tested, and why."""

    omitted: str


@dataclass(frozen=True, kw_only=True)
class Tested(AboutColumn):
    """The PERMANOVA of a column. A `banded` column was cut into groups by rank."""

    df: int
    sum_sq: float
    r2: float
    f: float
    pvalue: float
    r2_by_chance: float
    n_rows: int
    n_groups: int
    banded: bool
    n_perm: int


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    """What `compare` found on a sample of `n_rows`, and the rows that moved most."""

    against: ForestFacts
    n_rows: int
    correlation: float
    adjusted_correlation: float
    cka_debiased: float
    pvalue: float
    sampled: bool
    median_drift: float
    rows: list[MovedRow]


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """A field for each section. One that was not asked for is None."""

    table: TableFacts
    forest: ForestFacts
    summary: PairSummary
    trees: TreeCount | Omitted
    map: MapFacts
    communities: Communities
    prototypes: Prototypes
    heatmap: HeatmapFacts
    outliers: Outliers
    target: Tested | Untested | None
    audit: list[Tested | Untested] | None
    comparison: ModelComparison | None

"""The numbers of a report. The names of the fields are the keys of the JSON and of the page.

Throughout:

- A *prediction* is on the scale that `Scale` names: the probability of one stated class, or a
  number in the outcome's units. An *outcome* is on the same scale: that class's rate, or a mean.
- A share or a rate is from 0 to 1. An interval is of 95%.
- A number that cannot be had is None or NaN; both are null in the JSON.
- Text is the user's, and not escaped. A value of the table is text, as `shown` prints it.
- With `rows=False` every list of rows is empty, and no field holds a value of a single row.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Topic = Literal["model", "segments", "audit", "labels", "shift", "change"]


class Finding(NamedTuple):
    """One or a few sentences. Those that need review end by saying what to do."""

    topic: Topic
    text: str
    review: bool = False


@dataclass(frozen=True, kw_only=True)
class Omitted:
    """Stands for a result that cannot be had."""

    omitted: str  # why, in whole sentences


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A number with its interval."""

    value: float
    low: float
    high: float


# The table and the model.


@dataclass(frozen=True, kw_only=True)
class ColumnFacts:
    """How one column was read and used. It holds none of the column's values."""

    name: str
    type: str  # "number", "date", "true/false" or "text"
    n_distinct: int
    n_missing: int
    role: str | None  # "target", "id" or "audit"
    in_forest: bool  # the model takes it as an input
    left_out: str | None  # why it does not


@dataclass(frozen=True, kw_only=True)
class TableFacts:
    """What was read."""

    name: str  # of the file; "X" for a table in memory
    n_rows: int
    columns: list[ColumnFacts]
    notes: list[str]  # how the file was read
    cautions: list[str]  # what may bear on the findings


@dataclass(frozen=True, kw_only=True)
class ForestFacts:
    """Where a model comes from, and its size."""

    origin: str  # what it is, as a phrase
    file: str | None  # None for a model in memory, and for one that the report fitted
    fitted_here: bool  # the report fitted it, so it is not the user's model
    engine: str | None
    n_trees: int | None
    n_columns: int


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What every outcome, prediction and error in the report measures."""

    task: Literal["binary", "multiclass", "regression", "unknown"]
    target: str | None  # the outcome's name; None without an outcome
    stated_class: str | None  # the one class whose rate and probability are given
    classes: list[str]  # all of them; empty unless the task has classes
    is_share: bool  # outcomes and predictions are from 0 to 1, and read best in percent
    # Headings. Each is None where the report has no such numbers.
    outcome: str | None  # 'Rate of deny = yes', 'Mean price'
    prediction: str | None  # 'Predicted probability of deny = yes', 'Predicted price'
    error: str | None  # 'Brier score', 'Mean absolute error'; lower is better
    output: str | None  # the raw scale of `ColumnPart.output_gap`: 'log-odds', 'probability'
    # Which predictions these are, in a sentence; for instance that they are out of bag.
    note: str | None
    # The standard deviation of the outcome, or else of the predictions. Sizes are judged by it.
    spread: float | None = None


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One measure of how well the model predicts."""

    name: str  # 'AUROC', 'Brier score', 'Accuracy', 'R²', 'Mean absolute error', ...
    value: float
    naive: float  # the same for a model that predicts the mean, or the class rates, for every row
    is_share: bool  # reads best in percent


@dataclass(frozen=True, kw_only=True)
class Performance:
    """How well the model predicts. Scores on training rows are never given: see `Omitted`."""

    # "unverified": nothing shows that the rows were trained on, but the model cannot rule it out.
    basis: Literal["out of bag", "held out", "unverified"]
    note: str  # what the basis means here, in a sentence
    n_rows: int
    metrics: list[Metric]  # the leading one first
    has_skill: bool = True  # it beats the naive model clearly, and by a size that matters


# Parts that several sections share.


@dataclass(frozen=True, kw_only=True)
class ColumnPart:
    """One input's part in what sets two sets of rows apart. A list leads with the largest."""

    column: str
    separation: float  # the share of "which set?" that its splits explain, beyond chance
    output_gap: float | None  # its part in the gap in mean output, on the scale `Scale.output`
    share_of_gap: float | None  # the same over the whole gap; may be negative, or above 1


@dataclass(frozen=True, kw_only=True)
class NamedRow:
    """A row that the page lists. Unless it is of the new table, it is on the map."""

    position: int  # in its table, from 0
    id: object  # print it with `shown`


@dataclass(frozen=True, kw_only=True)
class Neighbor(NamedRow):
    """A row near a listed one."""

    proximity: float
    outcome: str | None  # its label or its number


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A column in which a listed row differs from the rows that it is set against."""

    column: str
    value: str  # the row's own
    usual: str  # the median, or the commonest value, of the others


# Segments.


@dataclass(frozen=True, kw_only=True)
class SegmentNode:
    """A node of the segments' tree. The root's condition is "all rows"."""

    condition: str
    share: float  # of all rows
    segment: int | None  # at a leaf
    children: list["SegmentNode"]


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Rows that the model treats alike."""

    segment: int  # from 1, in the order of the tree's leaves
    rule: str
    n_rows: int
    share: float
    outcome: Estimate | None
    prediction: float | None  # the mean
    error: float | None  # as `Scale.error` names it; None where only a training error is known
    weak: bool  # a finding names it: its predictions miss its outcome by a size that matters
    prototype: NamedRow | None  # the row nearest its centre


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """The segments of all rows, and the same figures for the whole table."""

    tree: SegmentNode
    groups: list[Segment]
    output_explained: float | None  # their share of the variance of the predictions
    outcome: Estimate | None
    prediction: float | None
    error: float | None


# Audit.


@dataclass(frozen=True, kw_only=True)
class AuditGroup:
    """The rows with one value of an audited column, or in one band of a number."""

    group: str
    n_rows: int
    share: float
    outcome: Estimate | None
    prediction: Estimate | None  # the mean
    error: float | None
    # Against the reference group; None for that group itself.
    gap: Estimate | None  # mean prediction minus the reference's
    ratio: Estimate | None  # mean prediction over the reference's; None unless all are positive
    flagged: bool


@dataclass(frozen=True, kw_only=True)
class Audit:
    """How the model treats the groups of one column."""

    column: str
    in_forest: bool
    banded: bool  # a number, cut at its quartiles
    reference: str  # the largest group
    groups: list[AuditGroup]  # the reference among them
    rule: str  # when a group is flagged, in a sentence
    focus: str  # the group with the clearest gap, which `carriers` and `recovery` are about
    output_gap: float | None  # its mean output minus the reference's, on `Scale.output`
    carriers: list[ColumnPart] | Omitted  # by their part in that gap
    recovery: float | None  # AUROC with which neighbours tell the two groups apart; 0.5 is chance
    note: str | None  # such as that small groups were pooled


@dataclass(frozen=True, kw_only=True)
class Unaudited:
    """A column that forms no groups to compare."""

    column: str
    omitted: str


# Rows to check.


@dataclass(frozen=True, kw_only=True)
class SuspectLabel(NamedRow):
    """A row whose label its neighbours contradict."""

    label: str
    suggested: str  # the neighbours' class, or their mean
    score: float  # of `label_issues`, from 0 to 1
    prediction: float | None
    flagged: bool  # counted in `n_flagged`; the other listed rows are only the next highest
    differences: list[Difference]  # against the rows that have its label, or a like number
    neighbors: list[Neighbor]  # the nearest that disagree


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Likely wrong labels among all rows."""

    rule: str  # when a row is flagged, in a sentence
    n_flagged: int
    memorised: bool  # the model was fitted to these labels and has no bags, so it can miss some
    rows: list[SuspectLabel]  # the flagged first, and then by score
    # Of the fifth of the rows whose neighbours agree most, those with another class than theirs.
    # It is of the half, if that alone makes it `widespread`.
    disagreement: float | None = None
    widespread: bool = False  # so many labels are contradicted that it needs review


@dataclass(frozen=True, kw_only=True)
class UnusualRow(NamedRow):
    """A row that is far from all others."""

    score: float  # robust standard deviations by which it is more isolated than the typical row
    flagged: bool
    differences: list[Difference]  # against its nearest rows
    neighbors: list[Neighbor]  # the nearest


@dataclass(frozen=True, kw_only=True)
class Unusual:
    """Unusual rows among a sample of `n_rows`."""

    rule: str
    n_rows: int
    n_flagged: int
    rows: list[UnusualRow]  # the highest scores first


# A later table.


@dataclass(frozen=True, kw_only=True)
class SegmentShift:
    """The share of the known and of the new rows in one segment."""

    segment: int
    known: float
    new: float


@dataclass(frozen=True, kw_only=True)
class NovelRow(NamedRow):
    """A row of the new table that is unlike every known one. It is not on the map."""

    pvalue: float
    differences: list[Difference]  # against its nearest known row
    neighbors: list[Neighbor]  # that row, which is on the map


@dataclass(frozen=True, kw_only=True)
class OutOfRange:
    """A column in which new rows have values that no known row has. Trees cannot see how far."""

    column: str
    n_rows: int
    share: float  # of the new rows


@dataclass(frozen=True, kw_only=True)
class TableShift:
    """How far the rows of a later table have moved."""

    name: str  # of its file; "new" for a table in memory
    n_rows: int
    psi: float  # below 0.1 is small, above 0.25 large
    size: Literal["small", "moderate", "large"]
    pvalue: float
    prediction_known: float | None  # the means
    prediction_new: float | None
    columns: list[ColumnPart]  # by separation
    segments: list[SegmentShift]
    out_of_range: list[OutOfRange]
    n_searched: int  # the sample of new rows that was searched for novel ones
    n_novel: int  # of those, the rows with p ≤ 0.01
    n_expected: float  # on average at most so many, if nothing had changed
    rows: list[NovelRow]  # the most novel first


# A second model. A change is its prediction minus the first model's.


@dataclass(frozen=True, kw_only=True)
class GroupChange:
    """How the predictions change in a segment, in an audited group or in the whole table."""

    segment: int | None
    column: str | None  # the audited one
    group: str  # the segment's rule, the audited value, or "all rows"
    n_rows: int
    before: float  # mean prediction of the first model
    after: float  # and of the second
    mean_absolute_change: float


@dataclass(frozen=True, kw_only=True)
class MovedRow(NamedRow):
    """A row that the second model treats differently."""

    drift: float | None  # 0 if it keeps its neighbours, about 1 if it keeps none
    before: float | None
    after: float | None


@dataclass(frozen=True, kw_only=True)
class PredictionChange:
    """How the predictions for all rows change."""

    correlation: float
    overall: GroupChange
    share_reclassified: float | None  # of the rows, those whose likeliest class changes
    segments: list[GroupChange]
    audited: list[GroupChange]


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    """What changed in structure, on a sample of `n_rows`, and in predictions."""

    against: ForestFacts
    n_rows: int
    correlation: float  # of the two proximities
    adjusted_correlation: float  # without the noise of a finite forest; NaN for boosters
    cka_debiased: float
    pvalue: float  # that only the seed differs; NaN for boosters
    sampled: bool
    median_drift: float
    n_baseline: int  # reseeded refits of the first model
    change_ratio: float | None  # the change in structure over what a seed makes; about 1 for a seed
    output_ratio: float | None  # the same for the outputs
    predictions: PredictionChange | Omitted
    performance: Performance | Omitted | None  # of the second model; None without an outcome
    rows: list[MovedRow]  # the largest change in prediction first or, without those, in drift
    # The inputs that only the first model takes, and only the second.
    dropped: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


# The proximity itself.


@dataclass(frozen=True, kw_only=True)
class PairSummary:
    """The spread of the proximities in a sample of `n_rows`."""

    quantiles: dict[str, float]  # keyed by percent: "0", "25", "50", "75", "100"
    zero_fraction: float
    euclidean: bool | None
    sampled: bool
    n_rows: int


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
    """The number of rows on the map: a seeded sample, and the rows that the tables name."""

    n_rows: int


@dataclass(frozen=True, kw_only=True)
class HeatmapFacts:
    """The number of rows in the heatmap."""

    n_rows: int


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
    """The PERMANOVA of a column. Its `r2` is of the proximities, and says nothing of accuracy."""

    df: int
    sum_sq: float
    r2: float
    f: float
    pvalue: float
    r2_by_chance: float
    n_rows: int
    n_groups: int
    banded: bool  # cut into groups by rank
    n_perm: int


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """A field for each section, in the order of the page. One that was not asked for is None."""

    table: TableFacts
    forest: ForestFacts
    scale: Scale
    performance: Performance | Omitted
    segments: Segmentation | Omitted
    audit: list[Audit | Unaudited] | None
    labels: Labels | Omitted | None  # None without an outcome
    unusual: Unusual | Omitted
    shift: TableShift | Omitted | None
    comparison: ModelComparison | Omitted | None
    map: MapFacts | Omitted  # omitted with rows=False
    summary: PairSummary
    heatmap: HeatmapFacts | Omitted  # omitted with rows=False
    trees: TreeCount | Omitted
    target: Tested | Untested | None  # the PERMANOVA of the outcome, out of bag
    audit_tests: list[Tested | Untested] | None  # that of each audited column

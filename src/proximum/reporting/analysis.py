"""Ask the library each question, and keep the answers as plain numbers."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import proximum
from proximum.reporting import records, significance
from proximum.reporting.column_kinds import kind_of
from proximum.reporting.disclosure import disclosed_columns, disclosed_remarks
from proximum.reporting.findings import Finding, findings
from proximum.reporting.group_contrasts import traits, typical
from proximum.reporting.library_messages import reason_of
from proximum.reporting.table_and_forests import Forest, Study
from proximum.types import View

# Work that grows with the pairs of rows gets a sample.
COMPARED_ROWS = 30_000
GROUPED_ROWS = 10_000
HEATMAP_ROWS = 600
LISTED = 10
NOISE = 0.15
OUTLYING = 10  # Breiman and Cutler's rule of thumb


@dataclass(frozen=True, eq=False)
class Report:
    """All that the page and the JSON say.

    `rows` has the scores of each row, and `cells` the only columns of the table that may be shown.
    """

    study: Study
    cells: pd.DataFrame
    numbers: records.Numbers
    rows: pd.DataFrame
    findings: list[Finding]
    images: dict[str, str]


def analyse(study: Study, announce: Callable[[str], None] = lambda step: None) -> Report:
    """Return the report on a study. `announce` hears of each step as it starts."""
    prox = study.forest.proximity
    rows = pd.DataFrame({"id": study.ids})
    images: dict[str, str] = {}
    disclosed = disclosed_columns(study)
    cells = study.table[disclosed]

    announce("Summarising the proximities")
    summary = _summary(prox)
    trees = _trees(prox, images)
    announce("Making the map")
    embedding = proximum.embedding(prox)
    rows[["axis_1", "axis_2"]] = np.asarray(embedding)
    announce("Finding communities and prototypes")
    communities, rows["community"] = _communities(study, cells)
    prototypes = _prototypes(study, rows["community"])
    drawn = study.sample(HEATMAP_ROWS)
    images["heatmap"] = _image(prox.subset(drawn), "heatmap", height=5.6)
    announce("Scoring outliers")
    rows["outlier_score"] = np.asarray(proximum.outliers(prox, study.classes))

    target = audit = comparison = None
    if study.target is not None:
        announce("Testing the target")
        target = significance.target(study, study.target)
    if study.audit:
        announce("Auditing")
        audit = [significance.audit(study, column) for column in study.audit]
    if study.against is not None:
        announce("Comparing the models")
        comparison, rows["drift"] = _comparison(study, study.against)

    numbers = records.Numbers(
        table=_table(study, disclosed),
        forest=_forest(study.forest),
        summary=summary,
        trees=trees,
        map=records.MapFacts(explained=np.asarray(embedding.explained).tolist()),
        communities=communities,
        prototypes=prototypes,
        heatmap=records.HeatmapFacts(n_rows=len(drawn)),
        outliers=_outliers(study, rows["outlier_score"]),
        target=target,
        audit=audit,
        comparison=comparison,
    )
    return Report(
        study=study,
        cells=cells,
        numbers=numbers,
        rows=rows,
        findings=findings(numbers),
        images=images,
    )


def _table(study: Study, disclosed: list[str]) -> records.TableFacts:
    """Return what was read, and the use of each column."""
    roles = {study.target: "target", study.id: "id"} | dict.fromkeys(study.audit, "audit")
    columns = [
        records.ColumnFacts(
            name=name,
            type=kind_of(column),
            n_distinct=int(column.nunique()),
            n_missing=int(column.isna().sum()),
            role=roles.get(name),
            in_forest=name in study.forest.columns,
            left_out=study.left_out.get(name),
        )
        for name, column in study.table.items()
    ]
    notes, cautions = disclosed_remarks(study, disclosed)
    return records.TableFacts(
        name=study.name,
        n_rows=len(study.table),
        columns=columns,
        notes=notes,
        cautions=cautions,
    )


def _forest(forest: Forest) -> records.ForestFacts:
    """Return where a forest comes from, and its size."""
    return records.ForestFacts(
        origin=forest.origin,
        file=forest.file,
        engine=forest.proximity.engine,
        n_trees=forest.proximity.n_trees,
        n_columns=len(forest.columns),
    )


def _summary(prox: proximum.Proximity) -> records.PairSummary:
    """Return the spread of the proximities."""
    summary = proximum.summary(prox)
    quantiles = np.asarray(summary.quantiles).tolist()
    return records.PairSummary(
        quantiles=dict(zip(("0", "25", "50", "75", "100"), quantiles, strict=True)),
        zero_fraction=summary.zero_fraction,
        euclidean=summary.euclidean,
        sampled=summary.sampled,
    )


def _trees(prox: proximum.Proximity, images: dict[str, str]) -> records.TreeCount | records.Omitted:
    """Return how many trees are needed, and add the plot of their noise to `images`."""
    try:
        required = proximum.n_trees_required(prox, eps=NOISE)
    except ValueError as refusal:
        return records.Omitted(omitted=reason_of(refusal))
    images["trees"] = _image(required, height=3.6)
    assert prox.n_trees is not None  # it comes from a model
    return records.TreeCount(
        n_trees=prox.n_trees,
        required=int(required),
        eps=NOISE,
        cv=required.cv,
        sampled=required.sampled,
        extrapolated=bool(required.extrapolated),
        path=required.path.to_dict("records"),
    )


def _communities(study: Study, cells: pd.DataFrame) -> tuple[records.Communities, pd.Series]:
    """Return the communities of a sample, and the number of each sampled row's, from 1."""
    sample = study.sample(GROUPED_ROWS)
    found = proximum.communities(study.forest.proximity.subset(sample), rng=study.seed)
    labels = pd.Series(found.to_numpy() + 1, index=sample)
    table = cells.loc[sample]
    described = table[[name for name in table if name not in (study.id, study.target)]]
    groups = []
    for number, size in labels.value_counts().sort_index().items():
        target, apart = None, []
        if number <= LISTED:
            inside = labels == number
            apart = traits(described, inside)
            if study.target is not None:
                target = typical(table[study.target], inside)
        groups.append(
            records.Community(
                community=number, n_rows=size, share=size / len(sample), target=target, traits=apart
            )
        )
    return records.Communities(n_rows=len(sample), groups=groups), labels.astype("Int64")


def _prototypes(study: Study, community: pd.Series) -> records.Prototypes:
    """Return the sampled rows that stand for each class or, without classes, each community."""
    community, classes = community.dropna(), study.classes
    groups = community[community <= LISTED] if classes is None else classes[community.index]
    prox = study.forest.proximity.subset(groups.index.to_numpy())
    chosen = proximum.prototypes(prox, groups.to_numpy(), k=3 if groups.nunique() <= 3 else 1)
    positions = groups.index[prox._labels().get_indexer(chosen["row"])]
    rows = [
        records.Prototype(position=at, id=study.ids[at], group=groups[at], coverage=coverage)
        for at, coverage in zip(positions, chosen["coverage"], strict=True)
    ]
    return records.Prototypes(of="community" if classes is None else "class", rows=rows)


def _outliers(study: Study, scores: pd.Series) -> records.Outliers:
    """Return the count of high scores, and the rows with the highest."""
    return records.Outliers(
        within_classes=study.classes is not None,
        threshold=OUTLYING,
        n_above=int((scores > OUTLYING).sum()),
        rows=[
            records.Outlier(position=at, id=study.ids[at], outlier_score=score)
            for at, score in scores.dropna().nlargest(LISTED).items()
        ],
    )


def _comparison(study: Study, against: Forest) -> tuple[records.ModelComparison, pd.Series]:
    """Return the comparison of the models on a sample, and the drift of each sampled row."""
    sample = study.sample(COMPARED_ROWS)
    a, b = (forest.proximity.subset(sample) for forest in (study.forest, against))
    result = proximum.compare(a, b, rng=study.seed)
    drift = pd.Series(result.drift.to_numpy(), index=sample)
    comparison = records.ModelComparison(
        against=_forest(against),
        n_rows=len(sample),
        correlation=result.correlation,
        adjusted_correlation=result.adjusted_correlation,
        cka_debiased=result.cka_debiased,
        pvalue=result.pvalue,
        sampled=result.sampled,
        median_drift=float(drift.median()),
        rows=[
            records.MovedRow(position=at, id=study.ids[at], drift=value)
            for at, value in drift.dropna().nlargest(LISTED).items()
        ],
    )
    return comparison, drift


def _image(
    result: proximum.Proximity | proximum.TreesRequired, view: View | None = None, *, height: float
) -> str:
    """Return the plot of a result as the address of an inline PNG. It holds no user's text."""
    figure = Figure(figsize=(5.4, height), layout="constrained")
    proximum.plot(result, view, ax=figure.add_subplot())
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=200)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

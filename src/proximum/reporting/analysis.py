"""Ask the library each question, and keep the answers as plain numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import proximum
from proximum.reporting import significance
from proximum.reporting.figures import image
from proximum.reporting.findings import Finding, Numbers, findings
from proximum.reporting.kinds import kind_of
from proximum.reporting.remarks import omitted
from proximum.reporting.study import Forest, Study
from proximum.reporting.traits import traits, typical

# Work that grows with the pairs of rows gets a sample.
COMPARED_ROWS = 30_000
GROUPED_ROWS = 10_000
HEATMAP_ROWS = 600
LISTED = 10
NOISE = 0.15
OUTLYING = 10  # Breiman and Cutler's rule of thumb


@dataclass(frozen=True, eq=False)
class Report:
    """`numbers` has a key per section; `rows` has a row per row of the table."""

    study: Study
    numbers: Numbers
    rows: pd.DataFrame
    findings: list[Finding]
    images: dict[str, str]


def analyse(study: Study, announce: Callable[[str], None] = lambda step: None) -> Report:
    """Everything that the page and the JSON say. `announce` hears of each step as it starts."""
    prox, rows = study.forest.proximity, pd.DataFrame({"id": study.ids})
    images: dict[str, str] = {}
    numbers: Numbers = {"table": _table(study), "forest": _forest(study.forest)}

    announce("Summarising the proximities")
    numbers["summary"] = _summary(prox)
    numbers["trees"] = _trees(prox, images)
    announce("Making the map")
    embedding = proximum.embedding(prox)
    rows[["axis_1", "axis_2"]] = np.asarray(embedding)
    numbers["map"] = {"explained": np.asarray(embedding.explained).tolist()}
    announce("Finding communities and prototypes")
    numbers["communities"], rows["community"] = _communities(study)
    numbers["prototypes"] = _prototypes(study, rows["community"])
    drawn = study.sample(HEATMAP_ROWS)
    numbers["heatmap"] = {"n_rows": len(drawn)}
    images["heatmap"] = image(prox.subset(drawn), "heatmap", height=5.6)
    announce("Scoring outliers")
    rows["outlier_score"] = np.asarray(proximum.outliers(prox, study.classes))
    numbers["outliers"] = {
        "within_classes": study.classes is not None,
        "threshold": OUTLYING,
        "n_above": int((rows["outlier_score"] > OUTLYING).sum()),
        "rows": _largest(rows, "outlier_score"),
    }
    if study.target is not None:
        announce("Testing the target")
        numbers["target"] = significance.target(study, study.target)
    if study.audit:
        announce("Auditing")
        numbers["audit"] = [significance.audit(study, column) for column in study.audit]
    if study.against is not None:
        announce("Comparing the models")
        numbers["comparison"] = _comparison(study, study.against, rows)
    return Report(study, numbers, rows, findings(numbers), images)


def _table(study: Study) -> Numbers:
    roles = dict.fromkeys(study.audit, "audit") | {study.target: "target", study.id: "id"}
    columns = [
        {
            "name": name,
            "type": kind_of(column),
            "n_distinct": int(column.nunique()),
            "n_missing": int(column.isna().sum()),
            "role": roles.get(name),
            "in_forest": name in study.forest.columns,
            "left_out": study.left_out.get(name),
        }
        for name, column in study.table.items()
    ]
    return {
        "name": study.name,
        "n_rows": len(study.table),
        "columns": columns,
        "notes": study.notes,
        "cautions": study.cautions,
    }


def _forest(forest: Forest) -> Numbers:
    return {
        "origin": forest.origin,
        "file": forest.file,
        "engine": forest.proximity.engine,
        "n_trees": forest.proximity.n_trees,
        "n_columns": len(forest.columns),
    }


def _summary(prox: proximum.Proximity) -> Numbers:
    summary = proximum.summary(prox)
    quantiles = np.asarray(summary.quantiles).tolist()
    return {
        "quantiles": dict(zip(("0", "25", "50", "75", "100"), quantiles, strict=True)),
        "zero_fraction": summary.zero_fraction,
        "euclidean": summary.euclidean,
        "sampled": summary.sampled,
    }


def _trees(prox: proximum.Proximity, images: dict[str, str]) -> Numbers:
    try:
        required = proximum.n_trees_required(prox, eps=NOISE)
    except ValueError as refusal:
        return omitted(refusal)
    images["trees"] = image(required, height=3.6)
    return {
        "n_trees": prox.n_trees,
        "required": int(required),
        "eps": NOISE,
        "cv": required.cv,
        "sampled": required.sampled,
        "extrapolated": bool(required.extrapolated),
        "path": required.path.to_dict("records"),
    }


def _communities(study: Study) -> tuple[Numbers, pd.Series]:
    """Communities are numbered from 1, the largest first; rows outside the sample have none."""
    sample = study.sample(GROUPED_ROWS)
    found = proximum.communities(study.forest.proximity.subset(sample), rng=study.seed)
    labels = pd.Series(found.to_numpy() + 1, sample)
    table = study.table.loc[sample]
    described = [name for name in table if name not in (study.id, study.target, *study.left_out)]
    groups = []
    for number, size in labels.value_counts().sort_index().items():
        groups.append({"community": number, "n_rows": size, "share": size / len(sample)})
        if number <= LISTED:
            inside = labels == number
            target = None if study.target is None else typical(table[study.target], inside)
            groups[-1] |= {"target": target, "traits": traits(table[described], inside)}
    return {"n_rows": len(sample), "groups": groups}, labels.astype("Int64")


def _prototypes(study: Study, community: pd.Series) -> Numbers:
    community, classes = community.dropna(), study.classes
    groups = community[community <= LISTED] if classes is None else classes[community.index]
    prox = study.forest.proximity.subset(groups.index.to_numpy())
    chosen = proximum.prototypes(prox, groups.to_numpy(), k=3 if groups.nunique() <= 3 else 1)
    positions = groups.index[prox._labels().get_indexer(chosen["row"])]
    rows = [
        {"position": at, "id": study.ids[at], "group": groups[at], "coverage": coverage}
        for at, coverage in zip(positions, chosen["coverage"], strict=True)
    ]
    return {"of": "community" if classes is None else "class", "rows": rows}


def _comparison(study: Study, against: Forest, rows: pd.DataFrame) -> Numbers:
    sample = study.sample(COMPARED_ROWS)
    a, b = (forest.proximity.subset(sample) for forest in (study.forest, against))
    result = proximum.compare(a, b, rng=study.seed)
    rows["drift"] = pd.Series(result.drift.to_numpy(), sample)
    return {
        "against": _forest(against),
        "n_rows": len(sample),
        "correlation": result.correlation,
        "adjusted_correlation": result.adjusted_correlation,
        "cka_debiased": result.cka_debiased,
        "pvalue": result.pvalue,
        "sampled": result.sampled,
        "median_drift": float(rows["drift"].median()),
        "rows": _largest(rows, "drift"),
    }


def _largest(rows: pd.DataFrame, score: str) -> list[Numbers]:
    top = rows[score].dropna().nlargest(LISTED)
    return [{"position": at, "id": rows["id"][at], score: value} for at, value in top.items()]

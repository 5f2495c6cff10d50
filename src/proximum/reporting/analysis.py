"""Ask the library each question of a report, and gather the answers."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass, replace
from typing import ParamSpec, TypeVar

import numpy as np
import pandas as pd

import proximum
from proximum.reporting import proximity_facts, records, significance
from proximum.reporting.audit import audit
from proximum.reporting.column_kinds import kind_of
from proximum.reporting.contents import Contents, DrawnRows
from proximum.reporting.disclosure import disclosed_remarks, used_inputs
from proximum.reporting.findings import findings
from proximum.reporting.library_messages import noting
from proximum.reporting.model_change import Changed, model_change
from proximum.reporting.performance import performance
from proximum.reporting.predictions import predict, scale_of
from proximum.reporting.records import Omitted
from proximum.reporting.row_details import RowDetails
from proximum.reporting.segmentation import find_segments, segmentation
from proximum.reporting.suspect_labels import suspect_labels
from proximum.reporting.table_and_forests import Study
from proximum.reporting.table_shift import table_shift
from proximum.reporting.unusual_rows import unusual_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Ints, Rows

MAPPED_ROWS = 3_000
_IN_PLAIN_WORDS: dict[str | None, str] = {
    "constant": "The model treats all these rows alike.",
    "no_trees": "The model does not say on which columns its trees split.",
}

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def analyse(study: Study, announce: Callable[[str], None] = lambda step: None) -> Contents:
    """Return all that the report on a study says. `announce` hears of each step as it starts."""
    announce("Scoring the model")
    with noting(study.cautions):
        predicted = predict(study, study.forest)
    scores = performance(predicted)
    details = RowDetails(study, used_inputs(study))

    announce("Finding segments")
    found = _unless_refused(find_segments, study, details.inputs)
    segmented = None if isinstance(found, Omitted) else found
    segments = found if isinstance(found, Omitted) else segmentation(study, found, predicted)

    audits = None
    if study.audit:
        announce("Auditing")
        is_proven = (
            isinstance(scores, records.Performance)
            and scores.basis == "held out"
            and scores.has_skill
        )
        audits = [audit(study, name, predicted, is_proven=is_proven) for name in study.audit]

    announce("Checking the rows")
    labels, label_scores = None, None
    if study.target is not None:
        labels, label_scores = _apart(_unless_refused(suspect_labels, details, predicted))
    unusual, unusual_scores = _apart(_unless_refused(unusual_rows, details))

    shift = None
    if study.new is not None:
        announce("Measuring the shift")
        shift = _unless_refused(table_shift, details, study.new, predicted, segmented)
    changed: Changed | Omitted | None = None
    if study.against is not None:
        announce("Comparing the models")
        with noting(study.cautions):
            changed = _unless_refused(model_change, study, study.against, predicted, segmented)
    comparison = changed.comparison if isinstance(changed, Changed) else changed

    announce("Making the map")
    named = np.unique(np.fromiter(_positions([segments, labels, unusual, shift, comparison]), int))
    placed = _unless_refused(_map, study, named)
    drawn = None
    if not isinstance(placed, Omitted):
        prox, rows, coordinates = placed

        def of_drawn(values: pd.Series | Floats | Ints | None) -> Array | None:
            return None if values is None else pd.Series(values).reindex(rows).to_numpy()

        table = study.table.iloc[rows].reset_index(drop=True)
        drawn = DrawnRows(
            proximity=prox,
            positions=rows,
            ids=study.ids.iloc[rows].tolist(),
            coordinates=coordinates,
            values=table[list(dict.fromkeys([*details.inputs, *study.audit]))],
            outcome=None if study.target is None else table[study.target],
            prediction=of_drawn(predicted.values),
            segment=of_drawn(None if segmented is None else segmented.labels + 1),
            label_score=of_drawn(label_scores),
            unusual_score=of_drawn(unusual_scores),
            change=of_drawn(changed.change) if isinstance(changed, Changed) else None,
            drift=of_drawn(changed.drift) if isinstance(changed, Changed) else None,
            named=named,
        )

    announce("Summarising the proximities")
    images: dict[str, str] = {}
    target = None if study.target is None else significance.target(study, study.target)
    numbers = records.Numbers(
        table=_table(study, details.inputs),
        forest=study.forest.facts(),
        scale=scale_of(study, predicted),
        performance=scores,
        segments=segments,
        audit=audits,
        labels=labels,
        unusual=unusual,
        shift=shift,
        comparison=comparison,
        map=placed if isinstance(placed, Omitted) else records.MapFacts(n_rows=len(placed[1])),
        summary=proximity_facts.pair_summary(study),
        heatmap=_unless_refused(proximity_facts.heatmap, study, images),
        trees=_unless_refused(proximity_facts.tree_count, study, images),
        target=target,
        audit_tests=[significance.audit(study, name) for name in study.audit] or None,
    )
    return Contents(
        numbers=numbers,
        findings=findings(numbers),
        drawn=drawn,
        images=images,
        has_rows=study.has_rows,
        seed=study.seed,
    )


def _unless_refused(compute: Callable[P, T], *args: P.args, **options: P.kwargs) -> T | Omitted:
    """Return a section, or the library's reason for refusing it."""
    try:
        return compute(*args, **options)
    except ValueRefusal as refusal:
        return Omitted(omitted=_IN_PLAIN_WORDS.get(refusal.code, refusal.reason))


def _apart(found: tuple[T, S] | Omitted) -> tuple[T | Omitted, S | None]:
    """Return a section and its scores by row, of which an omitted one has none."""
    return (found, None) if isinstance(found, Omitted) else found


def _positions(record: object) -> Iterator[int]:
    """Yield the position of every row of the table that a record names."""
    if isinstance(record, records.NamedRow) and not isinstance(record, records.NovelRow):
        yield record.position
    parts = (
        vars(record).values()
        if is_dataclass(record)
        else record
        if isinstance(record, list)
        else ()
    )
    for part in parts:
        yield from _positions(part)


def _map(study: Study, named: Rows) -> tuple[proximum.Proximity, Rows, Floats]:
    """Return the proximity, the positions and the places of the named rows and of a sample."""
    if not study.has_rows:
        raise ValueRefusal("It would show single rows.")
    is_small = len(study.table) <= MAPPED_ROWS
    rows = np.union1d(named, study.sample(MAPPED_ROWS - (0 if is_small else len(named))))
    prox = replace(study.forest.proximity.subset(rows), index=pd.Index(rows))
    return prox, rows, np.asarray(proximum.embedding(prox, method="tsne", rng=study.seed))


def _table(study: Study, inputs: list[str]) -> records.TableFacts:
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
    notes, cautions = disclosed_remarks(study, inputs)
    if unread := [repr(name) for name in study.left_out if name not in study.table]:
        notes.append(f"Not read, as no model takes them: {', '.join(unread)}.")
    return records.TableFacts(
        name=study.name,
        n_rows=len(study.table),
        columns=columns,
        notes=notes,
        cautions=cautions,
    )

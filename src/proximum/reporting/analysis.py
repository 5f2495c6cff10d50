"""Ask the library each question of a report, and gather the answers."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass, replace
from typing import NamedTuple, ParamSpec, TypeVar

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


class _Map(NamedTuple):
    """Some rows, by position, with their proximity and their places."""

    proximity: proximum.Proximity
    rows: Rows
    coordinates: Floats

    def places(self) -> dict[str, pd.Series]:
        """Return each coordinate by position."""
        x, y = self.coordinates.T
        return {"x": pd.Series(x, self.rows), "y": pd.Series(y, self.rows)}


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
    by_row = _by_row(
        study,
        **({} if isinstance(placed, Omitted) else placed.places()),
        segment=None if segmented is None else segmented.labels + 1,
        prediction=predicted.values,
        label_score=label_scores,
        unusual_score=unusual_scores,
        change=changed.change if isinstance(changed, Changed) else None,
        drift=changed.drift if isinstance(changed, Changed) else None,
    )
    drawn = None if isinstance(placed, Omitted) else _drawn(details, placed, by_row, named)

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
        map=placed if isinstance(placed, Omitted) else records.MapFacts(n_rows=len(placed.rows)),
        summary=proximity_facts.pair_summary(study),
        heatmap=_unless_refused(proximity_facts.heatmap, study, images),
        trees=_unless_refused(proximity_facts.tree_count, study, images),
        target=target,
        audit_tests=[significance.audit(study, name) for name in study.audit] or None,
    )
    return Contents(
        numbers=numbers,
        findings=findings(numbers),
        rows=by_row if study.has_rows else None,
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


def _map(study: Study, named: Rows) -> _Map:
    """Return the proximity, the positions and the places of the named rows and of a sample."""
    if not study.has_rows:
        raise ValueRefusal("It would show single rows.")
    is_small = len(study.table) <= MAPPED_ROWS
    rows = np.union1d(named, study.sample(MAPPED_ROWS - (0 if is_small else len(named))))
    prox = replace(study.forest.proximity.subset(rows), index=pd.Index(rows))
    return _Map(prox, rows, np.asarray(proximum.embedding(prox, method="tsne", rng=study.seed)))


def _by_row(study: Study, **found: pd.Series | Floats | Ints | None) -> pd.DataFrame:
    """Return a line for every row of the table. A Series has only some rows, by position."""
    positions = pd.RangeIndex(len(study.table))
    columns = {name: values for name, values in found.items() if values is not None}
    return pd.DataFrame({"id": study.ids, "position": positions, **columns}, index=positions)


def _drawn(details: RowDetails, placed: _Map, by_row: pd.DataFrame, named: Rows) -> DrawnRows:
    """Return the values of the rows on the map, and what was found for them."""
    study = details.study
    table, found = study.table.iloc[placed.rows].reset_index(drop=True), by_row.iloc[placed.rows]

    def column(name: str) -> Array | None:
        return found[name].to_numpy() if name in found else None

    return DrawnRows(
        proximity=placed.proximity,
        positions=placed.rows,
        ids=found["id"].tolist(),
        coordinates=placed.coordinates,
        values=table[list(dict.fromkeys([*details.inputs, *study.audit]))],
        outcome=None if study.target is None else table[study.target],
        prediction=column("prediction"),
        segment=column("segment"),
        label_score=column("label_score"),
        unusual_score=column("unusual_score"),
        change=column("change"),
        drift=column("drift"),
        named=named,
    )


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

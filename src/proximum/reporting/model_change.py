"""What a second model changes: in which rows it finds alike, in its predictions, and for whom."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import proximum
from proximum.engines.tables import is_frame
from proximum.reporting.audit import groups_of
from proximum.reporting.performance import performance
from proximum.reporting.predictions import Predicted, predict
from proximum.reporting.records import (
    GroupChange,
    ModelComparison,
    MovedRow,
    Omitted,
    PredictionChange,
)
from proximum.reporting.row_details import LISTED
from proximum.reporting.segmentation import Segmented
from proximum.reporting.table_and_forests import Forest, Study
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Ints

COMPARED_ROWS = 10_000
_POSITIVE = ["1"], ["true"]  # the second of two classes, as engines spell it


class Changed(NamedTuple):
    """The comparison, and what it says of each row, by position."""

    comparison: ModelComparison
    change: pd.Series | None
    drift: pd.Series


def model_change(
    study: Study, against: Forest, first: Predicted, segmented: Segmented | None
) -> Changed:
    """Return the comparison of the study's model with a second."""
    second = predict(study, against)
    pairs = _paired(study, against, first, second)
    change = None if pairs is None else pairs["after"] - pairs["before"]
    moved = pd.Index([], np.int64) if change is None else _largest(change.abs())
    sample = study.sample(COMPARED_ROWS)
    if len(sample) < len(study.table):
        sample = np.union1d(study.sample(COMPARED_ROWS - len(moved)), moved)
    a, b, *refits = (
        one.proximity.subset(sample) for one in (study.forest, against, *study.baseline)
    )
    result = proximum.compare(a, b, baseline=refits or None, rng=study.seed)
    drift = pd.Series(result.drift.to_numpy(), sample)
    rows = [
        MovedRow(
            position=row,
            id=study.ids[row],
            drift=float(drift[row]),
            before=None if pairs is None else float(pairs["before"][row]),
            after=None if pairs is None else float(pairs["after"][row]),
        )
        for row in (_largest(drift) if pairs is None else moved).tolist()
    ]
    predictions: PredictionChange | Omitted
    if first.answers is None or second.answers is None:
        predictions = Omitted(omitted="At least one of the models makes no prediction.")
    elif pairs is None:
        predictions = Omitted(omitted="The models predict other classes, or on other scales.")
    else:
        predictions = _prediction_change(study, pairs, segmented)
    comparison = ModelComparison(
        against=against.facts(),
        n_rows=len(sample),
        correlation=result.correlation,
        adjusted_correlation=result.adjusted_correlation,
        cka_debiased=result.cka_debiased,
        pvalue=result.pvalue,
        sampled=result.sampled,
        median_drift=float(drift.median()),
        n_baseline=len(refits),
        change_ratio=result.change_ratio if refits else None,
        output_ratio=result.output_ratio if refits else None,
        predictions=predictions,
        performance=None if study.target is None else performance(second),
        rows=rows if study.has_rows else [],
        dropped=_only_in(study.forest, against),
        added=_only_in(against, study.forest),
    )
    return Changed(comparison, change, drift)


def _only_in(one: Forest, other: Forest) -> list[str]:
    """Return the inputs that only one of two models takes, unless they name an array apart."""
    if not is_frame(one.X) and one.X is other.X:
        return []
    return [name for name in one.columns if name not in other.columns]


def _largest(sizes: pd.Series) -> pd.Index:
    """Return the rows with the largest sizes, but none that is only rounding."""
    return sizes[sizes > 1e-12].nlargest(LISTED).index


def _paired(
    study: Study, against: Forest, first: Predicted, second: Predicted
) -> pd.DataFrame | None:
    """Return each row's prediction `before` and `after`; None if they are of different things."""
    if first.answers is None or second.answers is None or first.answers.kind != second.answers.kind:
        return None
    if first.answers.kind == "score" and study.forest.proximity.engine != against.proximity.engine:
        return None
    if first.truth is None and first.classes[1:] in _POSITIVE and second.classes[1:] in _POSITIVE:
        second = replace(second, classes=first.classes)
    if first.classes and first.classes[first.stated] not in second.classes:
        return None
    if "training" in (first.basis, second.basis):  # in bag against out of bag would be no change
        first, second = first.of_whole_model(study.forest), second.of_whole_model(against)
    if not first.classes:
        return pd.DataFrame({"before": first.values, "after": second.values}).dropna()
    after = second.of_class(second.classes.index(first.classes[first.stated]))
    reclassified = first.likeliest() != second.likeliest()
    return pd.DataFrame(
        {"before": first.values, "after": after, "reclassified": reclassified}
    ).dropna()


def _prediction_change(
    study: Study, pairs: pd.DataFrame, segmented: Segmented | None
) -> PredictionChange:
    """Return the change for all rows, in each segment and in each audited group."""
    before, after = pairs["before"], pairs["after"]
    table = pd.DataFrame({"before": before, "after": after, "size": (after - before).abs()})

    def by_group(codes: Ints, names: list[str], column: str | None = None) -> list[GroupChange]:
        own = codes[table.index]
        figures = table[own >= 0].groupby(own[own >= 0]).mean()
        return [
            GroupChange(
                segment=None,
                column=column,
                group=names[code],
                n_rows=int((codes == code).sum()),
                before=before,
                after=after,
                mean_absolute_change=size,
            )
            for code, before, after, size in figures.itertuples()
        ]

    segments, audited = [], []
    if segmented is not None:
        rules = segmented.found.rules
        segments = [
            replace(one, segment=rules.index(one.group) + 1)
            for one in by_group(segmented.labels, rules)
        ]
    for name in study.audit:
        with suppress(ValueRefusal):  # the audit says why it forms no groups
            groups = groups_of(study, name)
            audited += by_group(groups.codes, groups.names, name)
    varies = before.nunique() > 1 and after.nunique() > 1
    return PredictionChange(
        correlation=float(before.corr(after)) if varies else np.nan,
        overall=by_group(np.zeros(len(study.table), np.int64), ["all rows"])[0],
        share_reclassified=float(pairs["reclassified"].mean()) if "reclassified" in pairs else None,
        segments=segments,
        audited=audited,
    )

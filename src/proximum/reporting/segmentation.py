"""The segments, each with its outcome, prediction and error."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import proximum
from proximum.core.model_trees import COARSE_LEAVES, require_splits, trees_if_any
from proximum.core.origin import Origin
from proximum.explain.segments import Branch, coarse_sums
from proximum.reporting.column_kinds import is_label, kind_of
from proximum.reporting.group_figures import estimates, gap_matters, means
from proximum.reporting.library_messages import noting
from proximum.reporting.predictions import Predicted
from proximum.reporting.records import NamedRow, Segment, Segmentation, SegmentNode
from proximum.reporting.rounding import FEWEST_ROWS, blurred
from proximum.reporting.table_and_forests import Study
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Ints, Mask

_MOST_SEGMENTS = 8
_LEAST_SHARE = 0.01
_BEYOND_CHANCE = 3  # standard errors, since every segment is tried


@dataclass(frozen=True, eq=False)
class Segmented:
    """The segments that were found, and the columns that their rules may name."""

    found: proximum.Segments
    columns: list[str]

    @property
    def labels(self) -> Ints:
        """Return the segment of each row, from 0."""
        labels: Ints = self.found.labels.to_numpy()
        return labels

    def assign(self, study: Study, table: pd.DataFrame) -> Ints:
        """Return the segment of each row of another table, from 0."""
        table = table[self.columns]
        if not study.has_rows:
            table = pd.DataFrame({name: blurred(table[name], study.table[name]) for name in table})
        with noting([]):  # the report counts unseen labels itself
            labels: Ints = self.found.assign(table).to_numpy()
        return labels


def find_segments(study: Study, inputs: list[str]) -> Segmented:
    """Return the segments, with rules in the table's own names and values."""
    prox = study.forest.proximity
    if (trees := trees_if_any(prox)) is not None:
        require_splits(trees, "segments")
        # Apart from its model, the kernel takes a table in any spelling.
        prox = proximum.Proximity(coarse_sums(trees, COARSE_LEAVES).form, Origin("kerf"))
    columns = [name for name in inputs if not _is_free_text(study.table[name])]
    if not columns:
        raise ValueRefusal("The model uses no column that a rule could name.")
    table, n_rows = study.table[columns], len(study.table)
    fewest = FEWEST_ROWS if n_rows >= 2 * FEWEST_ROWS else 1
    if not study.has_rows:
        if fewest < FEWEST_ROWS:
            raise ValueRefusal("The table is so small that its segments would show single rows.")
        table = pd.DataFrame({name: blurred(table[name]) for name in columns})
    k = min(_MOST_SEGMENTS, pd.util.hash_pandas_object(table, index=False).nunique())
    min_share = max(_LEAST_SHARE, fewest / n_rows)
    return Segmented(proximum.segments(prox, table, k=k, min_share=min_share), columns)


def segmentation(study: Study, segmented: Segmented, predicted: Predicted) -> Segmentation:
    """Return the figures of each segment, and of the whole table."""
    table, labels = segmented.found.table, segmented.labels
    k, whole = len(table), np.zeros_like(labels)
    outcomes = estimates(labels, k, predicted.outcome)
    predictions, errors = means(labels, k, predicted.values), means(labels, k, predicted.errors)
    groups = [
        Segment(
            segment=at + 1,
            rule=rule,
            n_rows=n_rows,
            share=share,
            outcome=outcomes[at],
            prediction=predictions[at],
            error=errors[at],
            weak=not study.forest.fitted_here and _is_missed(predicted, labels == at),
            prototype=NamedRow(position=row, id=study.ids[row]) if study.has_rows else None,
        )
        for at, rule, n_rows, share, row in table[
            ["rule", "rows", "share", "prototype"]
        ].itertuples()
    ]
    return Segmentation(
        tree=_node(segmented.found._tree),
        groups=groups,
        output_explained=_explained(predicted, labels),
        outcome=estimates(whole, 1, predicted.outcome)[0],
        prediction=means(whole, 1, predicted.values)[0],
        error=means(whole, 1, predicted.errors)[0],
    )


def _is_free_text(column: pd.Series) -> bool:
    return kind_of(column) == "text" and is_label(column)


def _node(branch: Branch) -> SegmentNode:
    return SegmentNode(
        condition=branch.condition,
        share=branch.share,
        segment=None if branch.segment is None else branch.segment + 1,
        children=[_node(child) for child in branch.children],
    )


def _explained(predicted: Predicted, labels: Ints) -> float | None:
    """Return the segments' share of the variance of the predictions."""
    if predicted.answers is None:
        return None
    values = pd.DataFrame(predicted.answers.values)
    within = values - values.groupby(labels).transform("mean")
    total = values.var().sum()
    return float(1 - within.var().sum() / total) if total > 0 else None


def _is_missed(predicted: Predicted, inside: Mask) -> bool:
    """Return whether the mean prediction misses the outcome, beyond chance and by enough."""
    if predicted.values is None or predicted.outcome is None or not predicted.spread:
        return False
    inside = inside & ~np.isnan(predicted.values)
    if inside.sum() < FEWEST_ROWS:
        return False
    values, outcome = predicted.values[inside], predicted.outcome[inside]
    variance = (outcome - values).var()
    if is_share := bool(predicted.classes):  # a few rows may by luck all have one outcome
        variance = max(variance, (values * (1 - values)).mean())
    is_clear = abs(outcome.mean() - values.mean()) > _BEYOND_CHANCE * np.sqrt(
        variance / len(values)
    )
    return bool(is_clear) and gap_matters(
        outcome.mean(), values.mean(), predicted.spread, is_share=is_share
    )

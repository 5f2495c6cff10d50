"""How a model's predictions differ between the groups of a column, and through which inputs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_auc_score

import proximum
from proximum.core.display import counted
from proximum.core.value_types import holds_classes
from proximum.reporting.column_kinds import is_label, kind_of
from proximum.reporting.group_figures import (
    HIGH_RATIO,
    LARGE_GAP,
    LOW_RATIO,
    column_parts,
    estimates,
    is_outside,
    means,
)
from proximum.reporting.number_formats import shown
from proximum.reporting.predictions import Predicted
from proximum.reporting.records import Audit, AuditGroup, ColumnPart, Estimate, Omitted, Unaudited
from proximum.reporting.rounding import FEWEST_ROWS, blurred
from proximum.reporting.table_and_forests import Study
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Ints, Mask

RECOVERED_ROWS = 50_000
_MOST_GROUPS = 20
_POOLED = "(small groups)"
_Z = float(special.ndtri(0.975))


class Groups(NamedTuple):
    """The group of each row, which is -1 for a row in none."""

    codes: Ints
    names: list[str]
    banded: bool
    note: str | None

    @property
    def sizes(self) -> Ints:
        """Return the number of rows in each group."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))


class _Gap(NamedTuple):
    """A group's mean prediction against the reference's."""

    gap: Estimate
    ratio: Estimate | None
    flagged: bool


def groups_of(study: Study, name: str) -> Groups:
    """Return a column's labels, or a number's quartiles. Small groups are pooled."""
    column = study.table[name]
    if kind_of(column) == "text" and is_label(column):
        raise ValueRefusal("Most of its values are distinct, so it forms no groups.")
    banded = not holds_classes(column)
    labels = _bands(column) if banded else pd.Categorical(column)
    names = [*map(shown, labels.categories), "missing", _POOLED]
    codes = np.where(labels.codes < 0, len(names) - 2, labels.codes).astype(np.int64)
    sizes = pd.Series(codes).value_counts()
    small = sizes.index[(sizes < FEWEST_ROWS) | (np.arange(len(sizes)) >= _MOST_GROUPS)]
    is_small, note = np.isin(codes, small), None
    rest = f"{counted(int(is_small.sum()), 'row')} in {counted(len(small), 'small group')}"
    if is_small.sum() >= FEWEST_ROWS:
        codes[is_small], note = len(names) - 1, f"Pooled: {rest}."
    elif is_small.any() and study.has_rows:
        codes[is_small], note = -1, f"Left out: {rest}."
    elif is_small.any():  # or the totals would give them away
        codes[is_small], note = sizes.index[0], f"Counted with the largest group: {rest}."
    kept = np.unique(codes[codes >= 0])
    if len(sizes) < 2:
        raise ValueRefusal("It has one value.")
    if len(kept) < 2:
        raise ValueRefusal(f"It does not have two groups of at least {FEWEST_ROWS} rows.")
    codes = np.where(codes < 0, -1, np.searchsorted(kept, codes))
    return Groups(codes, [names[code] for code in kept], banded, note)


def audit(study: Study, name: str, predicted: Predicted, *, is_proven: bool) -> Audit | Unaudited:
    """Return the audit of one column. A model `is_proven` if it predicts held-out rows well."""
    try:
        groups = groups_of(study, name)
    except ValueRefusal as refusal:
        return Unaudited(column=name, omitted=refusal.reason)
    codes, k, sizes = groups.codes, len(groups.names), groups.sizes
    reference = int(sizes.argmax())
    gaps = {} if predicted.values is None else _gaps(groups, predicted, predicted.stated, is_proven)
    elsewhere = _in_other_classes(groups, predicted, is_proven)
    outcomes, predictions = (estimates(codes, k, v) for v in (predicted.outcome, predicted.values))
    errors = means(codes, k, predicted.errors)
    rows = [
        AuditGroup(
            group=groups.names[at],
            n_rows=int(sizes[at]),
            share=float(sizes[at] / len(codes)),
            outcome=outcomes[at],
            prediction=predictions[at],
            error=errors[at],
            gap=gaps[at].gap if at in gaps else None,
            ratio=gaps[at].ratio if at in gaps else None,
            flagged=at in elsewhere or (at in gaps and gaps[at].flagged),
        )
        for at in range(k)
    ]
    focus = max((at for at in range(k) if at != reference), key=lambda at: _clearness(rows[at]))
    carriers, output_gap = _carriers(study, predicted, codes == focus, codes == reference)
    notes = [groups.note, *(text for at, text in elsewhere.items() if not gaps[at].flagged)]
    return Audit(
        column=name,
        in_forest=name in study.forest.columns,
        banded=groups.banded,
        reference=groups.names[reference],
        groups=rows,
        rule=_rule(predicted, is_proven),
        focus=groups.names[focus],
        output_gap=output_gap,
        carriers=carriers,
        recovery=_recovery(study, codes, focus, reference),
        note=" ".join(filter(None, notes)) or None,
    )


def _bands(column: pd.Series) -> pd.Categorical:
    """Return numbers or dates cut at round values near their quartiles."""
    values = blurred(column)
    edges = values.quantile([0.25, 0.5, 0.75], interpolation="lower").drop_duplicates()
    edges = edges[edges < values.max()]
    if edges.empty:  # most rows have the highest value
        edges = values[values < values.max()].nlargest(1)
    words = list(map(shown, edges))
    names = [f"over {low}, up to {high}" for low, high in pairwise(words)]
    names = [f"up to {words[0]}", *names, f"over {words[-1]}"] if words else ["all"]
    codes = np.where(values.isna(), -1, edges.searchsorted(values))
    return pd.Categorical.from_codes(codes, names)


def _gaps(groups: Groups, predicted: Predicted, position: int, is_proven: bool) -> dict[int, _Gap]:
    """Return each other group's gap from the largest, in the prediction of one class or number."""
    values, reference = predicted.of_class(position), int(groups.sizes.argmax())
    by_group = pd.Series(values).groupby(groups.codes)
    mean, variance = by_group.mean(), by_group.var()
    if not is_proven:
        # A model repeats the chance in the outcomes that it was fitted to, which the spread of its
        # predictions does not show.
        if predicted.classes:
            variance = mean * (1 - mean)
        elif predicted.outcome is not None:
            variance = np.maximum(
                variance, pd.Series(predicted.outcome).groupby(groups.codes).var()
            )
    squared_error = variance.clip(lower=0) / by_group.count()
    has_ratio = bool(predicted.classes) or np.nanmin(values) > 0
    found = {}
    for at in set(range(len(groups.names))) - {reference}:
        pair = [at, reference]
        gap = _around(mean[at] - mean[reference], squared_error[pair])
        ratio = None
        if has_ratio and (mean[pair] > 0).all():
            logs = _around(np.log(mean[at] / mean[reference]), (squared_error / mean**2)[pair])
            with np.errstate(over="ignore"):
                value, low, high = np.exp([logs.value, logs.low, logs.high]).tolist()
            ratio = Estimate(value=value, low=low, high=high)
        flagged = ratio is not None and is_outside(ratio.value) and not ratio.low <= 1 <= ratio.high
        if ratio is None or not predicted.classes:
            is_large = abs(gap.value) > LARGE_GAP * (predicted.spread or 0)
            flagged |= is_large and not gap.low <= 0 <= gap.high
        found[at] = _Gap(gap, ratio, flagged)
    return found


def _around(value: float, squared_errors: pd.Series) -> Estimate:
    """Return a difference of two independent means, with its interval."""
    reach = _Z * float(np.sqrt(squared_errors.sum()))
    return Estimate(value=float(value), low=float(value - reach), high=float(value + reach))


def _in_other_classes(groups: Groups, predicted: Predicted, is_proven: bool) -> dict[int, str]:
    """Return a sentence for each group that is flagged in one of many classes but the stated."""
    found: dict[int, str] = {}
    if predicted.answers is None or len(predicted.classes) <= 2:
        return found
    for position in predicted.positions:
        if position == predicted.stated or np.nansum(predicted.of_class(position)) < FEWEST_ROWS:
            continue
        for at, (_, ratio, flagged) in _gaps(groups, predicted, position, is_proven).items():
            if flagged and ratio is not None:
                name = predicted.classes[position]
                text = f'For class {name}, the ratio of "{groups.names[at]}" is {ratio.value:.2f}.'
                found.setdefault(at, text)
    return found


def _rule(predicted: Predicted, is_proven: bool) -> str:
    """Return when a group is flagged."""
    if predicted.values is None:
        return "The model gives no predictions to compare, so no group is flagged."
    rule = (
        f"A group is flagged if its mean prediction is outside {LOW_RATIO} to {HIGH_RATIO} times "
        "the reference's"
    )
    if len(predicted.classes) > 2:
        rule += ", for any class"
    elif not predicted.classes:
        of = "predictions" if predicted.outcome is None else "outcome"
        rule += f", or differs from it by over {LARGE_GAP} standard deviations of the {of}"
    rule += ", and the interval rules out equality."
    if not is_proven and (predicted.classes or predicted.outcome is not None):
        rule += " The intervals allow for chance in the outcomes that the model has learned."
    return rule


def _clearness(group: AuditGroup) -> tuple[bool, float]:
    """Return a key that is largest for a flagged group whose gap is furthest beyond chance."""
    if (gap := group.gap) is None or np.isnan(gap.value):
        return group.flagged, -1 / group.n_rows
    return group.flagged, abs(gap.value) / ((gap.high - gap.low) or 1e-300)


def _carriers(
    study: Study, predicted: Predicted, focus: Mask, reference: Mask
) -> tuple[list[ColumnPart] | Omitted, float | None]:
    """Return the inputs that carry the gap between two groups, and that gap in the output."""
    try:
        table = proximum.contrast(study.forest.proximity, focus, reference)
    except ValueRefusal:
        return Omitted(omitted="The model shows no split that parts these rows."), None
    gaps = predicted.output_gaps(table)
    return column_parts(table, gaps, by_gap=True), None if gaps is None else float(gaps.sum())


def _recovery(study: Study, codes: Ints, focus: int, reference: int) -> float | None:
    """Return the AUROC with which the rows near each row tell which of two groups it is in."""
    rows = np.flatnonzero(np.isin(codes, [focus, reference]))
    rows = rows[study.sample(RECOVERED_ROWS, among=len(rows))]
    is_focus = codes[rows] == focus
    prox = study.forest.proximity
    try:
        local = proximum.local_mean(prox if len(rows) == len(prox) else prox.subset(rows), is_focus)
    except ValueRefusal:  # the model was fitted to this very column
        return None
    shares: Floats = local.to_numpy()
    known = ~np.isnan(shares)
    if len(np.unique(is_focus[known])) < 2:
        return None
    return float(roc_auc_score(is_focus[known], shares[known].round(12)))

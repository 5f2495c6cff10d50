"""The findings: what a reader should know first, what needs review, and what to do about it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scipy import special

from proximum.core.display import counted, format_number
from proximum.inference.compare import BEYOND_A_SEED
from proximum.reporting import records
from proximum.reporting.group_figures import LARGE_GAP, gap_matters, is_outside
from proximum.reporting.number_formats import percent, shown
from proximum.reporting.records import Finding, Numbers, Omitted, Scale

_LEVEL = 0.05
_MOST_NAMED = 3
_LEAST_PART = 0.1  # of a gap or a move, for a column to be named
_MANY_NEW_ROWS = 0.05
_NOTICEABLE = 0.02  # standard deviations of the outcome
_WORSE = 1.1  # times the first model's error
_ALIKE_STRUCTURE, _ALIKE_PREDICTIONS = 0.98, 0.9  # correlations


def findings(numbers: Numbers) -> list[Finding]:
    """Return the findings, in the order of their topics."""
    found = [_model(numbers), *_segments(numbers)]
    found += [_audit(audit, numbers) for audit in numbers.audit or []]
    if numbers.labels is not None:
        found.append(_labels(numbers.labels, numbers.table.n_rows))
    found += _unusual(numbers)
    if numbers.shift is not None:
        found += _shift(numbers.shift, numbers)
    if numbers.comparison is not None:
        found.append(_change(numbers.comparison, numbers))
    return found


def _model(numbers: Numbers) -> Finding:
    """Return which model this is, and how well it predicts."""
    forest, scores = numbers.forest, numbers.performance
    name = forest.file or "the model"
    if forest.fitted_here:
        name = "the forest that was fitted for this report"
    if isinstance(scores, Omitted):
        text = f"How well {name} predicts is not known. {scores.omitted}"
        if numbers.scale.target is None or numbers.scale.prediction is None or forest.fitted_here:
            return Finding("model", text)
        way_out = (
            "Run the report on held-out rows." if numbers.scale.outcome else "Check the target."
        )
        return Finding("model", f"{text} {way_out}", review=True)
    rows = counted(scores.n_rows, "row")
    where = {
        "out of bag": f"Out of bag, on {rows}",
        "held out": f"On {rows} that appear to be held out",
        "unverified": f"These may be training scores, as nothing shows that the {rows} were held "
        "out. On them",
    }[scores.basis]
    lead, second = scores.metrics[:2]
    target = _quoted(numbers.scale.target)
    text = f"{where}, {name} predicts {target} with {_metric(lead)} and {_metric(second)}."
    if is_doubtful := scores.basis == "unverified":
        text += " Quote them only if you know that the model was fitted on other rows."
    if not scores.has_skill:
        text += (
            " That is not clearly better than one guess for all rows, so what follows may describe "
            "noise. Check the target and the inputs."
        )
        return Finding("model", text, review=True)
    if second.name == "Brier score" and second.value > second.naive and not forest.fitted_here:
        text += (
            " It ranks the rows, but its probabilities are worse than one guess for all. "
            "Calibrate them before they are read as rates."
        )
        return Finding("model", text, review=True)
    return Finding("model", text, review=is_doubtful and not forest.fitted_here)


def _metric(metric: records.Metric) -> str:
    """Return a metric in words. AUROC and R² need nothing to be set against."""
    if metric.name in ("AUROC", "R²"):
        return f"an {metric.name} of {_score(metric)}"
    name = _metric_name(metric)
    naive = _score(replace(metric, value=metric.naive))
    article = "an" if name == "accuracy" else "a"
    return f"{article} {name} of {_score(metric)} ({naive} without the model)"


def _metric_name(metric: records.Metric) -> str:
    return metric.name if metric.name in ("AUROC", "R²", "Brier score") else metric.name.lower()


def _score(metric: records.Metric) -> str:
    if metric.is_share:
        return f"{metric.value:.1%}"
    return format_number(metric.value) if "error" in metric.name else f"{metric.value:.3f}"


def _segments(numbers: Numbers) -> Iterator[Finding]:
    """Yield how far the segments differ, and where the predictions miss."""
    segments, scale = numbers.segments, numbers.scale
    if isinstance(segments, Omitted):
        yield Finding("segments", f"No segments were found. {segments.omitted}")
        return
    groups = segments.groups
    text = f"The rows fall into {counted(len(groups), 'segment')}"
    if len(groups) > 1 and segments.output_explained is not None:
        share = percent(segments.output_explained)
        text += f", which account for {share} of the variance of the predictions"
    text += "."
    levels = {one.segment: one.outcome.value if one.outcome else one.prediction for one in groups}
    known = {key: level for key, level in levels.items() if level is not None and level == level}
    if len(known) > 1:
        low, high = (groups[pick(known, key=known.__getitem__) - 1] for pick in (min, max))
        text += (
            f" The {_in_sentence(scale.outcome or scale.prediction)} runs from "
            f"{_on(scale, known[low.segment])} in segment {low.segment} to "
            f"{_on(scale, known[high.segment])} in {_segment(high)}."
        )
    elif len(groups) > 1:
        text += f" The largest is {_segment(max(groups, key=lambda one: one.n_rows))}."
    yield Finding("segments", text)

    weak = [
        (one, one.outcome.value, one.prediction or 0) for one in groups if one.weak and one.outcome
    ]
    if weak:
        weak.sort(key=lambda miss: -abs(miss[1] - miss[2]))
        (worst, outcome, prediction), *others = weak
        text = (
            f"The model is off in {_segment(worst)}: it predicts {_on(scale, prediction)} where "
            f"the {_in_sentence(scale.outcome)} is {_on(scale, outcome)}."
        )
        if others:
            noun = "segments" if len(others) > 1 else "segment"
            text += (
                f" It is also off in {noun} {_listed([str(one.segment) for one, *_ in others])}."
            )
        text += " Recalibrate or refit it before relying on it there."
        yield Finding("segments", text, review=True)


def _segment(segment: records.Segment) -> str:
    return f"segment {segment.segment} ({segment.rule}; {counted(segment.n_rows, 'row')})"


def _audit(audit: records.Audit | records.Unaudited, numbers: Numbers) -> Finding:
    """Return the clearest gap between the groups of a column, and what carries it."""
    name, scale = _quoted(audit.column), numbers.scale
    if isinstance(audit, records.Unaudited):
        text = f"{name} could not be audited. {audit.omitted} Give a column of a few large groups."
        return Finding("audit", text, review=True)
    focus, reference = (
        next(one for one in audit.groups if one.group == group)
        for group in (audit.focus, audit.reference)
    )
    recovery = ""
    if audit.recovery is not None:
        recovery = (
            f" A row's neighbours tell the two groups apart with an AUROC of {audit.recovery:.2f} "
            "(0.5 is chance)."
        )
    pair = f"{_quoted(focus.group)} and {_quoted(reference.group)}"
    if focus.gap is None or focus.prediction is None or reference.prediction is None:
        text = f"There are no predictions to compare between {pair} of {name}.{recovery}"
        return Finding("audit", text)

    text = (
        f"By {name}, the mean {_in_sentence(scale.prediction)} is "
        f"{_on(scale, focus.prediction.value)} for {_quoted(focus.group)} and "
        f"{_on(scale, reference.prediction.value)} for {_quoted(reference.group)}: "
    )
    if (ratio := focus.ratio) is not None:
        text += f"a ratio of {ratio.value:.2f} (95% interval {ratio.low:.2f} to {ratio.high:.2f})."
    else:
        gap, low, high = (format_number(one, 3) for one in vars(focus.gap).values())
        text += f"a gap of {gap} (95% interval {low} to {high})."
    if focus.outcome is not None and reference.outcome is not None:
        text += (
            f" The observed {'rates' if scale.is_share else 'means'} are "
            f"{_on(scale, focus.outcome.value)} and {_on(scale, reference.outcome.value)}."
        )
    if not focus.flagged:
        if any(_may_matter(one, scale) for one in audit.groups):
            text += " No group is flagged, but the intervals do not rule out a gap that matters."
        else:
            text += " No group is flagged."
        return Finding("audit", text)

    if scale.task == "multiclass" and audit.note:
        text += f" {audit.note}"
    if n_more := sum(one.flagged for one in audit.groups) - 1:
        text += f" {counted(n_more, 'more group is', 'more groups are')} flagged."
    parts = [] if isinstance(audit.carriers, Omitted) else audit.carriers
    shares = {
        part.column: part.share_of_gap
        for part in parts[:_MOST_NAMED]
        if part.share_of_gap is not None and part.share_of_gap >= _LEAST_PART
    }
    carriers = [f"{_quoted(column)} ({percent(share)})" for column, share in shares.items()]
    if carriers and (audit.output_gap or 0) * focus.gap.value > 0:
        of_class = f" in class {scale.stated_class}" * (scale.task == "multiclass")
        text += f" The gap{of_class} comes most through {_listed(carriers)}"
        text += ", and other inputs offset a part of it" * (sum(shares.values()) > 1)
        text += "." if audit.in_forest else f"; {name} itself is not an input."
    elif audit.in_forest:
        text += f" {name} is an input of the model."
    if numbers.forest.fitted_here:
        text += " Other models of these columns are likely to show it too."
    return Finding("audit", f"{text} Check that the inputs behind the gap justify it.", review=True)


def _may_matter(group: records.AuditGroup, scale: Scale) -> bool:
    """Return whether a group's interval reaches a size that would be flagged."""
    ratio, gap = group.ratio, group.gap
    if ratio is not None and (is_outside(ratio.low) or is_outside(ratio.high)):
        return True
    if gap is None or (ratio is not None and scale.is_share):
        return False
    return max(-gap.low, gap.high) > LARGE_GAP * (scale.spread or 0)


def _labels(labels: records.Labels | Omitted, n_rows: int) -> Finding:
    """Return how many labels look wrong. It never says that none is."""
    if isinstance(labels, Omitted):
        return Finding("labels", f"The labels were not checked. {labels.omitted}")
    said = []
    if n_flagged := labels.n_flagged:
        said.append(
            f"{counted(n_flagged, 'label')} ({percent(n_flagged / n_rows)}) "
            f"{'is' if n_flagged == 1 else 'are'} clearly contradicted by similar rows."
        )
    elif not (labels.memorised or labels.widespread):
        said.append("No single label is clearly contradicted.")
    if labels.widespread:
        sign = "That many"
        if labels.disagreement is not None:
            said.append(
                "Even among the rows whose neighbours agree most, "
                f"{percent(labels.disagreement)} have another label."
            )
            sign = "That"
        rows = "the listed rows" if labels.rows else "a sample of the labels"
        said.append(
            f"{sign} suggests wrong labels, a lacking input or an outcome that is partly chance. "
            f"Check {rows} against their source."
        )
    if labels.memorised:
        said.append(
            "A model can hide wrong labels that it has memorised, and these appear to be its "
            "training labels. Check held-out rows."
        )
    elif not labels.widespread:
        said.append(
            "Only the plainest errors show: even with one wrong label in twenty, this check may "
            "flag few or none."
        )
    return Finding("labels", " ".join(said), review=labels.widespread or labels.memorised)


def _unusual(numbers: Numbers) -> Iterator[Finding]:
    """Yield how many rows are far from all others, if any is."""
    unusual = numbers.unusual
    if isinstance(unusual, Omitted) or not unusual.n_flagged:
        return
    among = "" if unusual.n_rows == numbers.table.n_rows else f" in a sample of {unusual.n_rows:,}"
    text = (
        f"{counted(unusual.n_flagged, 'row')}{among} {'is' if unusual.n_flagged == 1 else 'are'} "
        "far from all others, so the model has little to go on there."
    )
    yield Finding("segments" if numbers.labels is None else "labels", text)


def _shift(shift: records.TableShift | Omitted, numbers: Numbers) -> Iterator[Finding]:
    """Yield how far the new rows have moved, and how many are unlike any known one."""
    scale = numbers.scale
    if isinstance(shift, Omitted):
        yield Finding("shift", f"The new rows were not compared. {shift.omitted}")
        return
    is_clear = shift.pvalue <= _LEVEL
    matters = is_clear and shift.size != "small"
    text = f"The shift of the {counted(shift.n_rows, 'new row')} is "
    text += shift.size if is_clear else "no more than chance gives"
    text += f" (stability index {shift.psi:.2f}; below 0.1 is small)"
    total = sum(part.separation for part in shift.columns)
    along = [
        _quoted(part.column)
        for part in shift.columns[:_MOST_NAMED]
        if part.separation > _LEAST_PART * total
    ]
    text += f", mainly along {_listed(along)}." if is_clear and along else "."
    before, after = shift.prediction_known, shift.prediction_new
    if before is not None and after is not None:
        text += (
            f" The mean {_in_sentence(scale.prediction)} goes from {_on(scale, before)} to "
            f"{_on(scale, after)}."
        )
        matters |= is_clear and _matters(scale, before, after)
    if matters:
        text += " Check how the model does on the new rows, and consider a refit."
    yield Finding("shift", text, review=matters)

    strange = [
        f"{percent(column.share)} have a value of {_quoted(column.column)} beyond the known ones"
        for column in shift.out_of_range[:_MOST_NAMED]
        # A new row is beyond the range of n like it with a chance of 2 in n + 1.
        if _are_many(column.n_rows, shift.n_rows, 6 / (numbers.table.n_rows + 6))
    ]
    if _are_many(shift.n_novel, shift.n_searched, shift.n_expected / shift.n_searched):
        share = percent(shift.n_novel / shift.n_searched)
        strange.insert(0, f"{share} resemble no known row, where chance gives about 1%")
    if strange:
        text = f"Of the new rows, {_listed(strange)}. Check them before trusting their predictions."
        yield Finding("shift", text, review=True)


def _are_many(count: int, n_rows: int, chance: float) -> bool:
    """Return whether a share of the rows is large, and clearly above a chance."""
    return bool(
        count >= _MANY_NEW_ROWS * n_rows and special.bdtrc(count - 1, n_rows, chance) < 0.01
    )


def _change(result: records.ModelComparison | Omitted, numbers: Numbers) -> Finding:
    """Return what the second model changes, for whom, and whether a seed could do as much."""
    if isinstance(result, Omitted):
        text = f"The models could not be compared. {result.omitted} Check the second model."
        return Finding("change", text, review=True)
    scale, change = numbers.scale, result.predictions
    name = result.against.file or "the second model"
    beyond, verdict = _beyond_a_seed(result)
    if isinstance(change, Omitted):
        said = [f"The predictions of {name} were not compared. {change.omitted}"]
        is_noticeable = is_large = result.correlation < _ALIKE_PREDICTIONS
    else:
        size, spread = change.overall.mean_absolute_change, scale.spread or 0
        if size == 0 and result.correlation > 1 - 1e-9:
            text = f"On these rows {name} has the same structure and predictions."
            return Finding("change", text)
        text = f"With {name}, a row's prediction changes by {_by(scale, size)} on average"
        if change.share_reclassified is not None:
            text += f", and {percent(change.share_reclassified)} of the rows change class"
        moved = [_most_moved(groups, scale) for groups in (change.segments, change.audited)]
        said = [f"{text}.", *(one for one in moved if one and beyond is not False)]
        is_noticeable = size > _NOTICEABLE * spread
        is_large = (
            any(moved) or size > LARGE_GAP * spread or change.correlation < _ALIKE_PREDICTIONS
        )
    for words, columns in ("no longer takes", result.dropped), ("also takes", result.added):
        if columns:
            names = [*map(_quoted, columns[:_MOST_NAMED])]
            names += [f"{len(columns) - _MOST_NAMED} more"] * (len(columns) > _MOST_NAMED)
            said.append(f"It {words} {_listed(names)}.")
    first, second = numbers.performance, result.performance
    if (
        isinstance(first, records.Performance)
        and isinstance(second, records.Performance)
        and first.metrics[0].name == second.metrics[0].name
    ):
        (before, error_before), (after, error_after) = first.metrics[:2], second.metrics[:2]
        doubts = {
            (False, False): "",
            (True, False): ", but the first model's may be a training score",
            (False, True): ", but may be a training score",
            (True, True): ", but both may be training scores",
        }
        doubt = doubts[first.basis == "unverified", second.basis == "unverified"]
        said.append(
            f"Its {_metric_name(after)} is {_score(after)} against {_score(before)}{doubt}."
        )
        if error_after.value > _WORSE * error_before.value:
            said.append(
                f"Its {_metric_name(error_after)} rises from {_score(error_before)} to "
                f"{_score(error_after)}."
            )
            is_large = True
    said.append(f"The two models' proximities correlate {result.correlation:.2f}.")
    if numbers.forest.fitted_here:
        said.append("The first was fitted for this report, so a difference is no fault.")
        return Finding("change", " ".join(said))
    is_noticeable |= result.adjusted_correlation < _ALIKE_STRUCTURE
    if beyond is None and (result.dropped or result.added):
        beyond, verdict = True, ""
    review = is_large if beyond is None else beyond and is_noticeable
    if review or beyond:
        verdict += " Validate it as a new model." if review else " But the change is small."
    return Finding("change", " ".join([*said, verdict.strip()]), review=bool(review))


def _most_moved(groups: list[records.GroupChange], scale: Scale) -> str | None:
    """Return the group whose mean prediction moves most, if that is by a size that matters."""
    moved = [one for one in groups if _matters(scale, one.before, one.after)]
    if not moved:
        return None
    most = max(moved, key=lambda one: abs(one.after - one.before))
    where = f"In segment {most.segment} ({most.group})"
    if most.segment is None:
        where = f"Where {_quoted(most.column)} is {_quoted(most.group)},"
    return f"{where} the mean goes from {_on(scale, most.before)} to {_on(scale, most.after)}."


def _beyond_a_seed(result: records.ModelComparison) -> tuple[bool | None, str]:
    """Return whether the change is more than a new seed makes, if that is known, and the words."""
    both = {"predictions": result.output_ratio, "structure": result.change_ratio}
    ratios = {of: ratio for of, ratio in both.items() if ratio is not None and ratio == ratio}
    if ratios:
        beyond = max(ratios.values()) > BEYOND_A_SEED
        times = _listed([f"{ratio:.1f} times as much in {of}" for of, ratio in ratios.items()])
        return (
            beyond,
            f"They differ by {'more' if beyond else 'no more'} than a new seed makes: {times}.",
        )
    if result.n_baseline:
        return (
            True,
            "The baseline shows that the first model ignores its seed, so the change is real.",
        )
    if math.isnan(result.pvalue):
        return (
            None,
            "Only refits under other seeds, as a baseline, can show what a seed would change.",
        )
    beyond = result.pvalue <= _LEVEL
    verdict = f"They differ by {'more' if beyond else 'no more'} than a new seed would explain"
    return beyond, f"{verdict} (p = {result.pvalue:.3f})."


def _matters(scale: Scale, a: float, b: float) -> bool:
    return gap_matters(a, b, scale.spread or 0, is_share=scale.is_share)


def _on(scale: Scale, value: float) -> str:
    """Return an outcome or a prediction, with enough digits to show a gap that matters."""
    if scale.is_share:
        return f"{value:.1%}" if 0.01 <= value <= 0.99 else percent(value)
    levels = abs(value) / scale.spread if scale.spread else 1
    return format_number(value, 3 + max(0, math.floor(math.log10(levels))) if levels >= 1 else 3)


def _by(scale: Scale, size: float) -> str:
    """Return the size of a change."""
    return f"{format_number(100 * size, 2)} points" if scale.is_share else format_number(size, 3)


def _in_sentence(heading: str | None) -> str:
    return f"{heading[0].lower()}{heading[1:]}" if heading else ""


def _quoted(name: str | None) -> str:
    return f'"{shown(name)}"'


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))

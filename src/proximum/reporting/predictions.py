"""A model's predictions and the outcome, on the one scale in which a report speaks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from proximum.core import output_scales
from proximum.core.row_outputs import RowOutputs
from proximum.core.value_types import holds_classes, holds_numbers
from proximum.reporting.column_kinds import kind_of
from proximum.reporting.number_formats import shown
from proximum.reporting.records import Scale
from proximum.reporting.rounding import FEWEST_ROWS
from proximum.reporting.table_and_forests import Forest, Study
from proximum.reporting.training_status import (
    Basis,
    bags_of,
    basis_without_bags,
    out_of_bag_outputs,
)
from proximum.types import Floats, Ints

_MOST_UNSCORED = 0.2  # the share of the rows, or of a class, that may never be out of bag
_NOTES = {
    "out of bag": "Predictions are out of bag: each row's is from the trees that did not see it.",
    "training": "These appear to be training rows, whose outcomes the predictions follow more "
    "closely than they will for new rows.",
    "unverified": "These may be training rows. If they are, the predictions follow the outcomes "
    "more closely than they will for new rows.",
}


class Answers(NamedTuple):
    """What a model says of each row: a number, or a probability for each of its classes."""

    kind: Literal["classes", "number", "score"]  # a score is on no known scale
    values: Floats  # rows by classes, or by 1
    classes: Sequence[Hashable] = ()  # the first of two may be unknown, and is then None


@dataclass(frozen=True, eq=False)
class Predicted:
    """The fairest predictions that a model has for the rows, beside their outcome."""

    basis: Basis
    answers: Answers | None
    classes: list[str]  # those of the answers, in order, and then any others of the outcome
    stated: int  # the position of the class whose rate is given; 0 for a number
    truth: Floats | Ints | None  # each row's number, or the position of its class
    mismatch: str | None = None  # why the outcome cannot be set beside the predictions

    @cached_property
    def values(self) -> Floats | None:
        """Return each row's prediction; NaN for one that was never out of bag."""
        return None if self.answers is None else self.of_class(self.stated)

    @cached_property
    def outcome(self) -> Floats | None:
        """Return each row's number, or whether it is of the stated class."""
        if self.truth is None:
            return None
        return np.asarray(self.truth == self.stated if self.classes else self.truth, np.float64)

    @cached_property
    def errors(self) -> Floats | None:
        """Return each row's Brier score or absolute error, unless the model was fitted to it."""
        if self.values is None or self.outcome is None or self.basis == "training":
            return None
        if len(self.classes) <= 2:
            return np.abs(self.values - self.outcome) ** (2 if self.classes else 1)
        by_class = (np.square(self.of_class(k) - (self.truth == k)) for k in self.positions)
        return sum(by_class, np.zeros(len(self.values)))

    @cached_property
    def spread(self) -> float | None:
        """Return the standard deviation of the outcome, or else of the predictions."""
        if self.outcome is not None:
            return float(self.outcome.std())
        if self.values is None:
            return None
        mean = np.nanmean(self.values)
        return float(np.sqrt(mean * (1 - mean)) if self.classes else np.nanstd(self.values))

    @property
    def positions(self) -> range:
        """Return the positions of the classes."""
        return range(len(self.classes))

    def of_class(self, position: int) -> Floats:
        """Return each row's probability of one class, which is 0 if the model does not know it."""
        assert self.answers is not None
        values = self.answers.values
        return values[:, position] if position < values.shape[1] else 0 * values[:, 0]

    def of_whole_model(self, forest: Forest) -> "Predicted":
        """Return the same model's predictions from all its trees, for these rows or others."""
        return replace(self, answers=_answers(forest), truth=None)

    def output_gaps(self, contrast: pd.DataFrame) -> pd.Series | None:
        """Return each column's part in a `contrast`'s gap in output, for the stated class."""
        gaps = contrast.filter(regex="^output_gap")
        if self.answers is None or self.stated >= max(gaps.shape[1], 2) or gaps.empty:
            return None
        if gaps.shape[1] > 1:
            return gaps.iloc[:, self.stated]
        return -gaps.iloc[:, 0] if self.classes and self.stated == 0 else gaps.iloc[:, 0]

    def likeliest(self) -> pd.Index:
        """Return the name of each row's likeliest class."""
        assert self.answers is not None
        return pd.Index(self.classes).take(self.answers.values.argmax(axis=1))


def predict(study: Study, forest: Forest) -> Predicted:
    """Return a model's predictions for the table: out of bag if possible."""
    outcome = study.outcome
    answers, basis = _fairest(forest, outcome)
    if outcome is None:
        return _alone(basis, answers)
    if answers is None or answers.kind == "number":
        if holds_numbers(outcome) and not (answers is None and holds_classes(outcome)):
            return Predicted(basis, answers, [], 0, outcome.to_numpy(np.float64))
        if answers is not None:
            return _alone(basis, answers, "The model predicts a number, but the target is labels.")
    elif answers.kind == "score":
        return _alone(basis, answers, "The model gives a score that is not on the target's scale.")

    labels = pd.Categorical(outcome).remove_unused_categories()
    levels = list(labels.categories)
    known = levels if answers is None else _named(answers, labels, forest, study.cautions)
    if known is None:
        return _alone(basis, answers, "The model's classes are not those of the target.")
    classes = [*known, *(level for level in levels if level not in known)]
    positions = np.array([classes.index(level) for level in levels])
    stated = int(positions[_stated(labels)])
    return Predicted(basis, answers, list(map(shown, classes)), stated, positions[labels.codes])


def scale_of(study: Study, predicted: Predicted) -> Scale:
    """Return the words for what the outcomes, predictions and errors measure."""
    classes, answers, target = predicted.classes, predicted.answers, study.target
    stated = classes[predicted.stated] if classes else None
    subject = None if target is None or predicted.mismatch else shown(target)
    task: Literal["binary", "multiclass", "regression", "unknown"]
    if classes:
        task = "binary" if len(classes) == 2 else "multiclass"
        subject = f"{subject} = {stated}" if subject else f"class {stated}"
        headings = f"Rate of {subject}", f"Predicted probability of {subject}", "Brier score"
    else:
        is_number = predicted.truth is not None or (answers and answers.kind == "number")
        task = "regression" if is_number else "unknown"
        if subject and kind_of(study.table[target]) == "date":
            subject += " (days from the earliest)"
        plain = "Prediction" if is_number else "Score"
        prediction = f"Predicted {subject}" if subject else plain
        headings = f"Mean {subject}", prediction, "Mean absolute error"
    if not study.has_rows and predicted.truth is not None and classes:
        counts = np.bincount(predicted.truth.astype(np.int64), minlength=len(classes))
        classes = [
            name if count >= FEWEST_ROWS or name == stated else "(a rare class)"
            for name, count in zip(classes, counts, strict=True)
        ]
    outputs = study.forest.proximity._outputs()
    return Scale(
        task=task,
        target=target,
        stated_class=stated,
        classes=classes,
        is_share=bool(classes),
        outcome=None if predicted.outcome is None else headings[0],
        prediction=None if answers is None else headings[1],
        error=None if predicted.errors is None else headings[2],
        output=None if outputs is None else output_scales.scale_name(outputs),
        note=None if answers is None else _NOTES.get(predicted.basis),
        spread=predicted.spread,
    )


def _fairest(forest: Forest, outcome: pd.Series | None) -> tuple[Answers | None, Basis]:
    """Return the model's answers, out of bag if enough rows have those, and what they rest on."""
    if (bags := bags_of(forest)) is None:
        return _answers(forest), basis_without_bags(forest, outcome)
    outputs = forest.proximity._outputs()
    if outputs is not None and outputs.link != "unknown":
        values = out_of_bag_outputs(forest, bags)
        unscored = pd.Series(np.isnan(values[:, 0]))
        worst = unscored.mean()
        if outcome is not None and outputs.classes is not None:  # weights can keep a class in bag
            worst = (
                unscored.groupby(outcome, observed=True)
                .sum()
                .div(outcome.value_counts().clip(lower=FEWEST_ROWS))
                .max()
            )
        if worst <= _MOST_UNSCORED:
            return _from_outputs(replace(outputs, values=values)), "out of bag"
    return _answers(forest), "training"


def _answers(forest: Forest) -> Answers | None:
    """Return the whole model's answers: from its leaves or, where they cannot say, its own."""
    outputs = forest.proximity._outputs()
    model: Any = forest.model
    if (outputs is None or outputs.link == "unknown") and not forest.fitted_here:
        if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            values = np.asarray(model.predict_proba(forest.X), np.float64)
            return Answers("classes", values, list(model.classes_)) if values.ndim == 2 else None
        if hasattr(model, "__sklearn_tags__") and is_regressor(model):
            values = np.asarray(model.predict(forest.X), np.float64)
            return Answers("number", values[:, None]) if values.ndim == 1 else None
    return None if outputs is None else _from_outputs(outputs)


def _from_outputs(outputs: RowOutputs) -> Answers | None:
    """Return the answers that these outputs give; None for several numbers."""
    values, name = output_scales.predictions(outputs), output_scales.prediction_name(outputs)
    n_outputs = values.shape[1]
    if name != "probability":
        return (
            Answers("score" if name == "raw score" else "number", values)
            if n_outputs == 1
            else None
        )
    if n_outputs == 1:
        second = 1 if outputs.classes is None else outputs.classes[0]
        return Answers("classes", np.hstack([1 - values, values]), [None, second])
    return Answers(
        "classes", values, range(n_outputs) if outputs.classes is None else outputs.classes
    )


def _alone(basis: Basis, answers: Answers | None, mismatch: str | None = None) -> Predicted:
    """Return predictions that have no outcome beside them."""
    if answers is None or answers.kind != "classes":
        return Predicted(basis, answers, [], 0, None, mismatch)
    names = list(map(shown, answers.classes))
    if len(names) == 2:
        return Predicted(basis, answers, [f"not {names[1]}", names[1]], 1, None, mismatch)
    commonest = int(np.nanmean(answers.values, axis=0).argmax())
    return Predicted(basis, answers, names, commonest, None, mismatch)


def _stated(labels: pd.Categorical) -> int:
    """Return the code of the class to state: 1 or true, the rarer of two, or the commonest."""
    counts = np.bincount(labels.codes)
    if len(counts) != 2:
        return int(counts.argmax())
    if set(labels.categories) == {0, 1}:
        return list(labels.categories).index(1)
    return int(counts[1] <= counts[0])


def _named(
    answers: Answers, labels: pd.Categorical, forest: Forest, cautions: list[str]
) -> list[Hashable] | None:
    """Return the target's label for each of the model's classes, or None if they do not match."""
    levels: list[Hashable] = list(labels.categories)
    by_word = {_word(level): level for level in levels}
    # The target's own spelling, since 1 equals True and 1.0 but is printed otherwise.
    found = [
        levels[levels.index(own)] if own in levels else by_word.get(_word(own), own)
        for own in answers.classes
    ]
    is_coded = all(own in (None, code) for code, own in enumerate(answers.classes))
    if len(found) == len(levels) == 2:
        second = found[1]
        # A model that knows only the codes 0 and 1 may have been fitted to labels 1 and 2.
        if second not in levels or (is_coded and 2 in levels):
            if not is_coded:
                return None
            means = pd.Series(answers.values[:, 1]).groupby(labels.codes).mean()
            second = levels[int(means.argmax())]
            cautions.append(
                f"{forest.file or 'The model'} does not name its classes. Its class 1 is taken "
                f"to be {shown(second)!r}, the label whose rows it scores higher."
            )
        return [next(level for level in levels if level != second), second]
    if None in found:
        return None
    if is_coded and len(found) == len(levels) and set(found) != set(levels):
        cautions.append(
            f"{forest.file or 'The model'} does not name its classes. They are taken to be the "
            "target's labels in sorted order."
        )
        return levels
    return found if pd.Series(labels).isin(found).mean() > 0.5 else None


def _word(label: object) -> str:
    """Return what is left of a label once a file has been written and read."""
    return shown(label).strip().casefold()

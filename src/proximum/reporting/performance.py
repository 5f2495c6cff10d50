"""How well a model predicts rows that it has not seen."""

import math

import numpy as np
from sklearn.metrics import roc_auc_score

from proximum.reporting.predictions import Predicted
from proximum.reporting.records import Metric, Omitted, Performance
from proximum.types import Floats, Mask

_LEAST_AUROC = 0.6
_LEAST_EXPLAINED = 0.05  # of the naive model's squared error
_BEYOND_CHANCE = 2.5  # standard errors
_NOTES = {
    "out of bag": "Each row is scored by the trees that did not see it.",
    "held out": "The counts and means that the model's leaves recorded are those of other rows. "
    "Some training rows among these would not show.",
    "unverified": "Nothing in the model shows whether it was fitted on these rows. If it was, "
    "these are training scores, and it will do worse on new rows.",
}


def performance(predicted: Predicted) -> Performance | Omitted:
    """Return the model's scores, or why there are none."""
    if predicted.mismatch:
        return Omitted(omitted=predicted.mismatch)
    if predicted.outcome is None:
        return Omitted(omitted="No outcome was given.")
    if predicted.values is None:
        return Omitted(omitted="The model makes no prediction of the target.")
    if predicted.basis == "training":
        reason = (
            "Its leaves match these rows as they would its training rows, and it has no "
            "out-of-bag predictions for them. A score on training rows would flatter it."
        )
        if predicted.classes:
            reason += " (A stratified test set of well separated classes can match by chance.)"
        return Omitted(omitted=reason)
    scored = ~np.isnan(predicted.values)
    if not np.ptp(predicted.outcome[scored]):
        return Omitted(omitted="The rows that were out of bag all have one outcome.")
    if predicted.classes:
        metrics, has_skill = _of_classes(predicted, scored)
    else:
        metrics, has_skill = _of_numbers(predicted.values[scored], predicted.outcome[scored])
    return Performance(
        basis=predicted.basis,
        note=_NOTES[predicted.basis],
        n_rows=int(scored.sum()),
        metrics=metrics,
        has_skill=has_skill,
    )


def _of_classes(predicted: Predicted, scored: Mask) -> tuple[list[Metric], bool]:
    """Return a classifier's metrics, and whether it beats the class rates."""
    assert predicted.answers is not None
    assert predicted.truth is not None
    assert predicted.errors is not None
    truth = predicted.truth[scored].astype(np.int64)
    rates = np.bincount(truth) / len(truth)
    is_right = predicted.answers.values[scored].argmax(axis=1) == truth
    accuracy = _metric("Accuracy", is_right.mean(), rates.max(), is_share=True)
    impurity, mean_error = float(1 - rates @ rates), predicted.errors[scored].mean()
    if len(predicted.classes) > 2:
        brier = _metric("Brier score", mean_error, impurity)
        return [accuracy, brier], brier.value <= (1 - _LEAST_EXPLAINED) * brier.naive
    auroc = _metric("AUROC", roc_auc_score(truth, predicted.of_class(1)[scored].round(12)), 0.5)
    noise = math.sqrt((len(truth) + 1) / (12 * len(truth) ** 2 * rates[0] * rates[1]))
    has_skill = auroc.value >= max(_LEAST_AUROC, 0.5 + _BEYOND_CHANCE * noise)
    return [auroc, _metric("Brier score", mean_error, impurity / 2), accuracy], has_skill


def _of_numbers(values: Floats, outcome: Floats) -> tuple[list[Metric], bool]:
    """Return a regression's metrics, and whether it beats the mean."""
    misses, naive = np.abs(outcome - values), np.abs(outcome - outcome.mean())
    squared, variance = np.square(misses).mean(), outcome.var()
    metrics = [
        _metric("R²", 1 - squared / variance, 0),
        _metric("Mean absolute error", misses.mean(), naive.mean()),
        _metric("Root mean squared error", math.sqrt(squared), math.sqrt(variance)),
    ]
    return metrics, metrics[0].value >= _LEAST_EXPLAINED


def _metric(name: str, value: float, naive: float, *, is_share: bool = False) -> Metric:
    return Metric(name=name, value=float(value), naive=float(naive), is_share=is_share)

"""The labels that their neighbours contradict most clearly.

Where the outcome is partly chance, a high score is common among right labels. So a row is flagged
only where rows like it are seldom contradicted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum.explain.label_issues import label_issues
from proximum.explain.local_mean import shares_of_others, weights_for
from proximum.explain.outliers import robust_spread
from proximum.reporting.library_messages import noting
from proximum.reporting.predictions import Predicted
from proximum.reporting.records import Labels, SuspectLabel
from proximum.reporting.row_details import LISTED, RowDetails, outcome_in_words
from proximum.reporting.table_and_forests import Study
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Ints, Mask, Rows

_MOST_LISTED = 25
_PEERS = 50
_FEWEST_FOR_REVIEW = 5

_DEEPEST = 0.15  # the share of the other classes' rows that lie furthest from a class
_MOST_STRAYS = 0.11  # rows of that class for each of those; more are no exception
_LEAST_SCORE = 0.8
_NOISY, _TOO_NOISY = 0.05, 0.12  # the disagreement among the surest fifth of the rows
_LEAST_FLOOR = 0.025

_FAR = 5  # robust standard deviations
_ROWS_PER_BAND, _MOST_BANDS = 50, 10
_MANY_FAR = 0.01


class _Verdicts(NamedTuple):
    """What the neighbours say of every row."""

    score: Floats
    suggested: Floats | Ints  # a number, or the position of a class
    flagged: Mask
    rule: str
    widespread: bool
    disagreement: float | None = None


def suspect_labels(details: RowDetails, predicted: Predicted) -> tuple[Labels, Floats]:
    """Return the likely wrong labels, and the score of every row."""
    study = details.study
    if predicted.truth is None:
        raise ValueRefusal(predicted.mismatch or "No outcome was given.")
    verdicts = (_of_classes if predicted.classes else _of_numbers)(study, predicted)
    n_flagged = int(verdicts.flagged.sum())
    n_listed = _MOST_LISTED if verdicts.widespread else np.clip(n_flagged, LISTED, _MOST_LISTED)
    doubted = np.flatnonzero(verdicts.score > 0.5)
    listed = doubted[np.lexsort((-verdicts.score[doubted], ~verdicts.flagged[doubted]))][:n_listed]
    labels = Labels(
        rule=verdicts.rule,
        n_flagged=n_flagged,
        memorised=predicted.basis == "training" and predicted.answers is not None,
        rows=_described(details, predicted, verdicts, listed) if study.has_rows else [],
        disagreement=verdicts.disagreement,
        widespread=verdicts.widespread,
    )
    return labels, verdicts.score


def _of_classes(study: Study, predicted: Predicted) -> _Verdicts:
    """Return the verdicts on classes. They go by rank, since a booster's shares are blurred."""
    assert predicted.truth is not None
    prox, truth = study.forest.proximity, predicted.truth.astype(np.int64)
    form = weights_for(prox, study.table[study.target])
    classes = pd.Categorical(truth, categories=predicted.positions)
    shares = shares_of_others(prox._form if form is None else form, classes, skip_own=True)
    known = ~np.isnan(shares[:, 0])
    if not known.any():
        raise ValueRefusal("No row shares a leaf with another.")
    score = 1 - shares[np.arange(len(truth)), truth]
    suggested = shares.argmax(axis=1)
    flagged, present = np.zeros(len(truth), bool), np.unique(truth[known])
    for position in present if len(present) > 1 else ():
        is_own = truth == position
        others = shares[known & ~is_own, position]
        strays = is_own & (shares[:, position] <= np.quantile(others, _DEEPEST))
        # By chance alone a class has as many strays, for its size, as the others have rows there.
        most = min(_MOST_STRAYS * len(others) / (len(present) - 1), 2 / 3 * is_own.sum())
        if strays.sum() <= max(_DEEPEST * most, 1):
            flagged |= strays & (score >= _LEAST_SCORE) & (suggested != truth)

    surest_first = np.flatnonzero(known)[np.argsort(-shares[known].max(axis=1), kind="stable")]
    is_contradicted = suggested != truth
    error = is_contradicted[known].mean()
    if predicted.answers is not None and predicted.basis != "training":
        # A booster's neighbours can be wrong where the booster itself is right.
        is_missed = predicted.answers.values.argmax(axis=1) != truth
        is_contradicted &= is_missed
        error = min(error, is_missed[known].mean())
    disagrees = is_contradicted[surest_first]
    fifth, half = (disagrees[: -(-len(disagrees) // part)] for part in (5, 2))
    naive = 1 - np.bincount(truth).max() / len(truth)
    is_noisy = _NOISY <= fifth.mean() <= min(_TOO_NOISY, 2 / 3 * naive)
    # Wrong labels fall on easy rows as often as on hard ones, unlike a model's own errors.
    is_flat = half.mean() >= max(_LEAST_FLOOR, error / 2) and error <= 2 / 3 * naive
    rule = (
        f"A row is flagged if at least {_LEAST_SCORE:.0%} of its neighbourhood has another label, "
        "and it is one of few exceptions among the rows that look least like its class."
    )
    widespread = bool((is_noisy or is_flat) and half.sum() >= _FEWEST_FOR_REVIEW)
    disagreement = (half if is_flat and not is_noisy else fifth).mean()
    return _Verdicts(score, suggested, flagged, rule, widespread, float(disagreement))


def _of_numbers(study: Study, predicted: Predicted) -> _Verdicts:
    """Return the verdicts on numbers, each against the misses of rows with a like local mean."""
    assert predicted.outcome is not None
    outcome = predicted.outcome
    with noting([]):  # the report says itself what a model can have memorised
        found = label_issues(study.forest.proximity, outcome)
    score, suggested = (found[name].to_numpy(np.float64) for name in ("score", "suggested"))
    misses = pd.Series(outcome - suggested)
    n_bands = np.clip(len(outcome) // _ROWS_PER_BAND, 1, _MOST_BANDS)
    bands = np.ceil(pd.Series(suggested).rank(pct=True) * n_bands)
    # Where most rows have one value, such as no claim, any other would look far off.
    is_heaped = pd.Series(outcome).groupby(outcome).transform("size") > len(outcome) / 5
    spreads = misses[~is_heaped].groupby(bands).agg(lambda own: robust_spread(own.to_numpy()))
    flagged = (misses.abs() > _FAR * bands.map(spreads)).to_numpy() & (score > 0.5)
    rule = (
        f"A row is flagged if its value misses its neighbours' mean by over {_FAR} robust "
        "standard deviations of the misses of rows with a like mean."
    )
    widespread = flagged.sum() >= max(_FEWEST_FOR_REVIEW, _MANY_FAR * len(outcome))
    return _Verdicts(score, suggested, flagged, rule, bool(widespread))


def _described(
    details: RowDetails, predicted: Predicted, verdicts: _Verdicts, listed: Rows
) -> list[SuspectLabel]:
    """Return each listed row with what sets it apart from rows of its label, and who disagrees."""
    study, truth = details.study, predicted.truth
    assert truth is not None
    everyone = np.arange(len(truth))
    shuffled = np.random.default_rng(study.seed).permutation(everyone)
    peers, neighbors = [], []
    for row, proximities in zip(listed, study.forest.proximity.block(listed), strict=True):
        others = shuffled[shuffled != row]
        if predicted.classes:
            peers.append(others[truth[others] == truth[row]][:_PEERS])
            disagree = truth != truth[row]
        else:
            distances = np.abs(truth - truth[row])
            n_peers = min(_PEERS, max(len(others) // 10, 1))
            peers.append(others[np.argpartition(distances[others], n_peers - 1)[:n_peers]])
            disagree = np.abs(truth - verdicts.suggested[row]) < distances
        neighbors.append(details.neighbors(everyone, proximities, disagree))
    differences = details.differences(listed, peers)
    return [
        SuspectLabel(
            position=row,
            id=study.ids[row],
            label=outcome_in_words(study.table[study.target][row]),
            suggested=_in_words(predicted, verdicts.suggested[row]),
            score=float(verdicts.score[row]),
            prediction=None if predicted.values is None else float(predicted.values[row]),
            flagged=bool(verdicts.flagged[row]),
            differences=differences[at],
            neighbors=neighbors[at],
        )
        for at, row in enumerate(listed.tolist())
    ]


def _in_words(predicted: Predicted, suggested: float) -> str:
    return (
        predicted.classes[int(suggested)] if predicted.classes else outcome_in_words(suggested, 4)
    )

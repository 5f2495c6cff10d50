"""Decide whether X holds the training rows, in training order."""

import warnings
from collections.abc import Callable

import numpy as np

from proximum.runtime.refusals import Caution, ValueRefusal
from proximum.types import Codes

_NEAR_A_SHUFFLE = 0.5


def no_bags(name: str, cause: str, remedy: str) -> ValueRefusal:
    """The refusal for a model without bags. `cause` is a clause, and `remedy` an imperative."""
    return ValueRefusal(
        f"No row is known to be out of bag in this {name}: {cause}.",
        f"{remedy}, or use kind='inbag' or kind='kerf'.",
        code="no_bags",
    )


def wrong_row_count(n_rows: int, n_training: str) -> ValueRefusal:
    """The refusal of a table of `n_rows`, given in words how many the model was fitted on."""
    return ValueRefusal(
        f"The table has {n_rows:,} rows but the model was fitted on {n_training}, and only "
        "training rows can be out of bag.",
        "Give exactly those, in training order, or use kind='inbag'.",
        code="row_count",
    )


def check_row_count(n_rows: int, n_training: int) -> None:
    """Refuse another number of rows than the model was fitted on, whatever `check_rows` says."""
    if n_rows != n_training:
        raise wrong_row_count(n_rows, f"{n_training:,}")


def check_training_rows(
    leaves: Codes, misplaced: Callable[[Codes], float], *, exact: bool = True
) -> None:
    """Refuse leaves that contradict what the model recorded about its training rows.

    ``misplaced(leaves)`` is the engine's measure: a share, 0 if nothing contradicts the record.
    If it is `exact`, the training rows always score 0 and anything more is refused. If it has known
    false alarms, a score far below that of the same rows shuffled draws only a warning.
    """
    share = misplaced(leaves)
    if share == 0:
        return
    evidence = f"{100 * share:.3g}% of what the model recorded about them does not match"
    if not exact:
        order = np.random.default_rng(0).permutation(leaves.shape[1])
        if share < _NEAR_A_SHUFFLE * misplaced(np.take(leaves, order, axis=1)):
            doubt = Caution(
                f"These may not be the training rows in training order: {evidence}, which can "
                "also happen on the right rows with this model.",
                "Pass check_rows=False if you are sure.",
                code="not_training_rows",
            )
            warnings.warn(doubt, stacklevel=2)
            return
    raise ValueRefusal(
        f"These are not the training rows in training order: {evidence}.",
        "Give X exactly as it was fitted, use kind='inbag', or pass check_rows=False if you are "
        "sure.",
        code="not_training_rows",
    )

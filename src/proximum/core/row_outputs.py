"""The model's raw answer for each row, from its leaves."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proximum import runtime
from proximum.engines import Ensemble
from proximum.forms.leaves import Leaves
from proximum.types import Floats, Link, Rows


@dataclass(frozen=True, eq=False)
class RowOutputs:
    """A forest's mean prediction or class shares, or a booster's margin, for each row."""

    values: Floats  # rows by outputs; read-only, since it is shared
    link: Link  # between these values and the prediction
    # The class of each output, or None for regression. Two classes have one output, the second's.
    classes: Sequence[Hashable] | None

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def of_rows(self, rows: Rows) -> "RowOutputs":
        return replace(self, values=self.values[rows])


def row_outputs(ensemble: Ensemble, leaves: Leaves) -> RowOutputs | None:
    """Return the outputs of rows with these leaves of the model, or None if no sum gives them."""
    outputs = ensemble.outputs()
    if outputs is None:
        return None
    shape = leaves.n_rows, len(outputs.base)
    runtime.require_memory(16 * shape[0] * shape[1], "The table of outputs", "Give fewer rows")
    # Column order keeps the one output that a boosted tree adds to in one piece.
    is_boosted_by_class = outputs.values[0].shape[1] < shape[1]
    totals = np.full(shape, outputs.base, np.float64, "F" if is_boosted_by_class else "C")
    for codes, values, first in zip(leaves.codes, outputs.values, outputs.first, strict=True):
        runtime.checkpoint()
        totals[:, first : first + values.shape[1]] += values.take(codes, axis=0)
    return RowOutputs(np.ascontiguousarray(totals), outputs.link, outputs.classes)

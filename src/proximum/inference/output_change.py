"""How far the outputs of two models differ on the same rows."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum.core.output_scales import scale_name
from proximum.core.proximity import Proximity
from proximum.types import Floats

_ROUNDING = 1e-9  # of the outputs' size


class OutputChange(NamedTuple):
    """The outputs of a second model against those of the first."""

    by_row: Floats  # rows by outputs: the second minus the first
    classes: list[object] | None
    correlation: float
    size: float  # the root mean square change; exactly 0 up to rounding
    spread: float  # the standard deviation of the first model's outputs
    scale: str

    def labelled(self, index: pd.Index | None) -> pd.Series | pd.DataFrame:
        """Return the change by row, with a column for each output if there are several."""
        if self.by_row.shape[1] == 1:
            return pd.Series(self.by_row[:, 0], index, name="output_change")
        return pd.DataFrame(self.by_row, index, self.classes)


def why_no_change(a: Proximity, b: Proximity) -> str | None:
    """Return why the outputs behind two proximities cannot be compared, or None if they can."""
    first, second = a._outputs(), b._outputs()
    if first is None or second is None:
        return "they need both models, and outputs that are sums of leaves"
    if first.link != second.link or (first.link == "unknown" and a.engine != b.engine):
        return f"they are on different scales ({scale_name(first)} and {scale_name(second)})"
    same_number = first.values.shape[1] == second.values.shape[1]
    if not same_number or _named(first.classes) != _named(second.classes):
        return "the two models do not predict the same classes or outcomes"
    return None


def output_change(a: Proximity, b: Proximity) -> OutputChange:
    """Return the change between outputs that can be compared."""
    first, second = a._outputs(), b._outputs()
    assert first is not None
    assert second is not None
    change = second.values - first.values
    before, after = (values - values.mean(axis=0) for values in (first.values, second.values))
    squares = float(np.square(before).sum()), float(np.square(after).sum())
    rounding = _ROUNDING * np.abs(first.values).max()
    varies = min(squares) > before.size * (1e-4 * rounding) ** 2
    correlation = (
        float((before * after).sum()) / math.sqrt(math.prod(squares)) if varies else np.nan
    )
    size = math.sqrt(np.square(change).mean())
    return OutputChange(
        by_row=change,
        classes=None if first.classes is None else list(first.classes),
        correlation=float(np.clip(correlation, -1, 1)),
        size=size if size > rounding else 0.0,
        spread=math.sqrt(squares[0] / before.size),
        scale=scale_name(first),
    )


def _named(classes: object) -> list[object] | None:
    return None if classes is None else list(np.asarray(classes, object))

"""How the page prints and places outcomes, predictions and errors."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

import pandas as pd

from proximum.core.display import format_number
from proximum.reporting.number_formats import fixed, percent, with_minus
from proximum.reporting.records import Estimate, Numbers, Segmentation

_MOST_DECIMALS = 6


@dataclass(frozen=True)
class ScaleFormat:
    """One format for all numbers on the report's scale, so that their columns line up."""

    is_share: bool
    decimals: int | None  # None: by significant digits

    @classmethod
    def of(cls, numbers: Numbers) -> "ScaleFormat":
        """Return the format that gives the range of the segments' predictions three digits."""
        decimals = None
        if isinstance(numbers.segments, Segmentation):
            means = pd.Series([group.prediction for group in numbers.segments.groups], dtype=float)
            decimals = _decimals(means.max() - means.min())
        return cls(numbers.scale.is_share, decimals)

    @property
    def change_unit(self) -> str:
        """The end of the heading above a change."""
        return ", points" if self.is_share else ""

    def value(self, value: float | None) -> str:
        """Return an outcome or a prediction."""
        if value is None or not math.isfinite(value):
            return "n/a"
        if self.is_share:
            return f"{value:.1%}" if 0.01 <= value <= 0.99 else percent(value)
        if self.decimals is None:
            return with_minus(format_number(value))
        return with_minus(f"{value:z,.{self.decimals}f}")

    def change(self, value: float | None, signed: bool = True) -> str:
        """Return a difference of two predictions. One of shares is in percentage points."""
        if value is None or not math.isfinite(value):
            return "n/a"
        text = f"{100 * abs(value):.1f}" if self.is_share else self.value(abs(value))
        if not signed or not text.strip("0.,"):
            return text
        return f"+{text}" if value > 0 else f"−{text}"

    def error(self, value: float | None) -> str:
        """Return a mean error."""
        return fixed(value) if self.is_share and value is not None else self.value(value)

    def axis(self, values: Iterable[Estimate | float | None]) -> "Axis":
        """Return an axis with round ends that holds the values, their intervals, and 0 if near."""
        points: list[float | None] = []
        for value in values:
            points += astuple(value) if isinstance(value, Estimate) else [value]
        known = [point for point in points if point is not None and math.isfinite(point)] or [0]
        low, high = min(known), max(known)
        if self.is_share:
            return Axis(0, min(1, round_up(high)))
        margin = (high - low) / 10 or abs(high) / 10 or 1
        step = round_up(margin)
        start = 0 if 0 <= low < high / 2 else step * math.floor((low - margin) / step)
        return Axis(start, step * math.ceil((high + margin) / step))

    def tick(self, value: float) -> str:
        """Return the label of a round number."""
        return f"{100 * value:.3g}%" if self.is_share else with_minus(f"{value:z,.12g}")


@dataclass(frozen=True)
class Axis:
    """The range of a small chart."""

    low: float
    high: float

    @classmethod
    def of_bars(cls, lengths: Iterable[float | None]) -> "Axis":
        """Return the shortest axis that holds 0 and every bar."""
        ends = [0, *(length for length in lengths if length is not None and math.isfinite(length))]
        return cls(min(ends), max(ends)) if any(ends) else cls(0, 1)

    def length(self, value: float | None) -> str:
        """Return a signed number, with the decimals that give the longest bar three digits."""
        if value is None or not math.isfinite(value):
            return "n/a"
        return ScaleFormat(False, _decimals(max(-self.low, self.high))).change(value)

    def place(self, value: float) -> str:
        """Return where a value lies, as a length in SVG or CSS. One outside lies at the end."""
        share = (value - self.low) / (self.high - self.low)
        return f"{min(1, max(0, share)):.1%}"


def round_up(value: float) -> float:
    """Return the least round number, such as 0.2, 40 or 800, that is at least `value`; 1 for 0."""
    if not 0 < value < math.inf:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= value)


def _decimals(size: float) -> int | None:
    """Return the decimals that give `size` three digits, or None if they would be too many."""
    if not 10.0 ** (2 - _MOST_DECIMALS) < size < math.inf:
        return None
    return max(0, 2 - math.floor(math.log10(size)))

"""One small checker for each sort of option."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any


def check_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_count(value: Any, name: str, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"`{name}` must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}.")
    return int(value)


def check_number(
    value: Any, name: str, low: float, high: float = math.inf, *, low_allowed: bool = False
) -> float:
    """Return `value` if it lies between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"`{name}` must be a number, not {value!r}.")
    number = float(value)
    if not (low < number < high or (low_allowed and number == low)):
        floor = f"at least {low}" if low_allowed else f"above {low}"
        ceiling = f"below {high}" if high < math.inf else "finite"
        raise ValueError(f"`{name}` must be {floor} and {ceiling}, not {value}.")
    return number

"""One small checker for each sort of option."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeVar, get_args

from proximum.runtime.refusals import TypeRefusal, ValueRefusal

Choice = TypeVar("Choice", bound=str)


def check_choice(value: Choice, name: str, choices: Sequence[str] | Any) -> Choice:
    """Return `value` if it is among `choices`, a sequence of strings or a `Literal` alias."""
    allowed = get_args(choices) or choices
    if not isinstance(value, str) or value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise ValueRefusal(f"`{name}` must be one of {listed}, not {value!r}.", argument=name)
    return value


def check_count(value: object, name: str, *, least: int = 1) -> int:
    """Return `value` as an int if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeRefusal(f"`{name}` must be a whole number, not {value!r}.", argument=name)
    if int(value) < least:
        raise ValueRefusal(f"`{name}` must be at least {least}, not {value}.", argument=name)
    return int(value)


def check_number(
    value: object, name: str, low: float, high: float = math.inf, *, low_allowed: bool = False
) -> float:
    """Return `value` as a float if it lies between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeRefusal(f"`{name}` must be a number, not {value!r}.", argument=name)
    number = float(value)
    if not (low < number < high or (low_allowed and number == low)):
        floor = f"at least {low}" if low_allowed else f"above {low}"
        ceiling = f"below {high}" if high < math.inf else "finite"
        raise ValueRefusal(f"`{name}` must be {floor} and {ceiling}, not {value}.", argument=name)
    return number

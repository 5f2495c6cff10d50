"""How the report prints values and shares."""

import numpy as np
import pandas as pd

_LONGEST = 80


def shown(value: object, digits: int = 6) -> str:
    """Return a value of the table as the report prints it."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, pd.Timestamp):
        return str(value.floor("s")).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating):
        if 10 ** (digits - 1) <= abs(float(value)) < 1e16:
            return f"{value:.0f}"  # in full, not with an exponent
        return f"{value:.{digits}g}"
    text = str(value)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def percent(share: float) -> str:
    """Return a share with two digits where they matter: 0% and 100% only if it is just that."""
    if pd.isna(share):
        return "n/a"
    if 0 < abs(share) < 0.00005:
        return "<0.01%"
    if 0 < abs(share) < 0.01:
        return f"{share:.2%}"
    if 0.9995 <= share < 1:
        return ">99.9%"
    if 0 < abs(share) < 0.0995 or 0.99 < share < 1:
        return f"{share:.1%}"
    return f"{share:.0%}"


def fixed(value: float, digits: int = 3) -> str:
    """Return a number with that many decimals, or "n/a" if it is undefined."""
    return "n/a" if pd.isna(value) else f"{value:z,.{digits}f}"


def p_value(value: float) -> str:
    """Return a p-value with three decimals, and never as 0."""
    return "<0.001" if value < 0.001 else fixed(value)


def with_minus(number: str) -> str:
    """Return a printed number with a true minus sign."""
    return f"−{number[1:]}" if number.startswith("-") else number

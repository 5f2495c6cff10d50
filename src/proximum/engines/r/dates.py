"""Dates and times as the numbers that R's trees compare: days or seconds since 1970."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from proximum.runtime.refusals import Caution
from proximum.types import Floats

DAY = 86_400  # seconds
_LEAST_DAYS = 1_000  # splits that all lie closer to 1970 than this are on no date
_MOST_DAYS = 1_000_000


def time_unit_of(points: Floats, *, may_be_codes: bool) -> int | None:
    """Return the seconds in the unit of a column with these split points; None if it is no time.

    No forest records that a column was a Date or a POSIXct, but their sizes lie far apart.
    """
    if not len(points):
        return DAY
    sizes = np.abs(points)
    if (sizes.min() if may_be_codes else sizes.max()) < _LEAST_DAYS:
        return None
    return DAY if sizes.max() < _MOST_DAYS else 1


def as_times(column: "pd.Series[Any]") -> "pd.Series[Any] | None":
    """Return a column of times, dates or their text in ISO 8601 as times, and else None."""
    if pd.api.types.infer_dtype(column) not in ("date", "datetime", "datetime64", "string"):
        return None
    try:
        return pd.to_datetime(column, format="ISO8601")
    except ValueError:
        return None


def with_zones(frame: pd.DataFrame, original: Any) -> pd.DataFrame:
    """Return a frame with the time zones that it lost on its way from Polars to pandas."""
    if isinstance(original, pd.DataFrame):
        return frame
    for name, dtype in nw.from_native(original, eager_only=True).schema.items():
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return frame


def since_1970(times: "pd.Series[Any]", unit: int, name: str) -> Floats:
    """Return times in this many seconds. A date is that of the clock, whatever its zone."""
    if times.dt.tz is not None:
        times = times.dt.tz_localize(None) if unit == DAY else times.dt.tz_convert(None)
    elif unit != DAY:
        caution = Caution(
            f"The times in {name!r} name no zone and are taken as UTC, which is wrong if R held "
            "them in another.",
            "Give them their zone.",
        )
        warnings.warn(caution, stacklevel=2)
    elapsed = (times.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(unit, "s")
    return np.asarray(np.floor(elapsed) if unit == DAY else elapsed, np.float64)

"""Row labels as JSON and plain arrays, and back."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from proximum.runtime.refusals import TypeRefusal
from proximum.types import Array

# Labels that JSON lacks, by tag: their type, and how to write and read one. Subclasses come first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "na": (type(pd.NA), str, lambda _: pd.NA),
    "nat": (type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda v: str(pd.Timedelta(v)), pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda v: pd.Period(*v)),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, lambda v: [*map(_written, v)], lambda v: tuple(map(_read, v))),
    "interval": (
        pd.Interval,
        lambda v: [*map(_written, (v.left, v.right, v.closed))],
        lambda v: pd.Interval(*map(_read, v)),
    ),
}


def encode_index(index: pd.Index, keep: Callable[[Array], str]) -> dict[str, Any]:
    """Return the labels as an entry of a header. `keep` stores an array and returns its name."""
    entry: dict[str, Any] = {"name": _written(index.name)}
    if isinstance(index, pd.MultiIndex):
        levels = map(index.get_level_values, range(index.nlevels))
        return {"levels": [encode_index(level, keep) for level in levels]}
    if isinstance(index, pd.RangeIndex):
        return entry | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        categories = encode_index(index.categories, keep)
        return entry | {
            "categories": categories,
            "codes": keep(index.codes),
            "ordered": index.ordered,
        }
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return entry | {"array": keep(index.tz_convert(None).to_numpy()), "zone": _zone(index)}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return entry | {"array": keep(index.to_numpy())}
    return entry | {"values": [*map(_written, index.tolist())], "dtype": str(index.dtype)}


def decode_index(entry: dict[str, Any], arrays: dict[str, Array]) -> pd.Index:
    """Return the labels that `encode_index` wrote."""
    if "levels" in entry:
        return pd.MultiIndex.from_arrays([decode_index(level, arrays) for level in entry["levels"]])
    if "range" in entry:
        index = pd.RangeIndex(*entry["range"])
    elif "categories" in entry:
        dtype = pd.CategoricalDtype(decode_index(entry["categories"], arrays), entry["ordered"])
        index = pd.Index(pd.Categorical.from_codes(np.array(arrays[entry["codes"]]), dtype=dtype))
    elif "array" in entry:
        index = pd.Index(np.array(arrays[entry["array"]]))
        index = index.tz_localize("UTC").tz_convert(entry["zone"]) if "zone" in entry else index
    else:
        values = [*map(_read, entry["values"])]
        index = pd.Index(values, dtype=entry["dtype"], tupleize_cols=False)
    index.name = _read(entry["name"])
    return index


def _zone(index: pd.DatetimeIndex) -> str:
    """Return the zone's name if pandas reads it back, and else UTC, which keeps the instants."""
    try:
        pd.Timestamp(0, tz=str(index.tz))
    except (KeyError, ValueError):
        return "UTC"
    return str(index.tz)


def _written(label: Any) -> Any:
    """Return a label as JSON: as it is, or under the tag of its type."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if label is None or isinstance(label, str | int | float):
        return label
    for tag, (kind, write, _) in _SCALARS.items():
        if isinstance(label, kind):
            return {tag: write(label)}
    raise TypeRefusal(
        f"A label of type {type(label).__name__} cannot be saved.", "Use text or numbers."
    )


def _read(label: Any) -> Any:
    """Return the label that `_written` wrote."""
    if not isinstance(label, dict):
        return label
    ((tag, value),) = label.items()
    return _SCALARS[tag][2](value)

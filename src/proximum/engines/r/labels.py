"""Match values to the labels of a factor, also after a CSV reader has converted them."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from proximum.engines.columns import few

_LOGICALS = {"true": True, "t": True, "false": False, "f": False}


def label_codes(
    values: Iterable[Any], labels: Sequence[str | None], column: str, *, takes_new: bool = False
) -> list[int]:
    """R's code for each value. Text must match exactly; 1, 1.0 and True match the label "1"."""
    codes: defaultdict[Hashable, list[int]] = defaultdict(list)
    for code, label in enumerate(labels, 1):
        for form in {label, _converted(label)}:
            codes[form].append(code)
    values = list(values)
    if unseen := [value for value in values if not codes[value]]:
        fault = f"Column {column!r} has values that are not among its levels in R: "
        fault += few(map(str, unseen))
        # Several values without one match are another spelling rather than new levels.
        if not takes_new or 1 < len(unseen) == len(values):
            raise ValueError(f"{fault}. Use the labels {few(labels)}, or drop those rows.")
        warnings.warn(f"{fault}. As in ranger, they count as a level after the last.", stacklevel=2)
        codes.update({value: [len(labels) + 1] for value in unseen})
    for value in values:
        if len(codes[value]) > 1:
            alike = few(labels[code - 1] for code in codes[value])
            raise ValueError(
                f"In column {column!r}, {value} could be any of R's levels {alike}. "
                "Read that column as text."
            )
    return [codes[value][0] for value in values]


def _converted(label: str | None) -> Hashable:
    try:
        return label and float(label)
    except ValueError:
        return _LOGICALS.get(str(label).lower(), label)

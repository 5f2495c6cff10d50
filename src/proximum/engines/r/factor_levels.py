"""Match values to the levels of a factor, and notice a factor that the fit does not record."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from proximum.engines.columns import few
from proximum.runtime.refusals import Caution, ValueRefusal
from proximum.types import Floats

_LOGICALS = {"true": True, "t": True, "false": False, "f": False}
_SHARE_NEVER_SPLIT = 0.1  # more rows than this would hardly lie beyond the splits on a number


def label_codes(
    values: Iterable[Any], labels: Sequence[str | None], column: str, *, takes_new: bool = False
) -> list[int]:
    """Return R's code for each value. Text must match exactly; 1, 1.0 and True match "1"."""
    codes: defaultdict[Hashable, list[int]] = defaultdict(list)
    for code, label in enumerate(labels, 1):
        for form in {label, _converted(label)}:
            codes[form].append(code)
    values = list(values)
    if unseen := [value for value in values if not codes[value]]:
        reason = (
            f"Column {column!r} has values that are not among its levels in R: "
            f"{few(map(str, unseen))}."
        )
        details: dict[str, Any] = {"code": "unseen_labels", "column": column, "labels": unseen}
        # Several values without one match are another spelling rather than new levels.
        if not takes_new or 1 < len(unseen) == len(values):
            way_out = f"Use the labels {few(labels)}, or drop those rows."
            raise ValueRefusal(reason, way_out, **details)
        caution = Caution(
            f"{reason} As in ranger, they count as a level after the last.", **details
        )
        warnings.warn(caution, stacklevel=2)
        codes.update({value: [len(labels) + 1] for value in unseen})
    for value in values:
        if len(codes[value]) > 1:
            alike = few(labels[code - 1] for code in codes[value])
            raise ValueRefusal(
                f"In column {column!r}, {value} could be any of R's levels {alike}.",
                "Read that column as text.",
            )
    return [codes[value][0] for value in values]


def is_level(value: Any, labels: Sequence[str | None]) -> bool:
    """Return whether `label_codes` would find a level for this value."""
    return any(value in (label, _converted(label)) for label in labels)


def _converted(label: str | None) -> Hashable:
    """Return the number or boolean that a CSV reader would make of a label, or else the label."""
    if not label:
        return label
    try:
        return float(label)
    except ValueError:
        return _LOGICALS.get(label.lower(), label)


def look_like_labels(values: Floats, n_codes: int, read_points: Callable[[], Floats]) -> bool:
    """Return whether a column's splits fit the codes 1 to `n_codes`, and not these values.

    `read_points` gives the sorted split points. R puts each halfway between two training values,
    except in extremely randomised trees.
    """
    values = values[~np.isnan(values)]
    seen = np.sort(pd.unique(values))
    n_strays = int(((values < 1) | (values > n_codes) | (values != values.round())).sum())
    if not n_strays:
        return False
    beyond_all_splits = seen[0] > n_codes + 1 or (seen[-1] <= 1 and seen[0] < 1)
    if len(seen) > 2 * n_codes + 2 and not beyond_all_splits:
        return False  # too many values for the levels of a factor

    points = read_points()
    if (points % 0.5).any():
        one_for_each_code = len(seen) == n_codes and len(values) >= 3 * n_codes
        return one_for_each_code and bool(points[0] < seen[0] or points[-1] > seen[-1])
    # The share of neighbouring codes that some split parts. A number with gaps leaves it low.
    density = int(np.count_nonzero(points % 1)) / (n_codes - 1)
    one_far_value = np.count_nonzero(seen > n_codes) == 1 and seen[0] >= 1
    if one_far_value and density < 1 and seen[-1] <= 2 * points[-1] - 1:
        return False  # the last split may lie halfway between it and the rest, as in 1 to 8 and 24
    if beyond_all_splits:
        return density > 0.5 or (len(seen) > 1 and (density > 0.1 or len(seen) >= n_codes))
    if len(seen) == n_codes and density == 1:
        return True
    if all(np.isin(2 * point - seen[seen < point], seen).any() for point in points):
        return False  # each split lies halfway between two of the values
    many_strays = n_strays >= max(3, _SHARE_NEVER_SPLIT * len(values))
    return len(seen) == n_codes or (many_strays and (len(seen) > n_codes or density > 0.5))

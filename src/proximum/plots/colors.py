"""From the user's values to a colour for each row, and its key."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from proximum.core.row_matching import RowMatcher
from proximum.core.value_types import holds_numbers
from proximum.plots import canvas
from proximum.runtime.refusals import TypeRefusal
from proximum.types import ByRow, Floats

# Seven of Okabe and Ito's colours and three of Paul Tol's, all made for colour-blind readers.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9",
    "#D55E00", "#332288", "#999933", "#882255", "#000000",
)  # fmt: skip
BLUE, SKY, RED = PALETTE[0], PALETTE[4], PALETTE[5]
GREY, PALE = "#8C8C8C", "#D0D0D0"

_MOST_CLASSES = 20


class Coloring(NamedTuple):
    """The colour of each row, and a function that adds their key to the axes."""

    rgba: Floats
    add_key: Callable[[Axes], object]


def coloring(color: ByRow | None, matcher: RowMatcher) -> Coloring:
    """Return the colours for `color`. Give all rows, so that a sample changes no colour."""
    if color is None:
        return Coloring(np.broadcast_to(to_rgba_array(BLUE), (matcher.n, 4)), lambda ax: None)
    values = matcher.vector(color, "color").infer_objects()
    name = "" if values.name is None else canvas.label(values.name)
    if values.dtype.kind == "M" and values.notna().any():
        return _by_date(values, name)
    if values.dtype == object and holds_numbers(values) and not _holds_truth_values(values):
        values = pd.to_numeric(values)
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        levels = np.unique(numbers[np.isfinite(numbers)])
        if len(levels) > _MOST_CLASSES or (levels % 1).any():
            return _by_number(numbers, name)
        values = values.where(np.isfinite(numbers)).convert_dtypes()  # 1, and not 1.0
    return by_category(values, name)


def _holds_truth_values(values: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(values) == "boolean")


def by_category(values: pd.Series, name: str, blank: str = "missing") -> Coloring:
    """Return a colour for each of the most frequent categories, and one grey for the rest."""
    try:
        groups = pd.Categorical(values).remove_unused_categories()
    except TypeError:
        reason = "`color` must hold categories or numbers, not lists or the like."
        raise TypeRefusal(reason) from None
    codes, n_levels = groups.codes, len(groups.categories)
    sizes = np.bincount(codes[codes >= 0], minlength=n_levels)
    most_frequent = np.argsort(-sizes, kind="stable")[: len(PALETTE)]
    named = np.sort(most_frequent)
    table = to_rgba_array([GREY] * n_levels + [PALE])  # a missing value has the code -1
    table[named] = to_rgba_array(PALETTE)[: len(named)]
    entries = [(canvas.label(groups.categories[code]), table[code]) for code in named]
    if n_levels > len(named):
        entries.append((f"{n_levels - len(named):,} more", to_rgba(GREY)))
    if (codes < 0).any():
        entries.append((blank, to_rgba(PALE)))
    handles = [Patch(color=color, label=text) for text, color in entries]
    return Coloring(table[codes], lambda ax: canvas.legend(ax, handles, name))


def _by_number(numbers: Floats, name: str, **options: Any) -> Coloring:
    """Return colours on a continuous scale. The `options` go to its colour bar."""
    known = np.ma.masked_invalid(numbers)
    low, high = (float(known.min()), float(known.max())) if known.count() else (0.0, 0.0)
    if low == high:  # a bar needs a range
        margin = abs(low) / 10 if low else 1
        low, high = low - margin, high + margin
    colors = colormaps["viridis"].with_extremes(bad=PALE)
    scale = ScalarMappable(Normalize(low, high), colors)
    blank = "missing" if known.count() < len(known) else ""
    return Coloring(
        scale.to_rgba(known), lambda ax: canvas.color_bar(ax, scale, name, blank, **options)
    )


def _by_date(values: pd.Series, name: str) -> Coloring:
    """Return colours on a continuous scale whose ticks are dates."""
    first = values.min()
    days = ((values - first) / pd.Timedelta(days=1)).to_numpy()
    pattern = "%Y-%m-%d" if (days > 10).any() else "%Y-%m-%d %H:%M"
    text = FuncFormatter(lambda day, _: (first + pd.Timedelta(days=day)).strftime(pattern))
    return _by_number(days, name, format=text)

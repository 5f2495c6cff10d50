"""A contrast as bars by column, and a shift with where the rows went."""

import math
from textwrap import fill, shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from proximum.core.display import column_title, format_change, format_number
from proximum.monitor.destinations import ALIKE_NOTE, is_hedged
from proximum.monitor.shift import Shift
from proximum.plots import canvas
from proximum.plots.colors import BLUE, GREY, PALE, RED

_MOST_COLUMNS = 12
_COLUMNS_OF_A_SHIFT = 6


def is_contrast(obj: object) -> bool:
    """Return whether this is a frame that `contrast` made, or some of its rows."""
    return isinstance(obj, pd.DataFrame) and list(obj.columns[:2]) == ["separation", "chance"]


def contrast(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Return axes with each column's separation and, beside it, its part in the output gap."""
    shown, gaps = _most_telling(table), table.filter(regex="^output_gap")
    ax = canvas.axes(ax, (8.0 if gaps.shape[1] else 6.0, 1.7 + 0.3 * len(shown)))
    if gaps.shape[1]:
        canvas.remove_frame(ax)
        left, right = ax.inset_axes((0.0, 0, 0.5, 1)), ax.inset_axes((0.57, 0, 0.43, 1))
        _draw_separation(canvas.axes(left), shown)
        _draw_gaps(canvas.axes(right), shown, gaps)
    else:
        _draw_separation(ax, shown)
    hidden = len(table) - len(shown)
    rest = f" ({hidden:,} more columns not shown)" if hidden else ""
    canvas.title(ax, f"What sets a apart from b{rest}")
    return ax


def shift(result: Shift, ax: Axes | None) -> Axes:
    """Return axes with the columns along which the rows moved, above the places that gained."""
    columns, gained = result.columns[:_COLUMNS_OF_A_SHIFT], result.destinations
    upper, lower = 0.3 * len(columns), 0.62 * len(gained)  # inches
    ax = canvas.axes(ax, (7.2, upper + lower + (2.2 if len(gained) else 1.7)))
    if len(gained):
        canvas.remove_frame(ax)
        height = upper + lower + 1.0
        top = ax.inset_axes((0, 1 - upper / height, 1, upper / height))
        _draw_separation(canvas.axes(top), columns)
        _draw_destinations(canvas.axes(ax.inset_axes((0, 0, 1, lower / height))), gained)
    else:
        _draw_separation(ax, columns)
    headline = f"A {result._size} shift: PSI {max(result.psi, 0):.3f}"
    if not result._is_detected:
        headline = f"No shift beyond chance: PSI {max(result.psi, 0):.3f}"
    if not math.isnan(result.pvalue):
        headline += f", p = {result.pvalue:.3g}"
    lines = [headline]
    if isinstance(result.output_gap, float) and not math.isnan(result.output_gap):
        lines.append(f"The mean {result._scale} changed by {format_change(result.output_gap, 3)}")
    canvas.title(ax, *lines)
    return ax


def _most_telling(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows to draw, in their order: those that separate most or carry most of a gap."""
    gaps = table.filter(regex="^output_gap").abs().sum(axis=1).to_numpy()
    by_gap = np.argsort(np.argsort(-gaps, kind="stable"))
    ranks = np.minimum(np.arange(len(table)), by_gap + 0.5)
    return table.iloc[np.sort(np.argsort(ranks)[:_MOST_COLUMNS])]


def _draw_separation(ax: Axes, table: pd.DataFrame) -> None:
    places = np.arange(len(table))
    ax.barh(places, table["separation"], 0.65, color=BLUE)
    label = "Separation"
    if not np.allclose(table["separation"], table["chance"]):  # as for two single rows
        ax.plot(table["chance"], places, "|", color="black", markersize=13)
        label += " (the mark is what chance gives)"
    else:
        label += ": the share of trees in which it parts them"
    canvas.name_rows(ax, places, [canvas.label(column_title(name)) for name in table.index])
    ax.set(ylim=(len(table) - 0.4, -0.6), xlim=(0, None))
    ax.set_xlabel(label, size="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params("x", nbins=5)


def _draw_gaps(ax: Axes, shown: pd.DataFrame, gaps: pd.DataFrame) -> None:
    """Draw the parts of the gap; of many classes, those of the class whose gap is largest."""
    name = gaps.sum().abs().idxmax()
    places, values = np.arange(len(shown)), shown[name].to_numpy()
    ax.barh(places, values, 0.65, color=np.where(values < 0, GREY, RED))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(ylim=(len(shown) - 0.4, -0.6), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params("x", nbins=5)
    of_class = "" if name == "output_gap" else f" for {canvas.label(name[len('output_gap_') :])}"
    total = format_number(gaps[name].sum(), 3)
    label = f"Part of the gap in raw output{of_class},\na minus b ({total} in all)"
    ax.set_xlabel(label, size="small", **canvas.AS_TYPED)


def _draw_destinations(ax: Axes, gained: pd.DataFrame) -> None:
    places = np.arange(len(gained))
    ax.barh(places - 0.17, gained["known"], 0.32, color=PALE, label="known rows")
    ax.barh(places + 0.17, gained["new"], 0.32, color=RED, label="new rows")
    rules = [fill(shorten(rule, 140, placeholder=" …"), 38) for rule in gained["rule"]]
    canvas.name_rows(ax, places, rules)
    ax.set_ylim(len(gained) - 0.5, -0.5)
    note = f"\n{fill(ALIKE_NOTE, 60)}" if is_hedged(gained) else ""
    ax.set_xlabel(f"Share of the rows{note}", size="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_title("Where the rows went", size="medium", loc="left")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")

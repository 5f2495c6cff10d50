"""Pictures of how a proximity varies from fit to fit: stability, trees required, comparison."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from proximum.core.display import counted
from proximum.inference.compare import Comparison
from proximum.inference.n_trees_required import TreesRequired
from proximum.inference.stability import Stability
from proximum.plots import canvas
from proximum.plots.colors import BLUE, GREY, RED, SKY

_NAMED_ROWS = 12
_MOST_TICKS = 2_000
_PLACE_OF_TICKS = -0.4  # on the y axis, below the bars


def stability(result: Stability, ax: Axes | None) -> Axes:
    """Return axes that show each comparison of replicates, their median and interval."""
    ax = canvas.axes(ax, (6.4, 3.8))
    values = np.sort(result.values)
    low, high = result.interval
    band = f"central {100 * result.level:g}%: {low:.4f} to {high:.4f}"
    ax.axvspan(low, high, color=SKY, alpha=0.25, linewidth=0, label=band)
    ax.axvline(result.median, color=RED, label=f"median {result.median:.4f}")
    ax.plot(values, np.arange(len(values)) + 1, "o", color=BLUE, markersize=4)
    name = {"mantel": "Mantel correlation", "cka": "CKA"}[result.statistic]
    ax.set(xlabel=f"{name} of two replicates", ylabel="Comparisons, in order", yticks=[])
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.locator_params("x", nbins=5)
    canvas.legend_below(ax)
    count = counted(len(values), "comparison")
    canvas.title(ax, f"Stability of {result.n_replicates} replicates ({count})")
    return ax


def trees_required(result: TreesRequired, ax: Axes | None) -> Axes:
    """Return log axes that show how the noise falls with the trees, and where it is enough."""
    ax = canvas.axes(ax, (6.4, 4.4))
    answer, path = int(result), result.path
    if result.law:
        c, slope = result.law
        marks = [answer, result.n_trees, *path["trees"]]
        trees = np.array([max(min(marks) / 1.5, 1), max(marks) * 1.5])
        ax.plot(trees, c * trees**slope, color=BLUE, label=f"CV = {c:.3g} × trees^{slope:.2g}")
    if result.method == "blocks":
        ax.plot(path["trees"], path["cv"], "o", color=BLUE, label="measured on blocks")
    elif result.cv:
        ax.plot(result.n_trees, result.cv, "o", color=BLUE, label="this forest")
    ax.axhline(result.eps, color=GREY, linestyle="--", label=f"target {result.eps:g}")
    ax.axvline(answer, color=RED, label=counted(answer, "tree"))
    ax.update_datalim([(answer / 1.5, result.eps / 1.5), (answer * 1.5, result.eps * 1.5)])
    ax.set(xscale="log", yscale="log", xlabel="Trees", ylabel="Coefficient of variation (CV)")
    for axis, digits in (ax.xaxis, "{x:,.10g}"), (ax.yaxis, "{x:g}"):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter(digits)
        axis.set_minor_formatter(NullFormatter())
    canvas.legend_below(ax)
    headline = f"{counted(answer, 'tree')} for a CV of {result.eps:g}"
    if result.extrapolated:
        headline += " (extrapolated)"
    notes = ["from a sample of the rows"] if result.sampled else []
    canvas.title(ax, headline, *notes)
    return ax


def comparison(result: Comparison, ax: Axes | None) -> Axes:
    """Return axes that show the rows that moved most, above the drift of all rows."""
    drift = result.drift.dropna().sort_values(ascending=False, kind="stable")
    top = drift[:_NAMED_ROWS]
    ax = canvas.axes(ax, (6.4, 4.8))
    places = np.arange(len(top), 0, -1)
    ax.barh(places, top, 0.6, color=BLUE)
    # Evenly spaced ranks look the same as all the rows would.
    ticks = drift.to_numpy()[:: len(drift) // _MOST_TICKS + 1]
    ax.plot(ticks, np.full(len(ticks), _PLACE_OF_TICKS), "|", color=BLUE, markersize=10, alpha=0.4)
    ax.axvline(drift.median(), color=RED, label=f"median of all rows: {drift.median():.2g}")
    names = [*map(canvas.label, top.index), f"all {len(drift):,}"]
    ax.set(xlabel="Drift (1 − cosine of the row's proximities)", ylabel="Rows that moved most")
    canvas.name_rows(ax, [*places, _PLACE_OF_TICKS], names)
    ax.set_xlim(0, max(1.05 * drift.max(), 1e-3))
    canvas.legend_below(ax)
    lines = [f"Correlation {result.correlation:.3f}"]
    if not math.isnan(result.adjusted_correlation):
        lines[0] += f", or {result.adjusted_correlation:.3f} without tree noise"
    if not math.isnan(result.pvalue):
        lines.append(f"p = {result.pvalue:.3g} against a change of seed alone")
    if not math.isnan(result.output_correlation):
        lines.append(f"Correlation of the outputs {result.output_correlation:.3f}")
    if result._verdict is not None:
        lines.insert(0, result._verdict.capitalize())
    canvas.title(ax, *lines)
    return ax

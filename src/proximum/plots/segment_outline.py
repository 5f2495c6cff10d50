"""The segments as a tree, with their rules, sizes and outputs."""

from collections.abc import Hashable
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes

from proximum.core.display import counted, format_number
from proximum.core.output_scales import prediction_name
from proximum.explain.segments import Branch, Segments
from proximum.plots import canvas
from proximum.plots.colors import BLUE, GREY, PALE, PALETTE
from proximum.types import Floats

_TREE_ENDS, _BARS_BEGIN, _BARS_WIDTH = 0.70, 0.80, 0.12  # in shares of the axes' width
_LETTERS_PER_INCH = 15
_MOST_LINES = 2


def segment_outline(result: Segments, ax: Axes | None) -> Axes:
    """Return axes with the tree as an outline of conditions, and a bar for each segment."""
    lines = _outline(result._tree, depth=0)
    ax = canvas.axes(ax, (8.4, 1.3 + 0.33 * len(lines)))
    canvas.remove_frame(ax)
    ax.set(xlim=(0, 1), ylim=(len(lines) - 0.4, -1.2))
    indent = min(0.035, 0.3 / max(1, *(depth for depth, _ in lines)))
    places = {id(branch): y for y, (_, branch) in enumerate(lines)}
    for y, (depth, branch) in enumerate(lines):
        x = depth * indent
        for child in branch.children:
            corner, below = x + indent / 4, places[id(child)]
            ax.plot([corner, corner, x + 0.8 * indent], [y + 0.35, below, below], c=GREY, lw=0.8)
        letters = int((_TREE_ENDS - 0.06 - x) * canvas.width(ax) * _LETTERS_PER_INCH)
        text = fill(shorten(branch.condition, _MOST_LINES * letters - 8, placeholder=" …"), letters)
        canvas.write(ax, x, y, text, color="black" if branch.segment is not None else "#555555")
        if branch.segment is not None:
            ax.axhspan(y - 0.45, y + 0.45, xmin=x, color="#F1F4F7", zorder=0)
            canvas.write(ax, _TREE_ENDS - 0.02, y, str(branch.segment), ha="right", weight="bold")
            canvas.write(ax, _BARS_BEGIN - 0.02, y, f"{branch.share:.1%}", ha="right")
    canvas.write(ax, _TREE_ENDS - 0.02, -0.8, "segment", ha="right", color=GREY)
    canvas.write(ax, _BARS_BEGIN - 0.02, -0.8, "rows", ha="right", color=GREY)
    _draw_outputs(ax, result, [y for y, (_, b) in enumerate(lines) if b.segment is not None])
    title = f"{counted(len(result.rules), 'segment')} of {counted(len(result.labels), 'row')}"
    if not np.isnan(result.output_explained):
        title += f", explaining {result.output_explained:.0%} of the variance of the output"
    canvas.title(ax, title)
    return ax


def _outline(branch: Branch, depth: int) -> list[tuple[int, Branch]]:
    """Return each branch with its depth, parents before their children."""
    below = [line for child in branch.children for line in _outline(child, depth + 1)]
    return [(depth, branch), *below]


def _draw_outputs(ax: Axes, result: Segments, places: list[int]) -> None:
    """Draw each segment's mean prediction as a bar; those of many classes are stacked."""
    outputs, means = result._outputs, result._shown_means.to_numpy()
    if outputs is None:
        return
    name = prediction_name(outputs)
    if means.shape[1] > 1 and name == "probability":
        classes = range(means.shape[1]) if outputs.classes is None else outputs.classes
        _draw_shares(ax, means / means.sum(axis=1, keepdims=True), list(classes), places)
    else:
        name += "" if means.shape[1] == 1 else " (first output)"
        values = means[:, 0]
        low, high = min(values.min(), 0), max(values.max(), 0)
        scale = _BARS_WIDTH / (high - low or 1)
        ax.barh(places, values * scale, 0.55, _BARS_BEGIN - low * scale, color=BLUE)
        for y, value in zip(places, values, strict=True):
            text = f"{value:.1%}" if name == "probability" else format_number(value, 3)
            canvas.write(ax, 0.995, y, text, ha="right")
    canvas.write(ax, _BARS_BEGIN, -0.8, f"mean {name}", color=GREY)


def _draw_shares(ax: Axes, shares: Floats, classes: list[Hashable], places: list[int]) -> None:
    """Draw stacked bars of class shares. Colours go to the classes that stand out in a segment."""
    named = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[: len(PALETTE)])
    parts = [(canvas.label(classes[k]), shares[:, k], PALETTE[j]) for j, k in enumerate(named)]
    if n_others := len(classes) - len(named):
        parts.append((f"{n_others:,} more", 1 - shares[:, named].sum(axis=1), PALE))
    starts, bars = np.full(len(places), _BARS_BEGIN), []
    for label, own, color in parts:
        widths = (1 - _BARS_BEGIN) * own
        bar = ax.barh(places, widths, 0.55, starts, color=color)[0]
        bar.set_label(label)
        bars.append(bar)
        starts = starts + widths
    canvas.legend(ax, bars)

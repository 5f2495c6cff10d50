"""The axes, and the title and keys around them."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

# Without these, Matplotlib reads a user's "$" or "\" as the start of a formula.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_LABEL = 36
_GAP, _BAR = 0.1, 0.12  # inches


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The user's axes or new ones. Ask after the work that can fail, to leave no empty figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def remove_frame(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def equal_aspect(ax: Axes) -> None:
    """Widen the limits, so that the axes keep their place in a grid; shared limits forbid that."""
    shared = ax.get_shared_x_axes().joined(ax, ax) or ax.get_shared_y_axes().joined(ax, ax)
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")


def title(ax: Axes, *lines: str) -> None:
    """Call this after adding the keys, as it wraps the lines to the width that they left."""
    ax.set_title("\n".join(_wrapped(ax, line, 14) for line in lines), size="medium", **AS_TYPED)


def caption(ax: Axes, text: str) -> None:
    ax.set_xlabel(_wrapped(ax, text, 16), size="small", **AS_TYPED)


def label(value: Any) -> str:
    """A user's value as text. A long one loses its middle, since labels often differ at the end."""
    text, half = str(value), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def legend(ax: Axes, handles: Sequence[Artist], name: str = "") -> None:
    """A legend on the right."""
    _make_room(ax, _legend(ax, handles, name, "upper left", (1, 1)), below=False)


def legend_below(ax: Axes) -> None:
    """A legend of the labelled artists, under the x axis."""
    handles, names = ax.get_legend_handles_labels()
    distinct = list(dict(zip(names, handles, strict=True)).values())
    key = _legend(ax, distinct, "", "upper center", None, ncols=2)
    lowered = ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)
    key.set_bbox_to_anchor((0.5, 0), ax.transAxes + lowered)
    _make_room(ax, key, below=True)


def color_bar(
    ax: Axes, scale: ScalarMappable, name: str, blank: str, *, below: bool = False, **options: Any
) -> Colorbar:
    """A colour bar on the right or below. Unless empty, `blank` names the colour of NaN."""
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(not below, 0, ax.transAxes)
    if below:
        bounds = 0.0, -_GAP - _BAR, 0.55 if blank else 1.0, _BAR
        place = blended_transform_factory(ax.transAxes, inches)
    else:
        bounds = _GAP, 0.15 if blank else 0.0, _BAR, 0.85 if blank else 1.0
        place = blended_transform_factory(inches, ax.transAxes)
    cax = ax.inset_axes(bounds, transform=place)
    bar = Colorbar(cax, scale, location="bottom" if below else "right", **options)
    bar.set_label(name, size="small", **AS_TYPED)
    cax.spines[:].set_visible(False)
    cax.tick_params(labelsize="small")
    if blank:
        patch = Patch(color=scale.get_cmap().get_bad(), label=blank)
        loc, anchor = ("center left", (1.02, 0.5)) if below else ("upper left", (-0.8, 0))
        _legend(cax, [patch], "", loc, anchor)
    _make_room(ax, cax, below=below)
    return bar


def _wrapped(ax: Axes, text: str, letters_per_inch: int) -> str:
    return fill(text, max(int(letters_per_inch * ax.bbox.width / ax.figure.dpi), 30))


def _legend(
    ax: Axes, handles: Sequence[Artist], name: str, loc: Any, anchor: Any, ncols: int = 1
) -> Legend:
    key = ax.legend(
        handles,
        [str(handle.get_label()) for handle in handles],
        title=name,
        loc=loc,
        bbox_to_anchor=anchor,
        ncols=ncols,
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        handlelength=1.4 if ncols > 1 else 0.8,
    )
    for text in (*key.get_texts(), key.get_title()):
        text.set(**AS_TYPED)
    return key


def _make_room(ax: Axes, key: Artist, *, below: bool) -> None:
    """Shrink the axes by what `key` sticks out, unless the figure has a layout that does so."""
    figure, needed = ax.get_figure(root=True), key.get_tightbbox()
    assert figure is not None
    if not needed or isinstance(
        figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine
    ):
        return
    box, whole = ax.get_position(original=True).frozen(), ax.figure.bbox
    if below:
        box.y0 += min((ax.bbox.y0 - needed.y0) / whole.height, box.height / 2)
    else:
        box.x1 -= min((needed.x1 - ax.bbox.x1) / whole.width, box.width * 0.7)
    ax.set_position(box)
    ax.set_in_layout(True)  # a later tight_layout() may still move it

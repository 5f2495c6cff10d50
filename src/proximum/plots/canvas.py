"""The axes, and the title and keys around them."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any, Literal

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
_TITLE_LETTERS_PER_INCH = 14
_CAPTION_LETTERS_PER_INCH = 16


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return the user's axes or new ones.

    Call it after the work that can fail, to leave no empty figure.
    """
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def remove_frame(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def equal_aspect(ax: Axes) -> None:
    """Give both axes one scale.

    It widens the limits, so that the axes keep their place in a grid, unless they are shared.
    """
    shared = ax.get_shared_x_axes().joined(ax, ax) or ax.get_shared_y_axes().joined(ax, ax)
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")


def title(ax: Axes, *lines: str) -> None:
    """Set the title. Call it after the keys, as it wraps to the width that they left."""
    letters = max(int(_TITLE_LETTERS_PER_INCH * width(ax)), 30)
    parts = [fill(part, letters) for line in lines for part in line.splitlines()]
    ax.set_title("\n".join(parts), size="medium", **AS_TYPED)


def caption(ax: Axes, *facts: str) -> None:
    """Write facts below the axes: on one line if they fit, and else on one each."""
    line = "; ".join(facts)
    fits = len(line) <= _CAPTION_LETTERS_PER_INCH * width(ax)
    ax.set_xlabel(line if fits else "\n".join(facts), size="small")


def label(value: object) -> str:
    """Return a user's value as text. A long one loses its middle, as ends often differ."""
    text, half = str(value), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def write(ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Put small text at a place in the data's units, centred on its height."""
    ax.text(x, y, text, va="center", size="small", linespacing=1.0, **AS_TYPED, **style)


def name_rows(ax: Axes, places: Any, names: Sequence[str]) -> None:
    """Write the names, as typed, at those places of the y axis."""
    ax.set_yticks(places, names, size="small", **AS_TYPED)
    _make_room(ax, ax.yaxis, "left")


def legend(ax: Axes, handles: Sequence[Artist], name: str = "") -> None:
    """Add a legend on the right."""
    key = _legend(ax, handles, name, loc="upper left", anchor=(1, 1))
    _make_room(ax, key, "right")


def legend_below(ax: Axes) -> None:
    """Add a legend of the labelled artists, under the x axis."""
    handles, names = ax.get_legend_handles_labels()
    distinct = list(dict(zip(names, handles, strict=True)).values())
    key = _legend(ax, distinct, "", loc="upper center", anchor=None, ncols=2)
    lowered = ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)
    key.set_bbox_to_anchor((0.5, 0), ax.transAxes + lowered)
    _make_room(ax, key, "bottom")


def color_bar(
    ax: Axes, scale: ScalarMappable, name: str, blank: str, *, below: bool = False, **options: Any
) -> Colorbar:
    """Return a new colour bar, on the right or below. Any `blank` names the colour of NaN."""
    corner = ScaledTranslation(0 if below else 1, 0, ax.transAxes)  # type: ignore[arg-type]
    inches = ax.figure.dpi_scale_trans + corner
    # The bar is as long as the axes, less the room for the key of blanks; its width is in inches.
    if below:
        length = 0.55 if blank else 1.0
        bounds = 0.0, -_GAP - _BAR, length, _BAR
        place = blended_transform_factory(ax.transAxes, inches)
    else:
        bottom = 0.15 if blank else 0.0
        bounds = _GAP, bottom, _BAR, 1 - bottom
        place = blended_transform_factory(inches, ax.transAxes)
    cax = ax.inset_axes(bounds, transform=place)
    side: Literal["bottom", "right"] = "bottom" if below else "right"
    bar = Colorbar(cax, scale, location=side, **options)
    bar.set_label(name, size="small", **AS_TYPED)
    cax.spines[:].set_visible(False)
    cax.tick_params(labelsize="small")
    if blank:
        patch = Patch(color=tuple(scale.get_cmap().get_bad()), label=blank)
        if below:
            _legend(cax, [patch], "", loc="center left", anchor=(1.02, 0.5))
        else:
            _legend(cax, [patch], "", loc="upper left", anchor=(-0.8, -0.02))
    _make_room(ax, cax, side)
    return bar


def width(ax: Axes) -> float:
    """Return the width of the axes in inches."""
    return float(ax.bbox.width / ax.figure.dpi)


def _legend(
    ax: Axes, handles: Sequence[Artist], name: str, loc: Any, anchor: Any, ncols: int = 1
) -> Legend:
    """Return a new legend without a frame, whose text prints as typed."""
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


def _make_room(ax: Axes, key: Artist, side: Literal["left", "bottom", "right"]) -> None:
    """Shrink the axes by what `key` sticks out, unless the figure has a layout that does so."""
    engine = ax.figure.figure.get_layout_engine()
    if isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine):
        return
    if (needed := key.get_tightbbox()) is None:
        return
    box, whole = ax.get_position(original=True).frozen(), ax.figure.bbox
    if side == "left":
        box.x0 += min((ax.bbox.x0 - needed.x0) / whole.width, box.width * 0.7)
    elif side == "bottom":
        box.y0 += min((ax.bbox.y0 - needed.y0) / whole.height, box.height / 2)
    else:
        box.x1 -= min((needed.x1 - ax.bbox.x1) / whole.width, box.width * 0.7)
    ax.set_position(box)
    ax.set_in_layout(True)  # a later tight_layout() may still move it

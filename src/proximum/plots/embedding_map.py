"""The rows as points, placed by classical scaling or among their neighbours."""

import numpy as np
from matplotlib.axes import Axes

from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher
from proximum.geometry.embedding import TOO_LITTLE_EXPLAINED, Embedding, embedding
from proximum.plots import canvas
from proximum.plots.colors import Coloring, coloring
from proximum.plots.sampling import describe_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Floats

_CROWD = 2_000  # more points than this hide each other
_MOST_POINTS = 100_000
_MOST_MAPPED = 20_000
_GRID = 50  # cells a side; points in one cell look like one dot


def mds(prox: Proximity, color: ByRow | None, ax: Axes | None) -> Axes:
    """Return axes that show the rows on the first two axes of their embedding."""
    if len(prox) < 2:
        raise ValueRefusal("The view 'mds' needs at least two rows, but `obj` has one.")
    colors = coloring(color, prox._matcher("obj"))
    n = len(prox)
    # All rows, unless that takes quadratic time: a few close pairs sway a deep forest's sample.
    if not prox._form.has_fast_product:
        colors = colors._replace(rgba=colors.rgba[prox._sample_rows()])
        prox = prox._sample()
    return _draw(embedding(prox, k=min(2, n - 1)), colors, n, ax)


def neighbor_map(prox: Proximity, color: ByRow | None, ax: Axes | None) -> Axes:
    """Return axes that show the rows, or a fixed sample of them, among their neighbours."""
    if len(prox) < 3:
        raise ValueRefusal("The view 'map' needs at least three rows.", "Use the view 'heatmap'.")
    colors = coloring(color, prox._matcher("obj"))
    colors = colors._replace(rgba=colors.rgba[prox._sample_rows(_MOST_MAPPED)])
    points = embedding(prox._sample(_MOST_MAPPED), method="tsne", rng=0)
    return _draw(points, colors, len(prox), ax)


def embedded(points: Embedding, color: ByRow | None, ax: Axes | None) -> Axes:
    """Return axes that show the first two axes of a ready embedding."""
    n = len(points.coordinates)
    return _draw(points, coloring(color, RowMatcher(n, points.index, "obj")), n, ax)


def scatter(ax: Axes, xy: Floats, rgba: Floats) -> int:
    """Return how many points were drawn, at a size that suits their number."""
    n = len(xy)
    crowded = n > _CROWD
    # In a crowd the last rows hide the first, and data often comes sorted by class.
    order = np.random.default_rng(0).permutation(n)[:_MOST_POINTS] if crowded else np.arange(n)
    ax.scatter(
        xy[order, 0],
        xy[order, 1],
        s=np.clip(400 / n**0.5, 2, 40),
        c=rgba[order],
        alpha=0.6 if crowded else 0.9,
        edgecolors="white",
        linewidths=0 if crowded else 0.3,
        rasterized=crowded,
        zorder=2,
    )
    return len(order)


def _draw(points: Embedding, colors: Coloring, n: int, ax: Axes | None) -> Axes:
    """Return axes that show the points, which stand for `n` rows."""
    xy = points.coordinates[:, :2]
    ax = canvas.axes(ax, (6.4, 5.2))
    if points.explained is None:
        canvas.remove_frame(ax)
        canvas.caption(ax, "Rows that lie together are alike", "sizes and gaps mean little")
    else:
        ax.locator_params(nbins=6)
        ax.set_xlabel(_axis_name(1, points.explained[0]))
        if xy.shape[1] == 2:
            ax.set_ylabel(_axis_name(2, points.explained[1]))
    if xy.shape[1] == 1:
        xy = np.column_stack([xy, np.arange(len(xy))])
        ax.set_ylabel("Position of the row")
        ax.locator_params("y", integer=True)
    else:
        canvas.equal_aspect(ax)
    rows = describe_rows(scatter(ax, xy, colors.rgba), n)
    colors.add_key(ax)
    if points.explained is None:
        canvas.title(ax, f"Neighbour map of {rows}")
    else:
        canvas.title(ax, f"Map of {rows}", *_collapse(xy, float(points.explained[:2].sum())))
    return ax


def _collapse(xy: Floats, explained: float) -> list[str]:
    """Return lines that say how classical scaling has collapsed, or none if it has not."""
    cells = np.histogram2d(xy[:, 0], xy[:, 1], bins=_GRID)[0]
    way_out = 'Use plot(prox, "map").'
    if len(xy) >= _GRID and cells.max() > len(xy) / 2:
        share = cells.max() / len(xy)
        return [f"These axes collapse: {share:.0%} of the rows are one dot.", way_out]
    if explained < TOO_LITTLE_EXPLAINED:
        return ["These axes collapse: they hold almost none of the variation.", way_out]
    return []


def _axis_name(axis: int, share: float) -> str:
    """Return the label of an axis, with two digits of even a tiny share."""
    percent = f"{share:.1%}" if abs(share) >= 0.01 else f"{100 * share:.2g}%"
    return f"Axis {axis} ({percent} of the variation)"

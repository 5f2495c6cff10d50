"""The matrix itself, in an order that puts like rows together."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from proximum.core.proximity import Proximity
from proximum.plots import canvas
from proximum.plots.colors import coloring
from proximum.plots.sampling import linked_sample
from proximum.types import ByRow, Floats, Rows

_MOST_ROWS = 600  # about a pixel each, and the ordering takes cubic time
_UNDEFINED = "#F4A582"  # no shade of blue, and no colour of the strip


def heatmap(prox: Proximity, color: ByRow | None, ax: Axes | None) -> Axes:
    """Return axes that show the matrix, or a sample of its rows."""
    colors = coloring(color, prox._matcher("obj"))
    rows, which = linked_sample(prox, _MOST_ROWS)
    is_distance = prox._form.properties.is_distance
    matrix = prox.block(rows, rows)
    order = _seriated(matrix if is_distance else -matrix)
    matrix = matrix[np.ix_(order, order)]

    ax = canvas.axes(ax, (5.2 if color is None else 6.2, 5.8))
    norm = _scale(matrix, is_distance)
    shades = colormaps["Blues_r" if is_distance else "Blues"].with_extremes(bad=_UNDEFINED)
    image = ax.imshow(matrix, shades, norm, aspect="auto", interpolation="auto", origin="upper")
    if color is not None:
        _draw_strip(ax, colors.rgba[rows[order]])
    canvas.remove_frame(ax)
    colors.add_key(ax)
    name = "Distance" if is_distance else "Proximity"
    scale_name = f"{name} (square-root scale)" if isinstance(norm, PowerNorm) else name
    ticks = norm.inverse(np.array([0, 0.5, 1]))
    canvas.color_bar(
        ax,
        image,
        scale_name,
        blank="undefined pair" if np.isnan(matrix).any() else "",
        below=True,
        extend="max" if np.nanmax(matrix) > ticks[-1] * (1 + 1e-9) else "neither",
        ticks=ticks,
        format="{x:.3g}",
    )
    canvas.title(ax, f"{name} of {which}")
    return ax


def _draw_strip(ax: Axes, rgba: Floats) -> None:
    """Draw each row's colour in a strip to the left of the matrix."""
    n = len(rgba)
    left, right = -0.5 - 0.05 * n, -0.5 - 0.01 * n
    extent = left, right, n - 0.5, -0.5
    ax.imshow(rgba[:, None], aspect="auto", interpolation="nearest", origin="upper", extent=extent)
    ax.set_xlim(left, n - 0.5)


def _seriated(farness: Floats) -> Rows:
    """Return the optimal leaf order of an average-linkage tree."""
    if len(farness) < 3:
        return np.arange(len(farness))
    pairs = squareform(farness + farness.T, checks=False)
    known = ~np.isnan(pairs)
    pairs[~known] = pairs[known].mean() if known.any() else 0  # neither attracts nor repels
    pairs = (pairs - pairs.min()) / (np.ptp(pairs) or 1)
    order: Rows = leaves_list(linkage(pairs, "average", optimal_ordering=True))
    return order


def _scale(matrix: Floats, is_distance: bool) -> Normalize:
    """Return a colour scale fitted to the pairs, which may lie far below the diagonal."""
    low, high = min(np.nanmin(matrix), 0), np.nanmax(matrix)
    pairs = matrix[~np.eye(len(matrix), dtype=bool) & ~np.isnan(matrix)]
    if is_distance or not (pairs > 0).any():
        return Normalize(low, high if high > low else low + 1)
    # End the scale where nearly all pairs do, unless that gains little.
    most = max(np.quantile(pairs, 0.99, method="higher"), np.quantile(pairs[pairs > 0], 0.75))
    if most < 0.75 * high:
        high = most
    # Nyström and repaired matrices dip just below 0, which is no reason to give up the root.
    return PowerNorm(0.5, 0, high) if low > -0.25 * high else Normalize(low, high)

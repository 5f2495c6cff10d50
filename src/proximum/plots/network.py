"""The rows as a graph, with its communities."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy import sparse

from proximum import runtime
from proximum.core.display import counted
from proximum.core.proximity import Proximity
from proximum.explain.communities import communities, graph
from proximum.plots import canvas
from proximum.plots.colors import GREY, by_category, coloring
from proximum.plots.embedding_map import scatter
from proximum.plots.sampling import linked_sample
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, ByRow, Floats, Mask, Rows

_MOST_ROWS = 2_000  # each step of the layout takes quadratic time
_MOST_LINKS = 25_000
_LAYOUT_STEPS = 200
_PULL_OF_LINKS = 12  # against that of the centre
_ROWS_PER_RING = 200


def network(prox: Proximity, color: ByRow | None, threshold: float | None, ax: Axes | None) -> Axes:
    """Return axes that show the links between the rows, or between a sample of them."""
    if prox._form.properties.is_distance:
        raise ValueRefusal(
            "The view 'network' needs a similarity, not a distance.", "Pass np.exp(-D), say."
        )
    if threshold is not None:
        threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
    colors = coloring(color, prox._matcher("obj"))
    rows, which = linked_sample(prox, _MOST_ROWS, threshold or 0)
    part = prox if len(rows) == len(prox) else prox.subset(rows)
    links = graph(part, threshold)
    groups = communities(part, threshold=threshold).to_numpy()
    linked = np.diff(links.indptr) > 0
    xy = _layout(links, groups, linked)
    found = pd.Series(groups, dtype="Int64").where(linked)
    if color is None:
        colors = by_category(found, "community", "no link")
    else:
        colors = colors._replace(rgba=colors.rgba[rows])

    ax = canvas.axes(ax, (6.4, 5.6))
    n_drawn = _draw_links(ax, xy, links)
    scatter(ax, xy, colors.rgba)
    canvas.remove_frame(ax)
    canvas.equal_aspect(ax)
    colors.add_key(ax)
    canvas.title(ax, f"Network of {which}")
    canvas.caption(ax, *_facts(links.nnz // 2, n_drawn, threshold, found))
    return ax


def _facts(n_links: int, n_drawn: int, threshold: float | None, found: pd.Series) -> list[str]:
    """Return the parts of the caption. `found` is each row's community, or missing if alone."""
    rule = "to nearest neighbours" if threshold is None else f"above {threshold:g}"
    about_links = f"{counted(n_links, 'link')} {rule}"
    if n_drawn < n_links:
        about_links += f" ({n_drawn:,} drawn)"
    facts = [about_links, counted(found.nunique(), "community", "communities")]
    if n_alone := int(found.isna().sum()):
        facts.append(f"{counted(n_alone, 'row')} without a link")
    return facts


def _draw_links(ax: Axes, xy: Floats, links: sparse.csr_array) -> int:
    """Return how many links were drawn: all, or a fixed sample of them."""
    upper = sparse.triu(links, format="coo")
    drawn = np.random.default_rng(0).permutation(upper.nnz)[:_MOST_LINKS]
    ends = np.column_stack([upper.row, upper.col])[drawn]
    widths = 0.2 + 0.6 * upper.data[drawn] / upper.data.max(initial=0)
    opacity = float(np.clip(15 / (len(drawn) + 1) ** 0.5, 0.1, 0.8))
    lines = LineCollection(list(xy[ends]), colors=GREY, linewidths=widths, alpha=opacity, zorder=1)
    lines.set_rasterized(len(drawn) > 5_000)
    ax.add_collection(lines, autolim=False)
    return len(drawn)


def _layout(links: sparse.csr_array, groups: Rows, linked: Mask) -> Floats:
    """Return repeatable places: linked nodes within the unit disc, the rest on rings around it."""
    xy = np.empty((len(groups), 2))
    xy[~linked] = _rings(int((~linked).sum()))
    if linked.any():
        with runtime.serial_blas():
            xy[linked] = _settle(links[linked][:, linked], groups[linked])
    return xy


def _settle(links: sparse.csr_array, groups: Rows) -> Array:
    """Return the places at which forces balance, scaled to the unit disc.

    All nodes repel, links pull, and a pull to the centre keeps the components together.
    """
    n = len(groups)
    rng = np.random.default_rng(0)
    # Scaled by degree, so that a clique does not shrink to a dot, nor weak links drift apart.
    scale = sparse.diags_array(links.sum(axis=1) ** -0.5)
    springs = (scale @ links @ scale).astype(np.float32)
    stiffness = springs.sum(axis=1)[:, None]
    # Each community starts in one place, which spares it from untangling.
    centres = rng.normal(0, 0.5, (groups.max() + 1, 2))
    xy = (centres[groups] + rng.normal(0, 0.05, (n, 2))).astype(np.float32)
    for reach in np.geomspace(0.3, 0.003, _LAYOUT_STEPS, dtype=np.float32):
        pull = springs @ xy - stiffness * xy
        force = _repulsion(xy) + _PULL_OF_LINKS * pull - xy
        # No node moves further than `reach`, however strong the force.
        xy += force * reach / (np.linalg.norm(force, axis=1, keepdims=True) + 20 * reach)
    xy -= xy.mean(axis=0)
    scaled: Array = xy / np.linalg.norm(xy, axis=1).max()
    return scaled


def _repulsion(xy: Array) -> Array:
    """Return, for each node at x, the mean of (x − y) / |x − y|² over all nodes y."""
    ones = np.ones(len(xy), xy.dtype)
    squares = (xy * xy).sum(axis=1) + 1e-4  # the constant bounds the push at distance 0
    # One product gives |x|² + |y|² − 2xy, and another both sums over y.
    squared = np.column_stack([squares, ones, -2 * xy]) @ np.column_stack([ones, squares, xy]).T
    weights = np.reciprocal(squared, out=squared)
    weighted_places, total_weight = np.hsplit(weights @ np.column_stack([xy, ones]), [2])
    push: Array = (xy * total_weight - weighted_places) / len(xy)
    return push


def _rings(n: int) -> Floats:
    """Return n places just outside the unit disc, on as many rings as keep them apart."""
    n_rings = n // _ROWS_PER_RING + 1
    angles = 2 * np.pi * np.arange(n) / max(n, 1)
    radii = 1.12 + 0.04 * (np.arange(n) % n_rings)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])

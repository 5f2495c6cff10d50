"""The rows as a graph, with its communities."""

from typing import Any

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
from proximum.plots.layout import layout
from proximum.plots.sampling import linked_sample
from proximum.types import Floats

_MOST_ROWS = 2_000  # each step of the layout takes quadratic time
_MOST_LINKS = 25_000


def network(prox: Proximity, color: Any, threshold: float | None, ax: Axes | None) -> Axes:
    if prox._form.properties.is_distance:
        raise ValueError(
            "The view 'network' needs a similarity, not a distance. Pass np.exp(-D), say."
        )
    if threshold is not None:
        threshold = runtime.check_number(threshold, "threshold", 0, low_allowed=True)
    colors = coloring(color, prox._matcher("obj"))
    rows, which = linked_sample(prox, _MOST_ROWS, threshold or 0)
    part = prox if len(rows) == len(prox) else prox.subset(rows)
    links, groups = graph(part, threshold), communities(part, threshold=threshold).to_numpy()
    xy = layout(links, groups)
    found = pd.Series(groups, dtype="Int64").where(np.diff(links.indptr) > 0)
    if color is None:
        colors, rows = by_category(found, "community", "no link"), np.arange(len(rows))

    ax = canvas.axes(ax, (6.4, 5.6))
    n_links, n_drawn = links.nnz // 2, _draw_links(ax, xy, links)
    scatter(ax, xy, colors.rgba[rows])
    canvas.remove_frame(ax)
    canvas.equal_aspect(ax)
    colors.add_key(ax)
    rule = "to nearest neighbours" if threshold is None else f"above {threshold:g}"
    n_groups, n_alone = found.nunique(), int(found.isna().sum())
    facts = [
        f"{counted(n_links, 'link')} {rule}" + f" ({n_drawn:,} drawn)" * (n_drawn < n_links),
        "1 community" if n_groups == 1 else f"{n_groups:,} communities",
        *[f"{counted(n_alone, 'row')} without a link"] * bool(n_alone),
    ]
    canvas.title(ax, f"Network of {which}")
    canvas.caption(ax, *facts)
    return ax


def _draw_links(ax: Axes, xy: Floats, links: Any) -> int:
    upper = sparse.triu(links, format="coo")
    drawn = np.random.default_rng(0).permutation(upper.nnz)[:_MOST_LINKS]
    ends = np.column_stack([upper.row, upper.col])[drawn]
    widths = 0.2 + 0.6 * upper.data[drawn] / upper.data.max(initial=0)
    opacity = float(np.clip(15 / (len(drawn) + 1) ** 0.5, 0.1, 0.8))
    lines = LineCollection(list(xy[ends]), colors=GREY, linewidths=widths, alpha=opacity, zorder=1)
    lines.set_rasterized(len(drawn) > 5_000)
    ax.add_collection(lines, autolim=False)
    return len(drawn)

"""Choose the picture for an object."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.geometry.embedding import Embedding
from proximum.inference.compare import Comparison
from proximum.inference.mantel_test import MantelResult
from proximum.inference.n_trees_required import TreesRequired
from proximum.inference.permanova import PermanovaResult
from proximum.inference.protest import ProtestResult
from proximum.inference.stability import Stability
from proximum.plots import nulls, refits
from proximum.plots.heatmap import heatmap
from proximum.plots.maps import embedded, mds
from proximum.plots.network import network

_RESULTS: dict[type, Callable[[Any, Axes | None], Axes]] = {
    MantelResult: nulls.mantel,
    ProtestResult: nulls.protest,
    PermanovaResult: nulls.permanova,
    Stability: refits.stability,
    TreesRequired: refits.trees_required,
    Comparison: refits.comparison,
}


def plot(
    obj: Any,
    view: str | None = None,
    *,
    color: Any = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a proximity or a result.

    Parameters
    ----------
    obj : Proximity, array_like of shape (n, n) or result
        A result is what `embedding`, `mantel_test`, `protest`, `permanova`, `stability`,
        `n_trees_required` or `compare` returned.
    view : {"heatmap", "mds", "network"}, optional
        For a proximity; the default is "heatmap". With too many rows to show, a view draws a
        fixed sample and says so in its title.
    color : array_like of shape (n,), optional
        A category or a number for each row of a proximity or an embedding. A Series is aligned by
        label. Whole numbers with at most 20 different values count as categories.
    threshold : float, optional
        For "network", link the pairs strictly above it. Default: link each row to its nearest
        neighbours, as `communities` does.
    ax : matplotlib.axes.Axes, optional
        Where to draw. Default: a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = proximum.plot(proximum.as_proximity(model, X), "mds", color=y)
    >>> ax.get_xlabel()
    'Axis 1 (...% of the variation)'
    >>> ax.figure.savefig("map.png")
    """
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one Matplotlib axes, not {type(ax).__name__}.")
    what = type(obj).__name__
    if draw := _RESULTS.get(type(obj)):
        _refuse_options(what, view=view, color=color, threshold=threshold)
        return draw(obj, ax)
    if isinstance(obj, Embedding):
        _refuse_options(what, view=None if view == "mds" else view, threshold=threshold)
        return embedded(obj, color, ax)
    if not (hasattr(obj, "shape") or isinstance(obj, list | tuple)):
        raise TypeError(
            f"plot() cannot draw {what}. Give it a proximity, a square matrix, an embedding, or "
            "the result of a test, stability(), n_trees_required() or compare()."
        )
    view = "heatmap" if view is None else view
    runtime.check_choice(view, "view", ("heatmap", "mds", "network"))
    prox = checked(obj, "obj", symmetric=view != "heatmap")
    if view == "network":
        return network(prox, color, threshold, ax)
    if threshold is not None:
        raise ValueError(f"`threshold` is for the view 'network', not {view!r}. Leave it out.")
    return (heatmap if view == "heatmap" else mds)(prox, color, ax)


def _refuse_options(what: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"`{name}` does not apply to the plot of {what}. Leave it out.")

"""Choose the picture for an object."""

from collections.abc import Callable
from typing import Any, TypeAlias

from matplotlib.axes import Axes

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.explain.segments import Segments
from proximum.geometry.embedding import Embedding
from proximum.inference.compare import Comparison
from proximum.inference.mantel_test import MantelResult
from proximum.inference.n_trees_required import TreesRequired
from proximum.inference.permanova import PermanovaResult
from proximum.inference.permdisp import PermdispResult
from proximum.inference.protest import ProtestResult
from proximum.inference.stability import Stability
from proximum.monitor.shift import Shift
from proximum.plots import column_bars, nulls, tree_noise
from proximum.plots.embedding_map import embedded, mds, neighbor_map
from proximum.plots.heatmap import heatmap
from proximum.plots.network import network
from proximum.plots.segment_outline import segment_outline
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import ByRow, ProximityLike, View

Result: TypeAlias = (
    Embedding
    | MantelResult
    | ProtestResult
    | PermanovaResult
    | PermdispResult
    | Stability
    | TreesRequired
    | Comparison
    | Segments
    | Shift
)

_RESULTS: dict[type, Callable[[Any, Axes | None], Axes]] = {
    MantelResult: nulls.mantel,
    ProtestResult: nulls.protest,
    PermanovaResult: nulls.permanova,
    PermdispResult: nulls.permdisp,
    Stability: tree_noise.stability,
    TreesRequired: tree_noise.trees_required,
    Comparison: tree_noise.comparison,
    Segments: segment_outline,
    Shift: column_bars.shift,
}


def plot(
    obj: ProximityLike | Result,
    view: View | None = None,
    *,
    color: ByRow | None = None,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a proximity or a result.

    Parameters
    ----------
    obj : Proximity, array_like of shape (n, n) or result
        A result is what `segments`, `contrast`, `shift`, `compare`, `embedding`, `mantel_test`,
        `protest`, `permanova`, `permdisp`, `stability` or `n_trees_required` returned.
    view : {"heatmap", "map", "mds", "network"}, optional
        For a proximity; the default is "heatmap". "map" keeps neighbours together, and "mds" is
        classical scaling. With too many rows to show, a view draws a fixed sample and says so.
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
        The axes that hold the picture.

    Raises
    ------
    TypeError
        If `obj` has no picture, or `ax` is not one Matplotlib axes.
    ValueError
        If an option does not apply to the picture, or the view cannot show this matrix.

    See Also
    --------
    embedding : The coordinates that "map" and "mds" draw.
    communities : The groups that colour "network".

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(random_state=0).fit(X, y)
    >>> ax = proximum.plot(proximum.as_proximity(model, X), "mds", color=y)
    >>> ax.get_title()
    'Map of 150 rows'
    """
    if ax is not None and not isinstance(ax, Axes):
        raise TypeRefusal(f"`ax` must be one Matplotlib axes, not {type(ax).__name__}.")
    what = type(obj).__name__
    draw = column_bars.contrast if column_bars.is_contrast(obj) else _RESULTS.get(type(obj))
    if draw is not None:
        _refuse_options(what, view=view, color=color, threshold=threshold)
        return draw(obj, ax)
    if isinstance(obj, Embedding):
        if view != ("map" if obj.explained is None else "mds"):
            _refuse_options(what, view=view)
        _refuse_options(what, threshold=threshold)
        return embedded(obj, color, ax)
    if not (hasattr(obj, "shape") or isinstance(obj, list | tuple)):
        raise TypeRefusal(
            f"plot() cannot draw {what}.",
            "Give it a proximity, a square matrix, an embedding, or the result of a test, "
            "segments(), contrast(), shift(), compare(), stability() or n_trees_required().",
        )
    view = "heatmap" if view is None else view
    runtime.check_choice(view, "view", View)
    prox = checked(obj, "obj", symmetric=view != "heatmap")
    if view == "network":
        return network(prox, color, threshold, ax)
    if threshold is not None:
        raise ValueRefusal(f"`threshold` is for the view 'network', not {view!r}.", "Leave it out.")
    if view == "map":
        return neighbor_map(prox, color, ax)
    if view == "mds":
        return mds(prox, color, ax)
    return heatmap(prox, color, ax)


def _refuse_options(what: str, **options: object) -> None:
    """Refuse any of the options that is given, as the plot of `what` has no use for it."""
    for name, value in options.items():
        if value is not None:
            raise ValueRefusal(f"`{name}` does not apply to the plot of {what}.", "Leave it out.")

"""Each row's distance to the centre of its group.

A centre is a weighted mean of rows, so all distances to it come from one product.
"""

from collections.abc import Iterator

import numpy as np

from proximum import runtime
from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.forms.matrices import Dense, ready_for_products
from proximum.forms.properties import SIMILARITY
from proximum.geometry import gower
from proximum.geometry.is_euclidean import is_euclidean
from proximum.types import Centre, Floats, Rows

_ROUNDING = 1e-14  # of a squared distance, as a share of the entries that it is made from
_TOLERANCE = 1e-10
_MOST_STEPS = 2000
_COPIES_FOR_AXES = 5
_NEAR = 0.1  # of the mean distance. A row closer to the centre has no clear direction from it


def squares_to_centres(prox: Proximity, groups: list[Rows], centre: Centre) -> Floats:
    """Return each row's squared distance to its centre. Imaginary axes can make it negative."""
    form = gower.similarity(prox, "sqrt", "PERMDISP")
    gower.total_variation(form, gower.row_means(form), "PERMDISP")
    found: Iterator[Floats]
    if centre == "mean":
        found = (_to_mean(form.subset(rows)) for rows in groups)
    elif form.properties.is_kernel or _is_euclidean(prox):
        found = (_to_median(ready_for_products(form.subset(rows))) for rows in groups)
    else:
        found = _on_real_and_imaginary_axes(form, groups)
    squares = np.empty(len(prox))
    for rows, own in zip(groups, runtime.tracked(found, len(groups), "Centres"), strict=True):
        squares[rows] = own
    return squares


def pulls_on_means(prox: Proximity, groups: list[Rows], squares: Floats) -> Floats:
    """Return what each row adds to the other rows' distances by drawing their mean towards it.

    It is 0 on average in each group, and large only where the group is skewed.
    """
    form, pulls = gower.similarity(prox, "sqrt", "PERMDISP"), np.zeros(len(prox))
    for rows in groups:
        distances, own = np.sqrt(squares[rows].clip(0)), form.subset(rows)
        if distances.any():
            weights = 1 / distances.clip(_NEAR * distances.mean())
            gained = _to_weighted_mean(own, own.diagonal(), weights) - squares[rows]
            # Of m rows, m − 2 are free once the mean and the mean distance are fitted.
            pulls[rows] = weights.sum() / (len(rows) - 2) * (gained - gained.mean()) / 2
    return pulls


def _to_mean(form: Form) -> Floats:
    """Return the squared distances to the mean of the rows."""
    return _to_weighted_mean(form, form.diagonal(), np.ones(form.shape[0]))


def _to_median(form: Form) -> Floats:
    """Return the squared distances to the spatial median, by Weiszfeld's iteration."""
    diagonal = form.diagonal()
    squares = _to_weighted_mean(form, diagonal, np.ones(len(diagonal)))
    if not squares.max() > 0:
        return squares
    # The median may be one of the rows. The floor keeps its weight finite, and lets it move off.
    floor = _ROUNDING * max(squares.mean(), np.abs(diagonal).max())
    distances = np.sqrt(squares.clip(floor))
    for _ in range(_MOST_STEPS):
        squares = _to_weighted_mean(form, diagonal, 1 / distances)
        before, distances = distances, np.sqrt(squares.clip(floor))
        if np.abs(distances - before).max() <= _TOLERANCE * distances.mean():
            break
    return squares


def _to_weighted_mean(form: Form, diagonal: Floats, weights: Floats) -> Floats:
    """Return the squared distances to the mean of the rows under these weights."""
    shares = weights / weights.sum()
    to_centre = form.times(shares[:, None])[:, 0]
    squares: Floats = (diagonal + shares @ to_centre) / 2 - to_centre
    squares[np.abs(squares) < _ROUNDING * np.abs(to_centre).max()] = 0
    return squares


def _is_euclidean(prox: Proximity) -> bool:
    """Return whether all axes are real. Refuse if the budget could not hold them."""
    runtime.require_memory(
        8 * _COPIES_FOR_AXES * len(prox) ** 2,
        f"Finding medians among {len(prox):,} rows of a matrix that is not known to be a kernel",
        'Use centre="mean" or an in-bag proximity, take a subset() of the rows',
    )
    return is_euclidean(prox)


def _on_real_and_imaginary_axes(form: Form, groups: list[Rows]) -> Iterator[Floats]:
    """Yield, for each group, the squares to its median on the real axes less those on the rest."""
    matrix = gower.centred(form.to_numpy())
    values, vectors = runtime.interruptible(lambda: np.linalg.eigh(matrix))
    rounding = 1e-12 * values.max()
    for rows in groups:
        axes = vectors[rows] * np.sqrt(2 * np.abs(values))  # a similarity is twice a Gower matrix
        parts = axes[:, values > rounding], axes[:, values < -rounding]
        real, imaginary = (_to_median(Dense(part @ part.T, SIMILARITY)) for part in parts)
        yield real - imaginary

"""Every input as one sort of thing: a similarity K with d²(i, j) = (Kᵢᵢ + Kⱼⱼ)/2 − Kᵢⱼ.

The Gower matrix −½ J D² J is then ½ JKJ, so K's own products serve all of geometry.
"""

from typing import Literal

import numpy as np

from proximum import costs, runtime
from proximum.core.proximity import Proximity
from proximum.forms.derived import Derived, Mapped, Normalised
from proximum.forms.form import Form, positions
from proximum.forms.leaves import Leaves
from proximum.forms.properties import SIMILARITY
from proximum.pairs.entrywise import entrywise_time, entrywise_times
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Floats, Rows, Transform

_ROWS_PER_STEP = 64  # of centring in place, which bounds its temporary arrays


def similarity(prox: Proximity, transform: Transform, job: str) -> Form:
    """Return the similarity K that gives the distances of `prox`. Refusals name the `job`."""
    runtime.check_choice(transform, "transform", Transform)
    prox._require_defined(job)
    if prox._form.properties.is_distance:
        return _NegativeSquare(prox._form)
    form = comparable(prox)
    if pair := too_similar(form):
        raise ValueRefusal(
            f"The rows at positions {pair[0]} and {pair[1]} are more similar to each other than "
            "to themselves, which gives a negative squared distance.",
            "Repair with make_psd().",
        )
    if transform == "sqrt":
        return form
    diagonal = form.diagonal()
    top = float(diagonal.max())
    if diagonal.min() != top:
        form = _Levelled(form, top)
    return _Squaring(form, top)


def comparable(prox: Proximity) -> Form:
    """Return the matrix on a scale where entries of different rows can be compared."""
    form = prox._form.with_source_diagonal()
    return Normalised(form) if form.properties.needs_unit_diagonal else form


def times(form: Form, centred_columns: Floats, *, order: Literal["K", "F"] = "K") -> Floats:
    """Return the Gower matrix times columns that sum to 0.

    With ``order="F"`` each column of the result is contiguous, which makes a few long columns
    much quicker to centre.
    """
    products = np.asarray(form.times(np.ascontiguousarray(centred_columns)), order=order)
    products -= products.mean(axis=0)
    products /= 2
    return products


def centred(matrix: Floats) -> Floats:
    """Return the Gower matrix ½ JKJ, written over the dense similarity K."""
    means = matrix.mean(axis=1)
    means -= means.mean() / 2  # the row and the column each put back half of the grand mean
    for span in runtime.spans(len(matrix), _ROWS_PER_STEP):
        matrix[span] = (matrix[span] - (means[span, None] + means)) / 2
    return matrix


def total_variation(form: Form, row_means: Floats, job: str) -> float:
    """Return the trace of the Gower matrix, and refuse the `job` if it is 0."""
    diagonal = form.diagonal()
    trace = float((diagonal - row_means).sum()) / 2
    if not trace > 1e-13 * np.abs(diagonal).sum():
        raise ValueRefusal(
            f"{job} needs rows that differ, but the matrix is constant: no tree separates any "
            "of them.",
            "Grow deeper trees, or give other rows.",
        )
    return trace


def row_means(form: Form) -> Floats:
    return form.row_sums() / form.shape[1]


def squared_distances(form: Form, diagonal: Floats, rows: Rows, first: int = 0) -> Floats:
    """Return the squared distances from `rows` to the rows from `first` on."""
    out = np.add.outer(diagonal[rows] / 2, diagonal[first:] / 2)
    out -= form.values(rows, first)
    return out


def too_similar(form: Form) -> tuple[int, int] | None:
    """Return a pair whose squared distance is negative beyond rounding, or None."""
    if form.properties.gives_distances:
        return None
    shared = form, form.diagonal()
    found = runtime.each(_too_similar, shared, form.spans(form.is_sparse), "Checking distances")
    return next(filter(None, found), None)


def _too_similar(form: Form, diagonal: Floats, span: slice) -> tuple[int, int] | None:
    """Return the first pair of the span's rows with a negative squared distance, if any."""
    rows = positions(span)
    rounding = 1e-6 * np.abs(diagonal).max()
    if form.is_sparse and diagonal.min() >= 0:  # then a pair at 0 cannot be at fault
        block = form.whole_rows(rows)
        own, other = block.by_entry(rows), block.indices
        negative = (diagonal[own] + diagonal[other]) / 2 - block.data / form.divisor < -rounding
        if not negative.any():
            return None
        entry = negative.argmax()
        return int(own[entry]), int(other[entry])
    negative = squared_distances(form, diagonal, rows, span.start) < -rounding
    if not negative.any():
        return None
    row, column = np.argwhere(negative)[0] + span.start
    return int(row), int(column)


class _NegativeSquare(Mapped):
    """The similarity −D², which gives back the distances D of its source."""

    def apply(self, raw: Array) -> Floats:
        return -(raw * raw)

    def subset(self, rows: Rows) -> Form:
        return _NegativeSquare(self.source.subset(rows))

    def diagonal(self) -> Floats:
        return np.zeros(self.shape[0])


class _Levelled(Derived):
    """The same distances under a constant diagonal."""

    def __init__(self, source: Form, top: float) -> None:
        super().__init__(source, SIMILARITY)
        self.top, self.own = top, source.diagonal()

    def raw(self, rows: Rows, first: int = 0) -> Floats:
        return self.top - squared_distances(self.source, self.own, rows, first)

    def sparse_cost(self) -> float:
        return self.shape[1]


class _Squaring(Mapped):
    """Squares the distances of a source whose diagonal is `top`, and keeps its zeros."""

    def __init__(self, source: Form, top: float) -> None:
        super().__init__(source)
        self.top = top

    def apply(self, raw: Array) -> Floats:
        values = raw / self.source.divisor
        squared: Floats = values * (2 * self.top - values)
        return squared

    def diagonal(self) -> Floats:
        return np.full(self.shape[0], self.top**2)

    def times(self, V: Floats) -> Floats:
        source, n_columns = self.source, V.shape[1]
        scan = self.scan_time() + costs.MULTIPLIED_ENTRY * n_columns * len(V) * self.sparse_cost()
        by_trees = n_columns * entrywise_time(source, source, at_most=scan / n_columns)
        if not costs.choose("squares tree by tree", by_trees < scan):
            return super().times(V)
        squares = entrywise_times(source, source, V) / source.divisor**2
        return 2 * self.top * source.times(V) - squares

    def for_new(self, leaves: Leaves) -> Form:
        return _Squaring(self.source.for_new(leaves), self.top)

"""Every input as one sort of thing: a similarity K with d²(i, j) = (Kᵢᵢ + Kⱼⱼ)/2 − Kᵢⱼ.

The Gower matrix −½ J D² J is then ½ JKJ, so K's own products serve all of geometry.
"""

import numpy as np

from proximum import runtime
from proximum.core.proximity import Proximity
from proximum.forms.derived import Derived, Mapped, Normalised
from proximum.forms.form import Form, positions
from proximum.forms.leaves import Leaves
from proximum.forms.properties import SIMILARITY
from proximum.types import Array, Floats, Rows

TRANSFORMS = ("sqrt", "linear")


def similarity(prox: Proximity, transform: str, job: str) -> Form:
    runtime.check_choice(transform, "transform", TRANSFORMS)
    prox._require_defined(job)
    if prox._form.properties.is_distance:
        return _NegativeSquare(prox._form)
    form = comparable(prox)
    if pair := too_similar(form):
        raise ValueError(
            f"The rows at positions {pair[0]} and {pair[1]} are more similar to each other than "
            "to themselves, which gives a negative squared distance. Repair with make_psd()."
        )
    if transform == "sqrt":
        return form
    diagonal = form.diagonal()
    top = float(diagonal.max())
    return _Squaring(form if diagonal.min() == top else _Levelled(form, top), top)


def comparable(prox: Proximity) -> Form:
    """The matrix on a scale where entries of different rows can be set against each other."""
    form = prox._form.with_source_diagonal()
    return Normalised(form) if form.properties.needs_unit_diagonal else form


def times(form: Form, centred_columns: Floats) -> Floats:
    """The Gower matrix times columns that sum to 0."""
    products = form.times(np.ascontiguousarray(centred_columns))
    products -= products.mean(axis=0)
    return products / 2


def centred(matrix: Floats) -> Floats:
    """½ JKJ, in place."""
    means = matrix.mean(axis=1)
    means -= means.mean() / 2
    for span in runtime.spans(len(matrix), 64):
        matrix[span] = (matrix[span] - (means[span, None] + means)) / 2
    return matrix


def total_variation(form: Form, row_means: Floats, job: str) -> float:
    """The trace of the Gower matrix, which must not be 0."""
    diagonal = form.diagonal()
    trace = float((diagonal - row_means).sum()) / 2
    if not trace > 1e-13 * np.abs(diagonal).sum():
        raise ValueError(
            f"{job} needs rows that differ, but the matrix is constant: no tree separates any "
            "of them. Grow deeper trees, or give other rows."
        )
    return trace


def row_means(form: Form) -> Floats:
    return form.row_sums() / form.shape[1]


def squared_distances(form: Form, diagonal: Floats, rows: Rows, first: int = 0) -> Floats:
    out = np.add.outer(diagonal[rows] / 2, diagonal[first:] / 2)
    out -= form.values(rows, first)
    return out


def too_similar(form: Form) -> tuple[int, int] | None:
    """A pair whose squared distance is negative beyond rounding."""
    if form.properties.gives_distances:
        return None
    shared = form, form.diagonal()
    found = runtime.each(_too_similar, shared, form.spans(form.is_sparse), "Checking distances")
    return next(filter(None, found), None)


def _too_similar(form: Form, diagonal: Floats, span: slice) -> tuple[int, int] | None:
    rows, rounding = positions(span), 1e-6 * np.abs(diagonal).max()
    if form.is_sparse and diagonal.min() >= 0:
        block = form.whole_rows(rows)
        own = block.by_entry(rows)
        bad = (diagonal[own] + diagonal[block.indices]) / 2 - block.data / form.divisor < -rounding
        pairs = np.c_[own[bad], block.indices[bad]]
    else:
        bad = squared_distances(form, diagonal, rows, span.start) < -rounding
        pairs = np.argwhere(bad) + span.start if bad.any() else np.empty((0, 2))
    return (int(pairs[0, 0]), int(pairs[0, 1])) if len(pairs) else None


class _NegativeSquare(Mapped):
    def apply(self, raw: Array) -> Floats:
        return -(raw * raw)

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

    def for_new(self, leaves: Leaves) -> Form:
        return _Squaring(self.source.for_new(leaves), self.top)

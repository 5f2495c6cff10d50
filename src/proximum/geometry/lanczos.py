"""The largest eigenvalues of a symmetric matrix that is known only by its products."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from proximum.forms.form import Floats

Product = Callable[[Floats], Floats]

_TAKES_RNG = "rng" in signature(eigsh).parameters  # from SciPy 1.17


def largest_eigenpairs(
    times: Product, n: int, k: int, *, may_repeat: bool
) -> tuple[Floats, Floats]:
    """The k largest eigenvalues in ascending order, and their vectors as columns.

    One start vector finds each distinct eigenvalue, but further copies of it only by the luck of
    rounding. With `may_repeat`, fresh starts look for them in what is left of the matrix.
    """
    rng = np.random.default_rng(0)
    values, vectors = _solve(times, rng.standard_normal(n), k)
    while may_repeat and values[-1] - values[0] > 1e-9 * values[-1]:
        # Lifted, because the solver's tolerance is relative and what is left may be all zero.
        lift = values[-1] + abs(values[0])
        rest = _without(times, values, vectors, lift)
        rough, start = _solve(rest, rng.standard_normal(n), 1, tol=1e-4, ncv=10)
        if rough[0] - lift <= values[0] + 1e-9 * values[-1]:
            break
        missed, vectors[:, :1] = _solve(rest, start[:, 0], 1)
        values[0] = missed[0] - lift
        values, vectors = _ascending(values, vectors)
    return values, vectors


def _without(times: Product, values: Floats, vectors: Floats, lift: float) -> Product:
    """The matrix with these eigenvalues set to 0, and `lift` added to all others."""
    return lambda v: times(v) + lift * v - vectors @ ((values + lift) * (v @ vectors))


def _solve(times: Product, start: Floats, k: int, **options: Any) -> tuple[Floats, Floats]:
    operator = LinearOperator((len(start), len(start)), times, dtype=np.float64)
    # The solver draws a new start when a matrix of low rank runs out of directions.
    options = {"tol": 1e-11} | options | ({"rng": 1} if _TAKES_RNG else {})
    return _ascending(*eigsh(operator, k, which="LA", v0=start, **options))


def _ascending(values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(values)
    return values[order], vectors[:, order]

"""The RV coefficient."""

from typing import Any

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.inference.alignment import alignments, kernels


def rv_coefficient(a: Any, b: Any, *, n_jobs: int | None = None) -> float:
    """The cosine of two matrices as they stand.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Of the same rows. Repair an out-of-bag proximity with `make_psd` first.
        A distance has no origin, so if either is one, both are centred as in `cka`.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    float

    Examples
    --------
    >>> round(proximum.rv_coefficient([[1, 0], [0, 1]], [[1, 1], [1, 1]]), 4)
    0.7071
    """
    with runtime.threads(n_jobs):
        inputs = on_same_rows({"a": a, "b": b})[0]
        centring = (
            "centred" if any(prox._form.properties.is_distance for prox in inputs) else "none"
        )
        return float(alignments(kernels(inputs, "ab", "RV"), "ab", centring)[0, 1])

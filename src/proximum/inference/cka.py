"""Centred kernel alignment."""

from typing import Any

from proximum import runtime
from proximum.construct.inputs import on_same_rows
from proximum.inference.alignment import alignments, kernels


def cka(a: Any, b: Any, *, debiased: bool = False, n_jobs: int | None = None) -> float:
    """Centred kernel alignment: the cosine of two kernels, each with its row means removed.

    Parameters
    ----------
    a, b : Proximity or array_like of shape (n, n)
        Of the same rows. Repair an out-of-bag proximity with `make_psd` first.
        A distance stands for its Gower matrix.
    debiased : bool, default False
        Leave out the diagonal (Song et al. 2012), so that unrelated inputs give about 0.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    float

    Examples
    --------
    >>> proximum.cka(proximum.as_proximity(model, X), proximum.as_proximity(other, X)) > 0.99
    True
    """
    with runtime.threads(n_jobs):
        forms = kernels(on_same_rows({"a": a, "b": b})[0], "ab", "CKA")
        return float(alignments(forms, "ab", "debiased" if debiased else "centred")[0, 1])

"""Cosines between whole matrices: CKA and the RV coefficient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proximum import runtime
from proximum.forms import Proximity
from proximum.forms.form import Floats, Form
from proximum.forms.from_matrices import on_same_rows
from proximum.forms.moments import Moments, pair_moments
from proximum.geometry import gower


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
        centring = "centred" if any(prox.form.is_distance for prox in inputs) else "none"
        return float(alignments(kernels(inputs, "ab", "RV"), "ab", centring)[0, 1])


def kernels(inputs: Sequence[Proximity], names: Sequence[str], job: str) -> list[Form]:
    for prox, name in zip(inputs, names, strict=True):
        if prox.kind == "oob" and prox.repair is None and not prox.form.is_kernel:
            raise ValueError(
                f"{job} compares kernels, but `{name}` is an out-of-bag proximity, which is not "
                "one. Repair it with make_psd(), or use mantel_test()."
            )
        prox.require_defined(job)
    return [gower.similarity(p, "sqrt", job) if p.form.is_distance else p.form for p in inputs]


def alignments(
    forms: Sequence[Form], names: Sequence[str], centring: str, moments: Moments | None = None
) -> Floats:
    """The cosine of each two forms. `centring` is "none", "centred" or "debiased"."""
    n = forms[0].shape[0]
    if centring == "debiased" and n < 4:
        raise ValueError(f"Debiased CKA needs at least 4 rows, not {n}.")
    moments = moments or pair_moments(forms)
    diagonals = np.array([form.diagonal() for form in forms])
    inner = scale = 2 * moments.products.astype(np.float64) + _gram(diagonals)
    if centring != "none":
        # Removing the overall mean first, exactly for counts, leaves little to cancel.
        inner, mean = 2 * moments.centred(), moments.sums.astype(np.float64) / max(moments.count, 1)
        rows = np.array([form.row_sums() for form in forms]) - diagonals - (n - 1) * mean[:, None]
        if centring == "debiased":
            inner -= 2 / (n - 2) * _gram(rows)
        else:
            diagonals -= mean[:, None]
            rows += diagonals
            totals = rows.sum(axis=1)
            inner += _gram(diagonals) - 2 / n * _gram(rows) + np.outer(totals, totals) / n**2
    for name, own, whole in zip(names, inner.diagonal(), scale.diagonal(), strict=True):
        if own <= 1e-13 * whole:
            raise ValueError(
                f"`{name}` is constant once centred, so it has no alignment with anything. "
                "Check that its trees separate the rows."
            )
    return np.clip(inner / np.sqrt(np.outer(inner.diagonal(), inner.diagonal())), -1, 1)


def _gram(vectors: Floats) -> Floats:
    products: Floats = np.einsum("ik,jk->ij", vectors, vectors)
    return products

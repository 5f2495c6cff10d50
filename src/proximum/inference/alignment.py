"""Cosines between whole matrices, which CKA and the RV coefficient share."""

from collections.abc import Sequence

import numpy as np

from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.geometry import gower
from proximum.pairs.moments import Moments, pair_moments
from proximum.types import Floats


def kernels(inputs: Sequence[Proximity], names: Sequence[str], job: str) -> list[Form]:
    for prox, name in zip(inputs, names, strict=True):
        if prox._form.properties.is_indefinite:
            raise ValueError(
                f"{job} compares kernels, but `{name}` is an out-of-bag proximity, which is not "
                "one. Repair it with make_psd(), or use mantel_test()."
            )
        prox._require_defined(job)
    return [
        gower.similarity(p, "sqrt", job) if p._form.properties.is_distance else p._form
        for p in inputs
    ]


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

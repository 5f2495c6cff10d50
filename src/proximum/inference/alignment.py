"""Cosines between whole matrices, which CKA and the RV coefficient share."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.geometry import gower
from proximum.pairs.moments import Moments, pair_moments
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats

_ROUNDING = 1e-13


def kernels(inputs: Sequence[Proximity], names: Sequence[str], job: str) -> list[Form]:
    """Return the inputs as kernels, a distance as the similarity that has its Gower matrix."""
    for prox, name in zip(inputs, names, strict=True):
        if prox._form.properties.is_indefinite:
            raise ValueRefusal(
                f"{job} compares kernels, but `{name}` is an out-of-bag proximity, which is not "
                "one.",
                "Repair it with make_psd(), or use mantel_test().",
            )
        prox._require_defined(job)
    return [
        gower.similarity(prox, "sqrt", job) if prox._form.properties.is_distance else prox._form
        for prox in inputs
    ]


def alignments(
    forms: Sequence[Form],
    names: Sequence[str],
    centring: Literal["none", "centred", "debiased"],
    moments: Moments | None = None,
) -> Floats:
    """Return the cosine of each two forms."""
    products = _Products(forms, names, moments or pair_moments(forms))
    if centring != "debiased":
        return _cosines(products.inner(centring))
    inner = products.u_centred()
    is_empty = inner.diagonal() <= products.rounding
    if not is_empty.any():
        return _cosines(inner)
    # Without its diagonal, a matrix of three rows or of single-row leaves is nothing but row means.
    table = products.beyond_chance("centred")
    others = np.ix_(~is_empty, ~is_empty)
    table[others] = _cosines(inner[others])
    return table


def beyond_chance(
    forms: Sequence[Form], names: Sequence[str], centring: Literal["none", "centred"]
) -> Floats:
    """Return (cosine - E) / (1 - E) for each two forms, with E the mean over all relabellings."""
    return _Products(forms, names, pair_moments(forms)).beyond_chance(centring)


def u_centred_square(form: Form) -> float:
    """Return the sum of squares off the diagonal, once the row and column means there are gone."""
    return float(_Products([form], [""], pair_moments([form])).u_centred()[0, 0])


class _Products:
    """The inner products of some forms, from their sums over the pairs, rows and diagonal.

    The mean of the pairs is removed first, exactly for counts, which leaves little to cancel.
    """

    def __init__(self, forms: Sequence[Form], names: Sequence[str], moments: Moments) -> None:
        self.forms, self.names, self.n = forms, names, forms[0].shape[0]
        self.diagonals = np.array([form.diagonal() for form in forms])
        self.plain = 2 * moments.products.astype(np.float64) + _gram(self.diagonals)
        self.rounding = _ROUNDING * self.plain.diagonal()
        self.of_pairs = 2 * moments.centred()
        self.means = moments.sums.astype(np.float64)[:, None] / max(moments.count, 1)

    def inner(self, centring: Literal["none", "centred"]) -> Floats:
        """Return the inner products of the whole matrices, and refuse one that has no length."""
        inner: Floats = self.plain
        if centring == "centred":
            diagonals = self.diagonals - self.means
            rows = self._row_sums() + diagonals
            totals = rows.sum(axis=1)
            inner = self.of_pairs + _gram(diagonals) - 2 / self.n * _gram(rows)
            inner += np.outer(totals, totals) / self.n**2
        for name, is_flat in zip(self.names, inner.diagonal() <= self.rounding, strict=True):
            if is_flat:
                raise ValueRefusal(
                    f"`{name}` is constant once centred, so it has no alignment with anything.",
                    "Check that its trees separate the rows.",
                )
        return inner

    def u_centred(self) -> Floats:
        """Return the inner products without the diagonal, and without row means of the rest."""
        if self.n < 4:
            return np.zeros_like(self.plain)
        return self.of_pairs - 2 / (self.n - 2) * _gram(self._row_sums())

    def beyond_chance(self, centring: Literal["none", "centred"]) -> Floats:
        """Return each cosine's excess over its mean, as a share of the most that it could be."""
        inner, n = self.inner(centring), self.n
        # A relabelling sets diagonal against diagonal and pair against pair, each at random.
        traces = self.diagonals.sum(axis=1)
        pair_sums = n * (n - 1) * self.means[:, 0]
        if centring == "centred":
            traces = traces - (traces + pair_sums) / n
            pair_sums = -traces
        expected = np.outer(traces, traces) / n + np.outer(pair_sums, pair_sums) / max(n * n - n, 1)
        most = np.sqrt(np.outer(inner.diagonal(), inner.diagonal()))
        excess, room = inner - expected, most - expected
        is_above_rounding = np.abs(excess) > _ROUNDING * most
        shares: Floats = np.divide(excess, room, out=np.zeros_like(room), where=is_above_rounding)
        return np.minimum(shares, 1)

    def _row_sums(self) -> Floats:
        """Return each form's row sums without the diagonal, about the mean of the pairs."""
        sums = np.array([form.row_sums() for form in self.forms])
        centred: Floats = sums - self.diagonals - (self.n - 1) * self.means
        return centred


def _cosines(inner: Floats) -> Floats:
    """Return the cosines that a table of inner products implies."""
    return np.clip(inner / np.sqrt(np.outer(inner.diagonal(), inner.diagonal())), -1, 1)


def _gram(vectors: Floats) -> Floats:
    """Return the inner product of each two rows."""
    products: Floats = np.einsum("ik,jk->ij", vectors, vectors)
    return products

"""The exact variance of a Mantel statistic under all relabellings, and the bound that it gives.

docs/methods.md derives both.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proximum.forms.form import Form
from proximum.pairs.moments import Moments
from proximum.types import Alternative, Floats


class Spread(NamedTuple):
    """A centred symmetric matrix's sums of products of two entries, by the rows that they share."""

    same_pair: float
    one_row: float
    no_row: float

    @classmethod
    def of(cls, squares: float, row_sums: Floats) -> "Spread":
        """Return the spread from the squares about the mean and the row sums, both over i ≠ j."""
        of_rows = float(np.square(row_sums - row_sums.mean()).sum())
        return cls(same_pair=squares, one_row=of_rows - squares, no_row=2 * squares - 4 * of_rows)


def standardised_products(products: float, a: Spread, b: Spread, n: int) -> float:
    """Return a centred sum of products over i ≠ j in standard deviations; 0 if it cannot vary."""
    same_pair = 2 * a.same_pair * b.same_pair / math.perm(n, 2)
    one_row = 4 * a.one_row * b.one_row / math.perm(n, 3)
    no_row = a.no_row * b.no_row / math.perm(n, 4) if n > 3 else 0.0
    variance = same_pair + one_row + no_row
    return products / math.sqrt(variance) if variance > 1e-12 * same_pair else 0.0


def z_score(forms: Sequence[Form], moments: Moments) -> float:
    """Return the correlation of two complete forms over its standard deviation."""
    centred = 2 * moments.centred()  # over i ≠ j
    a, b = (
        Spread.of(float(squares), form.row_sums() - form.diagonal())
        for form, squares in zip(forms, centred.diagonal(), strict=True)
    )
    return standardised_products(float(centred[0, 1]), a, b, forms[0].shape[0])


def bound(z: float, alternative: Alternative) -> float:
    """Return an upper bound on the p-value: Cantelli's, or Chebyshev's for two sides."""
    if alternative == "two-sided":
        return 1 / max(z * z, 1)
    excess = z if alternative == "greater" else -z
    return 1 / (1 + max(excess, 0) ** 2)

"""Tell a change of model from a change of seed, from forests of independent trees.

docs/methods.md derives the test and the correlation without tree noise.
"""

import math
from typing import NamedTuple

import numpy as np

from proximum.core.proximity import Proximity
from proximum.forms.leaves import Leaves
from proximum.inference.correlation import correlation
from proximum.inference.permutations import Relabellings, pvalue
from proximum.pairs.tree_pairs import shared_pairs
from proximum.types import Array, Floats, Ints, Seed

SAMPLE_ROWS = 10_000
_FEWEST_TREES = 6  # with five, no p-value can reach 5%
_MOST_TREES = 2_000  # the work grows with the square


class SwapTest(NamedTuple):
    """The outcome of the test. The defaults stand for none."""

    adjusted_correlation: float = math.nan
    statistic: float = math.nan
    pvalue: float = math.nan
    null_distribution: Floats = np.empty(0)
    exact: bool = False
    sampled: bool = False


def why_no_test(prox: Proximity, name: str) -> str | None:
    """Return why a proximity cannot enter the test, or None if it can."""
    share = prox._form.properties.tree_share
    if share is None or share.n_trees is None or prox._form.trees() is None:
        return f"`{name}` is not a plain in-bag proximity held as leaves"
    if not share.independent:
        return f"the trees of `{name}` were not grown independently"
    if share.n_trees < _FEWEST_TREES:
        return f"`{name}` has fewer than {_FEWEST_TREES} trees"
    return None


def swap_test(a: Proximity, b: Proximity, n_perm: int, rng: Seed) -> SwapTest:
    """Return the test in which tree t of one forest and tree t of the other may trade places."""
    x, y = _trees(a), _trees(b)
    aa, ab, bb = shared_pairs(x, x), shared_pairs(x, y), shared_pairs(y, y)
    m = min(ab.shape)
    # The inner products of the differences between partners. A swap flips the sign of one.
    differences = (aa[:m, :m] - ab[:m, :m] - ab[:m, :m].T + bb[:m, :m]).astype(np.float64)
    differences /= np.trace(differences) or 1
    partners = list(np.arange(2 * m).reshape(m, 2))
    swaps = Relabellings(2 * m, n_perm, rng, partners)
    statistic, null = float(differences.sum()), swaps.run(_swapped, (differences,))
    return SwapTest(
        adjusted_correlation=_adjusted_correlation(aa, ab, bb, x.n_rows),
        statistic=statistic,
        pvalue=pvalue(statistic, null, swaps.exact),
        null_distribution=null,
        exact=swaps.exact,
        sampled=x.n_rows < len(a),
    )


def _trees(prox: Proximity) -> Leaves:
    """Return the leaves of a fixed sample of the rows in the first trees."""
    trees = prox._sample(SAMPLE_ROWS)._form.trees()
    assert trees is not None
    return trees[0].of_trees(slice(_MOST_TREES))


def _adjusted_correlation(aa: Ints, ab: Ints, bb: Ints, n: int) -> float:
    """Return the correlation of the forests from the products of different trees alone.

    The product of a tree with itself carries the noise, and under a shared seed so does that with
    its partner.
    """

    def mean_product(table: Ints, left: Ints, right: Ints) -> float:
        centred = table - np.outer(left.diagonal() / math.comb(n, 2), right.diagonal())
        return float((centred.sum() - centred.trace()) / (centred.size - min(centred.shape)))

    across = mean_product(ab, aa, bb)
    products = [[mean_product(aa, aa, aa), across], [across, mean_product(bb, bb, bb)]]
    return float(correlation(np.array(products)))


def _swapped(differences: Floats, permutations: Array) -> Floats:
    """Return the statistic after each set of swaps."""
    signs = 1.0 - 2 * (permutations[:, ::2] % 2)
    norms: Floats = np.einsum("ij,ij->i", signs @ differences, signs)
    return norms

"""How many trees make the proximity steady."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description
from proximum.core.proximity import SAMPLE_ROWS, Proximity
from proximum.forms.leaves import Leaves
from proximum.forms.tree_sums import Counts
from proximum.pairs.scan import Pairs, histograms, mostly_zero, over_pairs
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Ints, TreeCountMethod

_FIRST_BLOCK = 25
_FEWEST_TREES = 4


class TreesRequired(Described, int):
    """A number of trees, usable as ``n_estimators``, with the evidence for it.

    Attributes
    ----------
    path : pandas.DataFrame
        ``trees`` and ``cv``: points on the law for "binomial"; for "blocks", the measured points
        and their number of ``replicates``.
    extrapolated : bool
        Whether the answer lies beyond the trees that were grown, or the blocks that were measured.
    law : tuple of float or None
        (c, slope) of ``cv = c * trees**slope``; None if a single block size settled it.
    cv : float
        The coefficient of variation of the forest as it is; NaN without a law.
    eps : float
        The target for the coefficient of variation.
    method : str
        How the answer was found.
    n_trees : int
        The trees that the forest has.
    sampled : bool
        Whether a fixed sample of 20,000 rows stood in for all.
    """

    path: pd.DataFrame
    extrapolated: bool
    law: tuple[float, float] | None
    eps: float
    method: str
    n_trees: int
    sampled: bool

    def __new__(cls, value: int, **evidence: Any) -> Self:
        self = super().__new__(cls, value)
        vars(self).update(evidence)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __str__(self) -> str:
        return int.__repr__(self)

    # As a parameter of a model it must print as the number that it is; notebooks show the rest.
    __repr__ = __str__

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.describe())

    def describe(self) -> str:
        """Return the answer and its evidence, as text.

        Returns
        -------
        str
            What a notebook shows. Printing the result gives the bare number.

        See Also
        --------
        plot : Draw the same evidence.

        Examples
        --------
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
        >>> needed = proximum.n_trees_required(proximum.as_proximity(model, X))
        >>> "the forest has  20 trees" in needed.describe()
        True
        """
        return Described.__repr__(self)

    @property
    def cv(self) -> float:
        """The coefficient of variation of the forest as it is; NaN without a law."""
        return self.law[0] * self.n_trees ** self.law[1] if self.law else math.nan

    def _describe(self) -> Description:
        now = f", with a CV of {self.cv:.3g}" if self.law else ""
        facts = {"method": self.method, "the forest has": f"{self.n_trees:,} trees{now}"}
        notes = []
        if self.extrapolated:
            notes.append("The answer is extrapolated.")
        if self.sampled:
            notes.append(f"The pairs are those of a fixed sample of {SAMPLE_ROWS:,} rows.")
        title = f"{int(self):,} trees for a coefficient of variation (CV) of {self.eps:g}"
        return Description(title, facts, notes)


class _Answer(NamedTuple):
    """What a method finds, named as in `TreesRequired`."""

    trees: int
    path: pd.DataFrame
    extrapolated: bool
    law: tuple[float, float] | None


def n_trees_required(
    prox: Proximity,
    *,
    eps: float = 0.15,
    method: TreeCountMethod = "binomial",
    n_jobs: int | None = None,
) -> TreesRequired:
    """Find the trees that it takes for the noise of the entries to be `eps` times their mean.

    Parameters
    ----------
    prox : Proximity
        An in-bag proximity of independently grown trees.
    eps : float, default 0.15
        The target for the entries' mean standard deviation between refits, over their mean.
    method : {"binomial", "blocks"}, default "binomial"
        "binomial" uses that each entry is a binomial mean. "blocks" compares disjoint blocks of
        trees, as the R package does; it runs low.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    TreesRequired
        An ``int``, with ``path`` and ``extrapolated``.

    Raises
    ------
    ValueError
        If the proximity is not a plain share of independent trees, has too few of them, or has no
        two rows that share a leaf.

    See Also
    --------
    stability : The agreement of actual refits, also for boosters.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(200, random_state=0).fit(X, y)
    >>> needed = proximum.n_trees_required(proximum.as_proximity(model, X), eps=0.05)
    >>> 50 < needed < 200, needed.extrapolated
    (True, False)
    """
    prox = checked(prox, symmetric=False)
    eps = runtime.check_number(eps, "eps", 1e-6)
    runtime.check_choice(method, "method", TreeCountMethod)
    share = prox._form.properties.tree_share
    if share is None or share.n_trees is None:
        raise ValueRefusal(
            "n_trees_required() needs the plain in-bag proximity.",
            "Use as_proximity(model, X), without tree weights, a threshold or landmarks.",
        )
    least = _FEWEST_TREES if method == "binomial" else 2 * _FIRST_BLOCK
    if share.n_trees > 1 and not share.independent:
        raise ValueRefusal(
            "Boosted trees are not independent, so more of them make another model and not a "
            "steadier one.",
            "Refit with several seeds and use stability().",
        )
    if share.n_trees < least:
        raise ValueRefusal(
            f"The estimate needs at least {least} trees, not {share.n_trees}.",
            "Grow more." if method == "binomial" else "Grow more, or use method='binomial'.",
        )
    part = prox._sample()
    search = _binomial if method == "binomial" else _blocks
    with runtime.threads(n_jobs):
        answer = search(part, share.n_trees, eps)
    return TreesRequired(
        answer.trees,
        path=answer.path,
        extrapolated=answer.extrapolated,
        law=answer.law,
        eps=eps,
        method=method,
        n_trees=share.n_trees,
        sampled=part is not prox,
    )


def _binomial(prox: Proximity, n_trees: int, eps: float) -> _Answer:
    """Return the answer of the law cv = c / √trees, with c estimated from the entries."""
    levels, pairs = histograms([prox._form])[0]
    counts = np.rint(levels / prox._form.divisor * n_trees).astype(np.int64)
    _require_shared(counts.sum())
    mean, half = np.average(counts, weights=pairs) / n_trees, n_trees // 2
    whole = np.average(_sd(counts / n_trees), weights=pairs) / mean
    halved = np.average(_thinned_sd(counts, n_trees, half), weights=pairs) / mean
    # The plug-in value falls short by about a constant over the root of the number of trees.
    c = float(whole + (whole - halved) / (math.sqrt(n_trees / half) - 1))
    answer = max(1, math.ceil((c / eps) ** 2))
    trees = np.unique([*_doubling(max(answer, n_trees)), n_trees, answer])
    path = pd.DataFrame({"trees": trees, "cv": c / np.sqrt(trees)})
    return _Answer(answer, path, extrapolated=answer > n_trees, law=(c, -0.5))


def _thinned_sd(counts: Ints, n_trees: int, half: int) -> Floats:
    """Return the expected plug-in deviation of these counts on a random `half` of the trees."""
    log_factorial = gammaln(np.arange(n_trees + 1) + 1)
    out = np.empty(len(counts))
    for span in runtime.spans(len(counts), 2**16 / math.sqrt(n_trees)):
        count, reach = counts[span, None], 5 * math.isqrt(n_trees) + 5  # twenty deviations
        kept = count * half // n_trees + np.arange(-reach, reach + 1)
        cells = np.array([kept, count - kept, half - kept, n_trees - half - count + kept])
        is_possible = (cells >= 0).all(axis=0)
        logs = np.where(is_possible, -log_factorial[cells.clip(0, n_trees)].sum(axis=0), -np.inf)
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))  # hypergeometric, up to a factor
        out[span] = np.average(_sd(kept.clip(0, half) / half), axis=1, weights=chances)
    return out


def _blocks(prox: Proximity, n_trees: int, eps: float) -> _Answer:
    """Return the first block size that is steady enough, or else a power law's answer."""
    if (trees := prox._form.trees()) is None:
        raise ValueRefusal("method='blocks' needs the leaves.", "Use as_proximity(model, X).")
    points = []
    for size in sorted({*_doubling(n_trees // 2), n_trees // 2}):
        points.append((size, _block_cv(trees[0], size), n_trees // size))
        if points[-1][1] < eps:
            break
    path = pd.DataFrame(points, columns=["trees", "cv", "replicates"])
    size, cv, _ = points[-1]
    law = None
    if len(points) > 1 and cv > 0:
        slope, intercept = np.polyfit(np.log(path["trees"]), np.log(path["cv"]), 1)
        law = math.exp(intercept), float(slope)
    if cv < eps:
        return _Answer(size, path, extrapolated=False, law=law)
    if law is None or law[1] > -0.05:
        raise ValueRefusal(
            f"{n_trees} trees give too few blocks to extrapolate from.",
            "Grow more, or use method='binomial'.",
        )
    answer = math.ceil((eps / law[0]) ** (1 / law[1]))
    return _Answer(answer, path, extrapolated=True, law=law)


def _block_cv(leaves: Leaves, size: int) -> float:
    """Return the coefficient of variation across disjoint blocks of `size` trees."""
    blocks = map(leaves.of_trees, runtime.spans(leaves.n_trees // size * size, size))
    forms = [Counts(block, block) for block in blocks]
    found = over_pairs(_spread_and_level, forms, f"Blocks of {size}", sparse=mostly_zero(forms))
    spread, level = np.sum(list(found), axis=0)
    _require_shared(level)
    return float(spread / level)


def _spread_and_level(pairs: Pairs) -> tuple[float, float]:
    """Return the sums, over the pairs, of the standard deviation and the mean across the blocks."""
    k, spread, level = len(pairs.values), 0.0, 0.0
    for span in runtime.spans(len(pairs.values[0]), 2**17 / k):
        values = np.array([block[span] for block in pairs.values], np.float64)
        total, squares = values.sum(axis=0), np.einsum("ij,ij->j", values, values)
        spread += np.sqrt((k * squares - total * total) / (k * (k - 1))).sum()
        level += total.sum() / k
    return spread, level


def _doubling(limit: int) -> list[int]:
    """Return the block sizes 25, 50, 100 and so on, up to the limit."""
    return [_FIRST_BLOCK << k for k in range(limit.bit_length()) if _FIRST_BLOCK << k <= limit]


def _sd(shares: Floats) -> Floats:
    """Return the standard deviation of one trial with each chance."""
    return np.sqrt(shares * (1 - shares))


def _require_shared(total: float) -> None:
    """Refuse a forest whose entries are all zero."""
    if not total:
        raise ValueRefusal(
            "No two rows share a leaf in any tree.", "Give more rows, or larger leaves."
        )

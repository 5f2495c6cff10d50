"""The one permutation driver and the one p-value."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.special import gammaln

from proximum import runtime
from proximum.core.display import counted
from proximum.kernels.permuted import shuffle
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Alternative, Array, Floats, Rows, Seed

BATCH = 64


class Relabellings(runtime.Resident):
    """`n_perm` random permutations of n rows or, if there are no more than that, all of them.

    Rows move within their block of `strata`. Swapping two rows of the same class in `classes`
    does not count as a new relabelling. The draws depend on `rng` and on no setting.
    """

    def __init__(
        self,
        n: int,
        n_perm: int,
        rng: Seed,
        strata: list[Rows] | None = None,
        classes: Rows | None = None,
    ) -> None:
        blocks = strata or [np.arange(n)]
        self.rows: Array = np.concatenate(blocks).astype(np.uint16 if n <= 2**16 else np.uint32)
        self.bounds = np.cumsum([0, *map(len, blocks)])
        classes = np.arange(n) if classes is None else classes
        log_count = _log_count(self.bounds, classes[self.rows])
        if strata and len(blocks) == n:
            raise ValueRefusal(
                "Every row has its own value in `strata`, so no permutation moves anything.",
                "Use broader groups.",
            )
        self.exact = n_perm > 0 and log_count < math.log(n_perm + 0.5)
        self.count = round(math.exp(log_count)) if self.exact else n_perm
        self.batches = runtime.spans(self.count, BATCH)
        if self.exact:
            self.listed = _enumerated(blocks, classes, self.rows.dtype)
        self.entropy = np.random.default_rng(rng).integers(2**63, size=4).tolist()

    def draw(self, batch: slice) -> Array:
        """Return the permutations of a batch, one in each row."""
        if self.exact:
            return self.listed[batch]
        rng = np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=[batch.start]))
        out = np.empty((batch.stop - batch.start, len(self.rows)), self.rows.dtype)
        scratch = np.empty_like(self.rows)
        for some in runtime.spans(len(out), 2**16 / len(self.rows)):
            uniforms = rng.random(out[some].shape)
            shuffle(uniforms, self.rows, self.bounds, scratch, out[some])
        return out

    def run(
        self, task: Callable[..., Floats], shared: Sequence[Any], parts: Sequence[Any] = ()
    ) -> Floats:
        """Return ``task(*shared, permutations)``, stacked over the batches.

        With `parts`, a batch's result is the sum of ``task(*shared, permutations, part)``.
        """
        extras = [(part,) for part in parts] or [()]
        items = list(product(self.batches, extras))
        with runtime.serial_blas():
            done = list(runtime.each(partial(_run, task), (self, *shared), items, "Permuting"))
        totals = [np.sum(done[span], axis=0) for span in runtime.spans(len(done), len(extras))]
        return np.concatenate(totals) if totals else np.empty(0)


def pvalue(
    observed: float,
    null: Floats,
    exact: bool,
    alternative: Alternative = "greater",
    centred: bool = True,
) -> float:
    """Return the share of the draws at least as extreme as the observed value, which counts once.

    `exact` draws hold the observed one already. A draw without a statistic is left out.
    Unless the null is `centred` on 0, two sides are twice the smaller tail.
    """
    if not len(null) or math.isnan(observed):
        return math.nan
    null = null[~np.isnan(null)]
    if alternative == "two-sided" and not centred:
        smaller = min(pvalue(observed, null, exact), pvalue(observed, null, exact, "less"))
        return min(1, 2 * smaller)
    if alternative == "less":
        observed, null = -observed, -null
    elif alternative == "two-sided":
        observed, null = abs(observed), abs(null)
    is_tied = np.isclose(null, observed, rtol=1e-10, atol=1e-11)
    extreme = np.count_nonzero((null > observed) | is_tied)
    return float(extreme / len(null) if exact else (1 + extreme) / (1 + len(null)))


def describe_draws(null: Floats, exact: bool) -> str:
    """Return in words what a p-value rests on."""
    if exact:
        return f"exact, all {counted(len(null), 'relabelling')}"
    return counted(len(null), "permutation")


def _run(task: Callable[..., Floats], relabellings: Relabellings, *arguments: Any) -> Floats:
    """Return the task's result on one batch, which is drawn where the task runs."""
    *shared, (batch, extra) = arguments
    return task(*shared, relabellings.draw(batch), *extra)


def _log_count(bounds: Array, classes: Rows) -> float:
    """Return the logarithm of the number of distinct relabellings."""
    sizes = np.diff(bounds)
    cells = np.repeat(np.arange(len(sizes)), sizes) * (classes.max() + 1) + classes
    return float(gammaln(sizes + 1).sum() - gammaln(np.unique_counts(cells).counts + 1).sum())


def _enumerated(blocks: list[Rows], classes: Rows, dtype: Any) -> Array:
    """Return every distinct relabelling, one in each row."""
    moving = [rows for rows in blocks if np.ptp(classes[rows])]
    by_block = [list(_arrangements(rows, classes[rows])) for rows in moving]
    out = np.tile(np.arange(len(classes), dtype=dtype), (math.prod(map(len, by_block)), 1))
    for permutation, arrangement in zip(out, product(*by_block), strict=True):
        for rows, arranged in zip(moving, arrangement, strict=True):
            permutation[rows] = arranged
    return out


def _arrangements(rows: Rows, classes: Rows) -> Iterator[Rows]:
    """Yield every order of `rows` that gives a different sequence of classes."""
    first = classes == classes[0]
    if first.all():
        yield rows
        return
    rests = list(_arrangements(rows[~first], classes[~first]))
    for places in combinations(range(len(rows)), int(first.sum())):
        taken = np.zeros(len(rows), bool)
        taken[list(places)] = True
        for rest in rests:
            arranged = np.empty_like(rows)
            arranged[taken], arranged[~taken] = rows[first], rest
            yield arranged

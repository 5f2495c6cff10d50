"""PERMANOVA of each two groups."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.proximity import Proximity
from proximum.forms.matrices import ready_for_products
from proximum.geometry import gower
from proximum.inference.circularity import circular_terms
from proximum.inference.formula import Term, factor_of
from proximum.inference.permanova_nulls import sums_and_nulls
from proximum.inference.strata import blocks_among, held_still
from proximum.runtime.refusals import Caution, ValueRefusal
from proximum.types import ByRow, Floats, ProximityLike, Rows, Seed

_USUAL_DRAWS = 999
_USUAL_LEVEL = 0.05


def pairwise_permanova(
    prox: ProximityLike,
    groups: ByRow,
    *,
    n_perm: int = _USUAL_DRAWS,
    strata: ByRow | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Test which groups differ from which, by `permanova` on the rows of each two.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A proximity or a distance, with every pair defined.
    groups : array_like of shape (n,)
        The group of each row.
    n_perm : int, default 999
        Relabellings to draw for each two groups; if there are no more, all are enumerated. An
        adjusted p-value of 0.05 takes 20 times as many as there are pairs of groups.
    strata : array_like of shape (n,), optional
        Permute only within these groups.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        A row for each two groups ``a`` and ``b``, in sorted order, with ``r2``, ``f``, ``pvalue``
        and ``pvalue_raw``. ``pvalue`` has Holm's adjustment [1]_ for the pairs that were tested.

    Raises
    ------
    ValueError
        If a pair of rows is undefined, a value is missing, or no two groups can be tested.

    Warns
    -----
    UserWarning
        With the reason, if p-values are NaN: for the model's outcome on its training rows, or for
        two groups that cannot be tested. Also if the groups are too many for `n_perm`.

    See Also
    --------
    permanova : One test of all the groups, and of other terms.
    permdisp : Test whether the groups differ in spread.

    References
    ----------
    .. [1] S. Holm, "A simple sequentially rejective multiple test procedure", Scandinavian Journal
           of Statistics 6, 65-70, 1979.

    Examples
    --------
    >>> import proximum
    >>> from scipy.spatial.distance import pdist
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> proximum.pairwise_permanova(proximum.from_dissimilarity(pdist(X)), y, rng=0).round(3)
       a  b     r2        f  pvalue  pvalue_raw
    0  0  1  0.849  551.004   0.003       0.001
    1  0  2  0.906  943.799   0.003       0.001
    2  1  2  0.470   86.770   0.003       0.001
    """
    prox = checked(prox)
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    matcher = prox._matcher()
    term = factor_of(groups, "groups", matcher)
    members, levels = matcher.groups(groups, "groups")
    if len(members) < 2:
        raise ValueRefusal("`groups` has only one value.", "Give at least two groups.")
    blocks = None if strata is None else matcher.groups(strata, "strata")[0]
    if still := held_still([term], blocks):
        raise still[term.name]

    pairs, rng = list(combinations(range(len(members)), 2)), np.random.default_rng(rng)
    figures, refusals = np.full((len(pairs), 3), np.nan), {}
    with runtime.threads(n_jobs), runtime.serial_blas():
        gower.similarity(prox, "sqrt", "PERMANOVA")  # a fault of the matrix is not one of a pair
        # All the rows show the outcome better than those of two groups.
        circular = circular_terms(prox, [term]) if n_perm else {}
        n_perm = 0 if circular else n_perm
        for k, (a, b) in runtime.tracked(enumerate(pairs), len(pairs), "Pairs of groups"):
            rows = np.sort(np.concatenate([members[a], members[b]]))
            try:
                figures[k] = _test(prox, term, rows, blocks, n_perm, rng)
            except ValueRefusal as refusal:
                refusals[tuple(levels[[a, b]].tolist())] = refusal
    if len(refusals) == len(pairs):
        raise next(iter(refusals.values()))

    (first, second), (r2, f, raw) = np.transpose(pairs), figures.T
    for caution in [*map(Caution, circular.values()), *_cautions(refusals, raw, n_perm)]:
        warnings.warn(caution, stacklevel=2)
    columns = {"r2": r2, "f": f, "pvalue": _holm(raw), "pvalue_raw": raw}
    return pd.DataFrame({"a": levels[first], "b": levels[second], **columns})


def _test(
    prox: Proximity, term: Term, rows: Rows, strata: list[Rows] | None, n_perm: int, rng: Seed
) -> tuple[float, float, float]:
    """Return R², F and the p-value of the term on some rows."""
    form = ready_for_products(gower.similarity(prox.subset(rows), "sqrt", "PERMANOVA"))
    blocks = blocks_among(strata, rows) if strata else None
    sums, (test,) = sums_and_nulls(
        form, [term.of_rows(rows)], n_perm=n_perm, strata=blocks, rng=rng
    )
    return sums.rounded(sums.explained)[0] / sums.total, sums.f[0], test.pvalue(sums.f[0])


def _holm(pvalues: Floats) -> Floats:
    """Return Holm's adjustment of the p-values that are not NaN."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    adjusted: Floats = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _cautions(
    refusals: dict[tuple[object, ...], ValueRefusal], pvalues: Floats, n_perm: int
) -> list[Caution]:
    """Return warnings of pairs that were not tested, and of more pairs than the draws allow."""
    cautions = []
    if refusals:
        (a, b), refusal = next(iter(refusals.items()))
        which = f"{len(refusals):,} of {len(pvalues):,} pairs of groups, such as {a!r} and {b!r}"
        cautions.append(Caution(f"There is no test of {which}. {refusal.reason}", refusal.way_out))
    n_tested = np.count_nonzero(~np.isnan(pvalues))
    # Fewer draws than usual are the caller's own choice.
    if n_perm >= _USUAL_DRAWS and n_tested / (n_perm + 1) > _USUAL_LEVEL:
        cautions.append(
            Caution(
                f"With {n_tested:,} pairs of groups, {n_perm:,} permutations cannot give an "
                f"adjusted p-value as small as {_USUAL_LEVEL}.",
                f"Pass n_perm={100 * n_tested}, or merge groups.",
            )
        )
    return cautions

"""PERMDISP: whether some groups are more spread out than others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, counted, format_number
from proximum.inference.centres import pulls_on_means, squares_to_centres
from proximum.inference.circularity import circular_terms, unchecked_note
from proximum.inference.formula import factor_of
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.inference.spread_test import FEWEST_ROWS, OneWay, cells_of, pair_noise, size_adjusted
from proximum.inference.strata import block_codes, blocks_among, held_still
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Centre, Floats, ProximityLike, Rows, Seed

_GROUPS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class PermdispResult(Described):
    """How far the rows of each group lie from its centre, and whether chance explains the gaps.

    Attributes
    ----------
    statistic : float
        Anderson's F of `distances`. Groups of unequal size raise it even if their spread is equal.
    adjusted_statistic : float
        The F that allows for the sizes of the groups. This is the one that is tested.
    pvalue : float
        The chance of so large an adjusted F under equal spread. The printed result says why, if it
        is NaN.
    distances : pandas.Series
        Each row's distance to the centre of its group.
    table : pandas.DataFrame
        For each group its ``rows``, their mean ``distance``, and ``spread``: that mean, adjusted
        for the size of the group. A group of fewer than three rows has none, and is not tested.
    null_distribution : ndarray
        The permuted F.
    centre : str
        "median" or "mean".
    """

    statistic: float
    adjusted_statistic: float
    pvalue: float
    distances: pd.Series
    table: pd.DataFrame
    null_distribution: Floats
    centre: str
    _notes: tuple[str, ...]

    def _describe(self) -> Description:
        draws = describe_draws(self.null_distribution, exact=False)
        adjusted, plain = format_number(self.adjusted_statistic), format_number(self.statistic)
        facts = {
            "centre": self.centre,
            "F": f"{adjusted}, adjusted for the sizes of the groups ({plain} without)",
            "p-value": "none" if np.isnan(self.pvalue) else f"{self.pvalue:.3g} ({draws})",
        }
        notes = list(self._notes)
        if len(self.table) > _GROUPS_SHOWN:
            notes.insert(0, f"`table` has all {len(self.table):,} groups.")
        return Description("PERMDISP", facts, notes, self.table.head(_GROUPS_SHOWN))


def permdisp(
    prox: ProximityLike,
    groups: ByRow,
    *,
    centre: Centre = "median",
    n_perm: int = 999,
    strata: ByRow | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> PermdispResult:
    """Test whether groups differ in how far their rows lie from their centre.

    `permanova` reacts to unequal spread as well as to unequal centres, and this tells the two
    apart. As there, the model's outcome gets no p-value on its training rows, unless the proximity
    is out of bag.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        A proximity or a distance, with every pair defined.
    groups : array_like of shape (n,)
        The group of each row.
    centre : {"median", "mean"}, default "median"
        The spatial median or the centroid. The median of a matrix that is not a kernel takes all
        its principal coordinates, and so time in the cube of the rows.
    n_perm : int, default 999
        Permutations to draw.
    strata : array_like of shape (n,), optional
        Compare the groups only within these. If they are large enough, the test takes each row's
        distance to the centre of its group in its stratum.
    rng : int or numpy.random.Generator, optional
        Source of the permutations. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    PermdispResult
        With ``statistic``, ``pvalue``, each row's ``distances`` and a ``table`` of the groups.

    Raises
    ------
    ValueError
        If a pair is undefined, a value is missing, fewer than two groups have three rows, or
        `strata` hold the groups still.
    MemoryError
        If the principal coordinates are needed and would pass the memory budget.

    See Also
    --------
    permanova : Test whether the groups lie in different places.

    References
    ----------
    .. [1] M. J. Anderson, "Distance-based tests for homogeneity of multivariate dispersions",
           Biometrics 62, 245-253, 2006.
    .. [2] A. C. Stier, S. W. Geange, K. M. Hanson and B. M. Bolker, "Predator density and timing
           of arrival affect reef fish community assembly", Ecology 94, 1057-1068, 2013.

    Examples
    --------
    >>> import proximum
    >>> from scipy.spatial.distance import pdist
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> result = proximum.permdisp(proximum.from_dissimilarity(pdist(X)), y, n_perm=99, rng=0)
    >>> result.table["distance"].round(2).tolist(), result.pvalue
    ([0.48, 0.71, 0.82], 0.01)
    """
    prox = checked(prox)
    runtime.check_choice(centre, "centre", Centre)
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    matcher = prox._matcher()
    term = factor_of(groups, "groups", matcher)
    members, levels = matcher.groups(groups, "groups")
    large = [rows for rows in members if len(rows) >= FEWEST_ROWS]
    if len(large) < 2:
        raise ValueRefusal(
            f"PERMDISP needs two groups of at least {FEWEST_ROWS} rows, but `groups` has "
            f"{len(large)}.",
            "Give more rows, or merge groups.",
        )
    codes = block_codes(members)
    sites = None if strata is None else matcher.groups(strata, "strata")[0]
    cells = cells_of(large, sites)
    tested = np.sort(np.concatenate(cells))
    blocks = blocks_among(sites, tested) if sites else None
    if still := held_still([term.of_rows(tested)], blocks):
        raise still[term.name]

    with runtime.threads(n_jobs), runtime.serial_blas():
        squares = squares_to_centres(prox, members, centre)
        to_cells = squares if cells is large else squares_to_centres(prox, cells, centre)
        sizes = _sizes_by_row(cells, len(prox))[tested]
        adjusted = size_adjusted(np.sqrt(to_cells[tested].clip(0)), sizes)
        # The distances sum to their least at the median, so a small pull on that changes nothing.
        pulls = pulls_on_means(prox, cells, to_cells)[tested] if centre == "mean" else 0
        analysis = OneWay(adjusted + pulls, np.unique_inverse(codes[tested])[1], blocks)
        observed = analysis.adjusted_f(pair_noise(prox, cells, adjusted, centre), sizes)
        circular = circular_terms(prox, [term]) if n_perm else {}
        n_perm = 0 if circular else n_perm
        null = analysis.null(Relabellings(len(tested), n_perm, rng, blocks))

    distances = np.sqrt(squares.clip(0))
    rows = pd.DataFrame({"distance": pd.Series(distances), "spread": pd.Series(adjusted, tested)})
    table = rows.groupby(codes).mean().set_axis(levels)
    table.insert(0, "rows", np.bincount(codes))
    notes = [*circular.values(), *_cautions(len(members) - len(large), squares)]
    if cells is not large:
        notes.append(_note_on_cells(sum(map(len, large)) - len(tested)))
    return PermdispResult(
        statistic=OneWay(distances, codes).f(),
        adjusted_statistic=observed,
        pvalue=pvalue(observed, null, exact=False),  # no permutation gives the adjusted F itself
        distances=pd.Series(distances, prox._labels(), name="distance"),
        table=table,
        null_distribution=null,
        centre=centre,
        _notes=tuple(notes + (unchecked_note(prox) if n_perm else [])),
    )


def _sizes_by_row(cells: list[Rows], n: int) -> Rows:
    """Return the size of each row's cell, or 0."""
    sizes = np.zeros(n, np.int64)
    for rows in cells:
        sizes[rows] = len(rows)
    return sizes


def _note_on_cells(n_left_out: int) -> str:
    """Return what a reader should know of centres within strata."""
    note = "For the test and `spread`, each group has a centre in each stratum."
    if n_left_out:
        note += (
            f" They leave out {counted(n_left_out, 'row')} where a group has fewer than "
            f"{FEWEST_ROWS} in a stratum."
        )
    return note


def _cautions(n_small: int, squares: Floats) -> list[str]:
    """Return notes on the groups that were left out and on the distances that were cut off."""
    notes = []
    if n_small:
        notes.append(
            f"The test leaves out {counted(n_small, 'group')} of fewer than {FEWEST_ROWS} rows."
        )
    if n_negative := int(np.count_nonzero(squares < 0)):
        notes.append(
            f"The matrix is not Euclidean, and gives {counted(n_negative, 'row')} a negative "
            "squared distance, which counts as 0."
        )
    return notes

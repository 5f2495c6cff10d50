"""Whether new rows fall into the model's leaves as the known ones do."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, column_title, counted, format_change
from proximum.core.model_trees import (
    COARSE_LEAVES,
    categories_of,
    own_columns_of,
    require_splits,
    trees_of,
)
from proximum.core.output_scales import scale_name
from proximum.core.proximity import Proximity
from proximum.core.row_outputs import RowOutputs
from proximum.explain.contrast import contrast_table
from proximum.explain.rules import as_frame
from proximum.forms.leaves import Leaves
from proximum.forms.tree_sums import per_leaf
from proximum.inference.permutations import Relabellings, describe_draws, pvalue
from proximum.kernels import leaf_counts
from proximum.monitor.destinations import ALIKE_NOTE, destinations, is_hedged
from proximum.types import Array, Floats, Seed, Table

MODERATE_PSI, LARGE_PSI = 0.1, 0.25
_COLUMNS_NAMED = 3
_CLASSES_NAMED = 4
_STEPS_BETWEEN_CHECKS = 2**25


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Described):
    """How far new rows have moved from the known ones, in the eyes of the model.

    Attributes
    ----------
    psi : float
        The population stability index of a tree's coarse leaves, averaged over the trees, less
        what chance gives. Below 0.1 is usually read as small and above 0.25 as large.
    pvalue : float
        Under the null that known and new rows come from one population.
    output_gap : float or pandas.Series
        The mean output of the new rows minus that of the known; by class if there are many.
        NaN for a model without outputs.
    columns : pandas.DataFrame
        The `contrast` of the new rows against the known.
    destinations : pandas.DataFrame
        The parts of the trees that gained most rows: a ``rule`` that the new rows there meet,
        and the shares of the ``known`` and of the ``new`` rows that they hold. A condition ends
        in "or alike" if it may admit further values, which no new row there has.
    statistic : float
        The summed separation.
    null_distribution : ndarray
        The same for each relabelling.
    exact : bool
        Whether `null_distribution` holds every relabelling.
    n_known, n_new : int
        The numbers of rows.
    """

    psi: float
    pvalue: float
    output_gap: float | pd.Series
    columns: pd.DataFrame
    destinations: pd.DataFrame
    statistic: float
    null_distribution: Floats
    exact: bool
    n_known: int
    n_new: int
    _scale: str

    @property
    def _size(self) -> str:
        if self.psi >= LARGE_PSI:
            return "large"
        return "moderate" if self.psi >= MODERATE_PSI else "small"

    @property
    def _is_detected(self) -> bool:
        return self.pvalue <= 0.05 or (math.isnan(self.pvalue) and self.psi >= MODERATE_PSI)

    def _describe(self) -> Description:
        size = self._size if self._is_detected or self.psi < MODERATE_PSI else "within chance"
        facts = {"stability index (PSI)": f"{max(self.psi, 0):.3f} ({size})"}
        if len(self.null_distribution):
            draws = describe_draws(self.null_distribution, self.exact)
            facts["p-value"] = f"{self.pvalue:.4g} ({draws})"
        if isinstance(self.output_gap, pd.Series):
            facts[f"change in mean {self._scale}"] = _largest_gaps(self.output_gap)
        elif not math.isnan(self.output_gap):
            facts[f"change in mean {self._scale}"] = format_change(self.output_gap)
        title = f"Shift of {counted(self.n_new, 'new row')} from {self.n_known:,} known"
        if not self._is_detected:
            return Description(title, facts, ["No move is shown beyond what chance gives."])
        excess = (self.columns["separation"] - self.columns["chance"]).clip(lower=0)
        shares = (excess / excess.sum())[:_COLUMNS_NAMED]
        shares = shares[shares >= 0.05]
        named = [f"{column_title(name)} ({share:.0%})" for name, share in shares.items()]
        facts["moved along"] = ", ".join(named) or "many columns, each a little"
        notes = [
            f"From {known:.1%} to {new:.1%} of the rows: {rule}"
            for rule, known, new in self.destinations[:_COLUMNS_NAMED].itertuples(index=False)
        ]
        if is_hedged(self.destinations[:_COLUMNS_NAMED]):
            notes.append(ALIKE_NOTE)
        return Description(title, facts, notes)


def _largest_gaps(gaps: pd.Series) -> str:
    """The changes of the few classes that changed most, in words."""
    largest = gaps.iloc[np.argsort(-gaps.abs().to_numpy(), kind="stable")[:_CLASSES_NAMED]]
    text = ", ".join(f"{name} {format_change(gap, 3)}" for name, gap in largest.items())
    return text if len(gaps) == len(largest) else f"{text} and {len(gaps) - len(largest):,} smaller"


def shift(
    prox: Proximity,
    X_new: Table,
    *,
    leaves: int = COARSE_LEAVES,
    n_perm: int = 999,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Shift:
    """How far new rows have moved from the known ones, along which columns, and where to.

    It compares how the two sets fall into the leaves of the trees, coarsened on both together.
    So it sees what matters to the model, changes in how columns go together included, and nothing
    that the model ignores.

    Parameters
    ----------
    prox : Proximity
        Of the known rows, held out or from training, with its model.
    X_new : table
        The new rows.
    leaves : int, default 16
        As in `coarsen`.
    n_perm : int, default 999
        Relabellings of the rows to draw; if there are no more, all are enumerated.
    rng : int or numpy.random.Generator, optional
        Source of the relabellings. Pass a seed to repeat a result.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Shift
        Read ``psi`` first: with many rows the test finds moves too small to matter.

    Raises
    ------
    ValueError
        If the proximity does not hold its model, `X_new` has other columns, or the model is
        constant.

    See Also
    --------
    novelty : The single new rows that resemble no known one.
    compare : A change of the model, on the same rows.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(50, random_state=0).fit(X[:220], y[:220])
    >>> heavier = X[220:].assign(bmi=X["bmi"] + 0.05)
    >>> moved = proximum.shift(proximum.as_proximity(model, X[:220]), heavier, rng=0)
    >>> moved.pvalue, moved.columns.index[0]
    (0.001, 'bmi')
    """
    prox = checked(prox, symmetric=False)
    leaves = runtime.check_count(leaves, "leaves", least=2)
    n_perm = runtime.check_count(n_perm, "n_perm", least=0)
    with runtime.threads(n_jobs):
        known = trees_of(prox, "shift")
        new = prox._model_leaves_of(X_new)
        trees = known.with_rows(new)
        require_splits(trees, "shift")
        trees = trees.pruned(leaves)
        columns = contrast_table(trees, new.sizes, known.sizes)
        gained = destinations(
            trees, new, as_frame(own_columns_of(prox, X_new), trees.columns), categories_of(prox)
        )
        coarse = trees.merged(known.leaves), trees.merged(new)
        del new
        psi = _psi(*coarse, trees.weights)
        statistic, null, exact = _test(*coarse, trees.weights, n_perm, rng)

    gaps = columns.filter(regex="^output_gap").sum()
    output_gap, scale = math.nan, ""
    if (outputs := trees.outputs) is not None:
        scale = scale_name(RowOutputs(outputs.base[None], outputs.link, outputs.classes))
        by_output = pd.Series(gaps.to_numpy(), outputs.classes, name="output_gap")
        output_gap = float(gaps.iloc[0]) if len(gaps) == 1 else by_output
    return Shift(
        psi=psi,
        pvalue=pvalue(statistic, null, exact),
        output_gap=output_gap,
        columns=columns,
        destinations=gained,
        statistic=statistic,
        null_distribution=null,
        exact=exact,
        n_known=len(prox),
        n_new=coarse[1].n_rows,
        _scale=scale,
    )


def _psi(known: Leaves, new: Leaves, tree_weights: Floats) -> float:
    """The trees' mean population stability index, beyond chance."""
    starts = known.offsets[1:-1]
    by_tree = zip(np.split(new.sizes, starts), np.split(known.sizes, starts), strict=True)
    return float(tree_weights @ [leaf_counts.psi_beyond_chance(*counts) for counts in by_tree])


def _test(
    known: Leaves, new: Leaves, tree_weights: Floats, n_perm: int, rng: Seed
) -> tuple[float, Floats, bool]:
    """The summed separation, its null distribution, and whether that is complete."""
    separation = _Separation(known, new, tree_weights)
    is_new = np.repeat([0, 1], [known.n_rows, new.n_rows])
    relabellings = Relabellings(len(is_new), n_perm, rng, classes=is_new)
    null = relabellings.run(_Separation.relabelled, (separation,))
    return float(separation.of_counts(new.sizes[:, None])[0]), null, relabellings.exact


class _Separation(runtime.Resident):
    """The share of the variance of "new or known?" that lies between leaves, over the trees."""

    def __init__(self, known: Leaves, new: Leaves, tree_weights: Floats) -> None:
        self.known, self.new = known, new
        self.sizes = known.sizes.astype(np.float64) + new.sizes
        self.share = new.n_rows / (known.n_rows + new.n_rows)
        self.weights = per_leaf(known, tree_weights, self.sizes) / (self.share * known.n_rows)

    def of_counts(self, counts: Array) -> Floats:
        """The statistic for each column of counts of new rows by slot."""
        excess = counts - self.share * self.sizes[:, None]
        statistics: Floats = self.weights @ np.square(excess)
        return statistics

    def relabelled(self, permutations: Array) -> Floats:
        """The statistic under each permutation of the known rows and then the new ones."""
        counts = np.zeros((len(self.sizes), leaf_counts.WIDTH), np.uint32)
        for leaves, start in (self.known, 0), (self.new, self.known.n_rows):
            for rows in runtime.spans(leaves.n_rows, _STEPS_BETWEEN_CHECKS / leaves.n_trees):
                runtime.checkpoint()
                marks = np.zeros((rows.stop - rows.start, leaf_counts.WIDTH), np.uint8)
                places = permutations[:, start + rows.start : start + rows.stop]
                marks[:, : len(permutations)] = (places >= self.known.n_rows).T
                leaf_counts.count_marked(leaves.codes, rows.start, leaves.offsets, marks, counts)
        return self.of_counts(counts[:, : len(permutations)])

"""Recognise a model's training rows and its training outcome from what its first trees noted.

A tree notes how many training rows each leaf held, and about their mean outcome. Rows and values
that had no part in the fit can match those notes only up to sampling noise, whose size random signs
on the rows show. The rows and the outcome of the fit match them better, since they made them.
docs/methods.md has the argument, and benchmarks/calibration.py measures the limits chosen here.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from proximum.core.proximity import Proximity
from proximum.engines.structure import LeafRecord
from proximum.runtime.refusals import MemoryRefusal
from proximum.types import Array, Floats, Ints, Mask

_N_SIGNS = 24  # draws of random signs
_FEW_VALUES = 12  # numbers with no more distinct values are taken as classes
_MOST_OUTPUTS = 16  # a record with more is mixed down to this many
_LINEAR_TREES = 4
_CLASSES_TRIED = 4
_NEWTON_STEPS = 8
_FEWEST_LEAVES_FOR_CURVE = 12
_FEWEST_ROWS_FOR_QUANTILE = 8
_QUANTILES = 0.5, 0.05, 0.1, 0.2, 0.25, 0.75, 0.8, 0.9, 0.95
_ROUNDING = 1e-9


def is_training_rows(prox: Proximity) -> bool:
    """Return whether the leaf counts show that most rows of `prox` were fitted on.

    It is False without a record, and where the leaves or the rows are too few to tell.
    """
    return FirstTrees.of(prox).show_training_rows()


def is_training_outcome(prox: Proximity, values: pd.Series) -> bool:
    """Return whether `values`, in row order, are the outcome that these rows were fitted to.

    Renamed or merged classes count, and so do monotone functions and bands of a number. Rows
    without a value are left out.
    """
    return FirstTrees.of(prox).show_outcome(values)


class Misfit(NamedTuple):
    """A sum of squares, against what rows that had no part in the fit would give."""

    ratio: float
    chance: float  # that they give one as small

    @classmethod
    def among(cls, observed: float, draws: Floats) -> "Misfit":
        """Return the misfit under a gamma law with the mean and the variance of the `draws`."""
        mean = float(draws.mean())
        if mean < _ROUNDING**2:
            return cls(np.inf, 1.0)
        shape = max(mean**2 / max(float(draws.var()), (_ROUNDING * mean) ** 2), 0.5)
        return cls(observed / mean, float(special.gammainc(shape, shape * observed / mean)))


class Variable(NamedTuple):
    """A candidate for the outcome: the codes of a few classes, or else numbers."""

    values: Array
    is_classes: bool

    @classmethod
    def readings(cls, values: pd.Series) -> list["Variable"]:
        """Return complete values as classes, as numbers or as both; none if they are constant."""
        codes, levels = pd.factorize(values)
        if len(levels) < 2:
            return []
        classes, numbers = cls(codes, is_classes=True), values.infer_objects()
        if len(levels) <= _FEW_VALUES or numbers.dtype.kind not in "iuf":
            return [classes]
        finite = np.nan_to_num(numbers.to_numpy(np.float64))
        as_numbers = cls(finite / np.abs(finite).max(), is_classes=False)
        return [as_numbers, classes] if len(levels) <= len(values) / 5 else [as_numbers]

    def one_against_rest(self, code: int) -> "Variable":
        """Return whether each row is of this class, as two classes."""
        return Variable((self.values == code).astype(np.int64), is_classes=True)

    def scores(self, fit: Floats) -> list[Floats]:
        """Return the centred numbers that the variable may stand for, in a model with this fit."""
        if self.is_classes:
            means = _means_by(self.values, fit - fit.mean(axis=0))[self.values]
            main_direction = np.linalg.eigh(means.T @ means).eigenvectors[:, -1]
            return [means @ main_direction]
        ranks = pd.Series(self.values).rank().to_numpy()
        normal_scores = special.ndtri((ranks - 0.5) / len(ranks))
        return [self.values - self.values.mean(), normal_scores - normal_scores.mean()]


class _Membership:
    """Which rows each leaf of some trees holds. The leaves are numbered across the trees."""

    def __init__(self, codes: Array, n_leaves: list[int]) -> None:
        self.n_trees, n = codes.shape
        self.slots = codes + np.cumsum([0, *n_leaves[:-1]])[:, None]
        entries = np.ones(codes.size), self.slots.T.ravel(), np.arange(n + 1) * self.n_trees
        self.matrix = sparse.csr_array(entries, shape=(n, sum(n_leaves)))
        self.counts = np.bincount(self.slots.ravel(), minlength=sum(n_leaves))

    def smoothed(self, columns: Floats) -> Floats:
        """Return, for each row, the mean of the columns in its leaf, averaged over the trees."""
        leaf_means = (self.matrix.T @ columns) / np.maximum(self.counts, 1)[:, None]
        smooth: Floats = self.matrix @ leaf_means / self.n_trees
        return smooth


class FirstTrees:
    """The leaves of some rows in a model's first trees, tree by row, and what those trees noted."""

    def __init__(
        self, codes: Array, records: Sequence[LeafRecord], count_classes: Callable[[], int | None]
    ) -> None:
        self.codes, self.records, self.n = codes, records, codes.shape[1]
        self.count_classes = count_classes  # reads every tree, so it is asked only in doubt

    @classmethod
    def of(cls, prox: Proximity) -> "FirstTrees":
        """Return the first trees of a proximity's model; none if it has no record."""
        count_classes = partial(_count_classes, prox)
        if (leaves := prox._recorded_leaves()) is None:
            return cls(np.empty((0, len(prox)), np.uint8), [], count_classes)
        return cls(leaves.codes, prox._leaf_records(), count_classes)

    @property
    def has_values(self) -> bool:
        """Whether the record could show the outcome at all."""
        return any(record.values is not None for record in self.records)

    def show_training_rows(self) -> bool:
        """Return whether the leaf counts show that most of the rows were fitted on."""
        misfit = self.count_misfit
        return misfit is not None and misfit.ratio < 0.85 and misfit.chance < 0.05

    def show_outcome(self, values: pd.Series) -> bool:
        """Return whether `values` are the outcome that these rows were fitted to."""
        if not self.has_values:
            return False
        if not (known := values.notna().to_numpy()).all():
            rest = FirstTrees(self.codes[:, known], self.records, self.count_classes)
            return rest.show_outcome(values[known])
        return any(
            self._is_related(trees, variable) and self._were_fitted_to(trees, variable)
            for variable in Variable.readings(values)
            for trees in self.trees_by_output
        )

    # The rows.

    @cached_property
    def _signs(self) -> Floats:
        """Columns of random signs: the same on every call, and no part of the user's `rng`."""
        return 2.0 * np.random.default_rng(0).integers(2, size=(self.n, _N_SIGNS), dtype=bool) - 1

    @cached_property
    def count_misfit(self) -> Misfit | None:
        """How far the rows' leaf counts are from the recorded ones; None without those."""
        sizes = {
            t: record.sizes
            for t, record in enumerate(self.records)
            if record.sizes is not None and record.sizes.sum() > 0
        }
        if not sizes:
            return None
        counts = {t: whole for t, own in sizes.items() if (whole := _as_counts(own)) is not None}
        n_recorded = max((own.sum() for own in counts.values()), default=np.inf)
        misfit = self._chi_square(sizes, n_recorded)
        if 0 < len(counts) < len(sizes):  # a booster's later sizes may be weighted by its fit
            misfit = min(misfit, self._chi_square(counts, n_recorded), key=lambda m: m.chance)
        return misfit

    def _chi_square(self, sizes: dict[int, Floats], n_recorded: float) -> Misfit:
        """Return the χ² between the rows' leaf counts and the `sizes` of some trees."""
        leaves = _Membership(self.codes[list(sizes)], [len(own) for own in sizes.values()])
        expected = np.concatenate([self.n * own / own.sum() for own in sizes.values()])
        weights = 1 / np.where(expected > 0, expected, expected[expected > 0].min())
        noise = leaves.matrix.T @ (self._signs - self._signs.mean(axis=0))
        misses = np.sqrt(weights)[:, None] * np.column_stack([leaves.counts - expected, noise])
        # A stratified test set has the classes' shares right too, so those count for neither side.
        shares = np.sqrt(weights)[:, None] * (leaves.matrix.T @ self._centred_fits())
        misses -= shares @ np.linalg.lstsq(shares, misses)[0]
        observed, draws = float(misses[:, 0] @ misses[:, 0]), np.square(misses[:, 1:]).sum(axis=0)
        # The record is a sample too. The draws hold a little of its noise already.
        return Misfit.among(observed, draws * (1 + 0.8 * self.n / n_recorded))

    def _centred_fits(self) -> Floats:
        """Return, as centred columns, what the trees predict for each row."""
        if not self.has_values:
            return np.zeros((self.n, 1))
        fits = np.hstack([self._fit(trees) for trees in self.trees_by_output])
        centred: Floats = fits - fits.mean(axis=0)
        return centred

    @cached_property
    def _n_counted(self) -> float | None:
        """The number of rows in each tree's record, if it is the same in all."""
        totals = {float(record.sizes.sum()) for record in self.records if record.sizes is not None}
        return totals.pop() if len(totals) == 1 else None

    def _mismatch_share(self) -> float:
        """Return the least share of the rows, or of the counted ones, that the others lack."""
        if not self._n_counted:
            return 0.0
        return 1 - min(self.n, self._n_counted) / max(self.n, self._n_counted)

    def _could_be_training_rows(self) -> bool:
        """Return False if the leaf counts look like those of other rows."""
        return self.count_misfit is None or self.count_misfit.chance < 0.4

    # The outcome.

    @cached_property
    def _leaf_values(self) -> dict[int, Floats]:
        """For each tree that has them, its values: leaves by outputs."""
        found = {}
        for t, record in enumerate(self.records):
            if record.values is not None:
                found[t] = np.nan_to_num(record.values, posinf=0, neginf=0)
        width = next(iter(found.values())).shape[1]
        return {t: values for t, values in found.items() if values.shape[1] == width}

    def _row_values(self, tree: int) -> Floats:
        """Return the values of each row's leaf in one tree."""
        values = self._leaf_values[tree]
        if values.shape[1] > _MOST_OUTPUTS:
            values = values @ np.random.default_rng(0).normal(size=(values.shape[1], _MOST_OUTPUTS))
        of_rows: Floats = values.take(self.codes[tree], axis=0)
        return of_rows

    @cached_property
    def trees_by_output(self) -> list[tuple[int, ...]]:
        """The trees in sets that predict the same thing: boosters take the classes in turn."""
        trees = tuple(self._leaf_values)
        if len(trees) == 1 or self._leaf_values[trees[0]].shape[1] > 1:
            return [trees]
        some_rows = self.codes[:, :: max(1, self.n // 2000)]
        values = np.array([self._leaf_values[t][some_rows[t], 0] for t in trees])
        values -= values.mean(axis=1, keepdims=True)
        values /= np.linalg.norm(values, axis=1, keepdims=True).clip(_ROUNDING**2)
        likeness = values @ values.T
        by_lag = np.array([likeness.diagonal(lag).mean() for lag in range(1, len(trees))])
        alike = np.flatnonzero(by_lag > max(0.4 * by_lag.max(), 0.03))
        period = alike[0] + 1 if len(alike) else len(trees)
        if period == 1:
            return [trees]
        # Trees on small subsamples of noise can be unlike each other too, so ask the model.
        n_classes = self.count_classes()
        if n_classes == 2:
            return [trees]
        period = n_classes or period
        by_output = [trees[first::period] for first in range(min(period, len(trees)))]
        return by_output if n_classes else [trees, *by_output]

    def _fit(self, trees: tuple[int, ...]) -> Floats:
        """Return the mean over the trees of each row's values."""
        fit: Floats = np.zeros_like(self._row_values(trees[0]))
        for tree in trees:
            fit += self._row_values(tree)
        return fit / len(trees)

    def _is_related(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether the variable follows the trees' fit more than a shuffled one would."""
        fit = self._fit(trees)
        fit -= fit.mean(axis=0)
        if variable.is_classes:
            n_free, total = variable.values.max(), np.square(fit).sum()
            share = np.square(_means_by(variable.values, fit)[variable.values]).sum() / (total or 1)
        else:
            n_free, score = 1, variable.scores(fit)[-1]
            share = np.square(score @ fit).sum() / ((score @ score) * np.square(fit).sum() or 1)
        return bool(special.chdtrc(n_free, (self.n - 1) * share) < 0.01)

    def _were_fitted_to(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether any of the checks shows that the variable made these trees' values."""
        if self._is_curve_of_first_tree(trees[0], variable):
            return True  # whatever the sizes say, since XGBoost's hold the class weights
        return self._could_be_training_rows() and (
            self.is_memorised(trees, variable)
            or self._is_averaged(trees, variable)
            or self._has_averaged_class(trees, variable)
            or self._is_boosted_from_even_odds(trees, variable)
            or self._has_quantile_leaves(trees[0], variable)
        )

    def is_memorised(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether the variable is what most trees say of each row, to the last digit.

        A tree that is grown out gives the rows that it drew their own outcome, and only its other
        rows a guess. So the outcome is closer to the trees' verdict than they are to each other.
        """
        n_outputs = self._leaf_values[trees[0]].shape[1]
        if n_outputs > 1 and not (variable.is_classes and self._has_pure_leaves(trees[0])):
            return False
        verdicts, levels = self._verdicts(trees)
        majority, n_agreeing = _majority(verdicts)
        is_firm = n_agreeing > len(trees) / 2
        if is_firm.mean() < 0.4:
            return False
        is_classifier = levels is None or len(levels) <= _FEW_VALUES
        # Two trees agree on a class by chance, but on a number only if they drew the row.
        rows = np.ones(self.n, bool) if is_classifier else is_firm
        target, by_verdict = _fit_to_verdicts(variable, majority, rows, verdicts.max() + 1, levels)
        decided = by_verdict[majority[rows]]
        misfit = np.square(target - decided).sum()
        total = np.square(target - target.mean(axis=0)).sum()
        spread = np.mean([np.square(by_verdict[own[rows]] - decided).sum() for own in verdicts])
        allowed = 0.3 * spread
        if is_classifier:  # held-out rows among the others cannot be told apart, and may be wrong
            has_surplus = self.n / 2 <= (self._n_counted or 0) < self.n
            surplus = self._mismatch_share() if has_surplus else 0
            allowed = 1.2 * spread + surplus * total
        return bool(total > 0 and misfit <= min(allowed + _ROUNDING * total, 0.6 * total))

    def _has_pure_leaves(self, tree: int) -> bool:
        """Return whether most rows are in a leaf that has a value for one output alone."""
        is_pure = np.count_nonzero(self._leaf_values[tree], axis=1) == 1
        return bool(is_pure[self.codes[tree]].mean() > 0.8)

    def _verdicts(self, trees: tuple[int, ...]) -> tuple[Ints, Array | None]:
        """Return a code for what each tree says of each row, and the numbers behind the codes.

        With several outputs the code is the largest one's, and there are no numbers. Then a row
        in a mixed leaf still has a verdict.
        """
        values = [self._leaf_values[t] for t in trees]
        if values[0].shape[1] > 1:
            levels, by_leaf = None, [own.argmax(axis=1) for own in values]
        else:
            # Single precision merges the means that differ by their rounding alone.
            numbers = np.concatenate(values)[:, 0].astype(np.float32)
            levels, codes = np.unique(numbers, return_inverse=True)
            by_leaf = np.split(codes, np.cumsum([len(own) for own in values])[:-1])
        return np.array([own[self.codes[t]] for t, own in zip(trees, by_leaf, strict=True)]), levels

    def _is_averaged(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether the leaf values are the variable's leaf means, sampling noise and all."""
        if variable.is_classes and variable.values.max() > max(_FEW_VALUES, self.n**0.5):
            return False  # scores for so many classes could copy any fit
        misfits = self.mean_misfits(trees, variable)
        if any(self._is_close(misfit, variable) for misfit in misfits):
            return True
        # Other losses are linear only in a booster's first few trees. Those have few leaves, so a
        # second look at them needs strong evidence.
        misfits = self.mean_misfits(trees[:_LINEAR_TREES], variable)
        return any(misfit.chance < 0.01 and self._is_close(misfit, variable) for misfit in misfits)

    def _has_averaged_class(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether the leaf values follow the leaf shares of one of many classes.

        Trees are fitted to each class against the rest. One score for all the classes matches that
        only if the rest are alike. This is a further look, so it needs strong evidence.
        """
        if not variable.is_classes or variable.values.max() < 2 or not self.show_training_rows():
            return False
        if (self.count_classes() or 0) < 3:
            return False
        fit = self._fit(trees)
        excess = _means_by(variable.values, fit - fit.mean(axis=0))
        favoured = pd.unique((excess * np.bincount(variable.values)[:, None]).argmax(axis=0))
        return any(
            misfit.chance < 0.001 and self._is_close(misfit, variable)
            for code in favoured[:_CLASSES_TRIED]
            for some in (trees, trees[:1])
            for misfit in self.mean_misfits(some, variable.one_against_rest(code))
        )

    def _is_boosted_from_even_odds(self, trees: tuple[int, ...], variable: Variable) -> bool:
        """Return whether the leaf values are steps from even odds to the shares of two classes.

        CatBoost starts there. It takes one Newton step in a leaf, or so many that it arrives at
        the log-odds of the leaf's share. This too needs strong evidence.
        """
        if not variable.is_classes or variable.values.max() != 1 or not self.show_training_rows():
            return False
        if self._leaf_values[trees[0]].shape[1] > 1:
            return False
        first = self._row_values(trees[0])
        is_favoured = variable.values == _means_by(variable.values, first).argmax()
        stretch = _logistic_slope(first[:, 0], is_favoured)  # undoes the learning rate
        so_far = np.zeros_like(first)
        predictions, steps, arrivals, penalties = (np.zeros_like(first) for _ in range(4))
        for tree in trees:
            codes, values = self.codes[tree], self._row_values(tree)
            chances = special.expit(so_far)
            predictions += _means_by(codes, chances)[codes]
            steps += values * _means_by(codes, chances * (1 - chances))[codes]
            arrivals += _means_by(codes, special.expit(so_far + stretch * values))[codes]
            penalties += values / np.bincount(codes)[codes, None]
            so_far += values
        columns = self._leaf_means(trees, is_favoured.astype(np.float64))
        readings = [predictions, steps, penalties], [predictions, arrivals, penalties]
        misfits = (_unexplained(columns, np.column_stack(reading)) for reading in readings)
        return any(misfit.chance < 0.001 and self._is_close(misfit, variable) for misfit in misfits)

    def _is_curve_of_first_tree(self, tree: int, variable: Variable) -> bool:
        """Return whether the variable's leaf means lie on a smooth curve of one tree's values.

        That holds in a booster's first tree under class weights, and under losses such as
        Poisson's. A curve can follow more than a line, so the fit must be all but exact.
        """
        values = self._row_values(tree)
        if values.shape[1] > 1 or len(np.unique(values)) < _FEWEST_LEAVES_FOR_CURVE:
            return False
        if variable.is_classes and variable.values.max() > _FEW_VALUES:
            return False
        codes, values = self.codes[tree], (values - values.mean()) / values.std()
        powers = [values**power for power in range(1, 5)]
        curve = np.column_stack([*powers, values / np.bincount(codes)[codes, None]])
        misfit = _unexplained(self._leaf_means((tree,), variable.scores(values)[0]), curve)
        return misfit.ratio < 0.1 and misfit.chance < 1e-4

    def _has_quantile_leaves(self, tree: int, variable: Variable) -> bool:
        """Return whether one tree's values are linear in the variable's median in each leaf.

        The absolute loss makes them so in a booster's first tree; the pinball loss does for
        another quantile.
        """
        values = self._leaf_values[tree]
        if variable.is_classes or values.shape[1] > 1 or not self.show_training_rows():
            return False
        counts = np.bincount(self.codes[tree], minlength=len(values))
        ordered = variable.values[np.lexsort((variable.values, self.codes[tree]))]
        is_used = counts >= _FEWEST_ROWS_FOR_QUANTILE
        starts, sizes = (np.cumsum(counts) - counts)[is_used], counts[is_used]
        if not len(sizes):
            return False

        def quantiles(levels: Floats | float) -> Floats:
            places = starts + np.clip(levels, 0, 1) * (sizes - 1)
            found: Floats = np.interp(places, np.arange(self.n), ordered)
            return found

        for level in _QUANTILES:
            reach = np.sqrt(level * (1 - level) / sizes)
            errors = (quantiles(level + reach) - quantiles(level - reach)) / 2
            misfit = _off_the_line(values[is_used, 0], quantiles(level), errors)
            if misfit.ratio < 0.1 and misfit.chance < 1e-4:
                return True
        return False

    def _is_close(self, misfit: Misfit, variable: Variable) -> bool:
        """Return whether the leaf means miss the record by no more than the outcome's would."""
        counts = self.count_misfit
        if counts is None:
            return misfit.ratio < 0.5 and misfit.chance < 0.01
        if misfit.ratio > 0.9 or misfit.chance > 0.45 or misfit.chance * counts.chance > 0.04:
            return False
        # In a subset, a mixture or a subsample the outcome misses the record as the rows do.
        # Where the rows match it closely, the outcome must too.
        are_other_rows = counts.ratio > 0.3 or self._n_counted not in (None, self.n)
        is_convincing = misfit.chance < 0.22 or are_other_rows
        most = 0.15 + 0.95 * counts.ratio**0.5 + 0.5 * self._mismatch_share()
        if is_convincing and misfit.ratio < most:
            return True
        # Bands keep only a part of a number's variance: 2/π, for the halves of a normal one.
        if not variable.is_classes:
            return False
        n_classes = self.count_classes()
        return n_classes is None or variable.values.max() + 1 < n_classes

    def mean_misfits(self, trees: tuple[int, ...], variable: Variable) -> Iterator[Misfit]:
        """Yield how far the variable's leaf means are from the record, for each reading of both."""
        fit = self._fit(trees)
        for score in variable.scores(fit):
            columns = self._leaf_means(trees, score)
            yield _unexplained(columns, self._predictors(trees, None))
            if variable.is_classes and fit.shape[1] == 1:
                favoured_share = np.mean(score == score.max())
                yield _unexplained(columns, self._predictors(trees, favoured_share))

    def _leaf_means(self, trees: tuple[int, ...], score: Floats) -> Floats:
        """Return centred columns: each row's leaf mean of the score, then draws of its noise."""
        leaves = _Membership(self.codes[list(trees)], [len(self._leaf_values[t]) for t in trees])
        own_weight = (1 / leaves.counts[leaves.slots]).mean(axis=0)
        score = score[:, None] / (np.abs(score).max() or 1)
        means = leaves.smoothed(score)
        # A row pulls its leaf's mean towards itself, which hides some of its deviation.
        deviations = (score - means) / np.sqrt((1 - own_weight).clip(0.05))[:, None]
        columns = np.column_stack([means, leaves.smoothed(deviations * self._signs)])
        centred: Floats = columns - columns.mean(axis=0)
        return centred

    def _predictors(self, trees: tuple[int, ...], class_share: float | None) -> Floats:
        """Return columns in which the outcome's leaf means, averaged over the trees, are linear.

        A booster's leaf takes a Newton step: the mean outcome is the prediction so far, plus the
        value times the curvature of the loss and its penalty. The loss is the squared error or,
        given the share of the class that the trees predict, the logistic one. A forest's leaf
        holds the mean itself, which is the first case without a prediction so far.
        """
        so_far = np.zeros_like(self._row_values(trees[0]))
        predictions, steps, penalties = (np.zeros_like(so_far) for _ in range(3))
        for tree in trees:
            codes, values = self.codes[tree], self._row_values(tree)
            if tree == trees[0]:
                values -= values.mean(axis=0)  # some engines put the intercept there
            if class_share is None:
                predictions += _means_by(codes, so_far)[codes]
                steps += values
            else:
                chances = special.expit(special.logit(class_share) + so_far)
                predictions += _means_by(codes, chances)[codes]
                steps += values * _means_by(codes, chances * (1 - chances))[codes]
            penalties += values / np.bincount(codes)[codes, None]
            so_far += values
        # Among large leaves a penalty does not show, and its column would only soak up misfit.
        has_small_leaves = np.bincount(self.codes[trees[0]])[self.codes[trees[0]]].min() < 10
        if has_small_leaves:
            return np.column_stack([predictions, steps, penalties])
        return np.column_stack([predictions, steps])


def _count_classes(prox: Proximity) -> int | None:
    """Return the number of the model's classes; None unless it is known to be a classifier."""
    try:
        outputs = prox._outputs()
    except MemoryRefusal:
        return None
    if outputs is None or outputs.classes is None:
        return None
    return max(len(outputs.classes), 2)  # two classes share one output


def _as_counts(sizes: Floats) -> Floats | None:
    """Return the smallest whole numbers that the sizes are in proportion to, if there are any."""
    if np.array_equal(sizes, np.rint(sizes)):
        return sizes
    relative = sizes / sizes[sizes > 0].min()
    trials = np.outer(np.arange(1, 500), np.unique(relative)[:32])
    fitting = np.flatnonzero(np.isclose(trials, np.rint(trials), 2e-6, 0).all(axis=1))
    return np.rint(relative * (fitting[0] + 1)) if len(fitting) else None


def _off_the_line(x: Floats, y: Floats, errors: Floats) -> Misfit:
    """Return the χ² of a line through points with these standard errors; those with none go."""
    is_noisy = errors > _ROUNDING
    if is_noisy.sum() < _FEWEST_LEAVES_FOR_CURVE:
        return Misfit(np.inf, 1.0)
    scaled = np.column_stack([np.ones(len(x)), x, y])[is_noisy] / errors[is_noisy, None]
    line, target = scaled[:, :2], scaled[:, 2]
    squares = float(np.square(target - line @ np.linalg.lstsq(line, target, rcond=None)[0]).sum())
    n_free = len(target) - 2
    return Misfit(squares / n_free, float(special.chdtr(n_free, squares)))


def _logistic_slope(x: Floats, is_case: Mask) -> float:
    """Return the slope of a logistic regression through the origin, by Newton's method."""
    slope = 0.0
    for _ in range(_NEWTON_STEPS):
        chances = special.expit(slope * x)
        slope += x @ (is_case - chances) / ((x * x) @ (chances * (1 - chances)) + _ROUNDING**2)
    return float(slope)


def _unexplained(columns: Floats, predictors: Floats) -> Misfit:
    """Return what the predictors leave of the first centred column, against the other columns."""
    predictors = predictors - predictors.mean(axis=0)
    predictors /= np.linalg.norm(predictors, axis=0).clip(_ROUNDING**2)
    inverse = np.linalg.pinv(predictors.T @ predictors, rtol=1e-10, hermitian=True)
    left = columns - predictors @ (inverse @ (predictors.T @ columns))
    squares = np.einsum("ij,ij->j", left, left)
    return Misfit.among(float(squares[0]), squares[1:])


def _means_by(codes: Array, columns: Floats, n_codes: int = 0) -> Floats:
    """Return the mean of the columns for each code; 0 for a code that does not occur."""
    counts = np.bincount(codes, minlength=n_codes).clip(1)
    return np.column_stack([np.bincount(codes, column, n_codes) / counts for column in columns.T])


def _majority(verdicts: Ints) -> tuple[Ints, Ints]:
    """Return each row's most common verdict, and the number of trees that give it."""
    n_alike = np.array([np.count_nonzero(verdicts == own, axis=0) for own in verdicts])
    return verdicts[n_alike.argmax(axis=0), np.arange(verdicts.shape[1])], n_alike.max(axis=0)


def _fit_to_verdicts(
    variable: Variable, majority: Ints, rows: Mask, n_verdicts: int, levels: Array | None
) -> tuple[Floats, Floats]:
    """Return the variable on `rows` as columns of numbers, and what each verdict predicts of them.

    Classes may predict anything. Numbers, the `levels`, predict by a monotone function.
    """
    values, majority = variable.values[rows], majority[rows]
    if not variable.is_classes:
        target = pd.Series(values).rank().to_numpy()[:, None]
    elif levels is not None:
        target = _means_by(values, majority[:, None].astype(np.float64))[values]
    elif values.max() < _MOST_OUTPUTS:
        target = np.eye(values.max() + 1)[values]
    else:
        target = np.random.default_rng(0).normal(size=(values.max() + 1, _MOST_OUTPUTS))[values]
    target = target - target.mean(axis=0)
    means = _means_by(majority, target, n_verdicts)
    if levels is None:
        return target, means

    from scipy.optimize import isotonic_regression  # slow to import, and seldom needed

    seen, counts = np.unique(majority, return_counts=True)
    rises = bool(target[:, 0] @ majority >= 0)
    monotone = isotonic_regression(means[seen, 0], weights=counts, increasing=rises).x
    return target, np.interp(np.arange(n_verdicts), seen, monotone)[:, None]

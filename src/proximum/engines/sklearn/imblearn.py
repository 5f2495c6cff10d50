"""imbalanced-learn's balanced forest, whose trees each see a sampler's choice of rows."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn import private
from proximum.engines.sklearn.bagged_trees import Bagged
from proximum.engines.sklearn.draws import Draws
from proximum.engines.sklearn.trees import Averaged
from proximum.engines.training_rows import check_row_count, wrong_row_count
from proximum.types import Array, Bags

_BEYOND_CHANCE = 1e-9


class Sampled(Draws):
    """The rows that each sampler chose. With `bootstrap`, the tree draws again among them."""

    def __init__(self, model: Any) -> None:
        super().__init__(RandomForestClassifier(bootstrap=model.bootstrap), model.estimators_)
        self.samplers = list(model.samplers_)
        self.n_training = len(getattr(model, "oob_decision_function_", ()))

    def check_size(self, n_rows: int) -> None:
        if self.n_training:
            check_row_count(n_rows, self.n_training)
            return
        # Nothing else records the number of rows, but the last that any sampler chose is near it.
        least = 1 + max(int(sampler.sample_indices_.max()) for sampler in self.samplers)
        if n_rows < least:
            raise wrong_row_count(n_rows, f"at least {least:,}")
        if self._chance_of_no_draw(n_rows) ** (n_rows - least) < _BEYOND_CHANCE:
            raise wrong_row_count(n_rows, f"about {least:,}")

    def rows(self, tree: int, state: np.random.RandomState) -> Array:
        rows: Array = self.samplers[tree].sample_indices_[self._positions(tree, state)]
        return rows

    def counted(self, bags: Bags) -> Bags:
        if not self.recipe.bootstrap:
            return bags
        counted = np.empty_like(bags)
        state = np.random.RandomState()
        for tree, seed in enumerate(self.seeds()):
            state.seed(seed)
            seen = self.samplers[tree].sample_indices_[np.unique(self._positions(tree, state))]
            counted[tree] = np.bincount(seen, minlength=bags.shape[1])
        return counted

    def _chance_of_no_draw(self, n_rows: int) -> float:
        """An upper bound on the chance that no sampler chose a given one of `n_rows` rows."""
        # A row competes with at most all the others, for at least the smallest class's draws.
        n_draws = sum(min(s.sampling_strategy_.values(), default=0) for s in self.samplers)
        return float((1 - 1 / n_rows) ** n_draws)

    def _positions(self, tree: int, state: np.random.RandomState) -> Array:
        """What a tree drew, as positions among the rows that its sampler chose."""
        n_chosen = len(self.samplers[tree].sample_indices_)
        n_draws = round(self.members[tree].tree_.weighted_n_node_samples[0])
        return private.drawn_rows(private.resized(self.recipe, n_chosen, n_draws), state)


def balanced_forest(model: Any) -> Ensemble:
    """The ensemble of a BalancedRandomForestClassifier."""
    inner = Averaged(model, fitted(model, "estimators_"))
    inner.independent = True
    inner.check_apply(model)
    return Bagged(inner, inner.trees, Sampled(model), model.class_weight)

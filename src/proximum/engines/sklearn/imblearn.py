"""imbalanced-learn's balanced forest, whose trees each see a sampler's choice of rows."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import fitted
from proximum.engines.sklearn.bagged_trees import Bagged
from proximum.engines.sklearn.draws import Counts, Draws
from proximum.engines.sklearn.trees import SklearnTrees
from proximum.engines.training_rows import check_row_count


class Sampled(Draws):
    """The rows that each sampler chose. With `bootstrap`, the tree draws again among them."""

    def __init__(self, model: Any) -> None:
        plain = RandomForestClassifier(bootstrap=model.bootstrap)
        super().__init__(plain, [member.random_state for member in model.estimators_])
        self.chosen = [sampler.sample_indices_ for sampler in model.samplers_]
        self.sizes = [
            round(member.tree_.weighted_n_node_samples[0]) for member in model.estimators_
        ]
        self.n_training = len(getattr(model, "oob_decision_function_", ()))

    def check_size(self, n_rows: int) -> None:
        if self.n_training:
            check_row_count(n_rows, self.n_training)
        # Nothing else records the number of rows. Any beyond the last are out of every bag.
        elif n_rows < (least := 1 + max(rows.max() for rows in self.chosen)):
            raise ValueError(
                f"X has {n_rows:,} rows but the model was fitted on at least {least:,}. "
                "Give them all, in training order, or use kind='inbag'."
            )

    def rows(self, tree: int, state: np.random.RandomState) -> NDArray[Any]:
        rows: NDArray[Any] = self.chosen[tree][self._positions(tree, state)]
        return rows

    def counted(self, bags: Counts) -> Counts:
        if not self.shell.bootstrap:
            return bags
        counted, state = np.empty_like(bags), np.random.RandomState()
        for tree, rows in enumerate(self.chosen):
            seen = rows[np.unique(self._positions(tree, state))]
            counted[tree] = np.bincount(seen, minlength=bags.shape[1])
        return counted

    def _positions(self, tree: int, state: np.random.RandomState) -> NDArray[Any]:
        shell = copy(self.shell)
        shell._n_samples, shell._n_samples_bootstrap = len(self.chosen[tree]), self.sizes[tree]
        return self._draw(shell, tree, state)


def balanced_forest(model: Any) -> Ensemble:
    inner = SklearnTrees(model, fitted(model, "estimators_"))
    inner.independent = True
    return Bagged(inner, inner.trees, Sampled(model), model.class_weight)

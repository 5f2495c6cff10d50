"""Trees that each saw a sample of the rows, and kept a count of them in every leaf."""

from functools import partial
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray

from proximum.engines.delegate import Delegate
from proximum.engines.ensemble import Ensemble
from proximum.engines.sklearn.draws import Draws
from proximum.engines.sklearn.row_weights import leaf_gaps, recover_weights
from proximum.engines.sklearn.trees import at_leaves
from proximum.engines.training_rows import check_training_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Bags, Codes

_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


class Bagged(Delegate):
    """`inner` with the bags of its `trees`, which are scikit-learn's `tree_` objects."""

    def __init__(self, inner: Ensemble, trees: list[Any], draws: Draws, class_weight: Any) -> None:
        super().__init__(inner)
        self.trees, self.draws = trees, draws
        self.weighs_classes = class_weight is not None
        self.weighs_zero = isinstance(class_weight, dict) and not all(class_weight.values())

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        bags = self.draws.counts(leaves.shape[1])
        counted: NDArray[Any] = self.draws.counted(bags)
        sizes = np.array([tree.n_node_samples[0] for tree in self.trees])
        # A tree that took the counts as weights saw each row once; any other saw the repeats.
        if (counted.sum(axis=1) != sizes).any():
            counted = counted > 0
        drawn = counted.sum(axis=1)
        # A tree drops rows of weight 0, unless the weights have already ruled the draw.
        may_drop = not self.draws.by_weight or self.weighs_zero
        if (drawn < sizes).any() or ((drawn > sizes).any() and not may_drop):
            raise ValueRefusal(
                f"The rows that this {self.name} lists are not those that its trees saw, as "
                "happens after a warm start or a change to its settings or weights.",
                "Refit it from scratch, or use kind='inbag'.",
                code="no_bags",
            )
        if check_rows:
            # Earlier versions sent some rows with NaN one way in fit and the other way in apply.
            fixed_in = (1, 9) if self.name == "IsolationForest" else (1, 8)
            exact = fixed_in <= _VERSION or not any(map(_saw_nan, self.trees))
            check_training_rows(leaves, partial(self._misplaced, counted), exact=exact)
        return bags

    def training_weights(
        self, leaves: Codes, bags: NDArray[Any], sample_weight: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        return recover_weights(
            self.trees, self.draws, self.weighs_classes, leaves, bags, sample_weight
        )

    def _misplaced(self, counted: NDArray[Any], leaves: Codes) -> float:
        """The share of the recorded rows that their leaves now lack."""
        recorded = [at_leaves(tree, "n_node_samples") for tree in self.trees]
        total = sum(sizes.sum() for sizes in recorded)
        dropped = counted.sum() - total
        return float((leaf_gaps(leaves, counted, recorded).sum() - dropped) / (2 * total))


def _saw_nan(tree: Any) -> bool:
    """Whether a `tree_` shows that it met NaN in fit: otherwise, NaN goes to the larger child."""
    splits = tree.children_left >= 0
    sizes = tree.n_node_samples
    left_is_larger = sizes[tree.children_left[splits]] > sizes[tree.children_right[splits]]
    sends_nan_elsewhere = tree.missing_go_to_left[splits] != left_is_larger
    return bool(sends_nan_elsewhere.any() or np.isinf(tree.threshold[splits]).any())

"""Have scikit-learn draw each tree's rows again."""

from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum import costs, runtime
from proximum.engines.training_rows import check_row_count

Counts = NDArray[np.unsignedinteger[Any]]


class Draws:
    """The seeds and settings from which a forest or a Bagging model drew its rows.

    `estimators_samples_` holds the recipe, which changes between versions. It is asked for one tree
    at a time, on a copy of the model without its trees: all at once takes four bytes for each row
    and tree, and making a generator for each seed takes longer than all the rest on small data.
    """

    def __init__(self, model: Any, seeds: list[int]) -> None:
        self.seeds = seeds
        self.shell = object.__new__(type(model))
        vars(self.shell).update(
            {k: v for k, v in vars(model).items() if v is None or np.isscalar(v)}
        )
        # From scikit-learn 1.9 (Bagging: 1.8), the weights are the chances of being drawn.
        self.chances = self.shell._sample_weight = copy(getattr(model, "_sample_weight", None))
        self.by_weight = hasattr(model, "_sample_weight")
        self.weighs_classes = getattr(model, "class_weight", None) not in (
            None,
            "balanced_subsample",
        )

    def check_size(self, n_rows: int) -> None:
        check_row_count(n_rows, self.shell._n_samples)

    def rows(self, tree: int, state: np.random.RandomState) -> NDArray[Any]:
        """The rows that a tree drew, repeats included. `state` is scratch."""
        return self._draw(copy(self.shell), tree, state)

    def counts(self, n_rows: int) -> Counts:
        """How often each tree drew each row."""
        self.check_size(n_rows)
        spans = runtime.spans(len(self.seeds), costs.CELLS_PER_TASK / n_rows)
        out: Counts = np.empty((len(self.seeds), n_rows), np.uint8)
        parts = runtime.each(Draws._count, (self, n_rows), spans, "Finding bags")
        for trees, part in zip(spans, parts, strict=True):
            out = out.astype(np.promote_types(out.dtype, part.dtype), copy=False)
            out[trees] = part
        return out

    def counted(self, bags: Counts) -> Counts:
        """How often each row stood in the table that each tree was given, if it was drawn."""
        return bags

    def _draw(self, shell: Any, tree: int, state: np.random.RandomState) -> NDArray[Any]:
        state.seed(self.seeds[tree])
        shell.estimators_, shell._seeds = [SimpleNamespace(random_state=state)], [state]
        rows: NDArray[Any] = shell.estimators_samples_[0]
        return rows

    def _count(self, n_rows: int, trees: slice) -> Counts:
        state = np.random.RandomState()
        drawn = (self.rows(tree, state) for tree in range(trees.start, trees.stop))
        counts = np.array([np.bincount(rows, minlength=n_rows) for rows in drawn])
        return counts.astype(np.min_scalar_type(counts.max()))

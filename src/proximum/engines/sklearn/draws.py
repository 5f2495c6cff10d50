"""Have scikit-learn draw each tree's rows again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proximum import costs, runtime
from proximum.engines.sklearn import private
from proximum.engines.training_rows import check_row_count, no_bags
from proximum.types import Array, Bags, Floats

_SAW_EVERY_ROW = "every tree saw every row"


class Draws:
    """The seeds and settings from which a model drew the rows of its trees.

    `estimators_samples_` knows the way, which changes between versions. It is asked for one tree
    at a time, on a copy of the model without its trees: all at once takes four bytes for each row
    and tree, and making a generator for each seed takes longer than all the rest on small data.
    """

    def __init__(self, model: Any, members: Sequence[Any]) -> None:
        self.name = type(model).__name__
        self.recipe = private.recipe_of(model)
        self.members = list(members)
        class_weight = getattr(model, "class_weight", None)
        self.weighs_classes = class_weight not in (None, "balanced_subsample")

    @property
    def by_weight(self) -> bool:
        """Whether the model's weights were the chances of being drawn."""
        return private.draws_by_weight(self.recipe)

    @property
    def chances(self) -> Floats | None:
        """Each row's chance of being drawn, up to a factor, or None if all are equal."""
        return private.chances(self.recipe)

    def counts(self, n_rows: int) -> Bags:
        """How often each tree drew each row."""
        seeds = self.seeds()
        self.check_size(n_rows)
        spans = runtime.spans(len(seeds), costs.CELLS_PER_TASK / n_rows)
        out: Bags = np.empty((len(seeds), n_rows), np.uint8)
        parts = runtime.each(Draws._count, (self, seeds, n_rows), spans, "Finding bags")
        for trees, part in zip(spans, parts, strict=True):
            out = out.astype(np.promote_types(out.dtype, part.dtype), copy=False)
            out[trees] = part
        return out

    def counted(self, bags: Bags) -> Bags:
        """How often each row stood in the table that each tree was given, if it was drawn."""
        return bags

    def seeds(self) -> list[int]:
        """The seed of each tree's draw. Refuses a model that left no row out."""
        return [member.random_state for member in self.members]

    def check_size(self, n_rows: int) -> None:
        """Refuse another number of rows than the model was fitted on."""
        check_row_count(n_rows, private.n_training_rows(self.recipe))

    def rows(self, tree: int, state: np.random.RandomState) -> Array:
        """The rows that a tree drew, repeats included, given a generator with its seed."""
        return private.drawn_rows(self.recipe, state)

    def _count(self, seeds: list[int], n_rows: int, trees: slice) -> Bags:
        """How often each of these trees drew each row."""
        state = np.random.RandomState()
        counts = np.empty((trees.stop - trees.start, n_rows), np.intp)
        for tree, of_tree in enumerate(counts, start=trees.start):
            state.seed(seeds[tree])
            of_tree[:] = np.bincount(self.rows(tree, state), minlength=n_rows)
        return counts.astype(np.min_scalar_type(counts.max()))


class ForestDraws(Draws):
    """The draws of a forest."""

    def __init__(self, model: Any, members: Sequence[Any]) -> None:
        super().__init__(model, members)
        self.recipe.bootstrap = True  # set_params may have changed it since the fit

    def seeds(self) -> list[int]:
        if private.forest_drew_rows(self.recipe):
            return super().seeds()
        can_draw = self.name != "RandomTreesEmbedding"
        remedy = "Refit it with bootstrap=True" if can_draw else "Fit a random forest"
        raise no_bags(self.name, _SAW_EVERY_ROW, remedy)


class BaggingDraws(Draws):
    """The draws of a Bagging model or an IsolationForest."""

    def seeds(self) -> list[int]:
        seeds = private.bagging_seeds(self.recipe)
        if len(seeds) != len(self.members):
            raise no_bags(self.name, "a warm start lost the earlier bags", "Refit it from scratch")
        draws_all = private.bagging_draws(self.recipe) == private.n_training_rows(self.recipe)
        if draws_all and not self.recipe.bootstrap:
            raise no_bags(self.name, _SAW_EVERY_ROW, "Refit it with bootstrap=True")
        return seeds

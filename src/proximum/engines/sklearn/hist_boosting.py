"""scikit-learn's HistGradientBoosting, whose trees are all private."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.sklearn import private
from proximum.engines.sklearn.boosting import boosted_outputs
from proximum.engines.sklearn.pipelines import Transformed
from proximum.engines.sklearn.walked import Walked, without_names
from proximum.engines.structure import LeafRecord, Outputs
from proximum.types import Array, Codes, Floats

_CHECKED_TREES = 64  # a predictor takes ten times as long to call as a `tree_`
_PROBED_ROUNDS = 3


class HistTrees(Walked):
    """The predictors of a model, which a refit replaces and never changes."""

    def __init__(self, model: Any, predictors: list[Any]) -> None:
        super().__init__(model, FlatTrees([_splits(p.nodes) for p in predictors], np.float64))
        self.model = without_names(model)
        self.predictors = predictors
        self.known = private.hist_known_categories(model)

    def leaf_values(self) -> list[Floats]:
        return [_at_leaves(predictor, "value")[:, None] for predictor in self.predictors]

    def values_digest(self) -> str:
        return digest(self.leaf_values(), private.hist_baseline(self.model))

    def outputs(self) -> Outputs:
        return boosted_outputs(self.model, self.leaf_values(), private.hist_baseline(self.model))

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        return [
            LeafRecord(
                sizes=_at_leaves(predictor, "count").astype(np.float64),
                values=_at_leaves(predictor, "value")[:, None],
            )
            for predictor in self.predictors[:n_trees]
        ]

    def check_margins(self) -> None:
        """Refuse a model whose own margins are not the sums of its first predictors."""
        probes = self._probes()
        margins = np.tile(private.hist_baseline(self.model), (len(probes), 1))
        n_outputs = margins.shape[1]
        for t, predictor in enumerate(self.predictors[: _PROBED_ROUNDS * n_outputs]):
            margins[:, t % n_outputs] += self._predict(predictor, probes)
        if not np.allclose(margins, private.hist_first_margins(self.model, probes, _PROBED_ROUNDS)):
            raise self._unreadable()

    def _engine_agrees(self, values: Array, codes: Codes) -> bool:
        nodes = self.flat.nodes_of(codes)
        step = -(-len(self.predictors) // _CHECKED_TREES)
        checked = self.predictors[::step]
        ours = [p.nodes["value"][at] for p, at in zip(checked, nodes[::step], strict=True)]
        return np.array_equal(ours, [self._predict(predictor, values) for predictor in checked])

    def _ask_engine(self, X: Any) -> Codes:
        values = self._numbers(X)
        codes = np.empty((len(self.predictors), len(values)), code_dtype(self.n_leaves))
        for t, predictor in enumerate(self._code_predictors):
            codes[t] = self._predict(predictor, values)
        return codes

    def _predict(self, predictor: Any, values: Array) -> Floats:
        """What one predictor gives each row, on this thread."""
        predictions: Floats = predictor.predict(values, *self.known, n_threads=1)
        return predictions

    @cached_property
    def _code_predictors(self) -> list[Any]:
        """Copies of the predictors that predict the code of a leaf in place of its value."""
        copies = [copy(predictor) for predictor in self.predictors]
        for predictor in copies:
            predictor.nodes = predictor.nodes.copy()
            predictor.nodes["value"] = np.cumsum(predictor.nodes["is_leaf"], dtype=np.int64) - 1
        return copies


class HistTreesOnCategories(HistTrees):
    """Predictors that split on sets of labels too. X must be encoded already."""

    walks = False

    def __init__(self, model: Any, predictors: list[Any]) -> None:
        super().__init__(model, predictors)
        self.feature_names = None  # the encoding moves the categorical columns to the front

    def fingerprint(self) -> str:
        return digest([(*_splits(p.nodes), p.raw_left_cat_bitsets) for p in self.predictors])


def hist_boosting(model: Any) -> Ensemble:
    """The ensemble of a HistGradientBoosting model, behind its encoding of labels if it has one."""
    predictors = private.hist_predictors(model)
    if (preprocessor := private.preprocessor_of(model)) is not None:
        return Transformed([preprocessor], HistTreesOnCategories(model, predictors))
    ensemble = HistTrees(model, predictors)
    ensemble.check_margins()
    return ensemble


def _at_leaves(predictor: Any, field: str) -> Array:
    """A field of a predictor's nodes, in the order of the leaf codes."""
    values: Array = predictor.nodes[field][predictor.nodes["is_leaf"] != 0]
    return values


def _splits(nodes: Array) -> Tree:
    """A predictor's nodes as the walker takes them."""
    left = nodes["left"].astype(np.int64)
    left[nodes["is_leaf"] != 0] = -1
    return Tree(
        left=left,
        right=nodes["right"].astype(np.int64),
        feature=nodes["feature_idx"].astype(np.int64),
        threshold=nodes["num_threshold"].copy(),
        rule=(nodes["missing_go_to_left"] == 0).view(np.uint8),
    )

"""A forest from R as an `Ensemble`, whichever package grew it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proximum.engines.columns import few
from proximum.engines.ensemble import Ensemble
from proximum.engines.flat_trees import FlatTrees
from proximum.engines.r.design import design_matrix
from proximum.engines.r.predictors import Predictor
from proximum.engines.r.stored import StoredMatrix
from proximum.engines.r.witnesses import Witness
from proximum.engines.training_rows import check_row_count, check_training_rows
from proximum.types import Codes

_KEEP_FOREST = {"randomForest": "keep.forest=TRUE", "ranger": "write.forest=TRUE"}


@dataclass(eq=False, repr=False, kw_only=True)
class RForest(Ensemble):
    """What `read_r_forest` returns. R keeps the trees, the bags and the matrix only on request."""

    name: str
    task: str
    n_trees: int
    feature_names: list[str] | None
    n_features: int
    trees: FlatTrees | None = None
    predictors: Sequence[Predictor] = ()
    counts: Codes | None = None
    witnesses: list[Witness] = field(default_factory=list)
    row_weights: NDArray[np.float64] | None = None
    why_no_gap: str | None = None
    stored: StoredMatrix | None = None
    independent: bool = True

    def __post_init__(self) -> None:
        self.n_leaves = self.trees.n_leaves if self.trees else np.ones(self.n_trees, np.int64)

    def __repr__(self) -> str:
        parts = {"trees": self.trees, "bags": self.counts, "proximity matrix": self.stored}
        held = ", ".join(name for name, part in parts.items() if part is not None) or "nothing"
        names = f" ({few(self.feature_names)})" if self.feature_names else ""
        return (
            f"<{self.name} {self.task}: {self.n_trees:,} trees on {self.n_features:,} "
            f"predictors{names}; holds {held}>"
        )

    def with_levels(self, levels: Mapping[str, Any]) -> "RForest":
        known = [predictor.name for predictor in self.predictors]
        if self.trees and (unknown := [name for name in levels if name not in known]):
            raise ValueError(
                f"`levels` names {few(unknown)}, but the predictors of this fit are {few(known)}. "
                "Give levels only for its factors."
            )
        given = [p.with_levels(levels[p.name]) if p.name in levels else p for p in self.predictors]
        return replace(self, predictors=given)

    def leaves(self, X: Any) -> Codes:
        if self.trees is None:
            stored = ", or leave out X to get the matrix that it stores" if self.stored else ""
            raise ValueError(
                f"This {self.name} fit was saved without its trees. Refit it with "
                f"{_KEEP_FOREST[self.name]}{stored}."
            )
        return self.trees.leaves(design_matrix(X, self.predictors, self.feature_names))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr([(p.name, p.labels) for p in self.predictors]).encode())
        if self.trees:
            digest.update(self.trees.fingerprint().encode())
        elif self.stored:
            digest.update(self.stored.values.ravel("K").data)
        return digest.hexdigest()

    def bags(self, leaves: Codes, *, check_rows: bool) -> Codes:
        counts = self.counts
        if counts is None:
            raise ValueError(
                f"This {self.name} fit does not record which rows each of its trees drew. Refit it "
                "with keep.inbag=TRUE, or use kind='inbag'."
            )
        if counts.all():
            raise ValueError(
                f"Every tree of this {self.name} fit drew every row, so none is out of bag. Refit "
                "it with replace=TRUE, or use kind='inbag'."
            )
        check_row_count(leaves.shape[1], counts.shape[1])
        for witness in self.witnesses if check_rows else ():
            check_training_rows(leaves, partial(witness, bags=counts))
        return counts.copy()

    def training_weights(
        self, leaves: Codes, bags: NDArray[Any], sample_weight: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        """R's case weights are chances of being drawn, so the bags hold them already."""
        if self.why_no_gap:
            raise ValueError(
                f"kind='gap' needs the weight of each training row in its leaf, but "
                f"{self.why_no_gap}, or use kind='oob'."
            )
        trees = zip(leaves, bags, strict=True)
        if not all(np.bincount(leaf, bag)[leaf].all() for leaf, bag in trees):
            raise ValueError(
                "kind='gap' is undefined for rows that reach a leaf without training rows, as some "
                "do here; randomForest makes such leaves where responses are tied. Use kind='oob'."
            )
        return bags if self.row_weights is None else bags * self.row_weights

    def stored_matrix(self, kind: str) -> NDArray[np.float64]:
        if self.stored is None:
            return super().stored_matrix(kind)
        return self.stored.matrix(kind, self.counts)

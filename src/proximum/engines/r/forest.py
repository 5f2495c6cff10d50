"""A forest from R as an `Ensemble`, whichever package grew it."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from proximum.engines.categories import with_label_order
from proximum.engines.columns import few, r_spellings
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.flat_trees import FlatTrees
from proximum.engines.r.dates import with_zones
from proximum.engines.r.implied_dummies import dummy_columns, implied_dummies
from proximum.engines.r.predictors import Predictor, check_named, encoded_table, selected
from proximum.engines.r.row_checks import ByLeaf, RowCheck
from proximum.engines.r.stored_matrix import StoredMatrix
from proximum.engines.structure import Category, LeafRecord, Outputs, Structure, column_labels
from proximum.engines.tables import as_pandas, is_frame
from proximum.engines.training_rows import check_row_count, check_training_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Bags, Codes, Floats

_KEEP_FOREST = {"randomForest": "keep.forest=TRUE", "ranger": "write.forest=TRUE"}


class LeafPredictions(NamedTuple):
    """What the leaves of each tree predict, of which the forest takes the mean."""

    # A number for each leaf. With `classes`, the position of one class, or a row of shares.
    by_leaf: ByLeaf
    classes: Sequence[Hashable] | None = None
    # The forest predicts `intercept + slope * mean`.
    intercept: float = 0.0
    slope: float = 1.0

    def of_tree(self, tree: int) -> Floats:
        """Return one tree's predictions, leaf by output. Two classes have the second's share."""
        values = self.by_leaf[tree]
        if self.classes is None:
            return values[:, None]
        if values.ndim == 1:
            values = (values[:, None] == np.arange(len(self.classes))).astype(np.float64)
        return values[:, 1:] if len(self.classes) == 2 else values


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
    predictions: LeafPredictions | None = None
    leaf_sizes: ByLeaf | None = None
    counts: Bags | None = None
    row_checks: list[RowCheck] = field(default_factory=list)
    row_weights: Floats | None = None
    why_no_gap: str | None = None  # a clause
    may_weigh_classes: bool = False
    stored: StoredMatrix | None = None
    independent: bool = True

    def __post_init__(self) -> None:
        self.n_leaves = self.trees.n_leaves if self.trees else np.ones(self.n_trees, np.int64)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "witnesses" in state:  # their name in earlier pickles
            self.row_checks = vars(self).pop("witnesses")

    def __repr__(self) -> str:
        parts = {"trees": self.trees, "bags": self.counts, "proximity matrix": self.stored}
        held = ", ".join(name for name, part in parts.items() if part is not None) or "nothing"
        names = f" ({few(self.feature_names)})" if self.feature_names else ""
        return (
            f"<{self.name} {self.task}: {self.n_trees:,} trees on {self.n_features:,} "
            f"predictors{names}; holds {held}>"
        )

    def with_levels(self, levels: Mapping[str, Any]) -> "RForest":
        """Return this forest with the levels of some predictors, or None for those of a number."""
        if self.trees:
            check_named(levels, [predictor.name for predictor in self.predictors])
        predictors = [
            predictor.with_levels(levels[predictor.name]) if predictor.name in levels else predictor
            for predictor in self.predictors
        ]
        return replace(self, predictors=predictors)

    def with_known(self, levels: Mapping[str, Any]) -> "RForest":
        """Return `with_levels` of those predictors that the fit itself leaves in doubt."""
        doubtful = (each for each in self.predictors if each.type != "number" and not each.labels)
        return self.with_levels({p.name: levels[p.name] for p in doubtful if p.name in levels})

    def dummies_among(self, columns: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the predictors that a table lacks and that are dummies of one of its columns."""
        names = self.feature_names or []
        present = {way for name in columns for way in r_spellings(name)}
        place = {name: at for at, name in enumerate(names) if name not in present}
        taken = set(names)
        others = [name for name in columns if taken.isdisjoint(r_spellings(name))]
        return implied_dummies(place, others, lambda name: self._points_at(place[name]))

    def own_columns(self, X: Any) -> Any:
        if is_frame(X) and (dummies := self.dummies_among(list(map(str, X.columns)))):
            X = with_zones(as_pandas(with_label_order(X)), X).rename(columns=str)
            for name, levels in dummies.items():
                X = X.assign(**dummy_columns(X[name], levels))
        return selected(X, self.feature_names)

    def leaves(self, X: Any) -> Codes:
        if self.trees is None:
            stored = ", or leave out X to get the matrix that it stores" if self.stored else ""
            raise ValueRefusal(
                f"This {self.name} fit was saved without its trees.",
                f"Refit it with {_KEEP_FOREST[self.name]}{stored}.",
            )
        X = self.own_columns(X)
        matrix = encoded_table(X, self.predictors, self.feature_names, self._points_at)
        return self.trees.leaves(matrix)

    def fingerprint(self) -> str:
        labels = [(predictor.name, predictor.labels) for predictor in self.predictors]
        state = hashlib.sha256(repr(labels).encode())
        if self.trees:
            state.update(self.trees.fingerprint().encode())
        elif self.stored:
            state.update(self.stored.values.ravel("K").data)
        return state.hexdigest()

    def values_digest(self) -> str | None:
        return None if self.predictions is None else digest(*self.predictions)

    def structure(self) -> Structure | None:
        if self.trees is None:
            return None
        return Structure(column_labels(self.feature_names, self.n_features), self.trees.branches())

    def outputs(self) -> Outputs | None:
        predictions = self.predictions
        if predictions is None:
            return None
        weight = predictions.slope / self.n_trees
        values = [weight * predictions.of_tree(tree) for tree in range(self.n_trees)]
        classes = predictions.classes
        return Outputs(
            values=values,
            first=[0] * self.n_trees,
            base=np.full(values[0].shape[1], predictions.intercept),
            link="identity",
            classes=classes[1:] if classes and len(classes) == 2 else classes,
        )

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        if self.predictions is None and self.leaf_sizes is None:
            return []
        return [
            LeafRecord(
                sizes=self.leaf_sizes[tree].astype(np.float64) if self.leaf_sizes else None,
                values=self.predictions.of_tree(tree) if self.predictions else None,
            )
            for tree in range(min(n_trees, self.n_trees))
        ]

    def categories(self) -> dict[int, Category]:
        found = {}
        for at, predictor in enumerate(self.predictors):
            if predictor.labels is not None:
                found[at] = Category([label for label in predictor.labels if label is not None])
            elif predictor.type == "factor":
                found[at] = Category(None)
        return found

    def split_points(self) -> dict[int, Floats]:
        factors = self.categories()
        return {at: points for at, points in self._points.items() if at not in factors}

    def _points_at(self, at: int) -> Floats:
        return self._points.get(at, np.empty(0))

    @cached_property
    def _points(self) -> dict[int, Floats]:
        """The split points by column, those between the codes of a factor included."""
        return self.trees.split_points() if self.trees else {}

    def bags(self, leaves: Codes, *, check_rows: bool) -> Bags:
        counts = self.counts
        if counts is None:
            raise ValueRefusal(
                f"This {self.name} fit does not record which rows each of its trees drew.",
                "Refit it with keep.inbag=TRUE, or use kind='inbag'.",
                code="no_bags",
            )
        if counts.all():
            raise ValueRefusal(
                f"Every tree of this {self.name} fit drew every row, so none is out of bag.",
                "Refit it with replace=TRUE, or use kind='inbag'.",
                code="no_bags",
            )
        check_row_count(leaves.shape[1], counts.shape[1])
        if check_rows:
            for misplaced in self.row_checks:
                check_training_rows(leaves, partial(misplaced, bags=counts))
        return counts.copy()

    def training_weights(self, leaves: Codes, bags: Array, sample_weight: Floats | None) -> Array:
        """Return the bags times any class weights. R draws rows by their case weights."""
        unknown = "kind='gap' needs the weight of each training row in its leaf, but"
        if self.why_no_gap:
            raise ValueRefusal(f"{unknown} {self.why_no_gap}.", "Refit it, or use kind='oob'.")
        if self.may_weigh_classes and not self._leaves_are_pure(leaves, bags):
            raise ValueRefusal(
                f"{unknown} ranger does not store its class.weights, and this fit's call passes on "
                "`...`, which may have held some.",
                "If it did not, set fit$call <- NULL in R before saving. Else use kind='oob'.",
            )
        trees = zip(leaves, bags, strict=True)
        if not all(np.bincount(leaf, bag)[leaf].all() for leaf, bag in trees):
            raise ValueRefusal(
                "kind='gap' is undefined for rows that reach a leaf without training rows, as some "
                "do here; randomForest makes such leaves where responses are tied.",
                "Use kind='oob'.",
            )
        return bags if self.row_weights is None else bags * self.row_weights

    def _leaves_are_pure(self, leaves: Codes, bags: Array) -> bool:
        """Return whether all trees that drew a row vote alike for it, as leaves of one class do.

        Within such a leaf, weights of classes cancel out.
        """
        assert self.predictions is not None
        earlier = np.full(leaves.shape[1], -1)
        for voted, leaf, bag in zip(self.predictions.by_leaf, leaves, bags, strict=True):
            vote = np.where(bag > 0, voted[leaf], earlier)
            if ((earlier >= 0) & (vote != earlier)).any():
                return False
            earlier = vote
        return True

    def stored_matrix(self, kind: str) -> Floats:
        if self.stored is None:
            return super().stored_matrix(kind)
        return self.stored.matrix(kind, self.counts)

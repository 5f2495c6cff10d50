"""Several models side by side, as one ensemble."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from proximum.engines.columns import check_columns, fitted_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.registry import ensemble_of
from proximum.engines.sklearn.trees import output_classes
from proximum.engines.structure import (
    Category,
    LeafRecord,
    Outputs,
    Structure,
    column_labels,
    merged_categories,
    relabelled,
)
from proximum.engines.tables import is_frame
from proximum.types import Array, Codes, Floats


class SeveralModels(Ensemble):
    """The trees of all `members` of a model. With `features`, each sees only its own columns."""

    def __init__(
        self, model: Any, members: Sequence[Any], features: Sequence[Array] | None = None
    ) -> None:
        self.name = type(model).__name__
        self.feature_names, self.n_features = fitted_columns(model)
        self.members = [ensemble_of(member) for member in members]
        self.features = None if features is None else [columns.copy() for columns in features]
        self.n_leaves = np.concatenate([member.n_leaves for member in self.members])

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        if self.features is not None and is_frame(X):
            X = X.to_numpy()  # as Bagging does before it picks columns
        out = np.empty((len(self.n_leaves), X.shape[0]), code_dtype(self.n_leaves))
        first = 0
        for m, member in enumerate(self.members):
            codes = member.leaves(X if self.features is None else X[:, self.features[m]])
            out[first : first + len(codes)] = codes
            first += len(codes)
        return out

    def fingerprint(self) -> str:
        return digest([member.fingerprint() for member in self.members], self.features)

    def values_digest(self) -> str | None:
        digests = [member.values_digest() for member in self.members]
        return digest(digests) if any(digests) else None

    def structure(self) -> Structure | None:
        own = column_labels(self.feature_names, self.n_features)
        joined = Structure(own, [])
        for m, member in enumerate(self.members):
            structure = member.structure()
            if structure is None:
                return None
            labels = list(structure.columns)
            for j in range(member.n_features or 0) if own else ():
                labels[j] = own[self._position(m, j)]
            structure = relabelled(structure, labels, list(joined.columns))
            joined = Structure(structure.columns, [*joined.trees, *structure.trees])
        return joined

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        records: list[LeafRecord] = []
        for member in self.members:
            more = member.leaf_records(n_trees - len(records))
            records += more
            if len(records) >= n_trees or len(more) < len(member.n_leaves):
                break
        return records

    def categories(self) -> dict[int, Category]:
        return merged_categories(
            (self._position(m, j), category)
            for m, member in enumerate(self.members)
            for j, category in member.categories().items()
        )

    def split_points(self) -> dict[int, Floats]:
        parts: dict[int, list[Floats]] = {}
        for m, member in enumerate(self.members):
            for j, points in member.split_points().items():
                parts.setdefault(self._position(m, j), []).append(points)
        return {j: np.unique(np.concatenate(parts[j])) for j in sorted(parts)}

    def _position(self, member: int, column: int) -> int:
        """The position in X of one of a member's columns."""
        return column if self.features is None else int(self.features[member][column])


class AveragedModels(SeveralModels):
    """The members of a Bagging model, which predicts the mean of their predictions."""

    def __init__(self, model: Any, members: Sequence[Any], features: Sequence[Array]) -> None:
        super().__init__(model, members, features)
        self.classes = copy(getattr(model, "classes_", None))
        # Positions in `classes`. A member knows only those that were in its bag.
        self.member_classes = [getattr(member, "classes_", None) for member in members]

    def outputs(self) -> Outputs | None:
        values: list[Floats] = []
        bases = []
        for member, seen in zip(self.members, self.member_classes, strict=True):
            outputs = member.outputs()
            if outputs is None or outputs.link != "identity":
                return None  # a mean of probabilities is no function of the sum of the margins
            matrix, offset = self._conversion(len(outputs.base), seen)
            for tree, first in zip(outputs.values, outputs.first, strict=True):
                values.append(tree @ matrix[first : first + tree.shape[1]] / len(self.members))
            bases.append(outputs.base @ matrix + offset)
        return Outputs(
            values=values,
            first=[0] * len(values),
            base=np.mean(bases, axis=0),
            link="identity",
            classes=output_classes(self.classes),
        )

    def _conversion(self, n_outputs: int, seen: Array | None) -> tuple[Floats, Floats]:
        """The matrix and the offset that turn a member's outputs into the model's."""
        if self.classes is None or seen is None:
            return np.eye(n_outputs), np.zeros(n_outputs)
        matrix = np.eye(len(self.classes))[np.asarray(seen, np.intp)]
        offset = np.zeros(len(self.classes))
        if len(seen) == 2:  # the first class has what the second leaves
            matrix, offset = matrix[1:] - matrix[:1], matrix[0]
        if len(self.classes) == 2:
            return matrix[:, 1:], offset[1:]
        return matrix, offset

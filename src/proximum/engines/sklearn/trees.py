"""Trees in scikit-learn's own format, which its relatives use too."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from proximum.engines.digest import digest
from proximum.engines.ensemble import code_dtype
from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.registry import fitted
from proximum.engines.sklearn import private
from proximum.engines.sklearn.lineage import trace
from proximum.engines.sklearn.walked import Walked, without_names
from proximum.engines.structure import Category, LeafRecord, Outputs, merged_categories
from proximum.engines.tables import as_floats, is_frame, is_sparse, with_names
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Codes, Floats

_CHECKED_TREES = 128  # spread over the model
_PROBED_TREES = 2


class SklearnTrees(Walked):
    """The `members` of a model, each fitted on all the columns or on its own `features`.

    It keeps the members, which a refit replaces and never changes. This class knows no rule that
    makes a prediction of them; its subclasses do.
    """

    def __init__(
        self, model: Any, members: Sequence[Any], features: Sequence[Array] | None = None
    ) -> None:
        self.members = list(members)
        self.trees = [member.tree_ for member in members]
        self.features = None if features is None else list(features)
        self.classes = copy(getattr(model, "classes_", None))
        self.allows_nan = get_tags(members[0]).input_tags.allow_nan
        # From scikit-learn 1.10, trees split on sets of labels. A forest encodes the labels once;
        # in a Bagging or AdaBoost model, each tree does.
        self.walks = getattr(members[0], "is_categorical_", None) is None
        self.encoder = None if self.walks else private.encoder_of(model)
        self.members_encode = self.encoder is None and bool(private.preprocessor_of(members[0]))
        columns = [None] * len(members) if features is None else features
        super().__init__(model, FlatTrees(list(map(_splits, self.trees, columns)), np.float32))

    def fingerprint(self) -> str:
        sets = [] if self.walks else [private.category_sets(tree) for tree in self.trees]
        if not any(map(len, sets)):
            return super().fingerprint()
        return digest(super().fingerprint(), sets, self.categories())

    def values_digest(self) -> str:
        return digest([digest(at_leaves(tree, "value")) for tree in self.trees])

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        return [
            LeafRecord(at_leaves(tree, "n_node_samples").astype(np.float64), self._means(tree))
            for tree in self.trees[:n_trees]
        ]

    def categories(self) -> dict[int, Category]:
        if self.encoder is not None:
            return _categories(self.encoder)
        if not self.members_encode:
            return {}
        return merged_categories(
            (position if self.features is None else int(self.features[t][position]), category)
            for t, member in enumerate(self.members)
            for position, category in _categories(member).items()
        )

    def check_apply(self, model: Any) -> None:
        """Refuse a tree or a forest whose `apply` does not hand X to its trees as it is."""
        if not self.walks:
            return
        shortened = without_names(model)
        if hasattr(model, "estimators_"):
            shortened.estimators_ = self.members[:_PROBED_TREES]
            shortened.n_jobs, shortened.verbose = 1, 0
        probes = self._probes()
        direct = [tree.apply(probes) for tree in self.trees[:_PROBED_TREES]]
        if not np.array_equal(np.reshape(shortened.apply(probes), (len(probes), -1)).T, direct):
            raise self._unreadable()

    def _means(self, tree: Any) -> Floats | None:
        """The mean outcome or the class shares in each leaf, if the tree holds such a thing."""
        values = at_leaves(tree, "value")
        return values.reshape(len(values), -1)

    def _engine_agrees(self, values: Array, codes: Codes) -> bool:
        some = slice(None, None, -(-len(self.trees) // _CHECKED_TREES))
        tables = self._columns_of_trees(values, some)
        nodes = [tree.apply(table) for tree, table in zip(self.trees[some], tables, strict=True)]
        return np.array_equal(self.flat.nodes_of(codes)[some], nodes)

    def _ask_engine(self, X: Any) -> Codes:
        codes = np.empty((len(self.trees), X.shape[0]), code_dtype(self.n_leaves))
        leaf_nodes = np.split(self.flat.leaf_nodes, self.flat.leaf_starts[1:-1])
        for t, table in enumerate(self._tables(X)):
            codes[t] = np.searchsorted(leaf_nodes[t], self.trees[t].apply(table).astype(np.uint32))
        return codes

    def _tables(self, X: Any) -> Iterator[Array]:
        """X as each tree in turn takes it."""
        if self.members_encode:
            cells = X.to_numpy() if is_frame(X) else X  # as Bagging and AdaBoost hand it on
            for member, table in zip(self.members, self._columns_of_trees(cells), strict=True):
                yield self._encoded(member, table)
        elif self.encoder is not None:
            table = with_names(X, self.feature_names)
            yield from self._columns_of_trees(self._encoded(self.encoder, table))
        else:
            yield from self._columns_of_trees(self._numbers(X))

    def _columns_of_trees(self, table: Array, some: slice = slice(None)) -> Iterator[Array]:
        """The columns of an array that each of some trees in turn was fitted on."""
        if self.features is None:
            return iter([table] * len(self.trees[some]))
        return (table[:, columns] for columns in self.features[some])

    def _encoded(self, encoder: Any, X: Any) -> Array:
        """X as numbers, with the labels replaced by this model's codes."""
        if is_sparse(X):
            raise ValueRefusal(
                f"This {self.name} has categorical columns, so it takes no sparse matrix.",
                "Give a frame or a dense array.",
            )
        return self._numbers(private.encode(encoder, X))

    def _numbers(self, X: Any) -> Array:
        values = as_floats(X, np.float32)
        if np.isfinite(values).all():
            return values
        if np.isinf(values).any():
            raise ValueRefusal(
                f"X holds infinity or a number too large for float32, which {self.name} does not "
                "accept.",
                "Clip or remove those values.",
            )
        if is_sparse(X) or not self.allows_nan:
            where = " in a sparse matrix" if self.allows_nan else ""
            raise ValueRefusal(
                f"X holds NaN, which {self.name} does not accept{where}.", "Impute those values."
            )
        return values


class WithoutMeans(SklearnTrees):
    """Trees whose leaves hold no mean of an outcome: random trees, and those of survival."""

    def _means(self, tree: Any) -> None:
        return None


class Averaged(SklearnTrees):
    """Trees whose mean is the model's prediction, or its class shares."""

    def outputs(self) -> Outputs | None:
        if self.classes is None:
            values = [at_leaves(tree, "value")[:, :, 0] for tree in self.trees]
        elif self.trees[0].n_outputs == 1:
            values = [self._shares(member) for member in self.members]
        else:
            return None  # several outcomes, each with classes of its own
        return Outputs(
            values=[tree / len(values) for tree in values],
            first=[0] * len(values),
            base=np.zeros(values[0].shape[1]),
            link="identity",
            classes=output_classes(self.classes),
        )

    def _shares(self, member: Any) -> Floats:
        """The share of each of the model's output classes in each leaf of one tree."""
        assert self.classes is not None
        shares = at_leaves(member.tree_, "value")[:, 0]
        if shares.shape[1] < len(self.classes):  # the tree's bag lacked a class
            seen = shares
            shares = np.zeros((len(seen), len(self.classes)))
            shares[:, member.classes_.astype(np.intp)] = seen
        return shares[:, 1:] if len(self.classes) == 2 else shares


def single_tree(model: Any) -> SklearnTrees:
    """The ensemble of one decision tree."""
    fitted(model, "tree_")
    ensemble = Averaged(model, [copy(model)])
    ensemble.check_apply(model)
    return ensemble


def survival_tree(model: Any) -> SklearnTrees:
    """The ensemble of one of scikit-survival's trees."""
    fitted(model, "tree_")
    return WithoutMeans(model, [copy(model)])


def output_classes(classes: Array | None) -> list[Hashable] | None:
    """The class of each output: only the second of two, and None in regression."""
    if classes is None:
        return None
    labels: list[Hashable] = np.asarray(classes).tolist()
    return labels[1:] if len(labels) == 2 else labels


def at_leaves(tree: Any, field: str) -> Array:
    """A field of a `tree_`, in the order of the leaf codes."""
    values: Array = getattr(tree, field)[tree.children_left < 0]
    return values


def _categories(encoder: Any) -> dict[int, Category]:
    """The columns that a tree or a forest encodes itself, with their labels."""
    return trace([private.preprocessor_of(encoder)]).categories


def _splits(tree: Any, columns: Array | None) -> Tree:
    """A `tree_` as the walker takes it, with its features turned into the model's `columns`."""
    feature = tree.feature if columns is None else columns[tree.feature.clip(0)]
    nan_goes_right = (tree.missing_go_to_left == 0).view(np.uint8)
    return Tree(tree.children_left, tree.children_right, feature, tree.threshold, nan_goes_right)

"""XGBoost's estimators and its Booster."""

import json
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xgboost

from proximum.engines import boosters
from proximum.engines.categories import (
    categorical_columns,
    encoded,
    needs_labels,
    own_codes,
    unordered_columns,
    with_label_order,
)
from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.registry import not_fitted
from proximum.engines.structure import (
    Branches,
    Category,
    LeafRecord,
    Outputs,
    Structure,
    column_labels,
)
from proximum.engines.tables import is_frame, is_sparse, leaves_by_rows
from proximum.engines.xgboost_labels import StoredLabels
from proximum.engines.xgboost_markers import Splits, find_marker
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Array, Codes, Floats, Link, Mask

_SPLITS = ("left_children", "split_indices", "split_conditions", "default_left", "categories")

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"], "identity"),
    **dict.fromkeys(["reg:pseudohubererror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], "identity"),
    **dict.fromkeys(["reg:logistic", "binary:logistic", "binary:logitraw"], "logit"),
    **dict.fromkeys(["multi:softmax", "multi:softprob"], "softmax"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "log"),
}

# Earlier pickles name these two. `XGBoost.__setstate__` discards what they were part of.
_known_codes = _codes_as_fitted = own_codes


class XGBoost(Ensemble):
    """A Booster up to its best round.

    `missing` is the number that stands for a missing value, or NaN if none does. If it is None,
    the Booster's attribute of that name says; without one, X is searched for such a number.
    """

    def __init__(
        self,
        booster: Any,
        name: str = "xgboost.Booster",
        missing: float | None = None,
        classes: Sequence[Hashable] | None = None,
    ) -> None:
        self._read(booster, name, missing, classes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "knows_missing" in state:
            vars(self).update(state)
        else:
            self._read(state["booster"], state["name"], state["missing"], None)

    def _read(
        self, booster: Any, name: str, missing: Any, classes: Sequence[Hashable] | None
    ) -> None:
        """Copy the Booster, and keep of its dump only what `leaves` and `fingerprint` need."""
        self.name, self.classes = name, classes
        self.n_rounds = _rounds_in_use(booster, name)
        missing = booster.attr("missing") if missing is None else missing
        self.knows_missing = missing is not None
        self.missing = float(missing) if self.knows_missing else np.nan
        self.booster = booster.copy()  # a slice would lose the labels of the categories
        self.booster.set_param({"nthread": 1, "device": "cpu"})  # we share out the rows ourselves
        self.feature_names = booster.feature_names
        self.n_features: int = booster.num_features()
        types = booster.feature_types or ()
        self.categorical = [at for at, kind in enumerate(types) if kind == "c"]

        dump = self._dump()
        at_leaf = [_at_leaf(tree) for tree in dump.trees]
        self.n_leaves = np.array([mask.sum() for mask in at_leaf], np.int64)
        # XGBoost names a leaf by its node. One table for all the trees turns that into a code.
        self.code_of_node = np.concatenate(
            [np.where(mask, np.cumsum(mask) - 1, self.n_leaves.max()) for mask in at_leaf]
        ).astype(code_dtype(self.n_leaves))
        self.roots = np.cumsum([0, *map(len, at_leaf[:-1])])
        self.is_forest = self.booster.num_boosted_rounds() == 1 and dump.first.count(0) > 1
        self.independent = self.is_forest and not any(dump.first)

        self.coders = {at: StoredLabels(stored) for at, stored in dump.labels.items()}
        splits = [dump.joined(key, np.float32) for key in _SPLITS]
        labels = [stored["values"] for stored in dump.labels.values()]
        self.digest = digest(splits, labels, self.missing)

    def leaves(self, X: Any) -> Codes:
        # A table that is too wide corrupts XGBoost's memory.
        X = check_columns(X, self.feature_names, self.n_features)
        self._check_categorical(X)
        X = with_label_order(X)
        if any(coder.engine_would_cut(X.iloc[:, at]) for at, coder in self.coders.items()):
            return leaves_by_rows(XGBoost._converted_leaves, self, X)
        # Labels that were cut may have become alike, so one row of each is compared.
        also = [
            row
            for at, coder in self.coders.items()
            if coder.may_be_cut
            for row in np.unique(own_codes(X.iloc[:, at]), return_index=True)[1]
        ]
        return boosters.compared_leaves(
            self, X, XGBoost._converted_leaves, XGBoost._own_leaves, also
        )

    def fingerprint(self) -> str:
        return self.digest

    def values_digest(self) -> str:
        dump = self._dump()
        return digest([tree.astype(np.float32) for tree in dump.values()], dump.base_score)

    def leaf_values(self) -> list[Floats]:
        if self.is_forest:
            return super().leaf_values()
        return list(self._raw_outputs(self._dump()).values)

    def outputs(self) -> Outputs:
        dump = self._dump()
        outputs = self._raw_outputs(dump)
        if self.classes is not None or dump.objective.startswith(("binary:", "multi:")):
            return boosters.with_classes(outputs, self.classes)
        return outputs

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        records = []
        for tree in self._dump(n_trees).trees[:n_trees]:
            # A node that pruning removed keeps the cover that it had.
            cover = np.where(_is_removed(tree), 0, tree.get("sum_hessian", 0))[_at_leaf(tree)]
            sizes = cover.astype(np.float64) if cover.any() else None
            records.append(LeafRecord(sizes, _leaf_values(tree)))
        return records

    def structure(self) -> Structure:
        dump = self._dump()
        structure = Structure(self._column_names(), [_branches(tree) for tree in dump.trees])
        rows = self._made_up_rows(dump)
        rows.check_structure(self.name, structure, self._leaves_of(self._matrix(rows.sparse())))
        return structure

    def categories(self) -> dict[int, Category]:
        # A model with neither labels nor names was fitted on an array, which held the codes.
        unlabelled = Category(None, needs_dtype=bool(self.coders or self.feature_names))
        return {
            at: Category(self.coders[at].known(), needs_dtype=True)
            if at in self.coders
            else unlabelled
            for at in self.categorical
        }

    def split_points(self) -> dict[int, Floats]:
        return boosters.thresholds_by_column(self._splits.column, self._splits.threshold)

    def _check_categorical(self, X: Any) -> None:
        """Refuse unless the model can give codes to the categorical columns of X."""
        given, names = categorical_columns(X), self._column_names()
        if (given or self.coders) and given != self.categorical:
            lacking = [names[at] for at in self.categorical if at not in given]
            raise needs_labels(self.name, lacking[:1])
        for at in unordered_columns(X):
            if at not in self.coders:
                raise ValueRefusal(
                    f"This {self.name} stores no labels for the column {names[at]!r}, being a "
                    "slice or older than XGBoost 3.1, and a Polars Categorical has no order.",
                    "Make it an Enum or a pandas categorical, with the categories of the fit in "
                    "their order.",
                    code="unknown_levels",
                    column=names[at],
                )

    def _converted_leaves(self, X: Any) -> Array:
        """Return the leaves after our conversion, which takes more kinds of table than theirs."""
        if is_sparse(X):  # it stays sparse: to XGBoost an absent entry is missing, not 0
            values = X.astype(np.float32)
            values.sum_duplicates()
        else:
            coders = {at: self.coders.get(at, own_codes) for at in categorical_columns(X)}
            values = encoded(X, coders, np.float32)
        numbers = values.data if is_sparse(X) else values
        if (np.isinf(numbers) & (numbers != self.missing)).any():
            raise ValueRefusal(
                f"X holds infinity or a number too large for float32, which {self.name} does not "
                "accept.",
                "Clip or remove those values.",
            )
        if not self.knows_missing and (found := find_marker(values, lambda: self._splits)):
            raise self._unknown_marker(*found)
        return self._leaves_of(self._matrix(values))

    def _own_leaves(self, X: Any) -> Array:
        """Return the leaves that the Booster gives for X as it stands."""
        if is_sparse(X):  # XGBoost would keep the last of repeated entries, where SciPy adds them
            X = X.copy()
            X.sum_duplicates()
        elif is_frame(X):  # the names have been checked, and XGBoost refuses some
            X = boosters.for_engine(X).set_axis(range(self.n_features), axis=1)
        return self._leaves_of(self._matrix(X))

    def _matrix(self, X: Any) -> Any:
        return xgboost.DMatrix(X, missing=self.missing, nthread=1, enable_categorical=True)

    def _predict(self, matrix: Any, **what: bool) -> Array:
        """Return the Booster's answer, with a row for each row of the DMatrix."""
        answer: Array = self.booster.predict(
            matrix, iteration_range=(0, self.n_rounds), validate_features=False, **what
        )
        return answer.reshape(matrix.num_row(), -1)

    def _leaves_of(self, matrix: Any) -> Array:
        nodes = self._predict(matrix, pred_leaf=True)
        if nodes.shape[1] != len(self.roots):
            raise boosters.misread(self.name, "trees")
        codes: Array = self.code_of_node[nodes.astype(np.intp) + self.roots]
        if (codes[0] >= self.n_leaves).any():  # a node that we took for a split
            raise boosters.misread(self.name, "trees")
        return codes.T

    def _unknown_marker(self, at: int, value: float) -> ValueRefusal:
        column = self._column_names()[at]
        return ValueRefusal(
            f"The column {column!r} holds {value:.9g}, which may have marked missing values in "
            "fitting. A Booster does not record that, and the leaves depend on it.",
            f"Say so with booster.set_attr(missing='{value:.9g}'), or with missing='nan' if it is "
            "an ordinary number.",
            code="missing_marker",
            column=column,
            value=value,
        )

    def _raw_outputs(self, dump: "_Dump") -> Outputs:
        """Return the outputs as the Booster has them, one for each of its margins."""
        matrix = self._matrix(self._made_up_rows(dump).sparse())
        leaves, raw = self._leaves_of(matrix), self._predict(matrix, output_margin=True)
        link = _LINKS.get(dump.objective, "unknown")
        outputs = Outputs(dump.values(), dump.first, np.zeros(raw.shape[1]), link)
        # The stored base score is on a scale that depends on the objective and the version. What
        # the leaves leave of the margin is the base itself, and must be the same for every row.
        base = (raw - boosters.summed(outputs, leaves)).mean(axis=0)
        outputs = outputs._replace(base=base)
        boosters.check_outputs(self.name, outputs, leaves, raw, np.float32)
        return outputs

    def _made_up_rows(self, dump: "_Dump") -> boosters.MadeUpRows:
        splits = dump.splits()
        points = boosters.thresholds_by_column(splits.column, splits.threshold)
        # Between these lie the codes 1 to 9. A code that the model does not know is no error.
        points |= dict.fromkeys(self.categorical, np.arange(0.5, 10))
        return boosters.MadeUpRows(points, self.n_features)

    def _column_names(self) -> Sequence[Hashable]:
        return column_labels(self.feature_names, self.n_features)

    @cached_property
    def _splits(self) -> Splits:
        return self._dump().splits()

    def _dump(self, n_rounds: int | None = None) -> "_Dump":
        """Return the model as XGBoost describes it; with `n_rounds`, at most that many of them."""
        if n_rounds is None or not 0 < n_rounds < self.n_rounds:
            return _Dump(self.booster, self.n_rounds)
        return _Dump(self.booster[:n_rounds], n_rounds)


class _Dump:
    """The first rounds of a Booster, from its JSON form. It is too large to be kept."""

    def __init__(self, booster: Any, n_rounds: int) -> None:
        learner = json.loads(booster.save_raw("json"))["learner"]
        outer = learner["gradient_booster"]
        model = outer.get("gbtree", outer)["model"]
        n_trees = model["iteration_indptr"][n_rounds]
        self.objective: str = learner["objective"]["name"]
        self.base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]), "f4")
        self.trees: list[dict[str, Any]] = model["trees"][:n_trees]
        self.first: list[int] = model["tree_info"][:n_trees]
        # DART's weights lie beside the model up to XGBoost 3.2, and later in it.
        weights = outer.get("weight_drop") or model.get("weight_drop") or [1.0] * n_trees
        self.weights: list[float] = weights[:n_trees]
        stored = model.get("cats", {}).get("enc", ())
        self.labels = {at: labels for at, labels in enumerate(stored) if labels["values"]}

    def joined(self, key: str, dtype: type) -> Array:
        """Return one field of all the trees, end to end."""
        return np.array([value for tree in self.trees for value in tree[key]], dtype)

    def values(self) -> list[Floats]:
        """Return, for each tree, what its leaves add to the margin."""
        pairs = zip(self.weights, self.trees, strict=True)
        return [weight * _leaf_values(tree) for weight, tree in pairs]

    def splits(self) -> Splits:
        numeric = (self.joined("left_children", int) >= 0) & (self.joined("split_type", int) == 0)
        return Splits(
            column=self.joined("split_indices", np.int64)[numeric],
            threshold=self.joined("split_conditions", np.float32)[numeric].astype(np.float64),
            missing_goes_left=self.joined("default_left", bool)[numeric],
        )


def from_estimator(model: Any) -> Ensemble:
    """Return the ensemble of one of XGBoost's scikit-learn estimators."""
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    missing = np.nan if model.missing is None else model.missing
    return XGBoost(model.get_booster(), type(model).__name__, missing, boosters.classes_of(model))


def _rounds_in_use(booster: Any, name: str) -> int:
    """Return the number of rounds up to the best one."""
    try:
        kind = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"]
        n_rounds = booster.num_boosted_rounds()
    except xgboost.core.XGBoostError:  # a Booster that has seen no data
        raise not_fitted(booster) from None
    if kind == "gblinear":
        raise TypeRefusal(
            f"This {name} is linear and has no trees.", "Fit it with booster='gbtree'."
        )
    if not n_rounds:
        raise not_fitted(booster)
    if booster.attr("best_iteration") is not None:
        n_rounds = min(n_rounds, booster.best_iteration + 1)
    return int(n_rounds)


def _at_leaf(tree: dict[str, Any]) -> Mask:
    """Return which nodes have a leaf code. Those that pruning removed have one too."""
    return np.array(tree["left_children"]) < 0


def _is_removed(tree: dict[str, Any]) -> Mask:
    """Return which nodes are neither the root nor the child of a split."""
    splits = ~_at_leaf(tree)
    removed = np.arange(len(splits)) > 0
    for side in "left_children", "right_children":
        removed[np.array(tree[side])[splits]] = False
    return removed


def _branches(tree: dict[str, Any]) -> Branches:
    return boosters.branches(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        column=np.array(tree["split_indices"]),
        leaf_nodes=np.flatnonzero(_at_leaf(tree)),
    )


def _leaf_values(tree: dict[str, Any]) -> Floats:
    """Return the values of a tree's leaves, leaf by output."""
    at_leaf, width = _at_leaf(tree), int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return np.array(tree["split_conditions"], np.float64)[at_leaf, None]
    if "leaf_weights" in tree:  # from 3.2, a leaf's right link is its position among these
        rows: Array = np.array(tree["right_children"])[at_leaf]
        return np.array(tree["leaf_weights"], np.float64).reshape(-1, width)[rows]
    return np.array(tree["base_weights"], np.float64).reshape(-1, width)[at_leaf]

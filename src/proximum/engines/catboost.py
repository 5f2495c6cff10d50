"""CatBoost's estimators."""

import json
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost as Model
from catboost import CatBoostError, Pool

from proximum.engines import boosters
from proximum.engines.columns import check_columns
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble
from proximum.engines.registry import not_fitted
from proximum.engines.structure import Branches, Category, LeafRecord, Outputs, Structure
from proximum.engines.tables import as_pandas, is_frame, leaves_by_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Codes, Floats, Link

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["RMSE", "MAE", "MAPE", "Huber", "LogCosh", "Lq", "Expectile"], "identity"),
    **dict.fromkeys(["Quantile", "MultiQuantile"], "identity"),
    **dict.fromkeys(["MultiRMSE", "MultiRMSEWithMissingValues"], "identity"),
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"], "logit"),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], "logit"),
    **dict.fromkeys(["Poisson", "Tweedie"], "log"),
    "MultiClass": "softmax",
}
_HASH_MULTIPLIER = 0x4906BA494954CB65  # with which CatBoost folds labels into a counter's key
_EMPTY_KEY = 2**64 - 1


class CatBoost(Ensemble):
    """A copy of the model, which encodes its own categorical and text columns."""

    def __init__(self, model: Any) -> None:
        if not model.is_fitted():
            raise not_fitted(model)
        self.name, self.model = type(model).__name__, model.copy()
        self.n_leaves = self.model.get_tree_leaf_counts().astype(np.int64)
        self.columns = list(model.feature_names_)
        self.n_features: int = len(self.columns)  # `n_features_in_` is 0 in a reloaded model
        if self.columns != [str(position) for position in range(self.n_features)]:
            self.feature_names = self.columns

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features)
        return leaves_by_rows(CatBoost._own_leaves, self, X)

    def fingerprint(self) -> str:
        return digest(self.n_leaves, self.model.get_leaf_values(), self.model.get_borders())

    def values_digest(self) -> str:
        _, bias = self.model.get_scale_and_bias()
        # The JSON format keeps neither the order of the leaves nor the last bits of a double.
        parts = [np.sort(tree, axis=0) for tree in self.leaf_values()] + [bias]
        return digest([np.array(part, np.float32).ravel() for part in parts])

    def leaf_values(self) -> list[Floats]:
        values = self.model.get_leaf_values().reshape(self.n_leaves.sum(), -1)
        return self._by_tree(self.model.get_scale_and_bias()[0] * values)

    def outputs(self) -> Outputs:
        values = self.leaf_values()
        base = np.zeros(values[0].shape[1]) + self.model.get_scale_and_bias()[1]
        link = _LINKS.get(self._loss(), "unknown")
        outputs = Outputs(values, [0] * len(values), base, link)
        classes = boosters.classes_of(self.model)
        if not self.model.get_embedding_feature_indices():  # we cannot make up an embedding
            rows = self._as_frame(self._made_up_rows())
            raw = self.model.predict(rows, prediction_type="RawFormulaVal", thread_count=1)
            raw = raw.reshape(len(rows), -1)
            # A class that `classes_count` names but no training row had is always at -inf.
            fitted = np.isfinite(raw[0])
            if classes and len(classes) == len(fitted):
                classes = [label for label, kept in zip(classes, fitted, strict=True) if kept]
            leaves = self._own_leaves(rows)
            boosters.check_outputs(self.name, outputs, leaves, raw[:, fitted], np.float64)
        if classes or link in ("logit", "softmax"):
            return boosters.with_classes(outputs, classes)
        return outputs

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        """Return the records. Their sizes are exact only where no tree splits on a counter.

        In fitting, a row's counter comes from the rows before it, and afterwards from all rows.
        """
        values, weights = self.leaf_values()[:n_trees], self._leaf_weights()
        if len(weights) != self.n_leaves.sum():  # a sum of models may have none
            return [LeafRecord(None, tree) for tree in values]
        return [
            LeafRecord(sizes, tree)
            for sizes, tree in zip(self._by_tree(weights), values, strict=False)
        ]

    def structure(self) -> Structure | None:
        """Return the splits, or None for a model of text or embeddings, which has no export.

        A split on a counter of several columns tests a made-up column, such as "a × b".
        """
        if not self._has_export():
            return None
        export = _exported(_with_numbered_leaves(self.model))
        splits = _Splits(export["features_info"], self.feature_names or range(self.n_features))
        try:
            trees = [_symmetric(tree, splits) for tree in export.get("oblivious_trees", ())]
            trees += [_nested(tree, splits) for tree in export.get("trees", ())]
        except LookupError as error:
            raise boosters.misread(self.name, "splits") from error
        if [len(tree.leaf_nodes) for tree in trees] != self.n_leaves.tolist():
            raise boosters.misread(self.name, "splits")
        structure, rows = Structure(splits.columns, trees), self._made_up_rows()
        made_up = range(self.n_features, len(splits.columns))
        rows.check_structure(self.name, structure, self._own_leaves(self._as_frame(rows)), made_up)
        return structure

    def categories(self) -> dict[int, Category]:
        """Return the columns of labels and of text. Only hashes of labels are stored: see `knows`.

        A whole number and its digits are the same label, so such a column may hold either.
        """
        positions = self.model.get_cat_feature_indices() + self.model.get_text_feature_indices()
        return {at: Category(None) for at in sorted(positions)}

    def knows(self, at: int, labels: Iterable[str | int]) -> list[bool | None]:
        """Return whether the model saw each label in the column at this position.

        None means that it cannot tell. It keeps all of a column's labels only if some tree splits
        on a counter of that column alone, and otherwise those that a split names.
        """
        texts = [str(label) for label in labels]
        if not texts or not self._has_export() or at not in self.model.get_cat_feature_indices():
            return [None] * len(texts)
        rows = self._as_frame(self._made_up_rows()).iloc[[0] * len(texts)].copy()
        rows[self.columns[at]] = np.array(texts, object)
        pool = Pool(rows, cat_features=self.model.get_cat_feature_indices(), thread_count=1)
        export = _exported(self.model, pool)  # it lists the hashes of the labels in the pool
        features = export["features_info"]
        hash_of = {
            entry["value"]: _signed(entry["hash"]) for entry in features["cat_features_hash"]
        }
        hashes = [hash_of[text] for text in texts]
        (column,) = (c for c in features["categorical_features"] if c["flat_feature_index"] == at)
        if keys := _counter_keys(export, column["feature_index"]):
            return [_HASH_MULTIPLIER**2 * value % 2**64 in keys for value in hashes]
        named = {_signed(value) for value in column.get("values", ())}
        return [True if value in named else None for value in hashes]

    def split_points(self) -> dict[int, Floats]:
        points = {at: np.sort(borders) for at, borders in self.model.get_borders().items()}
        # The largest float32 stands for infinity, in a split between missing values and the rest.
        points = {at: all_[np.abs(all_) < np.finfo(np.float32).max] for at, all_ in points.items()}
        return {at: finite for at, finite in points.items() if finite.size}

    def _own_leaves(self, X: Any) -> Array:
        table = as_pandas(as_pandas(X), self.columns) if is_frame(X) else X
        try:
            return np.transpose(self.model.calc_leaf_indexes(table, thread_count=1))
        except CatBoostError as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise ValueRefusal(
                f"{self.name} refused X ({reason}).", "Give each column the type it had in fitting."
            ) from error

    def _leaf_weights(self) -> Floats:
        """Return the weight of the training rows in each leaf, or nothing if that is not known."""
        if len(self.model.get_leaf_values()) == self.n_leaves.sum():
            with suppress(AssertionError):  # its way to say that there are none
                return np.asarray(self.model.get_leaf_weights())
        if not self._has_export():
            return np.empty(0)
        # With several outputs `get_leaf_weights` fails.
        export = _exported(_with_numbered_leaves(self.model))
        weights = [
            weight
            for tree in export.get("oblivious_trees", ())
            for weight in tree.get("leaf_weights") or ()
        ]
        for root in export.get("trees", ()):
            nodes, _, leaf_nodes = _unnested(root)
            weights += [nodes[at]["weight"] for at in leaf_nodes if "weight" in nodes[at]]
        return np.array(weights, np.float64)

    def _by_tree(self, by_leaf: Floats) -> list[Floats]:
        return np.split(by_leaf, np.cumsum(self.n_leaves)[:-1])

    def _loss(self) -> str:
        """Return the name of the loss function, or "" for a sum of models that has none."""
        params = json.loads(self.model.get_metadata().get("params", "{}"))
        return str(params.get("loss_function", {}).get("type", ""))

    def _has_export(self) -> bool:
        model = self.model
        return not (model.get_text_feature_indices() or model.get_embedding_feature_indices())

    def _made_up_rows(self) -> boosters.MadeUpRows:
        return boosters.MadeUpRows(self.split_points(), self.n_features)

    def _as_frame(self, rows: boosters.MadeUpRows) -> pd.DataFrame:
        """Return made-up rows as the model takes them, with one label in each other column."""
        frame = pd.DataFrame(rows.sparse().toarray(), columns=self.columns)
        return frame.assign(**{self.columns[at]: "a" for at in self.categories()})


class _Splits:
    """Finds the column of each split in an export, and makes up those of combined counters."""

    def __init__(self, features: dict[str, Any], names: Iterable[Hashable]) -> None:
        self.columns = list(names)
        self.made_up: dict[tuple[int, ...], int] = {}
        numeric = features.get("float_features", [])
        labelled = features.get("categorical_features", [])
        self.of_number = {c["feature_index"]: c["flat_feature_index"] for c in numeric}
        self.of_label = {c["feature_index"]: c["flat_feature_index"] for c in labelled}
        # Splits are numbered through the borders of numbers, then single labels, then counters.
        first = sum(len(c.get("borders") or ()) for c in numeric)
        first += sum(len(c.get("values") or ()) for c in labelled)
        counters = [
            (border, counter["elements"])
            for counter in features.get("ctrs", ())
            for border in counter["borders"]
        ]
        self.counters = dict(enumerate(counters, first))

    def column(self, split: dict[str, Any]) -> int:
        """Return the position of the column that a split tests."""
        if split["split_type"] != "OnlineCtr":
            return self._position(split)
        border, elements = self.counters[split["split_index"]]
        if border != split["border"]:
            raise LookupError("the splits are numbered in another way")
        positions = tuple(sorted({self._position(element) for element in elements}))
        if len(positions) == 1:
            return positions[0]
        if positions not in self.made_up:
            self.made_up[positions] = len(self.columns)
            self.columns.append(" × ".join(str(self.columns[at]) for at in positions))
        return self.made_up[positions]

    def _position(self, element: dict[str, Any]) -> int:
        if "float_feature_index" in element:
            return int(self.of_number[element["float_feature_index"]])
        return int(self.of_label[element["cat_feature_index"]])


def _with_numbered_leaves(model: Any) -> Any:
    """Return a copy whose leaves hold their own positions, which an export does not give."""
    with TemporaryDirectory() as folder:  # only a model that was read from a file can be changed
        path = str(Path(folder, "model.cbm"))
        model.save_model(path)
        numbered = Model().load_model(path)
    numbered.set_leaf_values(np.arange(len(model.get_leaf_values()), dtype=np.float64))
    return numbered


def _exported(model: Any, pool: Any = None) -> dict[str, Any]:
    """Return the model in its JSON format, which CatBoost writes to files only."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        export: dict[str, Any] = json.loads(path.read_bytes())
    return export


def _symmetric(tree: dict[str, Any], splits: _Splits) -> Branches:
    """Return a symmetric tree as a full binary tree: each level tests one column."""
    by_level = [splits.column(split) for split in tree["splits"] or ()]
    depth = len(by_level)
    parent, leaf_nodes = _full_tree(depth)
    column = np.repeat(np.array([*by_level, -1], np.int32), 2 ** np.arange(depth + 1))
    return Branches(parent, column, leaf_nodes)


@cache
def _full_tree(depth: int) -> tuple[Array, Array]:
    """Return the parents and leaf nodes of a full tree. Bit k of a leaf's code is its kth turn."""
    parent = (np.arange(2 ** (depth + 1) - 1, dtype=np.int32) - 1) // 2
    codes, nodes = np.arange(2**depth, dtype=np.int32), np.zeros(2**depth, np.int32)
    for level in range(depth):
        nodes = 2 * nodes + 1 + ((codes >> level) & 1)
    parent.flags.writeable = nodes.flags.writeable = False  # all trees of this depth share them
    return parent, nodes


def _nested(root: dict[str, Any], splits: _Splits) -> Branches:
    """Return a tree that is not symmetric."""
    nodes, parent, leaf_nodes = _unnested(root)
    column = [splits.column(node["split"]) if "split" in node else -1 for node in nodes]
    return Branches(
        parent=np.array(parent, np.int32),
        column=np.array(column, np.int32),
        leaf_nodes=np.array(leaf_nodes, np.int32),
    )


def _unnested(root: dict[str, Any]) -> tuple[list[dict[str, Any]], list[int], list[int]]:
    """Return the nodes of a tree with numbered leaves, their parents, and the leaves in order."""
    nodes, parent, numbers = [root], [-1], {}
    for position, node in enumerate(nodes):  # the list grows as we go
        if "split" in node:
            nodes += [node["left"], node["right"]]
            parent += [position, position]
        else:
            numbers[position] = np.ravel(node["value"])[0]
    return nodes, parent, sorted(numbers, key=numbers.__getitem__)


def _counter_keys(export: dict[str, Any], feature: int) -> set[int]:
    """Return the keys in the counters of this categorical feature alone, one for each label."""
    alone = [{"cat_feature_index": feature, "combination_element": "cat_feature_value"}]
    for identifier, table in export.get("ctr_data", {}).items():
        if json.loads(identifier)["identifier"] == alone:
            keys: Sequence[str] = table["hash_map"][:: table["hash_stride"]]
            return {int(key) for key in keys} - {_EMPTY_KEY}
    return set()


def _signed(value: int) -> int:
    """Return a 32-bit hash as the signed number that CatBoost computes with."""
    return (value + 2**31) % 2**32 - 2**31

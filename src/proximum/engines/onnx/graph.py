"""An ONNX graph as an `Ensemble`."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from proximum import costs, runtime
from proximum.engines.columns import check_columns, few, underscored
from proximum.engines.digest import digest
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.onnx import answers
from proximum.engines.onnx.graph_inputs import inputs_of, names_of, tensors_of
from proximum.engines.onnx.operators import TREE_OPERATORS, read_operator
from proximum.engines.onnx.protos import refusal, require
from proximum.engines.onnx.steps import Steps, check_only_trees
from proximum.engines.onnx.trees import OnnxTrees
from proximum.engines.structure import (
    Category,
    LeafRecord,
    Outputs,
    Structure,
    column_labels,
    relabelled,
)
from proximum.engines.tables import is_sparse, take_rows
from proximum.runtime.refusals import Refusal
from proximum.types import Codes, Floats, Ints


def from_graph(model: Any) -> Ensemble:
    """Return the trees of a ModelProto, behind the steps that come before them."""
    try:
        return OnnxGraph(model)
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # a graph can lack any part, and ONNX has no one error for that
        raise refusal("is damaged: it has missing or malformed parts") from error


class OnnxGraph(Ensemble):
    """The trees of all the tree operators of a graph, in its order."""

    name = "ONNX"

    def __init__(self, model: Any) -> None:
        graph = model.graph
        operators = list(filter(_is_trees, graph.node))
        if not operators:
            raise refusal("holds no tree ensemble", "Give the export of a forest or a booster.")
        require("ai.onnx.ml" in [each.domain for each in model.opset_import], "no version")
        self.inputs = inputs_of(graph)
        self.feature_names, self.n_features = names_of(self.inputs), self.inputs[-1].columns.stop
        self.steps = Steps(model, self.inputs, [operator.input[0] for operator in operators])
        check_only_trees(graph, self.inputs, _is_trees)
        self.parts: list[OnnxTrees] = []
        self.weights = []
        for operator, origins in zip(operators, self._origins(), strict=True):
            nodes, summing = read_operator(operator)
            self.parts.append(OnnxTrees(nodes, len(origins)))
            self.weights.append(digest(nodes.weight, summing.base))
        self.n_leaves = np.concatenate([part.flat.n_leaves for part in self.parts])
        self._outputs = None
        if len(operators) == 1:  # else the later steps may join their answers in any way
            if outputs := answers.outputs_of(nodes, summing, self.parts[0].leaf_nodes):
                self._outputs = answers.after_later_steps(outputs, graph, operator.output[-1])
            self.independent = answers.is_forest(graph, summing, self._outputs)

    def __repr__(self) -> str:
        names = f" ({few(self.feature_names)})" if self.feature_names else ""
        return f"<ONNX graph: {len(self.n_leaves):,} trees on {self.n_features:,} columns{names}>"

    def leaves(self, X: Any) -> Codes:
        X = check_columns(X, self.feature_names, self.n_features, spelling=self._spelling)
        out = np.empty((len(self.n_leaves), X.shape[0]), code_dtype(self.n_leaves))
        width = max(X.shape[1], *(part.n_features + len(part.questions) for part in self.parts))
        for rows in runtime.spans(X.shape[0], costs.CELLS_PER_TASK / width):
            some = take_rows(X, np.arange(rows.start, rows.stop))
            some = some.toarray() if is_sparse(some) else some
            tensors = self.steps.run(tensors_of(some, self.inputs, self.steps.labels))
            found = []
            for part, features in zip(self.parts, tensors, strict=True):
                fits = features.shape[0] == len(some) == features.size / part.n_features
                require(fits, "steps that do not keep one row for each row")
                found.append(part.leaves(features.reshape(len(some), -1)))
            out[:, rows] = np.concatenate(found)
        return out

    def fingerprint(self) -> str:
        inputs = [(each.name, each.dtype, each.shape) for each in self.inputs]
        trees = [(part.flat.fingerprint(), list(part.questions)) for part in self.parts]
        return digest(inputs, self.steps.nodes, self.steps.constants, trees)

    def values_digest(self) -> str:
        return digest(self.weights)

    def outputs(self) -> Outputs | None:
        return self._outputs

    def leaf_values(self) -> list[Floats]:
        if self._outputs is None or self.independent:
            return super().leaf_values()
        return list(self._outputs.values)

    def leaf_records(self, n_trees: int) -> list[LeafRecord]:
        values = self._outputs.values[:n_trees] if self._outputs else ()
        return [LeafRecord(None, tree) for tree in values]

    def structure(self) -> Structure:
        """Return the splits. A feature that is made of several columns is named by its place."""
        columns = column_labels(self.feature_names, self.n_features)
        labels: list[Hashable] = []
        trees = []
        for part, origins in zip(self.parts, self._origins(), strict=True):
            for tree in part.branches():
                shifted = np.where(tree.column < 0, -1, tree.column + len(labels))
                trees.append(tree._replace(column=shifted))
            labels += [
                columns[origin // 2] if origin >= 0 else f"feature {at}"
                for at, origin in enumerate(origins, len(labels))
            ]
        return relabelled(Structure(labels, trees), labels, columns)

    def categories(self) -> dict[int, Category]:
        texts = {at for each in self.inputs if each.dtype.kind == "O" for at in each.columns}
        found = {}
        for at in sorted(texts | self.steps.labels.keys()):
            labels = [label for label in self.steps.labels.get(at, ()) if label != ""]
            found[at] = Category(labels or None)
        return found

    def split_points(self) -> dict[int, Floats]:
        points: dict[int, Floats] = {}
        for part, origins in zip(self.parts, self._origins(), strict=True):
            for feature, thresholds in part.points.items():
                at, is_changed = divmod(int(origins[feature]), 2)
                if at >= 0 and not is_changed:
                    points[at] = np.union1d(points.get(at, []), thresholds)
        return dict(sorted(points.items()))

    def _spelling(self, label: Hashable) -> str:
        return str(label) if str(label) in (self.feature_names or ()) else underscored(str(label))

    def _origins(self) -> list[Ints]:
        """Return, for each operator, where each of its features comes from."""
        return [self.steps.origins[name].ravel() for name in self.steps.wanted]


def _is_trees(node: Any) -> bool:
    return bool(node.op_type in TREE_OPERATORS and node.domain == "ai.onnx.ml")

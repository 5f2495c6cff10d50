"""The steps of an ONNX graph before its trees: run by ONNX's own evaluator, and traced."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from proximum.engines.columns import few
from proximum.engines.onnx.graph_inputs import Input
from proximum.engines.onnx.protos import array_of, attributes_of, refusal, require
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Ints

# The operators that are run. None loops, draws at random, or makes a tensor of a size of its own.
_MOVE = {"ArrayFeatureExtractor", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"}
_MOVE |= {"Squeeze", "Unsqueeze"}
_JOIN = {"Concat", "FeatureVectorizer"}
_KEEP_VALUES = {"Cast", "Imputer"}
_BY_CELL = {"Abs", "Add", "And", "Binarizer", "Ceil", "Clip", "Div", "Equal", "Exp", "Floor"}
_BY_CELL |= {"Greater", "GreaterOrEqual", "IsNaN", "LabelEncoder", "Less", "LessOrEqual", "Log"}
_BY_CELL |= {"Max", "Min", "Mul", "Neg", "Not", "Or", "Pow", "Reciprocal", "Round", "Scaler"}
_BY_CELL |= {"Sign", "Sqrt", "Sub", "Sum", "Where"}
_BY_ROW = {"ArgMax", "Gemm", "MatMul", "Normalizer", "ReduceSum"}
_KNOWN = {*_MOVE, *_JOIN, *_KEEP_VALUES, *_BY_CELL, *_BY_ROW, "Constant", "OneHotEncoder"}
_LABEL_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats")

# The origin of a cell is 2j if it is column j of X as it stands, 2j + 1 if it is made of that
# column alone, and else one of these.
CONSTANT, MIXED = -1, -2


class Steps:
    """The nodes that lead from the inputs of a graph to the tensors `wanted`.

    Attributes
    ----------
    origins : dict
        For each tensor that depends on X, the origins of the cells of one row.
    labels : dict
        For each column of X, the values that some step looks up.
    """

    def __init__(self, model: Any, inputs: Sequence[Input], wanted: Sequence[str]) -> None:
        self.wanted = list(wanted)
        self.opsets = {each.domain: each.version for each in model.opset_import}
        nodes, needed = _ancestors(model.graph.node, wanted)
        if unknown := {
            node.op_type
            for node in nodes
            if node.op_type not in _KNOWN or node.domain not in ("", "ai.onnx.ml")
        }:
            raise refusal(
                f"has steps before its trees that proximum cannot run: {few(sorted(unknown))}",
                "Export the trees alone, and give them the table that those steps make.",
            )
        self.constants = {t.name: array_of(t) for t in model.graph.initializer if t.name in needed}
        self.origins: dict[str, Ints] = {
            each.name: 2 * np.array(each.columns).reshape(1, *each.shape) for each in inputs
        }
        self.labels: dict[int, list[Hashable]] = {}
        self.nodes: list[bytes] = []
        for node in nodes:
            attributes = attributes_of(node)  # before it runs, since this refuses external data
            if self.origins.keys().isdisjoint(node.input):
                self.constants |= self._evaluate(node, self.constants)
            else:
                self._note_labels(node, attributes)
                self.origins |= self._trace(node, attributes)
                self.nodes.append(node.SerializeToString())
        require(self.origins.keys() >= set(wanted), "trees that see none of its inputs")

    def run(self, tensors: Mapping[str, Array]) -> list[Array]:
        """Return the wanted tensors for these inputs."""
        values = {**self.constants, **tensors}
        for node in map(onnx.NodeProto.FromString, self.nodes):
            try:
                values |= self._evaluate(node, values)
            except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise ValueRefusal(
                    f"The step {node.op_type} of this ONNX graph fails on these rows: {cause}.",
                    "Give values of the kind that the model was fitted on.",
                ) from error
        return [values[name] for name in self.wanted]

    def _evaluate(self, node: Any, values: Mapping[str, Array]) -> dict[str, Array]:
        feeds = {name: values[name] for name in node.input if name}
        with np.errstate(all="ignore"):  # NaN and infinity are values like any other
            results = ReferenceEvaluator(node, opsets=self.opsets).run(None, feeds)
        return dict(zip(node.output, map(np.asarray, results), strict=True))

    def _trace(self, node: Any, attributes: dict[str, Any]) -> dict[str, Ints]:
        """Return the origins of a node's outputs."""
        operator, names = node.op_type, [name for name in node.input if name]
        origins = {name: self._origins_of(name) for name in names}
        first = origins[names[0]]
        if operator in _JOIN or (operator in _MOVE and self.origins.keys().isdisjoint(names[1:])):
            moved = origins if operator in _JOIN else {names[0]: first}
            results = self._evaluate(node, {**self.constants, **moved})
            return {name: result.astype(np.int64) for name, result in results.items()}
        if operator in _KEEP_VALUES:
            result = first
        elif operator == "OneHotEncoder":
            n_labels = sum(len(attributes.get(name, ())) for name in _LABEL_LISTS)
            result = np.repeat(_merged(first[None])[..., None], n_labels, axis=-1)
        elif operator in _BY_CELL:
            result = _merged(np.stack(np.broadcast_arrays(*origins.values())))
        else:  # only the shape of its result can be learned, from a row of zeros
            dtype = np.int64 if operator in _MOVE else self._float_type(names)
            zeros = {n: np.zeros(origins[n].shape, dtype) for n in names if n in self.origins}
            (values,) = self._evaluate(node, {**self.constants, **zeros}).values()
            cells = np.concatenate([part.ravel() for part in origins.values()])
            result = np.full(values.shape, _merged(cells))
        return {node.output[0]: result}

    def _origins_of(self, name: str) -> Ints:
        if name in self.origins:
            return self.origins[name]
        return np.full(self.constants[name].shape, CONSTANT)

    def _float_type(self, names: Iterable[str]) -> Any:
        """Return the type of floats that goes with the constants among these tensors."""
        types = (self.constants[name].dtype for name in names if name in self.constants)
        return next((dtype for dtype in types if dtype.kind == "f"), np.float32)

    def _note_labels(self, node: Any, attributes: dict[str, Any]) -> None:
        listed = [label for name in _LABEL_LISTS for label in np.ravel(attributes.get(name, ()))]
        listed = np.array(listed).tolist()
        for origin in np.unique(self._origins_of(node.input[0])).tolist() if listed else ():
            # Text is only ever filled in, while a number that has changed is no label of X.
            if origin >= 0 and (origin % 2 == 0 or isinstance(listed[0], str)):
                known = self.labels.get(origin // 2, [])
                self.labels[origin // 2] = list(dict.fromkeys([*known, *listed]))


def check_only_trees(graph: Any, inputs: Sequence[Input], is_trees: Callable[[Any], bool]) -> None:
    """Refuse a graph that mixes the answer of its trees with something else made of X."""
    of_x, of_trees = {each.name for each in inputs}, set[str]()
    for node in graph.node:
        uses_x, uses_trees = of_x & set(node.input), of_trees & set(node.input)
        if uses_x and uses_trees:
            raise refusal(
                f"joins its trees with another model, in the step {node.op_type}",
                "Export the trees alone.",
            )
        if uses_trees or is_trees(node):
            of_trees.update(node.output)
        elif uses_x and node.op_type != "Shape":
            of_x.update(node.output)


def _ancestors(nodes: Sequence[Any], wanted: Sequence[str]) -> tuple[list[Any], set[str]]:
    """Return the nodes that the wanted tensors depend on, in order, and the tensors they use."""
    found, needed = [], set(wanted)
    for node in reversed(nodes):
        if needed.intersection(node.output):
            found.append(node)
            needed.update(name for name in node.input if name)
    return found[::-1], needed


def _merged(origins: Ints) -> Ints:
    """Return the origins of cells that are computed from those along the first axis."""
    changed = np.where(origins >= 0, origins | 1, origins)
    highest = changed.max(axis=0)
    agree = ((changed == highest) | (changed == CONSTANT)).all(axis=0)
    return np.where(agree, highest, MIXED)

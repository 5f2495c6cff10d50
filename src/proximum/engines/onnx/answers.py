"""What the leaves of an ONNX operator add up to, and how that becomes the graph's prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proximum import runtime
from proximum.engines.boosters import with_classes
from proximum.engines.onnx.operators import Nodes, Summing
from proximum.engines.onnx.protos import array_of
from proximum.engines.structure import Outputs
from proximum.types import Floats, Ints, Link

_LINKS: dict[str, Link] = {"NONE": "identity", "LOGISTIC": "logit", "SOFTMAX": "softmax"}
_LINK_OF_STEP: dict[str, Link] = {"Exp": "log", "Sigmoid": "logit"}
_NO_CHANGE = {"Cast", "Identity", "Reshape", "ZipMap"}


def outputs_of(nodes: Nodes, summing: Summing, leaf_nodes: Sequence[Ints]) -> Outputs | None:
    """Return the outputs of one operator, or None if it takes the least or greatest vote."""
    if summing.aggregate not in ("SUM", "AVERAGE"):
        return None
    runtime.require_memory(8 * summing.n_targets, "The outputs of this graph", "Use a smaller one")
    divisor = len(leaf_nodes) if summing.aggregate == "AVERAGE" else 1
    first, values = zip(*(_votes(nodes, leaves) for leaves in leaf_nodes), strict=True)
    base = np.zeros(summing.n_targets) + (summing.base if len(summing.base) else 0)
    link = _LINKS.get(summing.transform, "unknown")
    outputs = Outputs([tree / divisor for tree in values], first, base, link)
    if summing.classes is None:
        return outputs
    if summing.n_targets == 2 and len(np.unique(nodes.target)) == 1:
        # Whichever class the votes name, they are the score of the second.
        is_margin = link == "softmax" or (link == "identity" and nodes.weight.min() < 0)
        outputs = _of_one_target(outputs, nodes.target[0])
        outputs = outputs._replace(link="unknown" if is_margin else link)
    elif summing.n_targets == 2 and link != "softmax":
        outputs = _of_one_target(outputs, 1)
    return with_classes(outputs, summing.classes)


def after_later_steps(outputs: Outputs, graph: Any, score: str) -> Outputs:
    """Return the outputs with the factors and the link that the steps after `score` apply."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    scores = {score}
    for node in graph.node:
        if scores.isdisjoint(node.input):
            continue
        scores.update(node.output)
        others = [array_of(constants[name]) for name in node.input[1:] if name in constants]
        factor = others[0].item() if len(others) == 1 and others[0].size == 1 else 0
        if node.op_type in _NO_CHANGE:
            continue
        if node.op_type in _LINK_OF_STEP and outputs.link == "identity":
            outputs = outputs._replace(link=_LINK_OF_STEP[node.op_type])
        elif node.op_type == "Mul" and outputs.link == "log" and factor > 0:
            outputs = outputs._replace(base=outputs.base + np.log(factor))
        elif node.op_type == "Div" and outputs.link == "identity" and factor:
            values = [tree / factor for tree in outputs.values]
            outputs = outputs._replace(values=values, base=outputs.base / factor)
        else:
            return outputs._replace(link="unknown")
    return outputs


def is_forest(graph: Any, summing: Summing, outputs: Outputs | None) -> bool:
    """Return whether a graph shows that it averages its trees. ONNX has no word for that."""
    if outputs is None or len(outputs.values) == 1:
        return False
    if summing.classes and outputs.link == "identity":  # each tree gives its part of the shares
        largest = max(float(tree.sum(axis=1).max()) for tree in outputs.values)
        return largest <= 1.001 / len(outputs.values)
    named = graph.name in ("ONNX(RandomForestRegressor)", "ONNX(ExtraTreesRegressor)")  # skl2onnx
    return bool(named or summing.aggregate == "AVERAGE")


def _votes(nodes: Nodes, leaves: Ints) -> tuple[int, Floats]:
    """Return the first target of one tree, and what each leaf adds to the targets from there."""
    starts, stops = nodes.voter.searchsorted(leaves), nodes.voter.searchsorted(leaves, "right")
    counts = stops - starts
    codes = np.repeat(np.arange(len(leaves)), counts)
    votes = np.arange(len(codes)) + (stops - np.cumsum(counts))[codes]
    targets = nodes.target[votes]
    first, last = (targets.min(), targets.max()) if len(votes) else (0, 0)
    values = np.zeros((len(leaves), last - first + 1))
    np.add.at(values, (codes, targets - first), nodes.weight[votes])
    return int(first), values


def _of_one_target(outputs: Outputs, target: int) -> Outputs:
    """Return the outputs without those of the other targets."""
    values = [
        tree @ (first + np.arange(tree.shape[1]) == target)[:, None]
        for tree, first in zip(outputs.values, outputs.first, strict=True)
    ]
    return Outputs(values, [0] * len(values), outputs.base[[target]], outputs.link)

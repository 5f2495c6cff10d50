"""The three operators for tree ensembles, read into one table of nodes."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from proximum.engines.onnx.protos import attributes_of, require
from proximum.types import Array, Floats, Ints, Mask

TREE_OPERATORS = {"TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"}
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


class Mode(IntEnum):
    """What a node asks of a value. The tests have the numbers that TreeEnsemble gives them."""

    LEAF = -1
    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6


class Nodes(NamedTuple):
    """The splits and leaves of all the trees of one operator. Links are positions in the arrays."""

    roots: Ints
    mode: Ints
    feature: Ints
    value: Floats
    members: dict[int, Floats]  # for each node of the mode MEMBER
    if_true: Ints
    if_false: Ints
    missing_is_true: Mask
    # Each vote adds a weight to one target for the rows in one leaf. They are sorted by leaf.
    voter: Ints
    target: Ints
    weight: Floats


class Summing(NamedTuple):
    """How an operator makes its answer of the votes."""

    n_targets: int
    base: Floats
    aggregate: str
    transform: str
    classes: list[Any] | None


def read_operator(node: Any) -> tuple[Nodes, Summing]:
    """Return the trees of one operator, with every link in range."""
    found = attributes_of(node)
    if node.op_type == "TreeEnsemble":
        nodes, classes = _with_leaves_apart(found), None
        aggregate = _AGGREGATES[found.get("aggregate_function", 1)]
        transform = _TRANSFORMS[found.get("post_transform", 0)]
    else:
        is_classifier = node.op_type == "TreeEnsembleClassifier"
        nodes = _with_ids(found, "class" if is_classifier else "target")
        labels = [*found.get("classlabels_int64s", ()), *found.get("classlabels_strings", ())]
        classes = np.array(labels).tolist() if is_classifier else None
        aggregate = found.get("aggregate_function", "SUM")
        transform = found.get("post_transform", "NONE")
    n_targets = len(classes) if classes else found.get("n_targets", nodes.target.max() + 1)
    by_node = nodes.feature, nodes.value, nodes.if_true, nodes.if_false, nodes.missing_is_true
    require(all(part.shape == nodes.mode.shape for part in by_node), "lists of unequal lengths")
    require(len(nodes.roots), "no trees")
    _check_range(nodes.target, n_targets, "targets")
    base = np.ravel(found.get("base_values", ())).astype(np.float64)
    require(len(base) in (0, 1, n_targets), "a wrong number of base values")
    require(np.isfinite(nodes.weight).all() and np.isfinite(base).all(), "invalid leaf values")
    return nodes, Summing(int(n_targets), base, aggregate, transform, classes)


def _with_ids(found: dict[str, Any], prefix: str) -> Nodes:
    """Return the nodes of a classifier or regressor, which names each by its tree and an id."""
    trees, ids = found["nodes_treeids"], found["nodes_nodeids"]
    keys = _keys(trees, ids)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    require(np.diff(keys).all(), "nodes with the same id")

    def positions(of_trees: Ints, of_ids: Ints) -> Ints:
        wanted = _keys(of_trees, of_ids)
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        require((keys[at] == wanted).all(), "invalid links")
        return order.take(at)

    modes = {name: Mode[name.removeprefix("BRANCH_")] for name in set(found["nodes_modes"])}
    require(Mode.MEMBER not in modes.values(), "invalid kinds of splits")
    mode = np.fromiter(map(modes.get, found["nodes_modes"]), np.int64)
    if_true, if_false = (
        positions(trees, np.where(mode == Mode.LEAF, ids, found[f"nodes_{side}nodeids"]))
        for side in ("true", "false")
    )
    voter = positions(found[f"{prefix}_treeids"], found[f"{prefix}_nodeids"])
    target, weight = found[f"{prefix}_ids"], found[f"{prefix}_weights"]
    require(voter.shape == target.shape == weight.shape, "lists of unequal lengths")
    votes = np.argsort(voter, kind="stable")
    return Nodes(
        roots=np.unique(trees, return_index=True)[1],
        mode=mode,
        feature=found["nodes_featureids"],
        value=found["nodes_values"].astype(np.float64),
        members={},
        if_true=if_true,
        if_false=if_false,
        missing_is_true=_tracks_missing(found),
        voter=voter[votes],
        target=target[votes],
        weight=weight[votes].astype(np.float64),
    )


def _with_leaves_apart(found: dict[str, Any]) -> Nodes:
    """Return the nodes of a TreeEnsemble, with its list of leaves after its list of splits."""
    mode, weight = found["nodes_modes"].astype(np.int64), found["leaf_weights"]
    n_splits, n_leaves = len(mode), len(weight)
    _check_range(mode, len(Mode) - 1, "kinds of splits")
    _check_range(roots := found["tree_roots"], n_splits, "roots")
    require(found["leaf_targetids"].shape == weight.shape, "lists of unequal lengths")
    links = []
    for side in "true", "false":
        ids, to_leaf = found[f"nodes_{side}nodeids"], found[f"nodes_{side}leafs"] != 0
        _check_range(ids, np.where(to_leaf, n_leaves, n_splits), "links")
        links.append(ids + n_splits * to_leaf)
    if_true, if_false = links

    listed = found.get("membership_values", np.empty(0)).astype(np.float64)
    sets = np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)[:-1]  # each ends with a NaN
    owners = np.flatnonzero(mode == Mode.MEMBER).tolist()
    require(len(sets) == len(owners), "a wrong number of sets of values")

    def padded(by_split: Array, at_leaves: Any = 0) -> Array:
        return np.pad(by_split, (0, n_leaves), constant_values=at_leaves)

    is_one_leaf = (if_true[roots] == if_false[roots]) & (if_true[roots] >= n_splits)
    return Nodes(
        roots=np.where(is_one_leaf, if_true[roots], roots),
        mode=padded(mode, Mode.LEAF),
        feature=padded(found["nodes_featureids"]),
        value=padded(found["nodes_splits"].astype(np.float64)),
        members={owner: values[:-1] for owner, values in zip(owners, sets, strict=True)},
        if_true=padded(if_true),
        if_false=padded(if_false),
        # Here NaN is unequal to every value, while the older operators ask only the flag.
        missing_is_true=padded(_tracks_missing(found) | (mode == Mode.NEQ)),
        voter=n_splits + np.arange(n_leaves),
        target=found["leaf_targetids"],
        weight=weight.astype(np.float64),
    )


def _keys(trees: Ints, ids: Ints) -> Ints:
    """Return one number for each pair of a tree and a node."""
    require(trees.shape == ids.shape, "lists of unequal lengths")
    _check_range(np.concatenate([trees, ids]), 2**31, "links")
    return trees << 31 | ids


def _tracks_missing(found: dict[str, Any]) -> Mask:
    flags = np.asarray(found.get("nodes_missing_value_tracks_true", ()))
    return flags > 0 if len(flags) else np.zeros(len(found["nodes_modes"]), bool)


def _check_range(values: Ints, stop: int | Ints, what: str) -> None:
    require(((values >= 0) & (values < stop)).all(), f"invalid {what}")

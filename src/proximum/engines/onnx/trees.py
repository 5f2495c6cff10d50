"""Turn a table of ONNX nodes into binary trees for the compiled walker."""

import numpy as np

from proximum.engines.boosters import thresholds_by_column
from proximum.engines.flat_trees import FlatTrees, Tree
from proximum.engines.onnx.operators import Mode, Nodes
from proximum.engines.onnx.protos import require
from proximum.engines.structure import Branches
from proximum.types import Array, Codes, Floats, Ints

Question = tuple[int, tuple[float, ...]]  # whether this feature has one of these values


class OnnxTrees:
    """The trees of one operator, over the `n_features` columns of its input.

    The walker knows only "at most". Every other question becomes a column of 0 and 1 of its own.

    Attributes
    ----------
    leaf_nodes : list of ndarray
        For each tree, the position among the nodes of the leaf that each code stands for.
    points : dict
        The thresholds on each feature.
    """

    def __init__(self, nodes: Nodes, n_features: int) -> None:
        nodes = _with_chains_joined(nodes)
        self.n_features = n_features
        self.questions: dict[Question, int] = {}
        order, left, starts = _in_tree_order(nodes)
        mode, value = nodes.mode[order], nodes.value[order]
        inner = mode != Mode.LEAF
        feature = np.where(inner, nodes.feature[order], 0)
        require(((feature >= 0) & (feature < n_features)).all(), "splits on absent columns")

        is_strict = (mode == Mode.LT) | (mode == Mode.GTE)
        with np.errstate(over="ignore"):
            threshold = np.where(is_strict, np.nextafter(value, -np.inf), value)
        true_is_left = np.isin(mode, [Mode.LEQ, Mode.LT, Mode.NEQ])
        compares = inner & (mode < Mode.EQ)
        self.points = thresholds_by_column(feature[compares], value[compares])
        # No value is below -inf, and none passes a comparison with NaN.
        is_fixed = compares & (np.isnan(value) | (is_strict & (value == -np.inf)))
        true_is_left[is_fixed] = ((mode == Mode.GTE) & ~np.isnan(value))[is_fixed]
        for at in np.flatnonzero(is_fixed | (mode >= Mode.EQ)):
            values = () if is_fixed[at] else nodes.members.get(order[at], [value[at]])
            question = int(feature[at]), tuple(np.unique(values).tolist())
            feature[at] = self.questions.setdefault(question, n_features + len(self.questions))
            threshold[at] = 0.5

        rule = (nodes.missing_is_true[order] != true_is_left).astype(np.uint8)
        links = (np.where(inner, left + side, -1) for side in (~true_is_left, true_is_left))
        by_tree = (np.split(part, starts) for part in (*links, feature, threshold, rule))
        trees = [Tree(*parts) for parts in zip(*by_tree, strict=True)]
        self.flat = FlatTrees(trees, np.float64)
        by_place = zip(np.split(order, starts), trees, strict=True)
        self.leaf_nodes = [places[tree.left < 0] for places, tree in by_place]

    def leaves(self, features: Array) -> Codes:
        """Return the codes of some rows, tree by row."""
        matrix = np.empty((len(features), self.n_features + len(self.questions)))
        matrix[:, : self.n_features] = features
        for (feature, values), at in self.questions.items():
            column = matrix[:, feature]
            matrix[:, at] = np.where(np.isnan(column), np.nan, np.isin(column, values))
        return self.flat.leaves(matrix)

    def branches(self) -> list[Branches]:
        """Return the shape of each tree, whose columns are the operator's features."""
        asked = [feature for feature, _ in self.questions]
        features = np.array([*range(self.n_features), *asked, -1], np.int32)  # -1 stays -1
        return [tree._replace(column=features[tree.column]) for tree in self.flat.branches()]


def _in_tree_order(nodes: Nodes) -> tuple[Ints, Ints, Ints]:
    """Return the nodes that rows can reach, tree after tree, and level after level within each.

    With them come the place within its tree of each one's true child, which the false child
    follows, and the places at which the later trees start.
    """
    level, trees = nodes.roots, np.arange(len(nodes.roots))
    levels, owners = [], []
    was_met = np.zeros(len(nodes.mode), bool)
    while len(level):
        levels.append(level)
        owners.append(trees)
        inner = nodes.mode[level] != Mode.LEAF
        splits = level[inner]
        is_tree = not was_met[splits].any() and len(np.unique(splits)) == len(splits)
        require(is_tree, "nodes that form no tree")
        was_met[splits] = True
        level = np.column_stack([nodes.if_true[splits], nodes.if_false[splits]]).ravel()
        trees = np.repeat(trees[inner], 2)
    owner = np.concatenate(owners)
    by_tree = np.argsort(owner, kind="stable")
    order, owner = np.concatenate(levels)[by_tree], owner[by_tree]
    starts = np.searchsorted(owner, np.arange(len(nodes.roots)))
    inner = nodes.mode[order] != Mode.LEAF
    splits_before = np.cumsum(inner) - inner
    return order, 1 + 2 * (splits_before - splits_before[starts][owner]), starts[1:]


def _with_chains_joined(nodes: Nodes) -> Nodes:
    """Return the nodes with "is it 1, else is it 4" as one split, where both lead to like subtrees.

    That is how the older operators write a split on a set of labels. Left apart, the copies of
    the subtree would part rows that the model itself keeps in one leaf.
    """
    mode, if_false, missing = nodes.mode.copy(), nodes.if_false.copy(), nodes.missing_is_true.copy()
    members: dict[int, Floats] = dict(nodes.members)
    is_equality, following = nodes.mode == Mode.EQ, nodes.if_false
    may_join = is_equality & is_equality[following] & (nodes.feature == nodes.feature[following])
    next_of = {
        at: int(following[at])
        for at in np.flatnonzero(may_join).tolist()
        if _are_alike(nodes, nodes.if_true[at], nodes.if_true[following[at]])
    }
    for head in sorted(next_of.keys() - next_of.values()):
        chain = [head]
        while chain[-1] in next_of:
            chain.append(next_of.pop(chain[-1]))
        mode[head], members[head] = Mode.MEMBER, nodes.value[chain]
        if_false[head], missing[head] = following[chain[-1]], nodes.missing_is_true[chain].any()
    return nodes._replace(mode=mode, members=members, if_false=if_false, missing_is_true=missing)


def _are_alike(nodes: Nodes, first: int, second: int) -> bool:
    """Return whether two subtrees have the same splits and the same votes."""
    pairs, seen = [(first, second)], set()
    while pairs:
        a, b = pair = pairs.pop()
        if a == b or pair in seen:
            continue
        seen.add(pair)
        if _described(nodes, a) != _described(nodes, b):
            return False
        if nodes.mode[a] != Mode.LEAF:
            pairs += [(links[a], links[b]) for links in (nodes.if_true, nodes.if_false)]
    return True


def _described(nodes: Nodes, at: int) -> tuple[object, ...]:
    """Return all that a node says, apart from its links."""
    if nodes.mode[at] == Mode.LEAF:
        votes = slice(*nodes.voter.searchsorted([at, at + 1]))
        return nodes.target[votes].tolist(), nodes.weight[votes].tolist()
    values = list(nodes.members.get(at, [nodes.value[at]]))
    return nodes.mode[at], nodes.feature[at], nodes.missing_is_true[at], values

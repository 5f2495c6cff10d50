"""Send rows down trees that are held as flat arrays of nodes."""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

LEAF = 1 << 31  # a link with this bit holds a leaf's code instead of a node's position
IN_FLIGHT = 512  # rows that descend together


def node_dtype(threshold: type[np.floating]) -> np.dtype[np.void]:
    """The record of one split, with a threshold of this precision."""
    fields = [("threshold", threshold), ("feature", "u4"), ("left", "u4"), ("right", "u4")]
    return np.dtype(fields, align=True)


@kernel
def pack_tree(
    left: Array,
    right: Array,
    feature: Array,
    threshold: Array,
    rule: Array,
    links: Array,
    nodes: Array,
    rules: Array,
    leaf_nodes: Array,
) -> None:
    """Keep the inner nodes of one tree, and number its leaves in node order.

    A node with a negative `left` is a leaf. `links` is scratch, one for each node. `leaf_nodes`
    receives the node that each leaf code stands for.
    """
    n_inner = n_leaves = 0
    for node in range(len(left)):
        is_leaf = left[node] < 0
        links[node] = LEAF + n_leaves if is_leaf else n_inner
        n_leaves += is_leaf
        n_inner += not is_leaf
    for node in range(len(left)):
        if left[node] >= 0:
            packed = nodes[links[node]]
            packed.threshold = threshold[node]
            if packed.threshold > threshold[node]:  # narrowing must round down to split alike
                packed.threshold = np.nextafter(np.float32(packed.threshold), np.float32(-np.inf))
            packed.feature = feature[node]
            packed.left = links[left[node]]
            packed.right = links[right[node]]
            rules[links[node]] = rule[node]
        else:
            leaf_nodes[links[node] - LEAF] = node


@kernel
def walk(
    X: Array, nodes: Array, rules: Array | None, starts: Array, scratch: Array, out: Array
) -> None:
    """Write the leaf of row i in tree t, which owns nodes[starts[t]:starts[t + 1]], to out[t, i].

    A row goes right if its value exceeds the threshold. With `rules`, NaN goes right if bit 0 of
    the node's rule is set, and under a NaN threshold level k does if bit k is.

    The rows take one step each in turn and drop out at a leaf, without a branch, so that the
    processor overlaps their loads.
    """
    at, rows, reached = scratch[0], scratch[1], scratch[2]
    for t in range(len(starts) - 1):
        tree = nodes[starts[t] : starts[t + 1]]
        for first in range(0, len(X), IN_FLIGHT):
            block = X[first : first + IN_FLIGHT]
            for i in range(len(block)):
                at[i], rows[i], reached[i] = 0, i, 0
            active = np.uint64(len(block) if len(tree) else 0)
            while active:
                for k in range(active):
                    node = tree[at[k]]
                    value = block[rows[k], node.feature]
                    goes_right = value > node.threshold
                    if rules is not None:
                        rule = rules[starts[t] + at[k]]
                        if np.isnan(value):
                            goes_right = rule & 1 != 0
                        elif np.isnan(node.threshold):
                            goes_right = rule >> np.int64(value) & 1 != 0
                    # The right link or the left one, chosen without a branch.
                    at[k] = node.left ^ ((node.left ^ node.right) * np.uint32(goes_right))
                # A loop of its own: stores whose place depends on a step would stall the next one.
                kept = np.uint64(0)
                for k in range(active):
                    link, row = at[k], rows[k]
                    at[kept], rows[kept], reached[row] = link, row, link
                    kept += np.uint64(link < LEAF)
                active = kept
            codes = out[t, first : first + IN_FLIGHT]
            for i in range(len(block)):
                codes[i] = reached[i] & (LEAF - 1)

"""Work on the nodes of one tree, from the number of rows in each of its leaves.

Node 0 is the root and parents precede their children. `leaf_nodes` is the node of each leaf, and
`merged` the leaf that it now belongs to: in a tree that was never pruned, itself. `values` is
leaves by outputs, and has no column if the model has no outputs.
"""

import heapq

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array


@kernel
def node_totals(parent: Array, leaf_nodes: Array, sizes: Array, values: Array) -> Array:
    """For each node, the number of its rows and then the sum of each of their outputs."""
    totals = np.zeros((len(parent), 1 + values.shape[1]))
    for leaf in range(len(leaf_nodes)):
        totals[leaf_nodes[leaf], 0] = sizes[leaf]
        for k in range(values.shape[1]):
            totals[leaf_nodes[leaf], 1 + k] = sizes[leaf] * values[leaf, k]
    for node in range(len(parent) - 1, 0, -1):
        for k in range(totals.shape[1]):
            totals[parent[node], k] += totals[node, k]
    return totals


@kernel
def descendants(parent: Array, top: int) -> Array:
    """Whether each node is `top` or lies below it."""
    below = np.zeros(len(parent), np.bool_)
    below[top] = True
    for node in range(top + 1, len(parent)):
        below[node] = below[parent[node]]
    return below


@kernel
def _children(parent: Array, leaf_nodes: Array, merged: Array) -> tuple[Array, Array]:
    """The two children of each node, and whether the split between them still stands."""
    children = np.full((len(parent), 2), -1)
    stands = np.zeros(len(parent), np.bool_)
    some_leaf = np.full(len(parent), -1)  # the merged leaf of any leaf below the node
    for leaf in range(len(leaf_nodes)):
        some_leaf[leaf_nodes[leaf]] = merged[leaf]
    for node in range(len(parent) - 1, 0, -1):
        above = parent[node]
        if children[above, 1] < 0:
            children[above, 1] = node
            some_leaf[above] = some_leaf[node]
        else:
            children[above, 0] = node
        stands[above] |= stands[node] or some_leaf[node] != some_leaf[above]
    return children, stands


@kernel
def _worth(totals: Array, left: int, right: int) -> float:
    """What a split adds to the outputs' sum of squares between leaves; without any, its rows."""
    n_left, n_right = totals[left, 0], totals[right, 0]
    if totals.shape[1] == 1:
        return float(n_left + n_right)
    squares = 0.0
    for k in range(1, totals.shape[1]):
        squares += (totals[left, k] / n_left - totals[right, k] / n_right) ** 2
    return float(squares * n_left * n_right / (n_left + n_right))


@kernel
def prune(
    parent: Array, leaf_nodes: Array, merged: Array, sizes: Array, values: Array, most: int
) -> Array:
    """The code of each leaf once the tree is pruned, best split first, to `most` leaves with rows.

    A split that sends every row one way is kept for free. The empty sides of all such splits
    share one code.
    """
    totals = node_totals(parent, leaf_nodes, sizes, values)
    children, stands = _children(parent, leaf_nodes, merged)
    kept = np.zeros(len(parent), np.bool_)
    offers = [(0.0, 0) for _ in range(0)]  # tells Numba the type of the heap
    fresh, n_leaves = [0], 1
    while True:
        while fresh:
            node = fresh.pop()
            if not stands[node]:
                continue
            left, right = children[node, 0], children[node, 1]
            if totals[left, 0] and totals[right, 0]:
                heapq.heappush(offers, (-_worth(totals, left, right), node))
            else:
                kept[node] = True
                fresh.append(left if totals[left, 0] else right)
        if n_leaves == most or not offers:
            break
        node = heapq.heappop(offers)[1]
        kept[node] = True
        fresh.append(children[node, 0])
        fresh.append(children[node, 1])
        n_leaves += 1

    code, next_code = np.zeros(len(parent), np.int64), 0
    for node in range(len(parent)):
        if node and not kept[parent[node]]:
            code[node] = code[parent[node]]
        elif not totals[node, 0]:
            code[node] = n_leaves
        elif not kept[node]:
            code[node] = next_code
            next_code += 1
    codes = np.empty(len(leaf_nodes), np.int64)
    for leaf in range(len(leaf_nodes)):
        codes[leaf] = code[leaf_nodes[leaf]]
    return codes


@kernel
def add_separation(
    parent: Array,
    column: Array,
    leaf_nodes: Array,
    merged: Array,
    in_a: Array,
    in_b: Array,
    weight: float,
    separation: Array,
    chance: Array,
) -> None:
    """Add to each column how far its splits part two sets of rows, and how far chance would.

    `in_a` and `in_b` count the rows of each set in each leaf.
    """
    no_values = np.empty((len(leaf_nodes), 0))
    a = node_totals(parent, leaf_nodes, in_a, no_values)[:, 0]
    b = node_totals(parent, leaf_nodes, in_b, no_values)[:, 0]
    children, stands = _children(parent, leaf_nodes, merged)
    n = a[0] + b[0]
    total_squares = a[0] * b[0] / n
    for node in range(len(parent)):
        if not stands[node]:
            continue
        left, right = children[node, 0], children[node, 1]
        n_left, n_right = a[left] + b[left], a[right] + b[right]
        if n_left and n_right:
            gap = a[left] / n_left - a[right] / n_right
            gain = gap * gap * n_left * n_right / (n_left + n_right)
            separation[column[node]] += weight * gain / total_squares
            chance[column[node]] += weight / (n - 1)


@kernel
def add_output_gaps(
    parent: Array,
    column: Array,
    leaf_nodes: Array,
    in_a: Array,
    in_b: Array,
    sizes: Array,
    values: Array,
    first: int,
    gaps: Array,
) -> None:
    """Add to gaps[column, first + k] its part in the gap in mean output k between two sets."""
    no_values = np.empty((len(leaf_nodes), 0))
    a = node_totals(parent, leaf_nodes, in_a, no_values)[:, 0]
    b = node_totals(parent, leaf_nodes, in_b, no_values)[:, 0]
    totals = node_totals(parent, leaf_nodes, sizes, values)
    for node in range(1, len(parent)):
        excess, above = a[node] / a[0] - b[node] / b[0], parent[node]
        if excess:
            for k in range(1, totals.shape[1]):
                step = totals[node, k] / totals[node, 0] - totals[above, k] / totals[above, 0]
                gaps[column[above], first + k - 1] += excess * step

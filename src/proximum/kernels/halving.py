"""A tree over rows of leaf codes, in which the rows of a node share many leaves.

`by_row` holds codes as rows by trees. A node is a run of its rows, and the two children of a node
follow each other. masks[node, t] has a bit set for each leaf of tree t that occurs in the node,
modulo the bits of a word.
"""

import numpy as np

from proximum.kernels.intrinsics import count_bits
from proximum.kernels.jit import kernel
from proximum.types import Array

# `child` is the first of two, or 0 for none; `earliest` is the least position of the node's rows.
NODE = np.dtype([(name, np.int64) for name in ("start", "stop", "child", "earliest")])

_POWER_STEPS = 3

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def hash_rows(codes: Array, out: Array) -> None:
    """Write a hash of the codes of each row, which are tree by row."""
    for i in range(len(out)):
        out[i] = 0
    for t in range(len(codes)):
        for i in range(len(out)):
            mixed = (out[i] + u(codes[t, i])) * u(0x9E3779B97F4A7C15)
            out[i] = mixed ^ (mixed >> u(29))


@kernel
def halve(by_row: Array, n_trees: int, n_codes: int, order: Array, runs: Array, out: Array) -> None:
    """Part each run of `order` in two, in place, and write where its second part starts.

    A cut along the main axis of a sample would run through leaves. So the parts are made of whole
    leaves of one tree: of those that follow that axis best, the one that cuts the other trees'
    leaves least. Codes count modulo `n_codes`, a power of two.
    """
    axis = np.empty((n_trees, n_codes), np.float32)
    sizes, last = np.empty_like(axis), u(n_codes - 1)
    for k in range(len(runs)):
        rows = order[runs[k, 0] : runs[k, 1]]
        # Large nodes are few and matter most, so they get more care.
        sample = by_row[rows[:: len(rows) // min(32 + len(rows) // 20, 3000)]]
        _sum_by_leaf(sample, np.ones(len(sample), np.float32), sizes)
        _main_axis(sample, axis)
        tree = _cleanest_tree(sample, axis, sizes, min(3 + len(rows) // 96, 48))
        is_second = np.empty(len(rows), np.bool_)
        for j in range(len(rows)):
            is_second[j] = axis[tree, u(by_row[rows[j], tree]) & last] > 0
        first, second = rows[~is_second], rows[is_second]
        if 64 * min(len(first), len(second)) < len(rows):  # or the tree could grow too deep
            out[k] = runs[k, 0] + len(rows) // 2
        else:
            for j in range(len(rows)):
                rows[j] = first[j] if j < len(first) else second[j - len(first)]
            out[k] = runs[k, 0] + len(first)


@kernel
def _sum_by_leaf(sample: Array, values: Array, out: Array) -> None:
    last = u(out.shape[1] - 1)
    out.fill(0)
    for j in range(len(sample)):
        for t in range(len(out)):
            out[t, u(sample[j, t]) & last] += values[j]


@kernel
def _main_axis(sample: Array, axis: Array) -> None:
    """Write the main axis of the rows' indicators of leaves, by the power method."""
    last, places = u(axis.shape[1] - 1), np.zeros(len(sample), np.float32)
    for j in range(len(sample)):
        for t in range(len(axis)):
            places[j] += sample[j, t] == sample[0, t]
    for step in range(_POWER_STEPS):
        if step:
            places.fill(0)
            for t in range(len(axis)):
                for j in range(len(sample)):
                    places[j] += axis[t, u(sample[j, t]) & last]
        mean = places.sum() / len(places)
        for j in range(len(places)):
            places[j] = (places[j] - mean) / len(places)  # the division only prevents overflow
        _sum_by_leaf(sample, places, axis)


@kernel
def _cleanest_tree(sample: Array, axis: Array, sizes: Array, n_tried: int) -> int:
    """Return the tree whose leaves, parted by the sign of `axis`, leave the fewest in each part."""
    n_trees, last, n = len(axis), u(axis.shape[1] - 1), len(sample)
    fits = np.zeros(n_trees)
    for t in range(n_trees):
        total = count = np.float32(0)
        for code in range(axis.shape[1]):
            total += max(axis[t, code], np.float32(0))
            count += sizes[t, code] * (axis[t, code] > 0)
        fits[t] = total * total / (count * (n - count)) if 0 < count < n else 0
    best, least, masks = 0, np.inf, np.empty((2, n_trees), np.uint64)
    for _ in range(n_tried):
        tree = int(fits.argmax())
        if fits[tree] == 0:
            break
        fits[tree], n_second = 0, 0
        masks.fill(0)
        for j in range(n):
            side = int(axis[tree, u(sample[j, tree]) & last] > 0)
            n_second += side
            for t in range(n_trees):
                masks[side, t] |= u(1) << (u(sample[j, t]) & u(63))
        in_first = in_second = u(0)
        for t in range(n_trees):
            in_first += count_bits(masks[0, t])
            in_second += count_bits(masks[1, t])
        cost = (n - n_second) * float(in_first) + n_second * float(in_second)
        if cost < least:
            best, least = tree, cost
    return best


@kernel
def mark_leaves(by_row: Array, positions: Array, nodes: Array, masks: Array) -> None:
    """Fill the zeroed `masks`, and each node's earliest of the rows' `positions`."""
    last_bit = u(8 * masks.itemsize - 1)
    for k in range(len(nodes) - 1, -1, -1):
        node, mask = nodes[k], masks[k]
        if node.child:
            node.earliest = min(nodes[node.child].earliest, nodes[node.child + 1].earliest)
            for t in range(len(mask)):
                mask[t] = masks[node.child, t] | masks[node.child + 1, t]
        else:
            node.earliest = positions[node.start : node.stop].min()
            for d in range(node.start, node.stop):
                for t in range(len(mask)):
                    mask[t] |= u(1) << (u(by_row[u(d), t]) & last_bit)

"""Products with the entrywise product of two proximities, in time linear in the rows.

Two rows add to it once for each two trees, one of either forest, in which both share a leaf. So
the rows of each leaf of one tree are summed by their leaves in the other forest, and each then
collects the totals of its own leaves. `lanes` holds the codes of `LANES` trees of that other forest
as (row, tree), and slot code * LANES + s is a leaf of the s-th.

Rows that share their leaves in several trees form a cell, and go through this once for them all.
Cell c is members[bounds[c]:bounds[c + 1]].
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.kernels.tree_pairs import LANES
from proximum.types import Array

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def refine(cells: Array, codes: Array, n_codes: int, numbers: Array, out: Array) -> int:
    """Write the number of each row's pair of cell and code, and return how many there are.

    `numbers` is a zero for each possible pair.
    """
    for i in range(len(cells)):
        out[i] = u(cells[i]) * u(n_codes) + u(codes[i])
        numbers[out[i]] = 1
    count = 0
    for k in range(len(numbers)):
        is_used = numbers[k] > 0
        numbers[k] = count
        count += is_used
    for i in range(len(cells)):
        out[i] = numbers[out[i]]
    return count


@kernel
def sort_by_cell(cells: Array, bounds: Array, members: Array) -> None:
    """Write the rows cell by cell, and the `bounds`, which start as zeros."""
    for i in range(len(cells)):
        bounds[cells[i]] += 1
    for c in range(1, len(bounds)):
        bounds[c] += bounds[c - 1]
    for i in range(len(cells) - 1, -1, -1):
        bounds[cells[i]] -= 1
        members[u(bounds[cells[i]])] = i


@kernel
def add_at(members: Array, values: Array, out: Array) -> None:
    """Add each member's value to its row of `out`."""
    for k in range(len(members)):
        out[members[k]] += values[k]


@kernel
def _slot(code: int, lane: int) -> np.uint64:
    return u(code) * u(LANES) + u(lane)


@kernel
def _sum_rows(lanes: Array, v: Array, start: int, stop: int, totals: Array) -> None:
    """Add each of these rows' value to the totals of its slots."""
    for k in range(u(start), u(stop)):
        value = v[k]
        for s in range(0, LANES, 4):  # loads before stores, as in `mates`
            a, b = _slot(lanes[k, s], s), _slot(lanes[k, s + 1], s + 1)
            c, d = _slot(lanes[k, s + 2], s + 2), _slot(lanes[k, s + 3], s + 3)
            totals[a] += value
            totals[b] += value
            totals[c] += value
            totals[d] += value


@kernel
def _collect(lanes: Array, totals: Array, start: int, stop: int, out: Array) -> None:
    """Add to each of these rows the totals of its slots."""
    for k in range(u(start), u(stop)):
        even = odd = 0
        for s in range(0, LANES, 2):
            even += totals[_slot(lanes[k, s], s)]
            odd += totals[_slot(lanes[k, s + 1], s + 1)]
        out[k] += even + odd


@kernel
def add_for_several_trees(
    bounds: Array,
    slots: Array,
    weights: Array,
    lanes: Array,
    lane_weights: Array,
    v: Array,
    out: Array,
) -> None:
    """Add the product to `out`, where cell c lies in the `slots[c]` of some trees.

    `lanes`, `v` and `out` are in the order of the members. The sums have the type of `v`.
    """
    totals = np.empty(len(lane_weights), v.dtype)
    table = np.zeros((len(weights), len(totals)), v.dtype)
    for c in range(len(slots)):
        totals.fill(0)
        _sum_rows(lanes, v, bounds[c], bounds[c + 1], totals)
        for slot in slots[c]:
            for k in range(len(totals)):
                table[slot, k] += totals[k]
    for slot in range(len(table)):
        for k in range(len(totals)):
            table[slot, k] *= weights[slot] * lane_weights[k]
    for c in range(len(slots)):
        totals.fill(0)
        for slot in slots[c]:
            for k in range(len(totals)):
                totals[k] += table[slot, k]
        _collect(lanes, totals, bounds[c], bounds[c + 1], out)


@kernel
def add_for_one_tree(
    bounds: Array, weights: Array, lanes: Array, lane_weights: Array, v: Array, out: Array
) -> None:
    """Do the same where each cell is a leaf with a weight, in time that no size of tree adds to."""
    totals = np.zeros(len(lane_weights), v.dtype)
    for c in range(len(weights)):
        _sum_rows(lanes, v, bounds[c], bounds[c + 1], totals)
        for k in range(u(bounds[c]), u(bounds[c + 1])):
            total = 0
            for s in range(LANES):
                slot = _slot(lanes[k, s], s)
                total += lane_weights[slot] * totals[slot]
            out[k] += weights[c] * total
        for k in range(u(bounds[c]), u(bounds[c + 1])):
            for s in range(LANES):
                totals[_slot(lanes[k, s], s)] = 0

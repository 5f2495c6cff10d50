"""The k largest entries of each row: from a block of entries, or by a search of the leaves.

The best so far are a heap, `values` with their `columns`, whose first entry is the worst. It starts
as -inf and -1. Of equal values the earlier column is the better.
"""

from typing import Any

import numpy as np

from proximum.kernels.intrinsics import LANES, sum_equal
from proximum.kernels.jit import kernel
from proximum.types import Array

BUCKET = 64  # the most rows of a node without children

_MOST_SCORE = 2**16 - 1
_STRIDE = 128  # values that one vector test can pass over

u = np.uint64  # an unsigned index spares the check for a negative one


@kernel
def _beats(value: float, column: int, other_value: float, other_column: int) -> bool:
    return value > other_value or (value == other_value and column < other_column)


@kernel
def _replace_worst(values: Array, columns: Array, size: int, value: float, column: int) -> None:
    """Put an entry in the place of the worst of a heap of `size`."""
    place = 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = (
            right if _beats(values[left], columns[left], values[right], columns[right]) else left
        )
        if not _beats(value, column, values[child], columns[child]):
            break
        values[place], columns[place] = values[child], columns[child]
        place = child
    values[place], columns[place] = value, column


@kernel
def sort_heaps(values: Array, columns: Array) -> None:
    """Put the heap of each row in order, the best first."""
    for r in range(len(values)):
        best, best_at = values[r], columns[r]
        for last in range(len(best) - 1, 0, -1):
            worst, worst_at = best[0], best_at[0]
            _replace_worst(best, best_at, last, best[last], best_at[last])
            best[last], best_at[last] = worst, worst_at


@kernel
def largest(
    indptr: Array, indices: Array | None, data: Array, own: Array, columns: Array, values: Array
) -> None:
    """Offer the entries of each row r of a block to its heap, but for column own[r]."""
    size = columns.shape[1]
    for r in range(len(columns)):
        best, best_at = values[r], columns[r]
        for start in range(indptr[r], indptr[r + 1], _STRIDE):
            stop = min(start + _STRIDE, indptr[r + 1])
            may_skip = indices is None and best[0] > -np.inf and stop - start == _STRIDE
            if may_skip and not _any_above(data, u(start), data.dtype.type(best[0])):
                continue
            for k in range(start, stop):
                value = np.float64(data[u(k)])
                # Dense columns ascend, so there a tie always loses. NaN fails either test.
                if not (value > best[0] if indices is None else value >= best[0]):
                    continue
                column: Any = k - indptr[r] if indices is None else np.int64(indices[k])
                if column != own[r] and _beats(value, column, best[0], best_at[0]):
                    _replace_worst(best, best_at, size, value, column)


@kernel
def _any_above(data: Array, start: np.uint64, bar: float) -> bool:
    """Return whether any of the _STRIDE values from `start` on is above `bar`."""
    found = False
    for k in range(_STRIDE):
        found |= data[start + u(k)] > bar
    return found


@kernel
def largest_counts(dense: Array, most: int, own: Array, columns: Array, values: Array) -> None:
    """Write the largest counts of each row in order, by a counting sort, whatever their number."""
    places, size = np.empty(most + 1, np.int64), columns.shape[1]
    for r in range(len(dense)):
        places[:] = 0
        for j in range(dense.shape[1]):
            places[dense[r, j]] += j != own[r]
        ahead = 0
        for count in range(most, -1, -1):
            places[count], ahead = ahead, ahead + places[count]
        for j in range(dense.shape[1]):
            place = places[dense[r, j]]
            if place < size and j != own[r]:
                columns[r, place], values[r, place] = j, dense[r, j]
                places[dense[r, j]] = place + 1


@kernel
def search(
    steps: tuple[int, ...],
    queries: Array,
    offsets: Array,
    slot_weights: Array | None,
    points: Array | None,
    by_row: Array,
    nodes: Array,
    masks: Array,
    starts: Array,
    members: Array,
    columns: Array,
    values: Array,
) -> tuple[int, int]:
    """Fill the heap of each query, which is a row of codes; return the nodes and rows seen.

    The nodes and their `masks` are as in `halving`. A query can share a leaf with a row of a node
    only in the trees where the mask has that leaf, which bounds its proximity to them all. Row d of
    `by_row` stands for members[starts[d]:starts[d + 1]]. Its padding matches that of every query.
    `steps` has an item for each `LANES` columns: the length of a tuple is known to the compiler.

    Scores are whole numbers. Without `slot_weights` they count trees. With them they add up
    `points`, which is scratch for weights rounded down, and all that the rounding took off. A row
    that could enter the heap is then summed again exactly.
    """
    n_trees, width, size = len(offsets) - 1, LANES * len(steps), columns.shape[1]
    last_bit = u(8 * masks.itemsize - 1)
    bits, weights = np.zeros(width, masks.dtype), np.zeros(n_trees)
    waiting, bounds = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    scores = np.empty(BUCKET, np.int32)
    n_nodes = n_rows = 0
    for q in range(len(queries)):
        query, best, best_at = queries[q], values[q], columns[q]
        for t in range(n_trees):
            bits[t] = u(1) << (u(query[t]) & last_bit)
        scale, spare, padding = 1.0, 0, width - n_trees
        if slot_weights is not None and points is not None:
            for t in range(n_trees):
                weights[t] = slot_weights[offsets[t] + query[t]]
            scale, spare, padding = (_MOST_SCORE - 2) / max(weights.sum(), 1e-300), _MOST_SCORE, 0
            for t in range(n_trees):
                rounded = int(weights[t] * scale)
                points[t], spare = rounded, spare - rounded
        waiting[0], bounds[0], n_waiting = 0, _MOST_SCORE, 1
        bar = -np.inf  # the score of the worst in the heap
        while n_waiting:
            n_waiting -= 1
            node = nodes[waiting[n_waiting]]
            if not _beats(bounds[n_waiting], node.earliest, bar, best_at[0]):
                continue
            if node.child:
                n_nodes += 1
                first, second = _bounds(steps, masks, node.child, bits, points)
                first, second = first + spare, second + spare
                is_swapped = second > first  # the better child goes on top
                waiting[n_waiting] = node.child + 1 - is_swapped
                waiting[n_waiting + 1] = node.child + is_swapped
                bounds[n_waiting], bounds[n_waiting + 1] = min(first, second), max(first, second)
                n_waiting += 2
                continue
            start, n, top = node.start, node.stop - node.start, -1
            n_rows += n
            for j in range(n):
                score = spare - padding
                for t in range(0, width, LANES):
                    score += sum_equal(by_row, (start + j) * width, query, points, t)
                marked = score * BUCKET + j  # which remembers its row
                scores[u(j)], top = marked, max(top, marked)
            while top >= 0 and top // BUCKET >= bar:  # the best first, so that the bar rises fast
                score, d = top // BUCKET, u(start + top % BUCKET)
                scores[top % BUCKET] = -1
                top = _most(scores, n)
                value = float(score)
                if slot_weights is not None:
                    value = 0.0
                    for t in range(n_trees):  # in the order of the row kernels, for equal ties
                        value += weights[t] * (by_row[d, t] == query[t])
                for k in range(starts[d], starts[d + u(1)]):
                    if not _beats(value, members[k], best[0], best_at[0]):
                        break
                    _replace_worst(best, best_at, size, value, members[k])
                bar = best[0] * scale
    return n_nodes, n_rows


@kernel
def _bounds(
    steps: tuple[int, ...], masks: Array, child: int, bits: Array, points: Array | None
) -> tuple[int, int]:
    """Return, for two children, the points of the trees in which they hold the query's leaf."""
    word, narrow = masks.dtype.type, np.uint32  # casts keep the vectors' lanes narrow
    first = second = narrow(0)
    for t in range(u(LANES * len(steps))):
        point = narrow(1) if points is None else narrow(points[t])
        first = narrow(first + narrow(point * (word(masks[u(child), t] & bits[t]) != 0)))
        second = narrow(second + narrow(point * (word(masks[u(child + 1), t] & bits[t]) != 0)))
    return np.int64(first), np.int64(second)  # type: ignore[return-value]


@kernel
def _most(scores: Array, n: int) -> int:
    """Return the largest of the first n scores."""
    most = scores[0]
    for j in range(u(n)):
        most = max(most, scores[j])
    return most  # type: ignore[no-any-return]

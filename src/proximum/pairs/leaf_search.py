"""Exact neighbours without a scan of all rows, for trees with wide leaves.

The distinct rows are halved again and again, down to a few dozen. Each node of that tree knows
which leaves occur below it, which bounds a row's proximity to all its rows.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from proximum import costs, runtime
from proximum.forms.form import Form, SharedSlots
from proximum.forms.leaves import Leaves
from proximum.kernels import halving, nearest
from proximum.kernels.intrinsics import LANES
from proximum.types import Array, Floats, Ints, Rows

_MOST_TREES = 2**15  # a score is two bytes
_ROWS_PER_TASK = 16_384
_TRIAL_QUERIES = 48
_NANOSECONDS_PER_TASK = 3e7

_indexes: WeakKeyDictionary[Leaves, "LeafIndex"] = WeakKeyDictionary()


def searched(form: Form, k: int) -> tuple[Rows, Floats] | None:
    """Return each row's k closest columns and their raw values, or None if a scan is cheaper."""
    slots = form.shared_slots()
    if slots is None or not costs.choose("an index of leaves", _is_worth_an_index(form, slots)):
        return None
    with runtime.preparing():
        if slots.reference not in _indexes:
            _indexes[slots.reference] = LeafIndex(slots.reference)
        index = _indexes[slots.reference]
        is_square = slots.query is slots.reference
        queries = index.rows if is_square else Arranged.of(slots.query, index.rows.by_row.dtype)
    of_query = index.search_cost(queries.by_row, slots.weights, k)
    is_cheaper = of_query * len(queries.by_row) < form.scan_time()
    if not costs.choose("neighbours by search", is_cheaper):
        return None
    spans = runtime.spans(len(queries.by_row), _NANOSECONDS_PER_TASK / of_query)
    parts = [queries.by_row[span] for span in spans]
    found = runtime.each(LeafIndex.search, (index, slots.weights, k), parts, "Finding neighbours")
    columns, values, _ = zip(*found, strict=True)
    return np.concatenate(columns)[queries.of_row], np.concatenate(values)[queries.of_row]


def _is_worth_an_index(form: Form, slots: SharedSlots) -> bool:
    """Return whether a scan is so dear that an index which does not help would add little."""
    leaves = slots.reference
    if leaves.n_trees > _MOST_TREES or form.is_sparse:
        return False
    n_rows = form.shape[0] + (0 if slots.query is leaves or leaves in _indexes else leaves.n_rows)
    building = (
        costs.INDEX_START + costs.INDEXED_BYTE * n_rows * leaves.n_trees * leaves.codes.itemsize
    )
    has_room = 4 * leaves.codes.nbytes < runtime.budget()
    return has_room and form.scan_time() > costs.SCAN_OVER_INDEX * building


class Arranged(NamedTuple):
    """The different rows of codes, with like ones together.

    As queries they then visit the same nodes one after the other, which stay in cache.
    """

    by_row: Array  # distinct rows by trees, padded with trees of one leaf
    of_row: Ints  # the distinct row of each row
    nodes: Array

    @classmethod
    def of(cls, leaves: Leaves, dtype: np.dtype[np.unsignedinteger]) -> "Arranged":
        by_row = leaves.by_row(dtype, -leaves.n_trees % LANES)
        order, of_row = _distinct(leaves, by_row)
        n_codes = min(2 ** int(leaves.n_leaves.max() - 1).bit_length(), 256)
        nodes = _grow(by_row, leaves.n_trees, n_codes, order)
        places = np.empty(leaves.n_rows, np.int64)
        places[order] = np.arange(len(order))
        return cls(by_row[order], places[of_row], nodes)


class LeafIndex(runtime.Resident):
    """The tree over some known rows."""

    def __init__(self, leaves: Leaves) -> None:
        self.offsets, most = leaves.offsets, int(leaves.n_leaves.max())
        self.rows = by_row, of_row, nodes = Arranged.of(leaves, np.min_scalar_type(most - 1))
        self.members = np.argsort(of_row, kind="stable")
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(of_row))])
        word = np.uint32 if most <= 32 else np.uint64
        self.masks = np.zeros((len(nodes), by_row.shape[1]), word)
        halving.mark_leaves(by_row, self.members[self.starts[:-1]], nodes, self.masks)

    def search(self, weights: Floats | None, k: int, queries: Array) -> tuple[Rows, Floats, float]:
        """Return the k closest known rows of each query, their raw values, and the cost."""
        columns, values = np.full((len(queries), k), -1), np.full((len(queries), k), -np.inf)
        by_row, _, nodes = self.rows
        n_nodes, n_rows = nearest.search(
            (0,) * (by_row.shape[1] // LANES),
            queries,
            self.offsets,
            weights,
            None if weights is None else np.zeros(by_row.shape[1], np.uint16),
            by_row,
            nodes,
            self.masks,
            self.starts,
            self.members,
            columns,
            values,
        )
        nearest.sort_heaps(values, columns)
        n_bytes = 2 * n_nodes * self.masks.strides[0] + n_rows * by_row.strides[0]
        of_byte = costs.SEARCHED_BYTE if weights is None else costs.SEARCHED_WEIGHTED_BYTE
        return columns, values, n_bytes * of_byte + columns.size * costs.HEAP_ENTRY

    def search_cost(self, queries: Array, weights: Floats | None, k: int) -> float:
        """Return the nanoseconds that a query takes, judged from a few of these."""
        some = np.ascontiguousarray(queries[:: len(queries) // _TRIAL_QUERIES + 1])
        return self.search(weights, k, some)[2] / len(some)


def _distinct(leaves: Leaves, by_row: Array) -> tuple[Ints, Ints]:
    """Return the rows that equal no earlier one, and for each row the one of those it equals."""
    hashes = np.empty(leaves.n_rows, np.uint64)
    halving.hash_rows(leaves.codes, hashes)
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    of_row, own = firsts[inverse], np.arange(leaves.n_rows)
    copies = np.flatnonzero(of_row != own)
    for span in runtime.spans(len(copies), _ROWS_PER_TASK):
        some = copies[span]
        collide = some[(by_row[some] != by_row[of_row[some]]).any(axis=1)]
        of_row[collide] = collide
    return np.flatnonzero(of_row == own), of_row


def _grow(by_row: Array, n_trees: int, n_codes: int, order: Ints) -> Array:
    """Return the nodes, level by level, and put `order` in their order."""
    levels: list[Array] = []
    runs, n_nodes = np.array([[0, len(order)]]), 0
    while len(runs):
        level = np.zeros(len(runs), halving.NODE)
        level["start"], level["stop"] = runs.T
        levels.append(level)
        n_nodes += len(level)
        is_parent = runs[:, 1] - runs[:, 0] > nearest.BUCKET
        runs = runs[is_parent]
        level["child"][is_parent] = n_nodes + 2 * np.arange(len(runs))
        middles = np.empty(len(runs), np.int64)
        spans = runtime.spans(len(runs), len(runs) * _ROWS_PER_TASK / len(order))
        shared = by_row, n_trees, n_codes, order, runs
        runtime.fill_here(_halve, shared, spans, middles, "Indexing rows")
        runs = np.column_stack([runs[:, 0], middles, middles, runs[:, 1]]).reshape(-1, 2)
    return np.concatenate(levels)


def _halve(
    by_row: Array, n_trees: int, n_codes: int, order: Ints, runs: Ints, span: slice, out: Ints
) -> None:
    halving.halve(by_row, n_trees, n_codes, order, runs[span], out)

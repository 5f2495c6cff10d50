"""Communities of a weighted graph, repeatable from a seed.

scikit-network's Leiden draws from the C library's global generator, which no seed reaches.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from proximum.kernels.leiden import move_nodes, refine
from proximum.types import Floats, Rows

_ROUNDS = 2  # each starts from the communities of the last; more gain very little


def leiden(links: sparse.csr_array, rng: np.random.Generator) -> Rows:
    """Return the community of each node of a symmetric graph without loops, the largest first."""
    labels = np.arange(links.shape[0])
    if not links.nnz:
        return labels
    graph = sparse.csr_array(links / links.sum())
    for _ in range(_ROUNDS):
        labels = _improve(graph, labels, rng)
    # A community that is not connected is better off in pieces.
    _, pieces = connected_components(_within(graph, labels), directed=False)
    labels, _ = pd.factorize(pieces)  # in order of first row, which settles ties in size
    largest_first = np.argsort(-np.bincount(labels), kind="stable")
    rank_of_label = np.argsort(largest_first)
    ranked: Rows = rank_of_label[labels]
    return ranked


def _improve(graph: sparse.csr_array, labels: Rows, rng: np.random.Generator) -> Rows:
    """Return the labels after one round: move, refine and merge nodes until none merge."""
    degrees = graph.sum(axis=1)
    node_of_row = np.arange(len(labels))
    while True:
        n = len(labels)
        labels = _phase(move_nodes, graph, degrees, labels, rng)
        parts = _phase(refine, _within(graph, labels), degrees, np.arange(n), rng)
        n_parts = parts.max() + 1
        if n_parts == n:
            return labels[node_of_row]
        # Each part becomes a node, which starts in the community of its members.
        merge = sparse.csr_array((np.ones(n), parts, np.arange(n + 1)), (n, n_parts))
        graph = merge.T.tocsr() @ graph @ merge
        graph = graph - sparse.diags_array(graph.diagonal())
        degrees = merge.T @ degrees
        node_of_row = parts[node_of_row]
        _, first_members = np.unique(parts, return_index=True)
        labels = labels[first_members]


def _phase(
    step: Callable[..., None],
    graph: sparse.csr_array,
    degrees: Floats,
    labels: Rows,
    rng: np.random.Generator,
) -> Rows:
    """Return the labels, numbered from 0, after the kernel `move_nodes` or `refine`."""
    n = len(labels)
    labels = labels.astype(np.int64)  # a copy, which the kernel changes
    indptr, indices = graph.indptr.astype(np.int64), graph.indices.astype(np.uint32)
    order = rng.permutation(n)
    totals = np.bincount(labels, weights=degrees, minlength=n)
    scratch, may_move = np.zeros(n), np.ones(n, bool)
    step(indptr, indices, graph.data, degrees, order, labels, totals, scratch, may_move)
    return np.unique_inverse(labels).inverse_indices


def _within(graph: sparse.csr_array, labels: Rows) -> sparse.csr_array:
    """Return the graph without the links between communities."""
    inside = graph.copy()
    label_at_start = np.repeat(labels, np.diff(graph.indptr))
    inside.data *= label_at_start == labels[graph.indices]
    inside.eliminate_zeros()
    return inside

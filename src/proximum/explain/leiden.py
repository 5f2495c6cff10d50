"""Communities of a weighted graph, repeatable from a seed.

scikit-network's Leiden draws from the C library's global generator, which no seed reaches.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from proximum.kernels.leiden import move_nodes, refine
from proximum.types import Floats, Rows

_ROUNDS = 2  # each starts from the communities of the last; more gain very little


def leiden(links: Any, rng: np.random.Generator) -> Rows:
    """The community of each node of a symmetric graph without loops, the largest first."""
    labels = np.arange(links.shape[0])
    if not links.nnz:
        return labels
    graph = sparse.csr_array(links / links.sum())
    for _ in range(_ROUNDS):
        labels = _improve(graph, labels, rng)
    labels = pd.factorize(connected_components(_within(graph, labels), directed=False)[1])[0]
    by_size = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    ranked: Rows = by_size[labels]
    return ranked


def _improve(graph: Any, labels: Rows, rng: np.random.Generator) -> Rows:
    degrees, node_of_row = graph.sum(axis=1), np.arange(len(labels))
    while True:
        labels = _phase(move_nodes, graph, degrees, labels, rng)
        parts = _phase(refine, _within(graph, labels), degrees, np.arange(len(labels)), rng)
        n, n_parts = len(parts), parts.max() + 1
        if n_parts == n:
            return labels[node_of_row]
        # Each part becomes a node, which starts in the community of its members.
        merge = sparse.csr_array((np.ones(n), parts, np.arange(n + 1)), (n, n_parts))
        graph = merge.T.tocsr() @ graph @ merge
        graph = graph - sparse.diags_array(graph.diagonal())
        degrees, node_of_row = merge.T @ degrees, parts[node_of_row]
        labels = labels[np.unique(parts, return_index=True)[1]]


def _phase(step: Any, graph: Any, degrees: Floats, labels: Rows, rng: np.random.Generator) -> Rows:
    n, labels = len(labels), labels.astype(np.int64)
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.uint32), graph.data
    scratch = np.bincount(labels, degrees, n), np.zeros(n), np.ones(n, bool)
    step(*arrays, degrees, rng.permutation(n), labels, *scratch)
    return np.unique_inverse(labels).inverse_indices


def _within(graph: Any, labels: Rows) -> Any:
    inside = graph.copy()
    inside.data *= np.repeat(labels, np.diff(graph.indptr)) == labels[graph.indices]
    inside.eliminate_zeros()
    return inside

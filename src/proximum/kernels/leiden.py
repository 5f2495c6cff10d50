"""The two phases of the Leiden method (Traag, Waltman and van Eck 2019), for modularity.

The graph is a symmetric CSR matrix without loops, scaled so that the degrees sum to 1. Moving a
node of degree k to a community of total degree K, to which its links weigh w, gains w - kK.
Nodes are visited in `order`, which is the only source of chance.
"""

import numpy as np

from proximum.kernels.jit import kernel
from proximum.types import Array

_LEAST_GAIN = 1e-9  # of a node's degree: smaller gains may be rounding, and could go on for ever


@kernel
def _best_community(
    neighbours: Array,
    weights: Array,
    labels: Array,
    totals: Array,
    degree: float,
    own: int | np.int64,
    links: Array,
) -> int | np.int64:
    """Return the community where a node that has left `own` gains most.

    `totals` holds each community's degree. `links` is scratch, all zeros.
    """
    for k in range(len(neighbours)):
        links[labels[neighbours[k]]] += weights[k]
    best, most = own, links[own] - degree * (totals[own] - _LEAST_GAIN)
    for k in range(len(neighbours)):
        label = labels[neighbours[k]]
        gain = links[label] - degree * totals[label]
        if gain > most:
            best, most = label, gain
    for k in range(len(neighbours)):
        links[labels[neighbours[k]]] = 0
    return best


@kernel
def move_nodes(
    indptr: Array,
    indices: Array,
    weights: Array,
    degrees: Array,
    order: Array,
    labels: Array,
    totals: Array,
    links: Array,
    queued: Array,
) -> None:
    """Move nodes until none gains. `order` becomes the queue, so `queued` starts all true."""
    n, head, waiting = len(order), 0, len(order)
    while waiting:
        node = order[head]
        head, waiting, queued[node] = (head + 1) % n, waiting - 1, False
        start, stop, own = indptr[node], indptr[node + 1], labels[node]
        totals[own] -= degrees[node]
        near = indices[start:stop]
        best = _best_community(near, weights[start:stop], labels, totals, degrees[node], own, links)
        totals[best] += degrees[node]
        labels[node] = best
        # If it moved, its neighbours outside the new community get another turn.
        for k in range(len(near) * (best != own)):
            if not queued[near[k]] and labels[near[k]] != best:
                order[(head + waiting) % n], queued[near[k]] = near[k], True
                waiting += 1


@kernel
def refine(
    indptr: Array,
    indices: Array,
    weights: Array,
    degrees: Array,
    order: Array,
    labels: Array,
    totals: Array,
    links: Array,
    alone: Array,
) -> None:
    """Merge nodes that are still `alone` into parts, which are thus connected.

    The graph holds only the links within communities, and each node starts as its own label.
    """
    for k in range(len(order)):
        node = order[k]
        if alone[node]:
            start, stop, own = indptr[node], indptr[node + 1], np.int64(node)
            totals[node] = 0
            near, near_weights = indices[start:stop], weights[start:stop]
            best = _best_community(near, near_weights, labels, totals, degrees[node], own, links)
            totals[best] += degrees[node]
            labels[node], alone[best] = best, best == own

"""A map that keeps neighbours together: t-SNE on the exact neighbours of a proximity."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from proximum import costs, runtime
from proximum.core.model_trees import COARSE_LEAVES, ModelTrees, trees_if_any
from proximum.core.proximity import Proximity
from proximum.forms.form import Form
from proximum.forms.leaves import Leaves
from proximum.forms.merges import Merges
from proximum.forms.tree_sums import shared_leaves
from proximum.geometry import gower
from proximum.geometry.classical_scaling import classical_scaling
from proximum.pairs.nearest import nearest
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Floats, Table, Transform

MOST_DIMENSIONS = 3

_NEIGHBORS = 10
_ROWS_PER_LEAF = 30
_GATHERING_STEPS, _SETTLING_STEPS = 125, 375
_STEPS_BETWEEN_CHECKS = 25
_START_SPREAD = 1e-4  # as openTSNE scales its own starts
_PLACED_AMONG = 5


class NeighborMap(NamedTuple):
    """The rows' places, and the similarity in which they are neighbours."""

    coordinates: Floats
    similarity: Form
    cut: Merges | None  # the coarser trees that `similarity` holds after the proximity's own

    def place(self, prox: Proximity, X_new: Table) -> Floats:
        """Return, for each new row, the weighted median of its nearest known rows' places."""
        own = prox._model_leaves_of(X_new)
        leaves = own if prox._merges is None else prox._merges.apply(own)
        if self.cut is not None:
            leaves = _side_by_side(leaves, self.cut.apply(own))
        new = self.similarity.for_new(leaves)
        if new.n_undefined:
            raise ValueRefusal("Some known rows are never out of bag.", "Grow more trees.")
        rows, _, columns, values = nearest(new, _PLACED_AMONG, skip_own=False)
        squares = (new.diagonal()[rows] + self.similarity.diagonal()[columns]) / 2 - values
        weights = 1 / (np.maximum(squares, 0) + 1e-9) ** 2  # a row with a twin lands on it
        places = self.coordinates[columns.reshape(new.shape[0], -1)]
        weights = np.broadcast_to(weights.reshape(new.shape[0], -1, 1), places.shape)
        # A mean would put a row between two islands in the empty sea.
        medians: Floats = np.quantile(places, 0.5, axis=1, weights=weights, method="inverted_cdf")
        return medians


def neighbor_map(
    prox: Proximity, k: int, transform: Transform, rng: np.random.Generator
) -> NeighborMap:
    """Return the map in k dimensions, started from the classical axes of the coarse trees."""
    similarity, cut = gower.similarity(prox, transform, "A map"), None
    broad = similarity
    if (trees := trees_if_any(prox)) is not None:
        coarse = trees.pruned(COARSE_LEAVES).merged(trees.leaves)
        broad = shared_leaves(coarse, coarse, None)
        if (own := similarity.trees()) is not None and (cut := _cut(trees, own[0])) is not None:
            both = _side_by_side(own[0], cut.apply(trees.leaves))
            similarity = shared_leaves(both, both, None if own[1] is None else np.tile(own[1], 2))
    start = classical_scaling(broad, k).coordinates
    start = start / start[:, 0].std() + rng.normal(0, 0.01, start.shape)  # equal rows must part
    return NeighborMap(_t_sne(_links(similarity), _START_SPREAD * start), similarity, cut)


def _cut(trees: ModelTrees, own: Leaves) -> Merges | None:
    """Return trees with some tens of rows to a leaf, unless the leaves are that large already.

    In a deep forest, few rows share a leaf with enough others to have neighbours.
    """
    most_leaves = max(COARSE_LEAVES, own.n_rows // _ROWS_PER_LEAF)
    if np.count_nonzero(own.sizes) <= 2 * most_leaves * own.n_trees:
        return None
    return trees.pruned(most_leaves).merges


def _side_by_side(first: Leaves, second: Leaves) -> Leaves:
    """Return the trees of both, whose proximity is the mean of the two."""
    codes = np.concatenate([first.codes, second.codes])
    return Leaves(codes, np.concatenate([first.n_leaves, second.n_leaves]))


def _links(similarity: Form) -> Any:
    """Return the symmetric graph that joins each row to its nearest, all links alike.

    Weighing links by their distance keeps fewer neighbours: 46% against 52% for a booster on HMDA.
    """
    n = similarity.shape[0]
    rows, _, columns, values = nearest(similarity, min(_NEIGHBORS, max(n // 3, 1)), skip_own=True)
    # Among rows that share no leaf with a row, the "nearest" are merely the first.
    is_link = (values > 0) | (not similarity.properties.is_nonnegative) | (not values.any())
    ends = rows[is_link].astype(np.int32), columns[is_link].astype(np.int32)
    links = sparse.csr_matrix((np.ones(is_link.sum()), ends), shape=(n, n))
    return links + links.T


def _t_sne(links: Any, start: Floats) -> Floats:
    """Return the places that openTSNE finds for rows with these links."""
    from openTSNE import TSNE
    from openTSNE.affinity import PrecomputedAffinities

    n, k = start.shape
    affinities = PrecomputedAffinities(links)
    n_checks = (_GATHERING_STEPS + _SETTLING_STEPS) // _STEPS_BETWEEN_CHECKS
    with runtime.steps("Mapping", expected=n_checks) as step:
        solver = TSNE(
            n_components=k,
            early_exaggeration_iter=_GATHERING_STEPS,
            n_iter=_SETTLING_STEPS,
            negative_gradient_method="fft" if k < 3 and n >= costs.INTERPOLATE_FROM_ROWS else "bh",
            n_jobs=runtime.n_threads(),
            callbacks=lambda *_: step(),
            callbacks_every_iters=_STEPS_BETWEEN_CHECKS,
        )
        return np.array(solver.fit(affinities=affinities, initialization=start))

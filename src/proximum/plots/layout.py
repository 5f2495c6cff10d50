"""Repeatable positions for the nodes of a graph."""

from typing import Any

import numpy as np
from scipy import sparse

from proximum import runtime
from proximum.types import Array, Floats, Rows

_STEPS = 200


def layout(links: Any, groups: Rows) -> Floats:
    """Linked nodes lie within the unit disc, and those without a link on rings around it."""
    linked = np.diff(links.indptr) > 0
    xy = np.empty((len(groups), 2))
    xy[~linked] = _rings(int((~linked).sum()))
    if linked.any():
        with runtime.serial_blas():
            xy[linked] = _settle(links[linked][:, linked], groups[linked])
    return xy


def _settle(links: Any, groups: Rows) -> Array:
    """All nodes repel, links pull, and a pull to the centre keeps the components together."""
    n, rng = len(groups), np.random.default_rng(0)
    # Scaled by degree, so that a clique does not shrink to a dot, nor weak links drift apart.
    scale = sparse.diags_array(links.sum(axis=1) ** -0.5)
    springs = (scale @ links @ scale).astype(np.float32)
    stiffness = springs.sum(axis=1)[:, None]
    # Each community starts in one place, which spares it from untangling.
    start = rng.normal(0, 0.5, (groups.max() + 1, 2))[groups] + rng.normal(0, 0.05, (n, 2))
    xy, ones = start.astype(np.float32), np.ones(n, np.float32)
    for reach in np.geomspace(0.3, 0.003, _STEPS, dtype=np.float32):
        squares = (xy * xy).sum(axis=1) + 1e-4  # the constant bounds the push at distance 0
        push = np.column_stack([squares, ones, -2 * xy]) @ np.column_stack([ones, squares, xy]).T
        sums = np.reciprocal(push, out=push) @ np.column_stack([xy, ones])
        force = (xy * sums[:, 2:] - sums[:, :2]) / n + 12 * (springs @ xy - stiffness * xy) - xy
        xy += force * reach / (np.linalg.norm(force, axis=1, keepdims=True) + 20 * reach)
    xy -= xy.mean(axis=0)
    scaled: Array = xy / np.linalg.norm(xy, axis=1).max()
    return scaled


def _rings(n: int) -> Floats:
    angles = 2 * np.pi * np.arange(n) / max(n, 1)
    radii = 1.12 + 0.04 * (np.arange(n) % (n // 200 + 1))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])

"""Which rows a picture shows when it cannot show all."""

import numpy as np

from proximum.core.display import counted
from proximum.core.proximity import Proximity
from proximum.types import Rows

_FEWEST_LINKS = 3
_NEIGHBOURHOOD = 20


def describe_rows(shown: int, n: int) -> str:
    return counted(n, "row") if shown == n else f"{shown:,} rows sampled from {n:,}"


def linked_sample(prox: Proximity, limit: int, threshold: float = 0) -> tuple[Rows, str]:
    """At most `limit` rows with pairs above the threshold to show, and the words for them.

    Random rows of a deep forest seldom share a leaf. Then fewer are drawn, with their neighbours.
    """
    rows = prox._sample_rows(limit)
    if len(rows) < len(prox) and not prox._form.properties.is_distance:
        above = prox.block(rows, rows) > threshold
        if np.median(above.sum(axis=1) - above.diagonal()) < _FEWEST_LINKS:
            seeds = prox._sample_rows(limit // _NEIGHBOURHOOD)
            near = np.union1d(seeds, np.concatenate([_closest(prox, s, threshold) for s in seeds]))
            if len(near) > len(seeds):
                how = f"{len(seeds)} at random, and their neighbours"
                return near, f"{describe_rows(len(near), len(prox))}\n({how})"
    return rows, describe_rows(len(rows), len(prox))


def _closest(prox: Proximity, row: int, threshold: float) -> Rows:
    values = prox.block([row])[0]
    others = np.setdiff1d(np.flatnonzero(values > threshold), row)
    return others[np.argsort(-values[others], kind="stable")[: _NEIGHBOURHOOD - 1]]

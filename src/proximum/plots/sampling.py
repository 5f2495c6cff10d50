"""Which rows a picture shows when it cannot show all."""

import numpy as np

from proximum import runtime
from proximum.core.display import counted
from proximum.core.proximity import Proximity
from proximum.pairs.nearest import largest_in_rows
from proximum.types import Rows

_FEWEST_LINKS = 3  # of the median row, for a random sample to show something
_NEIGHBOURHOOD = 20  # rows: one drawn at random, and its nearest


def describe_rows(shown: int, n: int) -> str:
    """Return the words for `shown` of `n` rows, for a title."""
    return counted(n, "row") if shown == n else f"{shown:,} rows sampled from {n:,}"


def linked_sample(prox: Proximity, limit: int, threshold: float = 0) -> tuple[Rows, str]:
    """Return at most `limit` rows with pairs above the threshold, and the words for them.

    Random rows of a deep forest seldom share a leaf. Then fewer are drawn, with their neighbours.
    """
    rows = prox._sample_rows(limit)
    if len(rows) < len(prox) and _lacks_links(prox, rows, threshold):
        seeds = prox._sample_rows(limit // _NEIGHBOURHOOD)
        near = np.union1d(seeds, _neighbours(prox, seeds, threshold))
        if len(near) > len(seeds):
            how = f"{len(seeds)} at random, and their neighbours"
            return near, f"{describe_rows(len(near), len(prox))}\n({how})"
    return rows, describe_rows(len(rows), len(prox))


def _lacks_links(prox: Proximity, rows: Rows, threshold: float) -> bool:
    """Return whether the median row has too few pairs above the threshold among `rows`."""
    if prox._form.properties.is_distance:
        return False
    above = prox.block(rows, rows) > threshold
    return bool(np.median(above.sum(axis=1) - above.diagonal()) < _FEWEST_LINKS)


def _neighbours(prox: Proximity, seeds: Rows, threshold: float) -> Rows:
    """Return the nearest rows of all the seeds, as far as they lie above the threshold."""
    form = prox._form
    found = []
    for span in runtime.spans(len(seeds), form.spans(form.is_sparse)[0].stop):
        columns, raw = largest_in_rows(form, seeds[span], _NEIGHBOURHOOD - 1, skip_own=True)
        found.append(columns[raw / form.divisor > threshold])
    return np.concatenate(found)

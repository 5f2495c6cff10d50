"""The rows that are far from all others."""

import numpy as np
import pandas as pd
from scipy import special

import proximum
from proximum.core.model_trees import COARSE_LEAVES, trees_if_any
from proximum.reporting.records import Unusual, UnusualRow
from proximum.reporting.row_details import LISTED, RowDetails
from proximum.types import Rows

SEARCHED_ROWS = 10_000

_NEAREST, _PEERS = 5, 10
_ROWS_PER_LEAF = 30
_FAR = 3.5  # robust standard deviations
_UPPER = 0.9, 0.98  # the second, as the rows between two classes make a long tail
_LEAST_SPREAD = 0.15  # of the log of a proximity, so that a flag is at under 60% of the typical


def unusual_rows(details: RowDetails) -> tuple[Unusual, pd.Series]:
    """Return the unusual rows of a sample, and the score of each sampled row, by position."""
    study = details.study
    sample = study.sample(SEARCHED_ROWS)
    prox = coarse = study.forest.proximity.subset(sample)
    if trees_if_any(prox) is not None:  # in a deep forest nearly every row is alone
        coarse = proximum.coarsen(prox, leaves=max(COARSE_LEAVES, len(prox) // _ROWS_PER_LEAF))
    nearest = proximum.neighbors(coarse, k=min(_NEAREST, len(prox) - 1))
    closeness = nearest.groupby("row")["proximity"].mean().to_numpy()
    isolation = -np.log(closeness.clip(0.1 / (prox.n_trees or 1)))
    # From the upper side only, since rows with twins all tie at the lower end.
    median = np.median(isolation)
    spreads = (np.quantile(isolation, _UPPER) - median) / special.ndtri(_UPPER)
    scores = (isolation - median) / max(*spreads, _LEAST_SPREAD)
    flagged = scores > _FAR

    rows = []
    if study.has_rows:
        listed: Rows = np.argsort(-scores, kind="stable")[: min(LISTED, (scores > 0).sum())]
        near = coarse.block(listed)
        near[np.arange(len(listed)), listed] = 0
        peers = [np.argsort(-own, kind="stable")[: min(_PEERS, (own > 0).sum())] for own in near]
        differences = details.differences(sample[listed], [sample[own] for own in peers])
        whole = prox.block(listed)
        rows = [
            UnusualRow(
                position=int(sample[row]),
                id=study.ids[sample[row]],
                score=float(scores[row]),
                flagged=bool(flagged[row]),
                differences=differences[at],
                neighbors=details.neighbors(sample, whole[at], sample != sample[row]),
            )
            for at, row in enumerate(listed)
        ]
    rule = (
        f"A row is flagged if its {_NEAREST} nearest rows are further from it than a typical "
        f"row's, by over {_FAR} robust standard deviations."
    )
    unusual = Unusual(rule=rule, n_rows=len(sample), n_flagged=int(flagged.sum()), rows=rows)
    return unusual, pd.Series(scores, sample)

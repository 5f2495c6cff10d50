"""The closing section: the spread of the proximities, their noise and their heatmap."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure

import proximum
from proximum.reporting.records import HeatmapFacts, PairSummary, TreeCount
from proximum.reporting.table_and_forests import Study
from proximum.runtime.refusals import ValueRefusal
from proximum.types import View

SUMMARISED_ROWS = 5_000
HEATMAP_ROWS = 600
NOISE = 0.15


def pair_summary(study: Study) -> PairSummary:
    """Return the spread of the proximities."""
    sample = study.sample(SUMMARISED_ROWS)
    summary = proximum.summary(study.forest.proximity.subset(sample))
    quantiles = np.asarray(summary.quantiles).tolist()
    return PairSummary(
        quantiles=dict(zip(("0", "25", "50", "75", "100"), quantiles, strict=True)),
        zero_fraction=summary.zero_fraction,
        euclidean=summary.euclidean,
        sampled=len(sample) < len(study.table),
        n_rows=len(sample),
    )


def tree_count(study: Study, images: dict[str, str]) -> TreeCount:
    """Return how many trees are needed, and add the plot of their noise to `images`."""
    prox = study.forest.proximity.subset(study.sample(SUMMARISED_ROWS))
    required = proximum.n_trees_required(prox, eps=NOISE)
    images["trees"] = _image(required, height=3.6)
    assert prox.n_trees is not None  # it comes from a model
    return TreeCount(
        n_trees=prox.n_trees,
        required=int(required),
        eps=NOISE,
        cv=required.cv,
        sampled=len(prox) < len(study.table),
        extrapolated=bool(required.extrapolated),
        path=required.path.to_dict("records"),
    )


def heatmap(study: Study, images: dict[str, str]) -> HeatmapFacts:
    """Return the size of the heatmap, and add it to `images`."""
    if not study.has_rows:
        raise ValueRefusal("It would show single rows.")
    sample = study.sample(HEATMAP_ROWS)
    images["heatmap"] = _image(study.forest.proximity.subset(sample), "heatmap", height=5.6)
    return HeatmapFacts(n_rows=len(sample))


def _image(
    result: proximum.Proximity | proximum.TreesRequired, view: View | None = None, *, height: float
) -> str:
    """Return the plot of a result as the address of an inline PNG. It holds no user's text."""
    figure = Figure(figsize=(5.4, height), layout="constrained")
    proximum.plot(result, view, ax=figure.add_subplot())
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

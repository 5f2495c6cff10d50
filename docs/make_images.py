"""Regenerate the pictures in docs/images: ``python docs/make_images.py``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import proximum

X, y = load_wine(return_X_y=True, as_frame=True)
cultivar = y.map(dict(enumerate("ABC"))).rename("cultivar")


def proximity(labels=cultivar, seed=0, kind="inbag"):
    model = RandomForestClassifier(500, random_state=seed).fit(X, labels)
    return proximum.as_proximity(model, X, kind=kind)


def overview():
    figure, prox = Figure(figsize=(13.5, 4.4), layout="constrained"), proximity()
    parts = figure.subfigures(1, 3, wspace=0.04)
    for view, part in zip(["heatmap", "mds", "network"], parts, strict=True):
        proximum.plot(prox, view, color=cultivar, ax=part.add_subplot())
    return figure


def results():
    replicates = [proximity(seed=seed) for seed in range(6)]
    relabelled = cultivar.mask(np.arange(len(X)) % 25 == 0, "B")
    data = X.assign(cultivar=cultivar)
    found = [
        proximum.permanova(proximity(kind="oob"), "~ cultivar + alcohol + ash", data, rng=0),
        proximum.stability(replicates),
        proximum.n_trees_required(replicates[0], eps=0.02),
        proximum.compare(replicates[0], proximity(relabelled, seed=1), rng=0),
    ]
    figure = Figure(figsize=(11, 7.6), layout="constrained")
    for result, part in zip(found, figure.subfigures(2, 2, hspace=0.04).flat, strict=True):
        proximum.plot(result, ax=part.add_subplot())
    return figure


if __name__ == "__main__":
    for draw in overview, results:
        draw().savefig(Path(__file__).parent / "images" / f"{draw.__name__}.png", dpi=120)

"""Regenerate the pictures in docs/images: ``python docs/make_images.py``."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import proximum

DOCS = Path(__file__).parent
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


def names_of(page):
    """Return the variables that the code of a page leaves behind."""
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M):
        exec(code, names)
    return names


def explanations():
    """Return the figures of the pages on explaining and monitoring, and the README's."""
    loans, stones = names_of("explaining.md"), names_of("monitoring.md")
    points = proximum.embedding(loans["prox"], method="tsne", rng=0)
    both = Figure(figsize=(13.5, 5.6), layout="constrained")
    left, right = both.subfigures(1, 2, width_ratios=[5, 4], wspace=0.04)
    proximum.plot(loans["found"], ax=left.add_subplot())
    proximum.plot(points, color=loans["found"].labels, ax=right.add_subplot())
    return {
        "segments": proximum.plot(loans["found"]).figure,
        "contrast": proximum.plot(loans["gap"]).figure,
        "map": proximum.plot(points, color=loans["y"]).figure,
        "shift": proximum.plot(stones["moved"]).figure,
        "explained": both,
    }


if __name__ == "__main__":
    for name, figure in {"overview": overview(), "results": results(), **explanations()}.items():
        figure.savefig(DOCS / "images" / f"{name}.png", dpi=100)

"""Explain and draw the proximity of a forest on the wines that scikit-learn ships.

Usage: python examples/first_look.py [FOLDER]
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import proximum

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
X, y = load_wine(return_X_y=True, as_frame=True)
model = RandomForestClassifier(500, random_state=0).fit(X, y)

prox = proximum.as_proximity(model, X)
print(proximum.segments(prox, X, k=4), end="\n\n")
print("What sets cultivar 0 apart from cultivar 1:")
print(proximum.contrast(prox, y == 0, y == 1).head(4).round(3), end="\n\n")
print(proximum.summary(prox))

print()
for view in ("heatmap", "map", "mds", "network"):
    figure = Figure(layout="constrained")
    proximum.plot(prox, view, color=y.rename("cultivar"), ax=figure.add_subplot())
    figure.savefig(folder / f"{view}.png", dpi=150)
    print(f"Wrote {folder / view}.png")

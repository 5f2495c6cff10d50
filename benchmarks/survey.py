"""Every public call and command on several shapes of forest, beside a peer where there is one.

Our times run from the fitted models, as do forestgeom's. Mantel tests and PERMANOVA run from our
leaves, and scikit-bio gets its matrix ready-made. Both sides must give the same answer.
By default it takes a deep forest and a booster, on normal columns and on real tables; --long takes
every shape and size, and hours.
"""

import argparse
import copy
import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from forests import SHAPES, forest
from measure import Measured, duration, header, machine, measure, row, run, size
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from tables import fitted, table

import proximum as px

KINDS = ["oob", "kerf", "gap", "weighted"]  # each on the forest of the shape "classes"
REAL = {"diamonds": "forest", "flights": "lightgbm"}
CASES = [*SHAPES, *KINDS, *REAL]
SHORT = {
    "forests": ["classes", "boosting", *REAL],
    "sizes": [150, 2000],
    "parts": ["warm", "commands"],
}
LONG = {
    "forests": CASES,
    "sizes": [150, 2000, 20_000, 200_000],
    "parts": ["warm", "cold", "commands"],
}
CUBIC, DENSE, QUADRATIC, LINEAR = 2000, 20_000, 200_000, 10**6  # the most rows for such a call
PEER_STEPS = 2e10  # a sparse product beyond this takes the peer minutes


class Case:
    def __init__(self, name, n):
        self.name, self.n = name, n
        self.kind = name if name in peers.SCHEMES else "inbag"
        shape, bagged = "classes" if name in KINDS else name, self.kind in ("oob", "gap")
        if name in REAL:
            self.X, self.y = table(name, n)
            self.model, self.other = (fitted(REAL[name], self.X, self.y, s, 200) for s in (0, 1))
            self.n, self.new = len(self.X), table(name)[0][:1000]
        else:
            self.model, self.X, self.y = forest(shape, n, on_all_rows=bagged)
            self.other = forest(shape, n, seed=1, on_all_rows=bagged)[0]
            self.new = self.X[:1000] + 0.01
        self.numbers = pd.DataFrame(self.X).select_dtypes("number").to_numpy(float)
        self.weights = np.linspace(1, 2, 200) if name == "weighted" else None
        # Not the outcome, which a test on the training rows would withhold.
        self.groups = (self.numbers[:, 2] > np.median(self.numbers[:, 2])) * 1
        self.n_perm = 999 if n <= 2000 else 99  # of the Mantel tests: the peer's 999 take minutes
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "saved"

    def raw(self, model=None):
        return px.as_proximity(
            model or self.model, self.X, kind=self.kind, tree_weights=self.weights
        )

    def a(self):
        return px.symmetrize(self.raw())

    def b(self):
        return px.symmetrize(self.raw(self.other))

    @cached_property
    def made(self):
        return self.a(), self.b()

    def leaves(self, side=0):
        """A proximity without the look-up tables that an earlier call built."""
        return replace(self.made[side], _form=copy.deepcopy(self.made[side]._form))

    @cached_property
    def has_sparse_peer(self):
        steps = (px.as_proximity(self.model, self.X) @ np.ones(self.n)).sum() * self.a().n_trees
        return steps < PEER_STEPS

    def geometry(self, model=None):
        model = model or self.model
        if self.name == "diamonds":
            return peers.geometry(model[-1], self.encoded(self.X, model), self.y)
        return peers.geometry(model, self.X, self.y, self.kind)

    def encoded(self, X, model=None):
        """The rows as the forest itself takes them."""
        return (model or self.model)[0].transform(X) if self.name == "diamonds" else X

    @cached_property
    def product(self):
        """forestgeom's sparse matrix, which several of its jobs start from."""
        return measure(lambda: self.geometry().training_proximity())

    def after_product(self, step, *earlier):
        done = [self.product, *earlier]
        last = measure(lambda: step(*(part.answer for part in done)))
        seconds = last.seconds + sum(part.seconds for part in done)
        return Measured(seconds, last.peak + sum(part.peak for part in done), last.answer)

    def distances(self, transform, *sides):
        return [peers.distance_matrix(px.as_dissimilarity(s(), transform=transform)) for s in sides]


def first_row(P):
    """Off the diagonal, on which the libraries' out-of-bag conventions differ."""
    return np.nan_to_num(P[[0]].toarray() if hasattr(P, "toarray") else P[:1])[0, 1:]


def saved_and_loaded(c):
    px.save(c.raw(), c.path)
    return px.load(c.path)


def drawn(c, view):
    px.plot(c.a(), view).figure.canvas.draw()
    plt.close()


def f_value(c, groups):
    return px.permanova(c.leaves(), groups).table["f"].iloc[0]


def mantel(c, **options):
    return px.mantel_test(c.leaves(), c.leaves(1), n_perm=c.n_perm, **options).statistic


def formula(c):
    return px.permanova(c.leaves(), "~ g + x", {"g": c.groups, "x": c.numbers[:, 3]})


def transformed(c):
    return px.ProximityTransformer(FrozenEstimator(c.model)).fit_transform(c.X)


CALLS = {
    "as_proximity": (LINEAR, Case.raw),
    "proximity_stream": (LINEAR, lambda c: px.proximity_stream(c.model, c.X, kind=c.kind)),
    "save, load": (LINEAR, saved_and_loaded),
    "prox @ V": (LINEAR, lambda c: c.raw() @ c.numbers),
    "block": (LINEAR, lambda c: c.raw().block(range(100), range(100))),
    "to_numpy": (DENSE, lambda c: first_row(c.raw().to_numpy())),
    "to_sparse": (DENSE, lambda c: first_row(c.raw().to_sparse())),
    "cross": (QUADRATIC, lambda c: first_row(c.raw().cross(c.new))),
    "sparsify": (DENSE, lambda c: px.sparsify(c.raw())),
    "nystrom": (QUADRATIC, lambda c: px.nystrom(c.a(), rng=0)),
    "from_matrix": (DENSE, lambda c: px.from_matrix(c.a().to_numpy())),
    "summary": (LINEAR, lambda c: px.summary(c.a()).quantiles),
    "as_dissimilarity": (DENSE, lambda c: px.as_dissimilarity(c.a())),
    "double_centre": (DENSE, lambda c: px.double_centre(c.a())),
    "is_euclidean": (CUBIC, lambda c: px.is_euclidean(px.as_dissimilarity(c.a()))),
    "make_psd": (CUBIC, lambda c: px.make_psd(c.a())),
    "embedding": (LINEAR, lambda c: px.embedding(c.a()).eigenvalues),
    "Embedding.transform": (QUADRATIC, lambda c: px.embedding(c.raw()).transform(c.new)),
    "mantel_test": (DENSE, mantel),
    "mantel_test, Spearman": (DENSE, lambda c: mantel(c, method="spearman")),
    "mantel_test, partial": (
        DENSE,
        lambda c: mantel(c, given=px.from_leaves(c.numbers > c.numbers.mean(axis=0))),
    ),
    "mantel_test, bound": (LINEAR, lambda c: px.mantel_test(c.a(), c.b(), n_perm=0)),
    "cka": (LINEAR, lambda c: px.cka(c.a(), c.b(), debiased=False)),
    "rv_coefficient": (DENSE, lambda c: px.rv_coefficient(c.a(), c.b())),
    "stability": (DENSE, lambda c: px.stability([c.a(), c.b()])),
    "permanova": (LINEAR, lambda c: f_value(c, c.groups)),
    "permanova, 20 groups": (DENSE, lambda c: f_value(c, np.arange(c.n) % 20)),
    "permanova, formula": (DENSE, formula),
    "protest": (QUADRATIC, lambda c: px.protest(c.a(), c.b())),
    "n_trees_required": (LINEAR, lambda c: px.n_trees_required(c.a())),
    "compare": (QUADRATIC, lambda c: px.compare(c.a(), c.b())),
    "neighbors": (QUADRATIC, lambda c: px.neighbors(c.raw())["proximity"]),
    "outliers": (QUADRATIC, lambda c: px.outliers(c.a(), c.groups)),
    "prototypes": (QUADRATIC, lambda c: px.prototypes(c.a(), c.groups, k=3)),
    "communities": (QUADRATIC, lambda c: px.communities(c.a())),
    "permdisp": (LINEAR, lambda c: px.permdisp(c.leaves(), c.groups)),
    "pairwise_permanova": (DENSE, lambda c: px.pairwise_permanova(c.leaves(), np.arange(c.n) % 4)),
    "embedding, linear": (QUADRATIC, lambda c: px.embedding(c.a(), transform="linear")),
    "embedding, t-SNE": (DENSE, lambda c: px.embedding(c.a(), method="tsne")),
    "coarsen": (LINEAR, lambda c: px.coarsen(c.raw())),
    "segments": (LINEAR, lambda c: px.segments(c.a(), c.X)),
    "contrast": (LINEAR, lambda c: px.contrast(c.raw(), c.groups > 0)),
    "local_mean": (LINEAR, lambda c: px.local_mean(c.raw(), c.numbers[:, 3])),
    "label_issues": (LINEAR, lambda c: px.label_issues(c.raw(), c.y)),
    "shift": (LINEAR, lambda c: px.shift(c.raw(), c.new)),
    "novelty": (QUADRATIC, lambda c: px.novelty(c.raw(), c.new)),
    "report": (QUADRATIC, lambda c: px.report(c.model, c.X, c.y)),
    "from_dissimilarity": (DENSE, lambda c: px.from_dissimilarity(px.as_dissimilarity(c.a()))),
    "ProximityTransformer": (QUADRATIC, transformed),
    "plot, heatmap": (QUADRATIC, lambda c: drawn(c, "heatmap")),
    "plot, mds": (QUADRATIC, lambda c: drawn(c, "mds")),
    "plot, network": (QUADRATIC, lambda c: drawn(c, "network")),
}


def peer_of(name, c):
    """The name and the measurement of the peer, or None if there is none that could run."""
    if name == "as_proximity" and c.kind == "inbag" and c.name not in ("boosting", *REAL):
        return "scikit-learn", measure(lambda: c.model.apply(c.X))._replace(answer=None)
    has_geometry = c.weights is None and c.name != "flights"  # forestgeom takes no categories
    if name == "prox @ V" and c.kind != "oob" and has_geometry:
        geometry = measure(c.geometry)
        Q, W = geometry.answer.query_map(), geometry.answer.reference_map()
        last = measure(lambda: Q @ (W.T @ c.numbers))
        return "forestgeom", last._replace(seconds=last.seconds + geometry.seconds)
    if name == "embedding" and c.kind == "inbag" and has_geometry:
        return "forestgeom, PCA", measure(lambda: peers.eigenvalues(c.geometry().query_map()))
    if c.n > DENSE:
        return None
    if name in ("mantel_test", "mantel_test, Spearman") and c.kind != "kerf":
        method = "spearman" if "Spearman" in name else "pearson"
        if method == "pearson" or c.n <= CUBIC:  # its ranking of 20,000 rows needs over 20 GB
            return "scikit-bio", peers.mantel(*c.distances("linear", c.a, c.b), c.n_perm, method)
    if name in ("permanova", "permanova, 20 groups"):
        groups = c.groups if name == "permanova" else np.arange(c.n) % 20
        return "scikit-bio", peers.permanova(*c.distances("sqrt", c.a), groups, 999)
    if not (has_geometry and c.has_sparse_peer):
        return None
    if name == "summary" and c.kind != "gap":
        return "forestgeom, NumPy", c.after_product(peers.quantiles)
    if name == "cross":
        return "forestgeom", measure(lambda: first_row(c.geometry().transform(c.encoded(c.new))))
    if name == "cka" and c.kind != "gap":
        other = measure(lambda: c.geometry(c.other).training_proximity())
        return "forestgeom", c.after_product(peers.cka, other)
    steps = {
        "to_numpy": lambda P: first_row(P.toarray()),
        "to_sparse": first_row,
        "neighbors": peers.nearest,
    }
    return ("forestgeom", c.after_product(steps[name])) if name in steps else None


def survey(name, n, options):
    c = Case(name, n)
    c.leaves()
    for call, (most_rows, job) in CALLS.items():
        if n > most_rows or (options.calls and call not in options.calls):
            continue
        try:
            ours = measure(lambda: job(c), options.patience)
            if options.patience < ours.seconds < 4:  # once: it may have met fresh code or memory
                ours = measure(lambda: job(c), 0)
        except (ValueError, MemoryError) as refusal:  # such as CKA of an out-of-bag proximity
            row(name, f"{n:,}", call, f"refused: {str(refusal)[:60]}", *[""] * 4)
            continue
        versus = ["", "", ""]
        if not options.no_peers and (found := peer_of(call, c)):
            peer, theirs = found
            if theirs.answer is not None:
                assert_allclose(ours.answer, theirs.answer, rtol=1e-3, atol=1e-4, err_msg=call)
            versus = [peer, duration(theirs.seconds), f"{theirs.seconds / ours.seconds:.1f}×"]
        row(name, f"{n:,}", call, duration(ours.seconds), size(ours.peak), *versus)
        del ours


def cold_starts():
    header("Call, 150 rows", "First time, with an empty Numba cache")
    for call in CALLS:
        row(
            call,
            run(
                [sys.executable, Path(__file__).resolve(), "--first", call], cold=True
            ).answer.strip(),
        )


def commands(sizes):
    header("Command, with a saved model", "Rows", "Time", "Peak")
    for n, (name, engine) in product(sizes, REAL.items()):
        X, y = table(name, n)
        model = fitted(engine, X, y)
        with tempfile.TemporaryDirectory() as folder:
            rows, saved = Path(folder, "table.csv"), Path(folder, "model.joblib")
            X.assign(y=y).to_csv(rows, index=False)
            joblib.dump(model, saved)
            for command, out in [("report", "a.html"), ("neighbors", "a.csv"), ("embed", "a.csv")]:
                inputs = [rows, "--target", "y", "--model", saved, "--out", out]
                found = run([sys.executable, "-m", "proximum", command, *inputs])
                row(
                    f"{command}, {engine}", f"{len(X):,}", duration(found.seconds), size(found.peak)
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=LONG["parts"])
    parser.add_argument("--forests", nargs="+", choices=CASES)
    parser.add_argument("--sizes", nargs="+", type=int)
    parser.add_argument("--calls", nargs="+", choices=CALLS, metavar="CALL")
    parser.add_argument("--patience", type=float, default=0.2, help="seconds of repeats")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--first", help="time one call once, and print only that")
    parser.set_defaults(**(LONG if "--long" in sys.argv else SHORT))
    options = parser.parse_args()
    if options.first:
        case = Case("classes", 150)
        return print(duration(measure(lambda: CALLS[options.first][1](case), 0).seconds))
    print(machine())
    if "warm" in options.parts:
        header("Forest", "Rows", "Call", "Time", "Peak", "Peer", "Peer's time", "Ratio")
        for n in options.sizes:
            for name in options.forests:
                survey(name, n, options)
    if "cold" in options.parts:
        cold_starts()
    return commands(options.sizes[1:] or options.sizes) if "commands" in options.parts else None


if __name__ == "__main__":
    main()

"""The figures that the project is held to. Usage: python benchmarks/headline.py [SECTION ...]"""

import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import peers
from forests import forest
from matplotlib.figure import Figure
from measure import duration, header, machine, measure, row, run, size
from numpy.testing import assert_allclose

import proximum
from proximum import as_proximity

CHART = Path(__file__).parent.parent / "build" / "speed.png"  # docs/images has a copy
ratios = {}


def warm(call, patience=3.0):
    call()
    return measure(call, patience)


def fresh(model, X):
    """Makes proximities that hold the leaves and none of the look-up tables."""
    return partial(copy.deepcopy, proximum.from_leaves(model.apply(X)))


def versus(job, peer, ours, theirs):
    assert_allclose(ours.answer, theirs.answer, rtol=1e-4, atol=1e-5)  # forestgeom is float32
    ratios[f"{job} ({peer})"] = ratio = theirs.seconds / ours.seconds
    times = duration(ours.seconds), size(ours.peak), peer, duration(theirs.seconds)
    row(job, *times, size(theirs.peak), f"{ratio:.1f}×")


def against_peers():
    header("Job", "proximum", "Peak", "Peer", "Peer's time", "Peer's peak", "Ratio")
    dense_matrices()
    permutation_tests()
    large_jobs()
    draw_ratios()


def dense_matrices():
    for shape, trees in [("classes", "full trees"), ("8-leaf", "8-leaf trees")]:
        model, X, y = forest(shape, 10_000, 500)
        ours = warm(lambda: as_proximity(model, X).to_numpy())
        theirs = measure(
            lambda: peers.geometry(model, X, y).training_proximity(return_dense=True), 5
        )
        versus(f"Dense matrix, 10,000 rows, 500 {trees}", "forestgeom", ours, theirs)
        del ours, theirs


def permutation_tests():
    (model, X, _), other = forest("classes", 5000, 500), forest("classes", 5000, 500, seed=1)[0]
    a, b = fresh(model, X), fresh(other, X)
    ours = warm(lambda: proximum.mantel_test(a(), b(), rng=0).statistic)
    matrices = [peers.distance_matrix(1 - make().to_numpy()) for make in (a, b)]
    versus("Mantel test, 5,000 rows, 500 trees", "scikit-bio", ours, peers.mantel(*matrices, 999))
    D = peers.distance_matrix(proximum.as_dissimilarity(a()))
    for name, groups in [("2 groups", (X[:, 2] > 0) * 1), ("20 groups", np.arange(5000) % 20)]:
        ours = warm(lambda: proximum.permanova(a(), groups, rng=0).table["f"].iloc[0])
        job = f"PERMANOVA, {name}, 5,000 rows, 500 trees"
        versus(job, "scikit-bio", ours, peers.permanova(D, groups, 999))


def large_jobs():
    (model, X, y), other = forest("classes", 100_000), forest("classes", 100_000, seed=1)[0]
    where = "100,000 rows, 200 trees"
    ours = warm(lambda: proximum.embedding(as_proximity(model, X)).eigenvalues)
    theirs = measure(lambda: peers.eigenvalues(peers.geometry(model, X, y).query_map()), 5)
    versus(f"Embedding, {where}", "forestgeom, PCA", ours, theirs)
    ours = warm(lambda: proximum.neighbors(as_proximity(model, X))["proximity"])
    theirs = measure(lambda: peers.nearest(peers.geometry(model, X, y).training_proximity()))
    versus(f"10 neighbours, {where}", "forestgeom", ours, theirs)
    ours = warm(lambda: proximum.cka(*(as_proximity(m, X) for m in (model, other)), debiased=False))
    theirs = measure(
        lambda: peers.cka(*(peers.geometry(m, X, y).training_proximity() for m in (model, other)))
    )
    versus(f"CKA, {where}", "forestgeom", ours, theirs)


def draw_ratios():
    figure = Figure((8.5, 3.6), layout="constrained")
    ax = figure.add_subplot(xscale="log", xlabel="Times faster than the peer, on the same threads")
    bars = ax.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color="#0072B2")
    ax.bar_label(bars, [f"{ratio:.3g}×" for ratio in ratios.values()], padding=3)
    ax.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    ax.set_xlim(1, 2.5 * max(ratios.values()))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=120)


def at_100000():
    header("At 100,000 rows, 200 trees, from the models", "Time", "Peak")
    X = forest("classes", 100_000)[1]
    a, b, c = (partial(as_proximity, forest("classes", 100_000, seed=s)[0], X) for s in range(3))
    known, mantel = a(), proximum.mantel_test
    calls = {
        "Spearman Mantel": lambda: mantel(a(), b(), method="spearman"),
        "Partial Mantel": lambda: mantel(a(), b(), given=c()),
        "Out-of-bag Mantel": lambda: mantel(a(kind="oob"), b(kind="oob")),
        "Out-of-bag embedding": lambda: proximum.embedding(a(kind="oob")),
        "Out-of-bag PERMANOVA": lambda: proximum.permanova(a(kind="oob"), X[:, 2] > 0),
        "Mantel with 128 permutations": lambda: mantel(a(), b(), n_perm=128),
        "`compare`": lambda: proximum.compare(a(), b()),
        "Neighbours of one new row, after the first call": lambda: proximum.neighbors(known, X[:1]),
    }
    for view in ("heatmap", "mds", "network"):
        calls[f"`plot`, {view}"] = lambda view=view: proximum.plot(a(), view).figure.canvas.draw()
    for name, call in calls.items():
        found = measure(call, 2)
        row(name, duration(found.seconds), size(found.peak))
    print(f"\nLeaves take {known.nbytes / 200 / len(X):.3f} bytes for each row and tree.")


def linear_calls(model, other, X):
    a, b = partial(as_proximity, model, X), partial(as_proximity, other, X)
    return {
        "Embedding": lambda: proximum.embedding(a()),
        "CKA": lambda: proximum.cka(a(), b()),
        "PERMANOVA": lambda: proximum.permanova(a(), X[:, 2] > 0),
    }


def growth():
    header("200 trees, from the models", "20,000 rows", "200,000 rows", "Growth")
    for shape in ("classes", "8-leaf"):
        (model, X, _), other = forest(shape, 200_000), forest(shape, 200_000, seed=1)[0]
        small, large = (linear_calls(model, other, X[:n]) for n in (20_000, 200_000))
        for name in small:
            short, long = warm(small[name], 1).seconds, measure(large[name]).seconds
            trees = "full trees" if shape == "classes" else "8-leaf trees"
            row(f"{name}, {trees}", duration(short), duration(long), f"{long / short:.1f}×")


def at_a_million():
    header("At 1,000,000 rows, 200 trees, from the models", "Time", "Peak")
    (model, X, _), other = forest("classes", 10**6), forest("classes", 10**6, seed=1)[0]
    for name, call in linear_calls(model, other, X).items():
        found = measure(call)
        row(name, duration(found.seconds), size(found.peak))


def two_threads():
    header("Call, from the models", "One thread", "Two threads", "Gain")
    (model, X, _), other = forest("classes", 100_000), forest("classes", 100_000, seed=1)[0]
    calls = linear_calls(model, other, X) | {
        "Neighbours": lambda: proximum.neighbors(as_proximity(model, X)),
        "Dense matrix of 20,000 rows": lambda: as_proximity(model, X[:20_000]).to_numpy(),
        "Mantel test of 10,000 rows": lambda: proximum.mantel_test(
            *(as_proximity(m, X[:10_000]) for m in (model, other))
        ),
    }
    for name, call in calls.items():
        seconds = []
        call()  # the first touch of fresh memory would count against one thread
        for n_jobs in (1, 2):
            with proximum.config(n_jobs=n_jobs):
                seconds.append(measure(call, 3).seconds)
        row(name, *map(duration, seconds), f"{seconds[0] / seconds[1]:.2f}×")


def start_up():
    header("In a new process", "Time")
    timed = "import time; {}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
    fit = (
        "from sklearn import datasets, ensemble; X, y = datasets.load_iris(return_X_y=True); "
        "model = ensemble.RandomForestClassifier(500).fit(X, y)"
    )
    first = timed.format(
        fit, "import proximum; proximum.embedding(proximum.as_proximity(model, X))"
    )
    for name, code, cold in [
        ("`import proximum`", timed.format("pass", "import proximum"), False),
        ("Iris proximity and embedding, empty Numba cache", first, True),
        ("The same, cached", first, False),
    ]:
        row(name, duration(float(run([sys.executable, "-c", code], cold=cold).answer)))
    for arguments in (["--help"], ["report", "--demo"]):
        seconds = min(run([sys.executable, "-m", "proximum", *arguments]).seconds for _ in range(2))
        row(f"`proximum {' '.join(arguments)}`", duration(seconds))


SECTIONS = against_peers, at_100000, growth, at_a_million, two_threads, start_up

if __name__ == "__main__":
    print(machine())
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()

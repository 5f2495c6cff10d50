"""The row-by-row calls on boosted models of real tables.

Usage: python benchmarks/boosted.py [SECTION ...] [--against COMMIT]. With a commit, its code does
the same jobs in another process, and must give the same answers. But for `neighbors`, it is stopped
once it has taken a minute and 15 times as long.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from forests import forest
from measure import duration, header, machine, measure, row, size
from numpy.testing import assert_allclose, assert_array_equal
from tables import fitted, table

import proximum
from proximum import as_proximity

N_TREES = 192
REAL = "flights", "diamonds"
JOBS = {
    "neighbors": lambda a, b: proximum.neighbors(a())["neighbor"],
    "outliers": lambda a, b: proximum.outliers(a()),
    "compare": lambda a, b: proximum.compare(a(), b()).drift,
    "prototypes": lambda a, b: proximum.prototypes(a(), k=3)["coverage"],
}


@cache
def case(name):
    """Return a table and two LightGBM models of it, under different seeds."""
    if name == "20 normal columns":
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.normal(size=(50_000, 20))).add_prefix("x")
        y = X @ rng.normal(size=20) + rng.normal(size=len(X))
    else:
        X, y = table(name)
    return X, *(fitted("lightgbm", X, y, seed, N_TREES) for seed in (0, 1))


def timed(job, X, first, second, limit=0, **options):
    """Return the measurement of a job from the models, after a smaller run that compiles it."""

    def run(rows):
        return JOBS[job](*(partial(as_proximity, m, rows, **options) for m in (first, second)))

    run(X[:25_000])
    signal.alarm(limit)
    return measure(partial(run, X), 2)


def at_commit(commit, job, name, limit):
    """Return `timed` for the code of a commit, or None if it passes a limit in seconds."""
    with tempfile.TemporaryDirectory() as folder:
        root, path = Path(__file__).resolve().parent, Path(folder, "job.joblib")
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=root.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        joblib.dump((job, *case(name), limit), path)
        code = (
            f"import sys; sys.path[:0] = [{folder + '/src'!r}, {str(root)!r}]; "
            "import boosted, joblib; "
            "joblib.dump(boosted.timed(*joblib.load(sys.argv[1])), sys.argv[1])"
        )
        done = subprocess.run([sys.executable, "-c", code, path])
        if done.returncode == -signal.SIGALRM:
            return None
        done.check_returncode()
        return joblib.load(path)


def versus(commit, job, name, ours):
    """Return the time of a commit, its ratio to ours, and how the answers compare."""
    limit = 0 if job == "neighbors" else max(60, int(15 * ours.seconds))
    theirs, verdict = at_commit(commit, job, name, limit), "equal"
    if theirs is None:
        return f"over {limit} s", f"over {int(limit / ours.seconds)}×", ""
    if job == "prototypes":  # which are screened
        verdict = f"{ours.answer.iloc[-1] / theirs.answer.iloc[-1]:.2%} of the coverage"
    else:
        assert_allclose(ours.answer, theirs.answer, rtol=1e-9, atol=1e-9)
    return duration(theirs.seconds), f"{theirs.seconds / ours.seconds:.1f}×", verdict


def by_row(against):
    header("Table", "Call", "Time", "Peak", *([against, "Ratio", "Answer"] if against else []))
    jobs = [(name, job) for name in REAL for job in JOBS] + [("20 normal columns", "neighbors")]
    for name, job in jobs:
        ours = timed(job, *case(name))
        earlier = versus(against, job, name, ours) if against else []
        row(name, job, duration(ours.seconds), size(ours.peak), *earlier)


def approximate(_):
    from pynndescent import NNDescent

    def graph(leaves):
        return NNDescent(
            leaves, "hamming", n_neighbors=11, random_state=0, n_jobs=-1
        ).neighbor_graph

    header("10 neighbours, from the leaves", "Time", "PyNNDescent", "It finds", "Ratio")
    for name in REAL:
        X, model, _ = case(name)
        leaves = model.predict(X, pred_leaf=True)
        graph(leaves[:5000])
        proximum.neighbors(proximum.from_leaves(leaves[:25_000]))
        ours = measure(lambda: proximum.neighbors(proximum.from_leaves(leaves))["proximity"], 2)
        theirs = measure(partial(graph, leaves), 2)
        # A neighbour counts as found if it is as close as the true tenth.
        tenth = ours.answer.to_numpy().reshape(-1, 10)[:, -1:]
        found = np.mean(1 - theirs.answer[1][:, 1:] >= tenth - 1e-6)
        ratio = f"{theirs.seconds / ours.seconds:.1f}×"
        row(name, duration(ours.seconds), duration(theirs.seconds), f"{found:.1%}", ratio)


def weights(_):
    header("10 neighbours", "Plain", "Tree weights", "KeRF")
    for name in (*REAL, "20 normal columns"):
        plain = timed("neighbors", *case(name)).seconds
        others = (
            timed("neighbors", *case(name), **options).seconds
            for options in ({"tree_weights": "variance"}, {"kind": "kerf"})
        )
        row(name, duration(plain), *(f"{duration(s)}, {s / plain:.1f}×" for s in others))


def bagged(_):
    header("10 neighbours of 20,000 diamonds", "In bag", "RF-GAP", "Out of bag")
    X, y = table("diamonds", 20_000)
    for name, most in ("Full trees", None), ("16-leaf trees", 16):
        model, times = fitted("forest", X, y, max_leaf_nodes=most, max_features=0.3), []
        for kind in "inbag", "gap", "oob":
            found = measure(lambda: proximum.neighbors(as_proximity(model, X, kind=kind)), 4)
            times.append(duration(found.seconds))
        row(name, *times)


def many_neighbours(_):
    header("1,000 neighbours of 4,000 rows", "Time", "Sorting the dense matrix", "Ratio")
    (X, model, _), (deep, Z, _) = case("diamonds"), forest("classes", 4000)
    for name, arguments in ("LightGBM", (model, X[::13][:4000])), ("Forest", (deep, Z)):
        ours = measure(lambda: proximum.neighbors(as_proximity(*arguments), k=1000), 5)
        theirs = measure(lambda: np.argsort(-as_proximity(*arguments).to_numpy()), 5)
        largest = np.take_along_axis(as_proximity(*arguments).to_numpy(), theirs.answer, axis=1)
        assert_array_equal(ours.answer["proximity"], largest[:, 1:1001].ravel())
        ratio = f"{theirs.seconds / ours.seconds:.1f}×"
        row(name, duration(ours.seconds), duration(theirs.seconds), ratio)


def at_a_million(_):
    header("1,000,000 flights, from the models", "Time", "Peak")
    X, *models = case("flights")
    # Each flight about three times, on other days and with other delays, so that few are equal.
    rng = np.random.default_rng(0)
    many = X.sample(10**6, replace=True, random_state=0, ignore_index=True)
    many["day"] = rng.integers(1, 29, len(many))
    many["dep_delay"] += rng.integers(-5, 6, len(many))
    for job in JOBS:
        found = timed(job, many, *models)
        row(job, duration(found.seconds), size(found.peak))


def routes(_):
    """Print the times that costs.py expects, which should be within a factor of two."""
    from proximum import costs  # here, since earlier commits import this file too
    from proximum.pairs import entrywise, leaf_search, nearest, tree_pairs

    header("20,000 rows, one core", "Route", "Expected", "Measured")
    (X, model, _), (deep, Z, _) = case("flights"), forest("classes", 20_000)
    for name, arguments in ("LightGBM", (model, X[::16])), ("Forest", (deep, Z)):
        form = as_proximity(*arguments)._form
        n, leaves = form.shape[0], form.reference
        index, ones = leaf_search.LeafIndex(leaves), np.ones((n, 1), np.uint32)
        queries, some = index.rows.by_row[:: n // 500].copy(), np.arange(256)
        trials = {
            "scan of 256 rows": (
                form.scan_time() * 256 / n,
                partial(nearest.largest_in_rows, form, some, 10, skip_own=True),
            ),
            "index": (
                costs.INDEXED_BYTE * leaves.codes.nbytes,
                partial(leaf_search.LeafIndex, leaves),
            ),
            "search of 500 rows": (
                index.search_cost(queries, None, 10) * len(queries),
                partial(index.search, None, 10, queries),
            ),
            "sums of squares": (
                entrywise.entrywise_time(form, form, np.inf),
                partial(entrywise.entrywise_times, form, form, ones),
            ),
            "pairs of trees": (
                costs.ROW_IN_TREE_PAIR * n * leaves.n_trees**2 / 2,
                partial(tree_pairs.shared_pairs, leaves, leaves),
            ),
        }
        for route, (expected, call) in trials.items():
            with proximum.config(n_jobs=1):
                call()
                row(name, route, duration(expected / 1e9), duration(measure(call, 0.3).seconds))


SECTIONS = {
    section.__name__: section
    for section in (by_row, approximate, weights, bagged, many_neighbours, at_a_million, routes)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--against", metavar="COMMIT")
    options = parser.parse_args()
    print(machine())
    for name in options.sections or SECTIONS:
        SECTIONS[name](options.against)

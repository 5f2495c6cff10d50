"""`permdisp` and `pairwise_permanova` of a forest against scikit-bio, as a Markdown table.

    python benchmarks/dispersion.py             # 5,000 rows
    python benchmarks/dispersion.py --rows 500

proximum starts from the model and its rows. scikit-bio is handed the distances, and each of its
figures is that of its faster engine. The exit status is 1 if the two disagree, or if `permdisp` of
at least 5,000 rows is less than 10 times as fast as scikit-bio's default, which keeps only 10
principal coordinates.
"""

import argparse
import sys
from functools import partial
from itertools import combinations

import numpy as np
from forests import forest
from measure import duration, header, machine, measure, row, size
from skbio import DistanceMatrix
from skbio.stats import distance

import proximum

N_PERM, N_GROUPS = 999, 4
TARGET_ROWS, TARGET_RATIO = 5000, 10
CHECKED_ROWS = 300
CENTRES = {"median": "median", "mean": "centroid"}  # and scikit-bio's names for them


def our_permdisp(model, X, groups, centre):
    prox = proximum.as_proximity(model, X)
    return proximum.permdisp(prox, groups, centre=centre, n_perm=N_PERM, rng=0).statistic


def their_permdisp(D, groups, centre, **options):
    options = {"permutations": N_PERM} | options
    return distance.permdisp(D, groups, test=CENTRES[centre], seed=0, **options)["test statistic"]


def our_pairs(model, X, groups):
    prox = proximum.as_proximity(model, X)
    return proximum.pairwise_permanova(prox, groups, n_perm=N_PERM, rng=0)["f"].to_numpy()


def their_pairs(D, groups, engine):
    """scikit-bio has no pairwise test, so this is a loop over its PERMANOVA."""
    found = []
    for pair in combinations(range(N_GROUPS), 2):
        rows = np.flatnonzero(np.isin(groups, pair))
        part = D.filter([D.ids[k] for k in rows])
        result = distance.permanova(part, groups[rows], permutations=N_PERM, seed=0, engine=engine)
        found.append(result["test statistic"])
    return np.array(found)


def inputs(model, X):
    """The arguments of our calls and of scikit-bio's. The groups are bands of a feature."""
    groups = X[:, 2].argsort().argsort() * N_GROUPS // len(X)
    D = proximum.as_dissimilarity(proximum.as_proximity(model, X))
    return (model, X, groups), (DistanceMatrix(D, validate=False), groups)


def race(name, ours, theirs, arguments, few):
    """Print a row, and return both measurements. The call on `few` rows compiles scikit-bio."""
    ours(*arguments[0])
    found, rivals = measure(partial(ours, *arguments[0])), []
    for engine in ("cython", "numba"):
        theirs(*few[1], engine=engine)
        rivals.append(measure(partial(theirs, *arguments[1], engine=engine)))
    rival = min(rivals, key=lambda measured: measured.seconds)
    ratio = f"{rival.seconds / found.seconds:.1f}×"
    row(name, duration(found.seconds), size(found.peak), duration(rival.seconds), ratio)
    return found, rival


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=TARGET_ROWS)
    n = parser.parse_args().rows
    model, X, _ = forest("classes", n)
    arguments, few = inputs(model, X), inputs(model, X[:CHECKED_ROWS])
    print(f"{n:,} rows, 200 trees, {N_GROUPS} groups, {N_PERM} permutations; {machine()}")
    header("Call", "proximum", "Its memory", "scikit-bio", "Ratio")
    is_met = True
    for centre in CENTRES:
        ours, theirs = (partial(call, centre=centre) for call in (our_permdisp, their_permdisp))
        found, rival = race(f"`permdisp`, {centre}", ours, theirs, arguments, few)
        is_met &= n < TARGET_ROWS or rival.seconds >= TARGET_RATIO * found.seconds
        on_all_axes = theirs(*few[1], dimensions=few[1][0].shape[0], permutations=0)
        np.testing.assert_allclose(ours(*few[0]), on_all_axes, rtol=1e-4)
    found, rival = race("`pairwise_permanova`", our_pairs, their_pairs, arguments, few)
    np.testing.assert_allclose(found.answer, rival.answer, rtol=1e-6)
    return 0 if is_met else 1


if __name__ == "__main__":
    with proximum.config(progress=False):
        sys.exit(main())

"""With NUMBA_DISABLE_JIT=1 the kernels run as plain Python, and give the compiled results."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier

import proximum
from proximum.pairs.entrywise import entrywise_times
from proximum.pairs.leaf_search import LeafIndex


def results():
    """Return the numbers of a small job through the main calls, by name."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(36, 3))
    y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
    forest = RandomForestClassifier(70, random_state=0).fit(X, y)
    stumps = RandomForestClassifier(130, max_depth=1, random_state=0).fit(X, y)
    boosted = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3).fit(X, y)
    found = {
        kind: proximum.as_proximity(forest, X, kind=kind).to_numpy()
        for kind in ("inbag", "oob", "gap", "kerf")
    }
    a, b = proximum.as_proximity(forest, X), proximum.as_proximity(stumps, X)
    oob = proximum.as_proximity(forest, X, kind="oob")
    data = pd.DataFrame({"x": X[:, 2], "group": np.arange(len(X)) % 3}).astype({"group": str})
    mantel = partial(proximum.mantel_test, n_perm=3, rng=0)
    permanova = partial(proximum.permanova, data=data, n_perm=3, rng=0)
    wide = proximum.from_leaves(rng.integers(3, size=(150, 9)), tree_weights=np.arange(9))._form
    index = LeafIndex(wide.reference)
    return found | {
        "search": index.search(None, 3, index.rows.by_row)[0][index.rows.of_row],
        "weighted search": index.search(wide.leaf_weights, 3, index.rows.by_row)[1][
            index.rows.of_row
        ],
        "entrywise": entrywise_times(wide, wide, np.ones((150, 1))),
        "bit planes": proximum.from_leaves(rng.integers(2, size=(600, 70))).block([0, 599]),
        "boosted": proximum.as_proximity(boosted, X, tree_weights="variance").to_numpy(),
        "new rows": a.cross(X[:4] + 0.1) @ X,
        "product": a @ X,
        "sparse": proximum.sparsify(a, threshold=0.3).to_numpy(),
        "embedding": np.abs(np.asarray(proximum.embedding(a))),
        "summary": np.asarray(proximum.summary(a).quantiles),
        "neighbors": proximum.neighbors(a, k=3)["proximity"],
        "outliers": proximum.outliers(a, y),
        "prototypes": proximum.prototypes(a, y)["coverage"],
        "communities": proximum.communities(a, rng=0),
        "cka": proximum.cka(a, b),
        "mantel": mantel(a, b).null_distribution,
        "spearman": mantel(a, oob, method="spearman").null_distribution,
        "partial": mantel(a, b, given=oob).statistic,
        "permanova": permanova(a, "~ x + group").table["r2"],
        "one factor": permanova(a, "~ group").table["r2"],
        "compare": proximum.compare(a, b, n_perm=3, rng=0).drift,
        "trees": int(proximum.n_trees_required(a)),
    }


def test_the_main_calls_give_the_compiled_results(tmp_path):
    command = [sys.executable, "-W", "error", __file__, tmp_path / "uncompiled.npz"]
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with np.load(tmp_path / "uncompiled.npz") as uncompiled:
        assert uncompiled["n_bit_counts"] > 0  # the job took the route of the bit planes
        for name, compiled in results().items():
            assert_allclose(uncompiled[name], compiled, rtol=1e-9, atol=1e-12, err_msg=name)


if __name__ == "__main__":
    from proximum.kernels import planes

    count_bits, words = planes.count_bits, []

    def count_and_record(word):
        words.append(word)
        return count_bits(word)

    planes.count_bits = count_and_record
    numbers = results()
    np.savez(sys.argv[1], n_bit_counts=len(words), **numbers)

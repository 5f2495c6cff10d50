"""Write a file of each form in the current format, and beside them the matrices they must give.

    PYTHONPATH=tests python tests/data/saved/make.py

Run it once for each new format version. Files of earlier versions are never written again: they
stand for what users have on their disks.
"""

from pathlib import Path

import numpy as np
from form_cases import case, fitted

import proximum
from proximum.storage.parts import VERSION

NAMES = [
    *("inbag", "inbag weighted", "oob undefined", "oob weighted", "gap", "kerf", "symmetrized"),
    *("dense", "distance", "sparse", "sparse lossless", "nystrom", "repaired"),
]

if __name__ == "__main__":
    folder = Path(__file__).parent / f"version{VERSION}"
    folder.mkdir()
    cases = {name.replace(" ", "_"): case(name) for name in NAMES}
    prox, P = case("symmetrized")
    rows = [3, 0, 3, 9]
    cases["repeated"] = prox.subset(rows), P[np.ix_(rows, rows)]
    model, X, _, _ = fitted(n=30, n_trees=4)
    with_model = {
        "model_oob": proximum.as_proximity(model, X, kind="oob"),
        "model_sparse": proximum.sparsify(proximum.as_proximity(model, X)),
        "model_coarse": proximum.coarsen(proximum.as_proximity(model, X), leaves=2),
    }
    cases |= {stem: (prox, prox.to_numpy()) for stem, prox in with_model.items()}
    matrices = {"outputs": model.predict_proba(X)[:, 1:]}
    for stem, (prox, matrices[stem]) in cases.items():
        proximum.save(prox, folder / f"{stem}.prox")
    np.savez_compressed(folder / "expected.npz", **matrices)

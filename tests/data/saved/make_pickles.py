"""Write a pickle of each form and of fitted transformers, and what they must give.

    PYTHONPATH=tests:tests/forms python tests/data/saved/make_pickles.py tests/data/saved/version2

Run it with the release whose pickles are to be kept, once for each format version. A proximity has
no row labels here, so that only the transformers depend on the version of another library.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from saved_model import NEW, Signs, X, Y
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proximum


def proximities():
    model, weights = Signs(), np.linspace(0, 1, Signs.N_TREES)
    found = {}
    for kind in ("inbag", "oob", "gap", "kerf"):
        found[kind] = proximum.as_proximity(model, X, kind=kind)
        found[f"{kind}_weighted"] = proximum.as_proximity(model, X, kind=kind, tree_weights=weights)
    inbag = found["inbag"]
    return found | {
        "kerf_weighted_subset": found["kerf_weighted"].subset([0, 3, 4]),
        "leaves": proximum.from_leaves(model.leaves(X).T, independent=False),
        "symmetrized": proximum.symmetrize(found["gap"]),
        "sparse": proximum.sparsify(inbag, threshold=0.5),
        "gap_sparse": proximum.sparsify(found["gap"], threshold=0.05),
        "nystrom": proximum.nystrom(inbag, landmarks=[0, 5, 9]),
        "nystrom_kerf": proximum.nystrom(found["kerf"], landmarks=[0, 5, 9]),
        "repaired": proximum.make_psd(found["oob"]),
        "dense": proximum.from_matrix(inbag.to_numpy()),
        "distance": proximum.from_dissimilarity(1 - inbag.to_numpy()),
    }


def transformers():
    def unfitted(output):
        forest = RandomForestClassifier(3, max_depth=2, random_state=0)
        return proximum.ProximityTransformer(forest, output=output)

    found = {f"transformer_{name}": unfitted(name) for name in ("leaves", "kernel", "graph")}
    found["transformer_pipeline"] = make_pipeline(StandardScaler(), unfitted("kernel"))
    return {name: transformer.fit(X, Y) for name, transformer in found.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "pickles"
    folder.mkdir()
    expected = {}
    for name, thing in (proximities() | transformers()).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))
        if name.startswith("transformer"):
            expected[name] = sparse.csr_array(thing.transform(NEW)).toarray()
            continue
        expected[name] = thing.to_numpy()
        if name in ("inbag", "oob", "gap", "kerf", "nystrom"):
            proximum.save(thing, folder / f"{name}.prox")
            expected[f"{name}_cross"] = thing.cross(NEW).toarray()
        if not name.startswith("gap"):
            expected[f"{name}_distances"] = proximum.as_dissimilarity(thing)
    np.savez_compressed(folder / "expected.npz", **expected)

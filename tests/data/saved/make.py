"""Write a file of each form in the current format, and beside them the matrices they must give.

    PYTHONPATH=tests python tests/data/saved/make.py

Run it once for each new format version. Files of earlier versions are never written again: they
stand for what users have on their disks.
"""

from pathlib import Path

import numpy as np
from form_cases import case

import proximum
from proximum.storage.parts import VERSION

NAMES = [
    *("inbag", "inbag weighted", "oob undefined", "oob weighted", "gap", "kerf", "symmetrized"),
    *("dense", "distance", "sparse", "nystrom", "repaired"),
]

if __name__ == "__main__":
    folder = Path(__file__).parent / f"version{VERSION}"
    folder.mkdir()
    matrices = {}
    for name in NAMES:
        stem = name.replace(" ", "_")
        prox, matrices[stem] = case(name)
        proximum.save(prox, folder / f"{stem}.prox")
    np.savez_compressed(folder / "expected.npz", **matrices)

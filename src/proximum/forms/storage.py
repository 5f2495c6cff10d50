"""`save` and `load`. docs/large-data.md describes the format."""

import struct
import zipfile
import zlib
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from proximum.engines import ensemble_of
from proximum.forms import archive
from proximum.forms.archive import FilePath
from proximum.forms.bagged import Gap, OutOfBag
from proximum.forms.block import Array
from proximum.forms.derived import Symmetrized
from proximum.forms.form import Stored
from proximum.forms.leaves import Leaves
from proximum.forms.low_rank import LowRank
from proximum.forms.matrices import Dense, Sparse
from proximum.forms.origin import Origin, Repair
from proximum.forms.proximity import Proximity
from proximum.forms.saved_labels import decode_index, encode_index
from proximum.forms.tree_sums import Counts, LeafWeighted, TreeWeighted

VERSION = 1

# This table is the format: each part's name in a file, its class and its constructor's arguments.
# A change to it needs a new version, and a migration of the files in tests/data/saved.
_PARTS: dict[str, tuple[type, str]] = {
    "leaves": (Leaves, "codes n_leaves"),
    "counts": (Counts, "query reference"),
    "tree_weighted": (TreeWeighted, "query reference tree_weights"),
    "leaf_weighted": (LeafWeighted, "query reference leaf_weights query_weights reference_weights"),
    "out_of_bag": (OutOfBag, "leaves tree_weights"),
    "gap": (Gap, "source tree_weights"),
    "symmetrized": (Symmetrized, "source largest"),
    "dense": (Dense, "matrix is_distance is_kernel"),
    "sparse": (Sparse, "indptr indices data divisor symmetric is_kernel"),
    "low_rank": (LowRank, "left right source_diagonal landmarks projection"),
}
_NAMES = {cls: name for name, (cls, _) in _PARTS.items()}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def save(prox: Proximity, path: FilePath) -> None:
    """Write a proximity in any form, with its labels and origin but not its model.

    The file holds no pickle. An earlier file at `path` is replaced only by a complete one.

    Parameters
    ----------
    prox : Proximity
    path : str or path

    Examples
    --------
    >>> proximum.save(proximum.as_proximity(model, X), "iris.prox")
    >>> proximum.load("iris.prox", model=model).cross(X[:2]).shape
    (2, 150)
    """
    if not isinstance(prox, Proximity):
        raise TypeError(f"Call save(prox, path) with a Proximity, not {type(prox).__name__}.")
    write(prox, path, mapped=False)


def load(path: FilePath, *, model: Any = None) -> Proximity:
    """Read a file that `save` or `proximity_stream` wrote.

    Parameters
    ----------
    path : str or path
        A file from `proximity_stream`, or one over the memory budget, is memory-mapped.
    model : fitted model, optional
        The model that the proximity came from, to take new rows again. Another is refused.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> proximum.save(proximum.as_proximity(model, X), "iris.prox")
    >>> proximum.load("iris.prox").n_trees
    200
    """
    try:
        header = archive.read_header(path)
        is_newer = header["version"] > VERSION
        prox = (
            None
            if is_newer
            else _decode(header, archive.read_arrays(path, mapped=header["mapped"]))
        )
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(
            f"{path} is damaged or is not a file that proximum.save wrote ({error}). "
            "Restore it, or save the proximity again."
        ) from error
    if prox is None:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this release reads "
            f"({VERSION}). Upgrade proximum."
        )
    if model is None:
        return prox
    ensemble = ensemble_of(model)
    if ensemble.fingerprint() != prox.origin.fingerprint:
        source = "a different model" if prox.origin.fingerprint else "leaves or a matrix alone"
        raise ValueError(f"{path} was made from {source}. Load it without this `model`.")
    return replace(prox, ensemble=ensemble)


def write(prox: Proximity, path: FilePath, *, mapped: bool) -> None:
    arrays: dict[str, Array] = {}
    parts: list[dict[str, Any]] = []
    seen: dict[int, Any] = {}  # a part that is used twice is written once, and comes back as one

    def keep(array: Array) -> str:
        arrays[name := f"array{len(arrays)}"] = array
        return name

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray) and id(value) not in seen:
            seen[id(value)] = {"array": keep(value)}
        elif isinstance(value, Stored) and id(value) not in seen:
            name = _NAMES[type(value)]
            fields = {field: encode(getattr(value, field)) for field in _PARTS[name][1].split()}
            parts.append({"type": name, **fields})
            seen[id(value)] = {"part": len(parts) - 1}
        return seen.get(id(value), value)

    encode(prox.form)
    header = {
        "version": VERSION,
        "mapped": mapped,
        "origin": asdict(prox.lasting_origin()),
        "index": None if prox.index is None else encode_index(prox.index, keep),
        "parts": parts,
    }
    archive.write(path, header, arrays)


def _decode(header: dict[str, Any], arrays: dict[str, Array]) -> Proximity:
    parts: list[Any] = []

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return arrays[value["array"]] if "array" in value else parts[value["part"]]

    for entry in header["parts"]:
        cls, fields = _PARTS[entry["type"]]
        parts.append(cls(*(decode(entry[field]) for field in fields.split())))
        parts[-1].verify()
    repair = header["origin"]["repair"] and Repair(**header["origin"]["repair"])
    index = header["index"] and decode_index(header["index"], arrays)
    return Proximity(parts[-1], Origin(**header["origin"] | {"repair": repair}), index)

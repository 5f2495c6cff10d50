"""`save` and `load`. docs/large-data.md describes the format."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from proximum.core.origin import Origin, Repair
from proximum.core.proximity import Proximity
from proximum.forms.bagged import Gap, OutOfBag
from proximum.forms.derived import Symmetrized
from proximum.forms.form import Stored
from proximum.forms.leaves import Leaves
from proximum.forms.low_rank import LowRank
from proximum.forms.matrices import Dense, Sparse
from proximum.forms.properties import Properties, TreeShare
from proximum.forms.tree_sums import Counts, LeafWeighted, TreeWeighted
from proximum.storage import archive, version1
from proximum.storage.saved_index import decode_index, encode_index
from proximum.types import Array, FilePath

VERSION = 2

# This table is the format: each part's name in a file, its class and its constructor's arguments.
# A change to it needs a new version, and a migration of the files in tests/data/saved.
_PARTS: dict[str, tuple[type, str]] = {
    "leaves": (Leaves, "codes n_leaves"),
    "counts": (Counts, "query reference independent"),
    "tree_weighted": (TreeWeighted, "query reference tree_weights"),
    "leaf_weighted": (LeafWeighted, "query reference leaf_weights query_weights reference_weights"),
    "out_of_bag": (OutOfBag, "leaves tree_weights independent"),
    "gap": (Gap, "source tree_weights"),
    "symmetrized": (Symmetrized, "source largest"),
    "dense": (Dense, "matrix properties"),
    "sparse": (Sparse, "indptr indices data divisor properties"),
    "low_rank": (LowRank, "left right source_diagonal landmarks projection properties"),
    "properties": (Properties, " ".join(field.name for field in fields(Properties))),
    "tree_share": (TreeShare, "n_trees independent"),
}
_NAMES = {cls: name for name, (cls, _) in _PARTS.items()}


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
        elif type(value) in _NAMES and id(value) not in seen:
            name = _NAMES[type(value)]
            held = {field: encode(getattr(value, field)) for field in _PARTS[name][1].split()}
            parts.append({"type": name, **held})
            seen[id(value)] = {"part": len(parts) - 1}
        return seen.get(id(value), value)

    encode(prox._form)
    header = {
        "version": VERSION,
        "mapped": mapped,
        "origin": asdict(prox._lasting_origin()),
        "index": None if prox.index is None else encode_index(prox.index, keep),
        "parts": parts,
    }
    archive.write(path, header, arrays)


def decode_proximity(header: dict[str, Any], arrays: dict[str, Array]) -> Proximity:
    header = version1.upgraded(header) if header["version"] == 1 else header
    parts: list[Any] = []

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "type" in value:
            return build(value)
        return arrays[value["array"]] if "array" in value else parts[value["part"]]

    def build(entry: dict[str, Any]) -> Any:
        cls, names = _PARTS[entry["type"]]
        return cls(**{name: decode(entry[name]) for name in names.split()})

    for entry in header["parts"]:
        parts.append(build(entry))
        if isinstance(parts[-1], Stored):
            parts[-1].verify()
    repair = header["origin"]["repair"] and Repair(**header["origin"]["repair"])
    index = header["index"] and decode_index(header["index"], arrays)
    return Proximity(parts[-1], Origin(**header["origin"] | {"repair": repair}), index)

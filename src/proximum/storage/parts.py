"""What a file or a pickle holds, as a header and arrays. docs/large-data.md has the format."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from proximum.engines.structure import LeafRecord
from proximum.forms.bagged import Gap, OutOfBag
from proximum.forms.derived import Symmetrized
from proximum.forms.form import Form, Stored, require_sound
from proximum.forms.leaves import Leaves
from proximum.forms.low_rank import LowRank
from proximum.forms.matrices import Dense, Sparse
from proximum.forms.merges import Merges
from proximum.forms.properties import Properties, TreeShare
from proximum.forms.repeated import Repeated
from proximum.forms.tree_order import TreeOrder
from proximum.forms.tree_sums import Counts, Kerf, LeafWeighted, TreeWeighted
from proximum.runtime.refusals import ValueRefusal
from proximum.storage import version1
from proximum.types import Array, Floats, Link

VERSION = 2

Header = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Contents:
    """All that lasts of a proximity, besides its origin and its labels."""

    form: Form
    model_leaves: Leaves | None
    merges: Merges | None
    outputs: Floats | None
    link: Link | None
    records: list[LeafRecord]
    recorded_leaves: Leaves | None  # the model's leaves in the trees that `records` describe

    def verify(self) -> None:
        """Refuse parts that do not cover the same rows and leaves."""
        n = self.form.shape[0]
        require_sound(self.form.shape == (n, n), "the columns")
        require_sound(self.outputs is None or len(self.outputs) == n, "the outputs")
        for leaves in (self.model_leaves, self.recorded_leaves):
            require_sound(leaves is None or leaves.n_rows == n, "the model's leaves")
        if self.merges is not None and self.model_leaves is not None:
            self.merges.verify_for(self.model_leaves.n_leaves)
        leaves = self.recorded_leaves or self.model_leaves
        if leaves is not None:
            for record, codes in zip(self.records, leaves.codes, strict=False):
                for by_leaf in record:
                    require_sound(by_leaf is None or len(by_leaf) > codes.max(), "the records")


def _field_names(cls: type) -> list[str]:
    return [field.name for field in fields(cls)]


# This table is the format: each part's name in a file, its class and its constructor's arguments.
# A change to it needs a new version, and a migration of the files in tests/data/saved.
_PARTS: dict[str, tuple[type, list[str]]] = {
    "leaves": (Leaves, ["codes", "n_leaves"]),
    "counts": (Counts, ["query", "reference", "independent"]),
    "tree_weighted": (TreeWeighted, ["query", "reference", "tree_weights"]),
    "leaf_weighted": (
        LeafWeighted,
        ["query", "reference", "leaf_weights", "query_weights", "reference_weights"],
    ),
    "kerf": (Kerf, ["query", "reference", "leaf_weights", "tree_weights"]),
    "out_of_bag": (OutOfBag, ["leaves", "tree_weights", "independent", "bits"]),
    "gap": (Gap, ["source", "tree_weights"]),
    "symmetrized": (Symmetrized, ["source", "largest"]),
    "repeated": (Repeated, ["source", "places"]),
    "dense": (Dense, ["matrix", "properties"]),
    "sparse": (Sparse, ["indptr", "indices", "data", "divisor", "properties"]),
    "low_rank": (
        LowRank,
        ["left", "right", "source_diagonal", "landmarks", "projection", "properties"],
    ),
    "properties": (Properties, _field_names(Properties)),
    "tree_share": (TreeShare, ["n_trees", "independent"]),
    "merges": (Merges, ["lookup", "n_leaves"]),
    "leaf_record": (LeafRecord, ["sizes", "values"]),
    "contents": (Contents, _field_names(Contents)),
}


class Encoder:
    """Turns parts into entries of a header, and collects their arrays.

    A part or an array that is used twice is written once, and comes back as one.
    """

    def __init__(self, table: dict[type, tuple[str, list[str]]] | None = None) -> None:
        self.table = table or {cls: (name, held) for name, (cls, held) in _PARTS.items()}
        self.parts: list[Header] = []
        self.arrays: dict[str, Array] = {}
        self._references: dict[int, Header] = {}

    def keep(self, array: Array) -> str:
        """Return the name under which `array` will be stored."""
        name = f"array{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def encode(self, value: Any) -> Any:
        """Return a reference to a part or an array, or a plain value as it is."""
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, TreeOrder):
            return bool(value)
        if id(value) not in self._references:
            if isinstance(value, np.ndarray):
                self._references[id(value)] = {"array": self.keep(value)}
            elif type(value) in self.table:
                name, held = self.table[type(value)]
                entry = {field: self.encode(getattr(value, field)) for field in held}
                self.parts.append({"type": name, **entry})
                self._references[id(value)] = {"part": len(self.parts) - 1}
        return self._references.get(id(value), value)


def encoded(contents: Contents, origin: Header) -> tuple[Header, Encoder]:
    """Return the header of the current version, and the encoder that holds its arrays."""
    encoder = Encoder()
    encoder.encode(contents)
    return {"version": VERSION, "origin": origin, "parts": encoder.parts}, encoder


def require_readable(header: Header, source: str) -> None:
    """Refuse what a later release wrote."""
    if header["version"] > VERSION:
        raise ValueRefusal(
            f"{source} has format version {header['version']}, newer than this release reads "
            f"({VERSION}).",
            "Upgrade proximum.",
            code="newer_format",
        )


def decoded(header: Header, arrays: dict[str, Array]) -> tuple[Contents, Header]:
    """Return the verified contents and the origin, from any version."""
    if header["version"] == 1:
        header, arrays = version1.upgraded(header, arrays)
    parts: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "type" in value:
            return build(value)
        return arrays[value["array"]] if "array" in value else parts[value["part"]]

    def build(entry: Header) -> Any:
        cls, held = _PARTS[entry["type"]]
        part = cls(**{name: decode(entry[name]) for name in held})
        if isinstance(part, Stored | Contents):
            part.verify()
        return part

    for entry in header["parts"]:
        parts.append(build(entry))
    require_sound(isinstance(parts[-1], Contents), "the parts")
    return parts[-1], header["origin"]

"""Bring what was saved in format version 1 up to date."""

from typing import Any

import numpy as np

from proximum.forms.bagged import Gap, OutOfBag
from proximum.forms.derived import Symmetrized
from proximum.forms.leaves import Leaves
from proximum.forms.low_rank import LowRank
from proximum.forms.matrices import Dense, Sparse
from proximum.forms.tree_sums import Counts, LeafWeighted, TreeWeighted
from proximum.types import Array

Entry = dict[str, Any]

# The classes that a pickle of version 1 names: the part that each was in a file, and its fields.
# Should one of them move, leave an alias for it in proximum/forms/__init__.py.
PICKLED_PARTS: dict[type, tuple[str, list[str]]] = {
    Leaves: ("leaves", ["codes", "n_leaves"]),
    Counts: ("counts", ["query", "reference"]),
    TreeWeighted: ("tree_weighted", ["query", "reference", "tree_weights"]),
    LeafWeighted: (
        "leaf_weighted",
        ["query", "reference", "leaf_weights", "query_weights", "reference_weights"],
    ),
    OutOfBag: ("out_of_bag", ["leaves", "tree_weights"]),
    Gap: ("gap", ["source", "tree_weights"]),
    Symmetrized: ("symmetrized", ["source", "largest"]),
    Dense: ("dense", ["matrix", "is_kernel", "is_distance"]),
    Sparse: ("sparse", ["indptr", "indices", "data", "divisor", "symmetric", "is_kernel"]),
    LowRank: ("low_rank", ["left", "right", "source_diagonal", "landmarks", "projection"]),
}


def upgraded(header: Entry, arrays: dict[str, Array]) -> tuple[Entry, dict[str, Array]]:
    """Return the header and the arrays as version 2 has them."""
    origin = dict(header["origin"])
    independent = origin.pop("independent")
    arrays = dict(arrays)
    parts: list[Entry] = []
    for entry in header["parts"]:
        # Version 1 left these to the origin. A part ignores the fields that it does not have.
        properties = _properties(entry, origin, independent)
        parts.append(entry | {"independent": independent, "properties": properties, "bits": None})
    form = parts[-1]
    holds_all_leaves = form["type"] in ("counts", "tree_weighted", "leaf_weighted")
    if form["type"] == "leaf_weighted":
        form |= _as_kerf(form, parts, arrays, origin["weighted"])
    contents: Entry = {
        "type": "contents",
        "form": {"part": len(parts) - 1},
        "model_leaves": form["reference"] if holds_all_leaves and origin["fingerprint"] else None,
        "merges": None,
        "outputs": None,
        "link": None,
        "records": [],
        "recorded_leaves": None,
    }
    return header | {"version": 2, "origin": origin, "parts": [*parts, contents]}, arrays


def _as_kerf(form: Entry, parts: list[Entry], arrays: dict[str, Array], weighted: bool) -> Entry:
    """Return the fields that make a "kerf" part, and add its tree weights to `arrays`.

    Version 1 kept only each tree's weight over the size of each leaf. If a subset has lost those
    sizes, no fields are returned: the entries are still exact, but the trees cannot be pruned.
    """
    if not weighted:
        return {"type": "kerf", "tree_weights": None}
    held = parts[form["reference"]["part"]]
    leaves = Leaves(arrays[held["codes"]["array"]], arrays[held["n_leaves"]["array"]])
    leaves.verify()
    by_leaf = arrays[form["leaf_weights"]["array"]] * leaves.sizes
    tree_weights = np.maximum.reduceat(by_leaf, leaves.offsets[:-1])
    if abs(tree_weights.sum() - 1) > 1e-12:
        return {}
    arrays["tree_weights"] = tree_weights
    return {"type": "kerf", "tree_weights": {"array": "tree_weights"}}


def _properties(entry: Entry, origin: Entry, independent: bool) -> Entry:
    """Return the properties of a part that holds entries or factors."""
    kind = origin["kind"]
    is_kernel = entry.get("is_kernel", entry["type"] == "low_rank")
    is_recomputed = bool(origin["landmarks"] or origin["repair"])
    share = None
    is_altered = origin["weighted"] or origin["threshold"] or is_recomputed
    if kind in ("inbag", "oob") and not is_altered:
        n_trees = origin["n_trees"] if kind == "inbag" else None
        share = {"type": "tree_share", "n_trees": n_trees, "independent": independent}
    return {
        "type": "properties",
        "symmetric": entry.get("symmetric", True),
        "is_distance": entry.get("is_distance", False),
        "is_kernel": is_kernel,
        "is_indefinite": kind == "oob" and not (is_kernel or is_recomputed),
        "is_out_of_bag": kind == "oob" or not entry.get("symmetric", True),
        "is_nonnegative": kind != "matrix" and not is_recomputed,
        "gives_distances": kind != "matrix" or is_kernel,
        "needs_unit_diagonal": kind == "kerf",
        "is_thinned": bool(origin["threshold"]) and not (is_recomputed and is_kernel),
        "tree_share": share,
    }

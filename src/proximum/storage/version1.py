"""Bring what was saved in format version 1 up to date."""

from typing import Any

Entry = dict[str, Any]


def upgraded(header: Entry) -> Entry:
    """The header as version 2 has it. Version 1 left a matrix's properties to its origin."""
    origin = dict(header["origin"])
    independent = origin.pop("independent")
    parts = [
        entry | {"independent": independent, "properties": _properties(entry, origin, independent)}
        for entry in header["parts"]
    ]
    return header | {"version": 2, "origin": origin, "parts": parts}


def _properties(entry: Entry, origin: Entry, independent: bool) -> Entry:
    """The record of a part that holds entries or factors. Other parts ignore it."""
    kind = origin["kind"]
    is_kernel = entry.get("is_kernel", entry["type"] == "low_rank")
    is_recomputed = bool(origin["landmarks"] or origin["repair"])
    share = None
    if kind in ("inbag", "oob") and not (
        origin["weighted"] or origin["threshold"] or is_recomputed
    ):
        n_trees = origin["n_trees"] if kind == "inbag" else None
        share = {"type": "tree_share", "n_trees": n_trees, "independent": independent}
    return {
        "type": "properties",
        "symmetric": entry.get("symmetric", True),
        "is_distance": entry.get("is_distance", False),
        "is_kernel": is_kernel,
        "is_indefinite": kind == "oob" and not (is_kernel or is_recomputed),
        "is_nonnegative": kind != "matrix" and not is_recomputed,
        "gives_distances": kind != "matrix" or is_kernel,
        "needs_unit_diagonal": kind == "kerf",
        "is_thinned": bool(origin["threshold"]) and not (is_recomputed and is_kernel),
        "tree_share": share,
    }

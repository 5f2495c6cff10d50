"""The ways to hold a matrix: leaves, dense, sparse, low rank, and views of those."""

import importlib
import sys
import types
from typing import Any


def _keep_old_path(name: str, moved: dict[str, str]) -> None:
    """Let pickles of format version 1 find what they name in a module that is gone."""

    def find(attribute: str) -> Any:
        if attribute not in moved:
            raise AttributeError(attribute)
        module, _, new_name = moved[attribute].rpartition(".")
        return getattr(importlib.import_module(module), new_name)

    stand_in = types.ModuleType(f"{__name__}.{name}")
    vars(stand_in)["__getattr__"] = find
    sys.modules[stand_in.__name__] = stand_in


_keep_old_path("proximity", {"Proximity": "proximum.core.persistence.restored_from_version1"})
_keep_old_path(
    "origin", {"Origin": "proximum.core.origin.Origin", "Repair": "proximum.core.origin.Repair"}
)

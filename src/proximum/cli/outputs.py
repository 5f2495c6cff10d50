"""Refuse, before any work, an output that could not or must not be written."""

from contextlib import suppress
from pathlib import Path

from proximum.runtime import replacing


class _Rehearsal(Exception):
    """Ends a write before it replaces anything."""


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    for position, path in enumerate(outputs):
        if any(_same(path, other) for other in inputs):
            raise ValueError(f"{path} is an input, and is never overwritten. Name another output.")
        if any(_same(path, other) for other in outputs[:position]):
            raise ValueError(f"{path} is named for two outputs. Give each a file of its own.")
        with suppress(_Rehearsal), replacing(path):
            raise _Rehearsal


def _same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()

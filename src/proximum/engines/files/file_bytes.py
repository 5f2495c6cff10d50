"""The bytes of a model's file, unpacked if it is compressed, within the memory budget."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from joblib.compressor import BinaryZlibFile

from proximum import runtime
from proximum.runtime.refusals import ValueRefusal

_CHUNK = 1 << 20
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\x00\x00": lzma.open,
    b"\x04\x22\x4d\x18": lambda file: import_module("lz4.frame").open(file),
    # joblib's default, at each of its levels
    **dict.fromkeys([b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"], BinaryZlibFile),
}


def start_of(path: Path) -> bytes:
    """Return the first bytes, which tell the format."""
    return next(_chunks(path), b"")


def contents_of(path: Path) -> bytes:
    """Return all the bytes."""
    require_room(path.stat().st_size, path)
    whole = io.BytesIO()
    for chunk in _chunks(path):
        require_room(whole.tell() + len(chunk), path)
        whole.write(chunk)
    return whole.getvalue()


def require_room(n_bytes: int, path: Path) -> None:
    """Refuse a file that unpacks to more than the memory budget."""
    runtime.require_memory(n_bytes, f"Reading {path}", "Use a smaller model")


def require_package(package: str, what: str, extra: str) -> None:
    """Raise an ImportError that names the extra, unless the package is installed."""
    if find_spec(package) is None:
        raise ImportError(
            f"Reading {what} needs the package {package}: pip install 'proximum[{extra}]'."
        )


def damaged(path: Path, fault: str) -> ValueRefusal:
    """Return the refusal of a file that starts as a model does and has this fault."""
    return ValueRefusal(
        f"{path} is damaged: {fault.rstrip('.')}.", "Save or copy it again.", code="model_file"
    )


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        start = file.peek()
        opener = next((_OPENERS[magic] for magic in _OPENERS if start.startswith(magic)), None)
        with opener(file) if opener else file as stream:
            try:
                while chunk := stream.read(_CHUNK):
                    yield chunk
            except MemoryError:
                raise
            except Exception as error:  # each decompressor has errors of its own
                raise damaged(path, "it is cut short, or cannot be unpacked") from error

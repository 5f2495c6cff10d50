"""A zip file of a JSON header and .npy arrays, which can be memory-mapped."""

import json
import math
import mmap
import os
import struct
import weakref
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.lib import format as npy

from proximum import runtime
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, FilePath

_HEADER = "proximum.json"
_ALIGNMENT = 64
_LOCAL_HEADER, _ZIP64_FIELD, _FIELD_HEADER = 30, 20, 4  # bytes, in the zip format
_PADDING_FIELD = 0xD935
_CHUNK = 2**24
_DIRECTORY_BYTES = 4096  # the end of a zip file, which lists the checksum of every array
_SMALL_BYTES = 2**16


class MappedFile(mmap.mmap):
    """A read-only map of a whole file, which can tell whether the file was written to since."""

    path: FilePath
    _descriptor: int
    _stamp: tuple[int, int]
    _directory: bytes

    @classmethod
    def of(cls, file: BinaryIO, path: FilePath) -> Self:
        """Return the map of an open file. It stays with that file if `path` is replaced."""
        self = cls(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.path, self._descriptor = path, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp, self._directory = self._size_and_time(), self[-_DIRECTORY_BYTES:]
        return self

    def require_unchanged(self) -> None:
        """Refuse to go on with a changed file, which gives other numbers or kills the process."""
        # The size comes first: reading past the new end of a file is fatal. The directory shows a
        # change within one tick of the file system's clock.
        if self._size_and_time() != self._stamp or self[-_DIRECTORY_BYTES:] != self._directory:
            raise ValueRefusal(
                f"{self.path} was overwritten after this proximity was mapped from it.",
                "Load it again.",
            )

    def _size_and_time(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


def file_behind(array: Array) -> MappedFile | None:
    """Return the file of which `array` is a view, if any."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, MappedFile) else None


def write(path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write the file whole or not at all, with each array aligned for mapping."""
    with (
        runtime.replacing(path) as draft,
        draft.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            used = _LOCAL_HEADER + len(entry.filename) + _ZIP64_FIELD + _FIELD_HEADER
            padding = -(file.tell() + used) % _ALIGNMENT
            entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=True) as member:
                contiguous = np.ascontiguousarray(array)
                npy.write_array(member, contiguous, version=(1, 0), allow_pickle=False)


def read_header(path: FilePath) -> Any:
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_HEADER))


def read_arrays(path: FilePath, *, mapped: bool) -> dict[str, Array]:
    """Return every array, with its checksum verified: mapped if asked, or if over the budget."""
    arrays = {}
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename != _HEADER]
        mapped = mapped or sum(entry.file_size for entry in entries) > runtime.budget()
        whole = MappedFile.of(file, path) if mapped else None
        for entry in entries:
            with archive.open(entry) as member:
                while member.read(_CHUNK):  # zipfile compares the checksum at the end
                    pass
                member.seek(0)
                if whole is None or entry.compress_type != zipfile.ZIP_STORED:
                    array = npy.read_array(member, allow_pickle=False)
                else:
                    array = _mapped(file, whole, entry)
            arrays[entry.filename.removesuffix(".npy")] = array
    return arrays


def _mapped(file: BinaryIO, whole: MappedFile, entry: zipfile.ZipInfo) -> Array:
    """Return an entry's array as a view of the file."""
    file.seek(entry.header_offset + _LOCAL_HEADER - 4)
    name_length, fields_length = struct.unpack("<HH", file.read(4))
    file.seek(name_length + fields_length, os.SEEK_CUR)
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueRefusal("it holds Python objects")
    if not math.prod(shape):
        return np.empty(shape, dtype)
    array: Array = np.ndarray(shape, dtype, buffer=whole, offset=file.tell())
    # Subsets share the short vectors, such as tree weights, and should not depend on the file.
    return array.copy() if array.ndim == 1 and array.nbytes < _SMALL_BYTES else array

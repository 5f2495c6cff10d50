"""A zip file of a JSON header and .npy arrays, which can be memory-mapped."""

import json
import math
import os
import struct
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy

from proximum import runtime
from proximum.types import Array, FilePath

_HEADER = "proximum.json"
_ALIGNMENT = 64
_LOCAL_HEADER, _ZIP64_FIELD, _FIELD_HEADER = 30, 20, 4  # bytes, in the zip format
_PADDING_FIELD = 0xD935
_CHUNK = 2**24


def write(path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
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
                npy.write_array(member, np.ascontiguousarray(array), (1, 0), False)


def read_header(path: FilePath) -> Any:
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_HEADER))


def read_arrays(path: FilePath, *, mapped: bool) -> dict[str, Array]:
    """Every array, with its checksum verified. They are mapped if asked, or if over the budget."""
    arrays = {}
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename != _HEADER]
        mapped = mapped or sum(entry.file_size for entry in entries) > runtime.budget()
        for entry in entries:
            with archive.open(entry) as member:
                while member.read(_CHUNK):  # zipfile compares the checksum at the end
                    pass
                member.seek(0)
                if not mapped or entry.compress_type != zipfile.ZIP_STORED:
                    array = npy.read_array(member, allow_pickle=False)
                else:
                    array = _mapped(file, entry)
            arrays[entry.filename.removesuffix(".npy")] = array
    return arrays


def _mapped(file: Any, entry: zipfile.ZipInfo) -> Array:
    file.seek(entry.header_offset + _LOCAL_HEADER - 4)
    file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)  # past the name and the fields
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape))

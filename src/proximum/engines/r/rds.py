"""Parse an .rds file with rdata. Importing this module needs that optional package."""

import struct
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from proximum.engines.files.file_bytes import contents_of
from proximum.engines.r.objects import RValue
from proximum.runtime.refusals import ValueRefusal

_DEPTH = 100_000  # rdata recurses once for each term of a formula
_depth_lock = threading.Lock()

# The type codes of R's serialization format.
_LIST, _CALL, _DOUBLES, _BYTECODE, _WEAK_REFERENCE, _RAW = 2, 6, 14, 21, 23, 24
_LIST_WITH_ATTRIBUTES, _CALL_WITH_ATTRIBUTES, _REPEAT, _FIRST_OF_REPEATS = 239, 240, 243, 244
_PACKAGE, _NAMESPACE, _BASE_NAMESPACE, _UNBOUND = 248, 249, 250, 252
_HAS_ATTRIBUTES = 1 << 9

_INTEGER = struct.Struct(">i")
_PLAIN_DOUBLES = RObjectInfo(RObjectType.REAL, False, False, False, 0, 0)
_SKIPPED = RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)


def read_rds(path: Path) -> RValue:
    """Return the object that `saveRDS` wrote to `path`."""
    try:
        data = contents_of(path)
        if not data.startswith((b"RDX", b"RDA")):
            return RValue(_parse(data))
    except (MemoryError, OSError):
        raise
    except Exception as error:  # bad bytes make a parser fail in any way at all
        raise ValueRefusal(
            f"{path} is not a whole .rds file: it is empty, cut short or in another format.",
            "Write it again in R with saveRDS.",
            code="model_file",
        ) from error
    raise ValueRefusal(
        f"{path} is an .RData workspace, and not a single fit.",
        "In R, load it and write the fit alone with saveRDS.",
        code="model_file",
    )


def _parse(data: bytes) -> RObject:
    """Return rdata's parse tree of an uncompressed file."""
    with _depth_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _DEPTH))
        try:
            if not data.startswith(b"X\n"):  # saveRDS(ascii=TRUE)
                return parse_data(data, extension=".rds").object
            body = memoryview(data)[2:]
            parser = _Parser(body, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
            return parser.parse_all().object
        finally:
            sys.setrecursionlimit(limit)


class _Parser(ParserXDR):
    """Steps over what rdata cannot parse and no forest needs.

    A fit made inside a function is saved with all the variables of that function: arguments that
    were never evaluated, other functions, raw bytes.
    """

    def parse_int(self) -> int:
        value: int = _INTEGER.unpack(self.file.read(4))[0]
        return value

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        flags = self.parse_int()
        if flags == _DOUBLES:  # a short cut: ranger's probability forests hold one for each node
            values = np.frombuffer(self.file.read(8 * self.parse_int()), ">f8")
            return RObject(_PLAIN_DOUBLES, values, None)
        kind = flags & 0xFF
        if kind == _RAW:
            self.file.read(self.parse_int())
        elif kind == _BYTECODE:
            self.parse_int()
            self._skip_code(kind, references)
        elif kind in (_PACKAGE, _NAMESPACE):
            self.parse_int()
            self._parse_vector_value(references)
            references.append(_SKIPPED)
        elif kind == _WEAK_REFERENCE:
            references.append(_SKIPPED)
        elif kind not in (_BASE_NAMESPACE, _UNBOUND):
            self.file.seek(-4, 1)
            return super().parse_R_object(references)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return _SKIPPED

    def _skip_code(self, kind: int, references: list[RObject]) -> None:
        """Step over compiled code, which has its own grammar. Its symbols count as references."""
        if kind == _FIRST_OF_REPEATS:
            _, kind = self.parse_int(), self.parse_int()
        if kind == _REPEAT:
            self.parse_int()
            return
        self.parse_R_object(references)
        if kind in (_LIST_WITH_ATTRIBUTES, _CALL_WITH_ATTRIBUTES):
            self.parse_R_object(references)
        n_parts = 0
        if kind == _BYTECODE:
            n_parts = self.parse_int()
        elif kind in (_LIST, _CALL, _LIST_WITH_ATTRIBUTES, _CALL_WITH_ATTRIBUTES):
            n_parts = 2
        for _ in range(n_parts):
            self._skip_code(self.parse_int(), references)

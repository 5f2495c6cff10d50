"""Get the text of a file or of standard input, unpacked and decoded, a piece at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from proximum.cli.names import listed
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = Path("-")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstd.ZstdError)


def pieces_of(path: Path, encoding: str, size: int) -> Generator[str, None, None]:
    """Yield the text in pieces of about `size` characters, every line ending in a line feed."""
    try:
        opener = _OPENERS.get(path.suffix.lower(), _plain)
        with opener(path) as packed:
            text = io.TextIOWrapper(packed, encoding)
            try:
                last = "\n"
                while piece := text.read(size) + text.readline(size):
                    if 4 * piece.count("\0", 0, 400) > min(len(piece), 400):
                        raise UnicodeError("it is full of zero bytes")
                    yield (last := piece)
                if not last.endswith("\n"):
                    yield "\n"
            finally:
                text.detach()  # or it would close standard input
    except _DAMAGE as error:
        raise CommandRefusal(f"{path} could not be read: {reason_of(error)}") from None


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    """Refuse a file that proves to be no text in this encoding."""
    try:
        yield
    except UnicodeError as error:
        raise CommandRefusal(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}).",
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16. A packed file, a "
            "workbook or a Parquet file needs its usual suffix.",
        ) from None


def is_utf8_file(path: Path, encoding: str) -> bool:
    """Whether the text can be read again where it lies, as UTF-8."""
    if path == STANDARD_INPUT or path.is_relative_to("/dev") or path.suffix.lower() in _OPENERS:
        return False
    return path.is_file() and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def least_size(path: Path) -> int:
    """The bytes that the file is known to hold before it is read: none for a pipe."""
    return 0 if path == STANDARD_INPUT else path.stat().st_size


def _plain(path: Path) -> Any:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb")


@contextmanager
def _only_member(path: Path) -> Iterator[Any]:
    """Yield the one file in a zip archive, apart from what macOS adds."""
    with zipfile.ZipFile(path) as archive:
        files = [part.filename for part in archive.infolist() if not part.is_dir()]
        names = [name for name in files if not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise CommandRefusal(
                f"{path} holds {listed(names) or 'no file'}.", "Unpack it and name the table."
            )
        try:
            member = archive.open(names[0])
        except RuntimeError as error:  # a password, or a method of packing that Python lacks
            raise CommandRefusal(
                f"{path} could not be read: {reason_of(error)}", "Unpack it and name the table."
            ) from None
        with member:
            yield member


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _only_member,
}

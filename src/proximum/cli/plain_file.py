"""Get the columns of a delimited file, and its rows that need a close look.

pandas reads the columns. As it pads a short row and may cut a long one without a word, a glance at
the bytes finds how far the rows are even, and those beyond are split one by one.
"""

import codecs
import io
import warnings
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from proximum.cli.dialect import Dialect
from proximum.types import Mask

_BYTES_PER_PIECE = 2**18
_LOST_BLOCK = bytes(4096)  # as a crash or a broken download leaves


class PlainFile(NamedTuple):
    """A file in UTF-8, with one line of `width` names and then the rows."""

    path: Path
    dialect: Dialect
    width: int

    def columns(
        self, texts: Collection[int], inferred: Mapping[int, Collection[str]], mark: str | None
    ) -> pd.DataFrame:
        """Some columns. pandas types the `inferred` ones, each with its texts for missing."""
        options = {
            "sep": self.dialect.separator,
            "escapechar": self.dialect.escape,
            "skipinitialspace": self.dialect.skips_spaces,
            "compression": None,
            "header": 0,
            "names": range(self.width),
            "index_col": False,
            "skip_blank_lines": False,
            "dtype": dict.fromkeys(texts, str) or None,
            "keep_default_na": False,
            "na_values": {at: list(markers) for at, markers in inferred.items()},
            "decimal": mark or "\x04",  # without a mark, only whole numbers have one reading
        }
        chosen, path = sorted({*texts, *inferred}), self.path.absolute()  # or pandas would expand ~
        with warnings.catch_warnings(action="ignore"):  # of mixed cells and long rows
            # Only without a choice of columns does pandas use threads, and stop at a long row.
            if len(chosen) == self.width:
                with suppress(pd.errors.ParserError):
                    return pd.read_csv(path, **options)
            return pd.read_csv(path, **options, usecols=chosen)

    def landmarks(self) -> dict[int, int]:
        """The byte at which some rows start, as far as those above have `width` cells.

        The names are row -1. A file with a block of zero bytes is refused.
        """
        with self.path.open("rb") as file:
            pieces = _pieces(file)
            is_simple = not (self.dialect.is_aligned or self.dialect.escape)
            found = {at: file.tell() for at in self._even_rows(pieces if is_simple else ())}
            deque(pieces, maxlen=0)  # the rest is only checked
        return {-1: 0} | found

    def _even_rows(self, pieces: Iterable[bytes]) -> Iterator[int]:
        """Yield the row that follows each piece, while quotes and delimiters show even rows."""
        separator = self.dialect.separator.encode()
        marks = b'"\n' + separator
        others = bytes(set(range(256)) - set(marks))
        row = separator * (self.width - 1) + b"\n"
        position, unquoted, is_quoted = -1, bytearray(), False
        for piece in pieces:
            kept = piece.translate(None, others)
            parts = kept.replace(b'""', b"").split(b'"') if b'"' in kept else [kept]
            if len(parts) > 1:
                text = np.frombuffer(b"\n" + piece.removeprefix(codecs.BOM_UTF8), np.uint8)
                opening = np.flatnonzero(text == ord('"'))[int(is_quoted) :: 2]
                if not np.isin(text[opening - 1], list(marks)).all():
                    return  # within a cell, a quote is a mark such as that for inches
            unquoted += b"".join(parts[is_quoted::2])
            is_quoted ^= len(parts) % 2 == 0
            if piece.endswith(b"\n") and not is_quoted:
                n_rows = len(unquoted) // len(row)
                if unquoted != row * n_rows:
                    return
                position += n_rows
                yield position
                unquoted.clear()

    def odd_rows(self, suspects: Mask, landmarks: Mapping[int, int]) -> pd.DataFrame:
        """All the cells of the suspects and of the rows of another length, by their position."""
        wanted = set(np.flatnonzero(suspects).tolist())
        first = min(wanted, default=len(suspects))
        start = max(position for position in landmarks if position <= first)
        odd, at = {}, start - 1
        with self.path.open("rb") as file:
            file.seek(landmarks[start])
            with io.TextIOWrapper(file, "utf-8-sig") as lines:
                for at, row in enumerate(self.dialect.rows(lines), start):
                    if at >= 0 and (len(row) != self.width or at in wanted):
                        odd[at] = row
        if at + 1 != len(suspects) and start >= 0:  # lone carriage returns misled the landmarks
            return self.odd_rows(suspects, {-1: 0})
        return self.dialect.padded(odd, self.width)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    """Yield a file in pieces, most of which end with a line."""
    while piece := file.read(_BYTES_PER_PIECE) + file.readline(_BYTES_PER_PIECE):
        if b"\0" in piece and _LOST_BLOCK in piece:
            raise UnicodeError("it is full of zero bytes")
        yield piece

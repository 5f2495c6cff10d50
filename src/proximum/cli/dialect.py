"""Split delimited text into cells.

DuckDB finds the delimiter, and pandas reads whole columns. As pandas pads a short row and may cut a
long one without a word, the rows that need a close look are split by Python's csv module.
"""

import codecs
import csv
import glob
import io
import re
import warnings
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from proximum.cli.database import query
from proximum.types import Mask

_DELIMITERS = ",;\t|"
_SNIFFED = 100  # lines, and cells of each
_BYTES_PER_PIECE = 2**18
_LOST_BLOCK = bytes(4096)  # as a crash or a broken download leaves


class Dialect(NamedTuple):
    """How the lines of a text are split into cells."""

    delimiter: str
    escape: str | None  # of a quote in quotes, unless that is doubled
    skips_spaces: bool  # at the start of a cell

    @property
    def separator(self) -> str:
        """The delimiter in a plain file. The readers take only one of a single byte."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else "\x1f"

    @property
    def is_aligned(self) -> bool:
        """Whether any run of spaces parts two cells."""
        return self.skips_spaces and self.delimiter == " "

    def plain(self, text: str) -> str:
        """The text as a plain file holds it."""
        return text.replace(self.delimiter, self.separator)

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """The cells of each row in the lines of a plain file."""
        csv.field_size_limit(2**31 - 1)
        options: dict[str, Any] = {"escapechar": self.escape, "skipinitialspace": self.skips_spaces}
        if self.is_aligned:  # spaces at the end would make up for a cell that is lacking
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.separator, **options)

    def grid(self, text: str) -> pd.DataFrame:
        """Every row of a text that ends in a line feed."""
        *rows, last = self.rows(io.StringIO(self.plain(text) + "\n"))
        if last:
            raise csv.Error("a quote stays open")
        return self.padded(dict(enumerate(rows)), 1)

    def padded(self, rows: Mapping[int, list[str]], least: int) -> pd.DataFrame:
        """The rows by position, filled up with None to one length, which is at least `least`."""
        width = max([least, *map(len, rows.values())])
        cells = [[*row, *[None] * (width - len(row))] for row in rows.values()]
        return self.restored(pd.DataFrame(cells, pd.Index(rows, int), range(width), dtype=object))

    def restored(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Cells of a plain file, with the file's own delimiter wherever quotes held one."""
        if self.separator == self.delimiter:
            return cells
        return cells.replace(self.separator, self.delimiter.replace("\\", r"\\"), regex=True)


def dialect_of(head: str, delimiter: str | None, scratch: Path) -> Dialect:
    """The dialect of the first lines of a text."""
    has_escapes = re.search(r'\\"[^"\n,;\t|]', head) is not None  # as R's write.table has
    quoted = r'(?<!\w)"(?:\\.|[^"])*+"' if has_escapes else r'(?<!\w)"(?:[^"]|"")*+"'
    bare = re.sub(quoted, '"', head) if '"' in head else head
    # write.table's again, which the sniffer does not try
    found = [mark for mark in _DELIMITERS if mark in bare and not bare.startswith('" "')] or [" "]
    delimiter = delimiter or (found[0] if len(found) == 1 else _sniffed(bare, scratch))
    skips_spaces = _is_aligned(bare) if delimiter == " " else f'{delimiter} "' in bare
    return Dialect(delimiter, "\\" if has_escapes else None, skips_spaces)


def _is_aligned(text: str) -> bool:
    """Whether runs of spaces part the cells. Else each further space is an empty cell."""
    lines = [line for line in text.split("\n") if line.strip()]
    header, *rows = (len(line.split()) for line in lines)
    is_even = len(set(rows)) == 1 and header <= rows[0]
    return is_even and len({line.count(" ") for line in lines}) > 1


def _sniffed(text: str, scratch: Path) -> str:
    """The delimiter that DuckDB finds in a text without quoted cells."""
    sample = "\n".join(map(_for_sniffer, text.split("\n")[:_SNIFFED]))
    scratch.write_text(sample, "utf-8", newline="\n")
    sql = """SELECT Delimiter FROM sniff_csv(?, all_varchar = true, header = false,
        comment = '', quote = '', null_padding = true)"""
    return str(query(sql, glob.escape(str(scratch))).iloc[0, 0])


def _for_sniffer(line: str) -> str:
    """The first cells of a line, since thousands take the sniffer minutes.

    It prefers what gives most columns, so commas inside cells are left out where they show as such.
    """
    if "\t" in line:
        line = line.replace(",", "")
    elif ";" in line:
        line = re.sub(r"(?<=\d),(?=\d+ ?[^\w,]?(;|$))", "", line)
    for mark in _DELIMITERS:
        line = mark.join(line.split(mark, _SNIFFED)[:_SNIFFED])
    return line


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

"""Find how a text is delimited, and split its lines into cells."""

import csv
import glob
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from proximum.cli.database import query

_DELIMITERS = ",;\t|"
_SNIFFED = 100  # lines, and cells of each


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

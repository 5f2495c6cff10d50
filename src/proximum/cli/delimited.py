"""Read a table from delimited text.

Its first lines give the layout, the size and the columns of plain numbers. In a long file those
columns never become text, which is what makes it fast.
"""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from proximum import runtime
from proximum.cli import column_types, layout, text_files
from proximum.cli.dialect import dialect_of
from proximum.cli.plain_file import PlainFile
from proximum.cli.request import Spelling
from proximum.cli.table import BYTES_PER_CELL, Chooser, Table, check_size, layout_and_rest, no_rows
from proximum.cli.terminal import CommandRefusal

_BYTES_PER_NUMBER = 25  # that is never held as text
_BYTES_PER_CHARACTER = 4  # of text, which is held several times
_FEWEST_LINES, _MOST_LINES = 30, 1_000  # that are read first
_GAPS = ("NA", "N/A", "NaN", "nan", "NULL", "null")  # as programs write them
_PLAIN = {
    None: re.compile("-?(0|[1-9][0-9]{0,14})"),
    ".": re.compile(" *-?[0-9]+([.][0-9]+)?([eE][-+]?[0-9]+)?"),
    ",": re.compile(" *-?[0-9]+(,[0-9]+)?([eE][-+]?[0-9]+)?"),
}


def read_text(path: Path, spelling: Spelling, table: Table, choose: Chooser, n_first: int) -> None:
    """Fill the table from a text file. `n_first` characters are read first."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(text_files.pieces_of(path, spelling.encoding, n_first)) as pieces,
        _splitting(path),
        text_files.decoding(path, spelling.encoding),
    ):
        head, rest = _head(pieces, spelling.skip_rows or 0, 64 * n_first)
        if not head.strip():
            raise no_rows(path)
        delimiter = spelling.delimiter and spelling.delimiter.replace("\\t", "\t")
        dialect = dialect_of(head, delimiter, Path(folder, "sample.csv"))
        grid = dialect.grid(head)
        found, top = layout_and_rest(path, grid, spelling, table)
        chosen, written = choose(found.names)
        if top.empty and not rest:
            raise no_rows(path)

        mark = spelling.decimal or table.decimal
        # A short file would gain nothing, and is read to the last digit from its text.
        free = [at for at, name in chosen.items() if rest and name not in written]
        usual = _usual_gaps(head + rest, dialect.delimiter)
        plain = {at: _gaps_if_plain(top[at], mark) for at in free}
        numbers = {at: [*gaps, *usual] for at, gaps in plain.items() if gaps is not None}
        cells_per_character = _weight(top[list(chosen)], list(numbers)) / len(head)
        n_least = text_files.least_size(path) * len(head) / len(head.encode(spelling.encoding))

        def check(n_characters: int) -> None:
            check_size(path, int(cells_per_character * max(n_characters, n_least)))

        check(0)
        above = grid.iloc[: top.index[0]] if len(top) else grid
        n_above = len(above) + _joined(above).count("\n")
        lengths = top.notna().sum(axis=1)
        width = max(max(found.names) + 1, int(lengths.median()) if len(top) else 0)
        file = PlainFile(path, dialect, width)
        is_plain = n_above == 1 and not spelling.skip_rows and above.iloc[0].count() == width
        is_plain &= dialect.separator == dialect.delimiter
        if not (is_plain and text_files.is_utf8_file(path, spelling.encoding)):
            file = file._replace(path=Path(folder, "table.csv"))
            _copy(chain([head.split("\n", n_above)[-1], rest], pieces), file, check)
        table.frame = _Body(file, found, top, mark).read(list(chosen), numbers, spelling, table)
        table.frame.columns = list(chosen.values())


def _copy(pieces: Iterable[str], file: PlainFile, check: Callable[[int], None]) -> None:
    """Write the rows as a plain file. How much a pipe or a packed file holds shows only now."""
    with file.path.open("w", encoding="utf-8", newline="\n") as draft:
        n_characters = draft.write(file.dialect.separator.join(map(str, range(file.width))) + "\n")
        for piece in pieces:
            n_characters += draft.write(file.dialect.plain(piece))
            check(n_characters)


def _joined(grid: pd.DataFrame) -> str:
    return "".join(filter(None, grid.to_numpy(object).ravel()))


def _weight(rows: pd.DataFrame, numbers: list[int]) -> float:
    """The memory that reading these rows takes, in cells of text."""
    text = rows.drop(columns=numbers)
    n_bytes = _BYTES_PER_CHARACTER * len(_joined(text)) + _BYTES_PER_NUMBER * rows[numbers].size
    return float(text.size + n_bytes / BYTES_PER_CELL)


@contextmanager
def _splitting(path: Path) -> Iterator[None]:
    """Put the libraries' errors about a text in terms of the user's file."""
    try:
        yield
    except (csv.Error, duckdb.Error, pd.errors.ParserError):
        raise CommandRefusal(
            f"{path} could not be split into columns.",
            "If it is a table, look for an open quote, or give --delimiter or --skip-rows.",
        ) from None


def _head(pieces: Iterator[str], n_skipped: int, most: int) -> tuple[str, str]:
    """The first whole rows below the skipped lines, and what else has been read."""
    text, more = next(pieces, "").removeprefix("\ufeff"), next(pieces, "")
    while more and text.count("\n") < n_skipped + _FEWEST_LINES and len(text) < most:
        text, more = text + more, next(pieces, "")
    if more == "\n":  # which the last line lacked
        text, more = text + more, next(pieces, "")
    lines = text.split("\n")[n_skipped:]
    if len(lines) < 2 or (len(lines) <= _MOST_LINES and not more):
        return "\n".join(lines), more
    are_closed = np.cumsum([line.count('"') for line in lines[:-1][:_MOST_LINES]]) % 2 == 0
    # A quote that stays open for so many lines is a mark such as that for inches.
    n_open = int(are_closed[::-1].argmax())
    stop = len(are_closed) - (n_open if 2 * n_open < len(are_closed) else 0)
    return "\n".join(lines[:stop]) + "\n", "\n".join(lines[stop:]) + more


def _usual_gaps(text: str, delimiter: str) -> list[str]:
    """How the program that wrote a text marks a gap, in any column."""
    cells = text.replace("\n", delimiter)
    return [gap for gap in _GAPS if f"{delimiter}{gap}{delimiter}" in cells]


def _gaps_if_plain(top: pd.Series, mark: str | None) -> list[str] | None:
    """The texts for missing among the first cells of a column, if the rest are plain numbers."""
    distinct = set(top.tolist()) - {None, ""}
    has_mark = mark is not None and any(mark in cell and cell[-1].isdigit() for cell in distinct)
    gaps = sorted(filterfalse(_PLAIN[mark if has_mark else None].fullmatch, distinct))
    are_gaps = all(cell.strip().lower() in column_types.NO_VALUE for cell in gaps)
    return gaps if are_gaps and len(gaps) < len(distinct) else None


def _as_numbers(column: pd.Series, gaps: list[str], mark: str | None) -> pd.Series:
    """The column as numbers, if it was text only for the rows that have been left out."""
    if column.dtype.kind != "O":
        return column
    values = column.mask(column.isin(["", *gaps]))
    if not values.dropna().str.fullmatch(_PLAIN[mark].pattern).all():
        return column
    return pd.to_numeric(values.str.replace(",", "."), errors="coerce")  # a huge one is a float


def _starts_with_words(top: pd.Series) -> bool:
    """Whether pandas will leave the first cells of a column as text."""
    first = top.dropna().head(_FEWEST_LINES)
    return bool(pd.to_numeric(first, errors="coerce").isna().all()) and not any(
        cell.lower() in column_types.TRUTHS for cell in first
    )


class _Body(NamedTuple):
    """A text's rows of data, and what the first of them have shown."""

    file: PlainFile
    found: layout.Layout
    top: pd.DataFrame
    mark: str | None

    def read(
        self, wanted: list[int], numbers: dict[int, list[str]], spelling: Spelling, table: Table
    ) -> pd.DataFrame:
        """The wanted columns, without the rows that are blank or no data."""
        with ThreadPoolExecutor(1) as aside:
            landmarks = aside.submit(self.file.landmarks)
            frame = runtime.interruptible(lambda: self._columns(wanted, numbers))
        suspects = layout.may_be_no_data(frame, list(self.found.names))
        odd = self.file.odd_rows(suspects, landmarks.result())
        is_blank = np.zeros(len(frame), bool)
        is_blank[odd.index[~layout.filled(odd).any(axis=1)]] = True
        odd = odd[~is_blank[odd.index]]
        rows = np.flatnonzero(~is_blank)
        odd.index = rows.searchsorted(odd.index)
        n_rows, notes = layout.count_data_rows(len(rows), odd, self.top, self.found, spelling)
        table.notes += notes
        # A slice copies nothing.
        kept = rows[:n_rows] if is_blank[:n_rows].any() else slice(n_rows)
        columns = {at: frame[at].iloc[kept].reset_index(drop=True) for at in wanted}

        for at, gaps in numbers.items():
            columns[at] = _as_numbers(columns[at], gaps, self.mark)
            if columns[at].dtype.kind == "O":
                continue
            if gaps and columns[at].hasnans:
                table.gaps.update(map(str.strip, gaps))
            if "," in _joined(self.top[[at]]):
                table.with_commas.append(self.found.names[at])
        return pd.DataFrame(columns, pd.RangeIndex(n_rows), copy=False)

    def _columns(self, wanted: list[int], numbers: dict[int, list[str]]) -> pd.DataFrame:
        """The wanted columns, the first and the unnamed.

        Those of `numbers` are text too, unless all their cells prove as plain as the first.
        """
        named = list(self.found.names)
        texts = {named[0], *wanted, *(set(range(self.file.width)) - set(named))} - set(numbers)
        words = {at for at in texts if _starts_with_words(self.top[at])}
        inferred = {at: ["", *gaps] for at, gaps in numbers.items()} | dict.fromkeys(words, ())
        frame = self.file.columns(texts - words, inferred, self.mark)  # inferring is the fast way
        mixed = [at for at in numbers if frame[at].dtype.kind not in "iuf"]
        mixed += [at for at in words if infer_dtype(frame[at], skipna=False) != "string"]
        if mixed:
            frame = frame.drop(columns=mixed).join(self.file.columns(mixed, {}, None))
        return self.file.dialect.restored(frame)

"""Read a table from delimited text.

Its first lines give the layout, the size and the columns of plain numbers. In a long file those
columns never become text, which is what makes it fast.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from proximum.cli import cells, column_types, layout, text_files
from proximum.cli.request import Spelling
from proximum.cli.table import BYTES_PER_CELL, Chooser, Table, check_size, layout_and_rest, no_rows
from proximum.cli.terminal import CommandRefusal

_BYTES_PER_NUMBER = 25  # that is never held as text
_BYTES_PER_CHARACTER = 4  # of text, which is held several times
_FEWEST_LINES, _MOST_LINES = 30, 1_000  # that are read first
_PLAIN = {
    None: re.compile(r"-?(0|[1-9]\d{0,14})", re.A),
    ".": re.compile(r" *-?\d+(\.\d+)?([eE][-+]?\d+)?", re.A),
    ",": re.compile(r" *-?\d+(,\d+)?([eE][-+]?\d+)?", re.A),
}


def read_text(path: Path, spelling: Spelling, table: Table, choose: Chooser, n_first: int) -> None:
    """Fill the table, by way of a plain copy of its data. `n_first` characters are read first."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(text_files.pieces_of(path, spelling.encoding, n_first)) as pieces,
        _splitting(path),
    ):
        copy = Path(folder, "table.csv")
        head, rest = _head(pieces, spelling.skip_rows or 0, 64 * n_first)
        if not head.strip():
            raise no_rows(path)
        delimiter = spelling.delimiter and spelling.delimiter.replace("\\t", "\t")
        dialect = cells.dialect_of(head, delimiter, copy)
        grid = cells.read_grid(head, dialect)
        found, top = layout_and_rest(path, grid, spelling, table)
        chosen, written = choose(found.names)
        if top.empty and not rest:
            raise no_rows(path)

        mark = spelling.decimal or table.decimal
        # A short file would gain nothing, and is read to the last digit from its text.
        free = [at for at, name in chosen.items() if rest and name not in written]
        numbers = {at: gaps for at in free if (gaps := _gaps_if_plain(top[at], mark)) is not None}
        cells_per_character = _weight(top[list(chosen)], list(numbers)) / len(head)
        n_least = text_files.least_size(path) * len(head) / len(head.encode(spelling.encoding))

        above = grid.iloc[: top.index[0]] if len(top) else grid
        n_above = len(above) + _joined(above).count("\n")
        n_characters = n_marks = 0
        with copy.open("w", encoding="utf-8", newline="\n") as draft:
            draft.write(dialect.header())
            for piece in chain([head.split("\n", n_above)[-1], rest], pieces):
                # How much a pipe or a packed file holds shows only as it is read.
                n_characters += len(piece)
                check_size(path, int(cells_per_character * max(n_characters, n_least)))
                n_marks += draft.write(dialect.marked(piece)) - len(piece)
        body = _Body(copy, dialect, found, top, mark, n_lines=n_marks // 2)
        table.frame = body.read(list(chosen), numbers, spelling, table)
        table.frame.columns = list(chosen.values())


def _joined(grid: pd.DataFrame) -> str:
    return "".join(filter(None, grid.to_numpy(object).ravel()))


def _weight(rows: pd.DataFrame, numbers: list[int]) -> float:
    """The memory that reading these rows takes, in cells of text."""
    text = rows.drop(columns=numbers)
    n_bytes = _BYTES_PER_CHARACTER * len(_joined(text)) + _BYTES_PER_NUMBER * rows[numbers].size
    return float(text.size + n_bytes / BYTES_PER_CELL)


@contextmanager
def _splitting(path: Path) -> Iterator[None]:
    """Put the libraries' errors about the copy of a text in terms of the user's file."""
    try:
        yield
    except (duckdb.Error, pd.errors.ParserError):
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


def _gaps_if_plain(top: pd.Series, mark: str | None) -> list[str] | None:
    """The texts for missing among the first cells of a column, if the rest are plain numbers."""
    distinct = top.dropna().unique()
    gaps = [cell for cell in distinct if cell.strip().lower() in column_types.NO_VALUE]
    values = [cell for cell in distinct if cell and cell not in gaps]
    has_mark = mark is not None and mark in "".join(values)
    plain = _PLAIN[mark if has_mark else None]
    return gaps if values and all(map(plain.fullmatch, values)) else None


def _starts_with_words(top: pd.Series) -> bool:
    """Whether pandas will leave the first cells of a column as text."""
    first = top.dropna().head(_FEWEST_LINES)
    return bool(pd.to_numeric(first, errors="coerce").isna().all()) and not any(
        cell.lower() in ("true", "false") for cell in first
    )


class _Body(NamedTuple):
    """The copy of a text's rows of data, and what its first rows have shown."""

    copy: Path
    dialect: cells.Dialect
    found: layout.Layout
    top: pd.DataFrame
    mark: str | None
    n_lines: int

    def read(
        self, wanted: list[int], numbers: dict[int, list[str]], spelling: Spelling, table: Table
    ) -> pd.DataFrame:
        """The wanted columns, without the rows that are blank or no data."""
        frame, misfits = self._columns(wanted, numbers)
        for at in numbers:
            if frame[at].dtype.kind != "O":
                table.gaps.update(map(str.strip, numbers[at]))
                if "," in _joined(self.top[[at]]):
                    table.with_commas.append(self.found.names[at])

        odd = self.top.iloc[:0]
        if (is_odd := misfits | layout.may_be_no_data(frame, list(self.found.names))).any():
            odd = cells.read_rows(self.copy, self.dialect, frame.index[is_odd])
            blank = odd.index[~layout.filled(odd).any(axis=1)]
            frame, odd = frame.drop(blank), odd.drop(blank)
            odd.index = frame.index.get_indexer(odd.index)
        n_rows, notes = layout.count_data_rows(len(frame), odd, self.top, self.found, spelling)
        table.notes += notes
        rows = pd.RangeIndex(n_rows)
        columns = {at: frame[at].iloc[:n_rows] for at in wanted}
        for column in columns.values():
            column.index = rows
        return pd.DataFrame(columns, rows, copy=False)

    def _columns(
        self, wanted: list[int], numbers: dict[int, list[str]]
    ) -> tuple[pd.DataFrame, pd.Series]:
        """The wanted columns, the first and the unnamed, and which rows are of another length.

        Those of `numbers` are text too, unless all their cells prove as plain as the first.
        """
        named, lengths = list(self.found.names), self.top.notna().sum(axis=1)
        length = max(named[-1] + 1, int(lengths.median()) if len(lengths) else 0)
        length = min(length, self.dialect.width)
        texts = {named[0], *wanted, *(set(range(length)) - set(named))} - set(numbers)
        words = {at for at in texts if _starts_with_words(self.top[at])}
        inferred = {at: ["", cells.END, *gaps] for at, gaps in numbers.items()}
        inferred |= {at: [] for at in words}
        frame, misfits = cells.read_delimited(
            self.copy, self.dialect, texts - words, inferred, self.mark, length
        )
        mixed = [at for at in numbers if frame[at].dtype.kind not in "iuf"]
        mixed += [at for at in words if infer_dtype(frame[at], skipna=False) != "string"]
        if mixed:
            again, _ = cells.read_delimited(self.copy, self.dialect, mixed, {}, None, length)
            frame = frame.drop(columns=mixed).join(again)
        if len(frame) != self.n_lines or self.dialect.separator != self.dialect.delimiter:
            for at in {*texts, *mixed}:
                frame[at] = self.dialect.unmarked(frame[at])
        return frame, misfits

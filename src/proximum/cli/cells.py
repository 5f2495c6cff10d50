"""Get the cells of delimited text and of Parquet files.

DuckDB reads Parquet and finds the delimiter of a text. pandas splits the text, as it is faster.
"""

import base64
import glob
import io
import re
import struct
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import duckdb
import numpy as np
import pandas as pd

from proximum import runtime
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of

_PARQUET = "read_parquet(?, hive_partitioning = false)"
_SNIFFED = 100  # lines, and cells of each
_CELLS_PER_PIECE = 500_000
END = "\x04"  # the cell that follows each line in the copy of a text
_READ_AS_TEXT = ("decimal", "blob", "list", "array", "struct", "map")

# The positions of the members that lead to a time zone, from Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _TIMESTAMP_ZONE = 2, 1, 3, 1


def database() -> duckdb.DuckDBPyConnection:
    """A DuckDB that downloads nothing, prints nothing and ignores the local time zone."""
    # With a folder for spilling, a run that is stopped could leave rows in it.
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    connection = duckdb.connect(config=settings)
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def _query(sql: str, *parameters: object) -> pd.DataFrame:
    """The result of a query, fetched aside and in pieces so that Ctrl-C is answered meanwhile."""

    def fetch() -> pd.DataFrame:
        with database() as db:
            names = [column[0] for column in db.execute(sql, parameters).description]
            n_vectors = 1 + _CELLS_PER_PIECE // (len(names) * duckdb.__standard_vector_size__)
            pieces: list[list[pd.Series]] = [[] for _ in names]
            while len(piece := db.fetch_df_chunk(n_vectors)) or not pieces[0]:
                for kept, (_, column) in zip(pieces, piece.items(), strict=True):
                    kept.append(_compact(column))
        # Each column's pieces are let go as soon as they are joined.
        joined = {name: pd.concat(pieces.pop(0), ignore_index=True) for name in names}
        return pd.DataFrame(joined, copy=False)

    try:
        return runtime.interruptible(fetch)
    except duckdb.OutOfMemoryException:
        raise MemoryError from None


def _compact(column: pd.Series) -> pd.Series:
    """A copy that holds nothing else in memory, and each distinct text once."""
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return column.copy()
    codes, distinct = pd.factorize(column)
    texts = np.fromiter([*distinct.to_numpy(object), None], object)
    return pd.Series(texts[codes], dtype=object)


class Dialect(NamedTuple):
    """How the lines of a text are split into cells."""

    delimiter: str
    width: int  # of the longest of the first rows
    escape: str | None  # of a quote in quotes, unless that is doubled
    pads_quotes: bool

    @property
    def separator(self) -> str:
        """The delimiter in the copy. pandas is fast only with one of a single byte."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else "\x1f"

    def marked(self, lines: str) -> str:
        """The lines for the copy, each with a last cell that shows where it ends.

        pandas pads a short line, and may cut a long one, without a word.
        """
        lines = lines.replace(self.delimiter, self.separator)
        return lines.replace("\n", f"{self.separator}{END}\n")

    def unmarked(self, column: pd.Series) -> pd.Series:
        """A column of the copy with the text of the file, whose quotes may hold line ends."""
        column = column.str.replace(f"{self.separator}{END}\n", "\n", regex=False)
        return column.str.replace(self.separator, self.delimiter, regex=False)

    def header(self) -> str:
        """The first line of the copy, which numbers the columns."""
        return self.separator.join(map(str, range(self.width + 1))) + "\n"

    def parse(self, copy: Path | TextIO, **options: Any) -> Any:
        options = {"usecols": range(self.width + 1), "dtype": str} | options
        return pd.read_csv(
            copy,
            sep=self.separator,
            escapechar=self.escape,
            skipinitialspace=self.pads_quotes,
            header=0,
            names=range(self.width + 1),
            index_col=False,
            keep_default_na=False,
            **options,
        )


def dialect_of(head: str, delimiter: str | None, scratch: Path) -> Dialect:
    """The dialect of the first lines of a text. DuckDB's sniffer finds the delimiter."""
    has_escapes = re.search(r'\\"[^"\n,;\t|]', head) is not None  # as R's write.table has
    quoted = r'(?<!\w)"(?:\\.|[^"])*+"' if has_escapes else r'(?<!\w)"(?:[^"]|"")*+"'
    bare = re.sub(quoted, '"', head)
    if delimiter is None and (bare.startswith('" "') or not re.search(r"[,;\t|]", bare)):
        delimiter = " "  # write.table's again, which the sniffer does not try
    lines = bare.split("\n")
    if delimiter is None:
        sample = "\n".join(map(_for_sniffer, lines[:_SNIFFED]))
        scratch.write_text(sample, "utf-8", newline="\n")
        sql = """SELECT Delimiter FROM sniff_csv(?, all_varchar = true, header = false,
            comment = '', quote = '', null_padding = true)"""
        delimiter = str(_query(sql, glob.escape(str(scratch))).iloc[0, 0])
    width = 1 + max(line.count(delimiter) for line in lines)
    return Dialect(delimiter, width, "\\" if has_escapes else None, f'{delimiter} "' in bare)


def _for_sniffer(line: str) -> str:
    """The first cells of a line, since thousands take the sniffer minutes.

    It prefers what gives most columns, so commas inside cells are left out where they show as such.
    """
    if "\t" in line:
        line = line.replace(",", "")
    elif ";" in line:
        line = re.sub(r"(?<=\d),(?=\d+ ?[^\w,]?(;|$))", "", line)
    for mark in ",;\t|":
        line = mark.join(line.split(mark, _SNIFFED)[:_SNIFFED])
    return line


def read_grid(head: str, dialect: Dialect) -> pd.DataFrame:
    """Every row of the text as cells. A short one is padded with None."""
    return _as_grid(dialect.parse(io.StringIO(dialect.header() + dialect.marked(head))), dialect)


def _as_grid(rows: pd.DataFrame, dialect: Dialect) -> pd.DataFrame:
    """The file's cells in some rows of the copy."""
    grid = rows.to_numpy(object, copy=True)
    is_beyond = np.logical_or.accumulate(grid == END, axis=1)
    grid[~is_beyond[:, -1] & (grid[:, -1] == ""), -1] = "..."  # the line goes on
    grid[:] = dialect.unmarked(pd.Series(grid.ravel())).to_numpy(object).reshape(grid.shape)
    grid[is_beyond] = None
    return pd.DataFrame(grid, rows.index, dtype=object)


def read_rows(copy: Path, dialect: Dialect, positions: pd.Index) -> pd.DataFrame:
    """All the cells of some rows of the copy."""

    def read() -> pd.DataFrame:
        with dialect.parse(copy, chunksize=1 + _CELLS_PER_PIECE // dialect.width) as pieces:
            return pd.concat([piece[piece.index.isin(positions)] for piece in pieces])

    return _as_grid(runtime.interruptible(read), dialect)


def read_delimited(
    copy: Path,
    dialect: Dialect,
    texts: Collection[int],
    inferred: Mapping[int, Collection[str]],
    mark: str | None,
    length: int,
) -> tuple[pd.DataFrame, pd.Series]:
    """Some columns of the copy, and which rows have not `length` cells.

    pandas types the `inferred` columns, which is its fast way. Each has its texts for missing.
    """
    gaps = {at: list(markers) for at, markers in inferred.items()} | {length: [END]}
    columns = sorted({*texts, *gaps})
    options = {
        "dtype": dict.fromkeys(texts, str) or None,
        "na_values": gaps,
        "decimal": mark or END,  # without a mark, only whole numbers have one reading
    }

    def read() -> pd.DataFrame:
        # Only without a choice of columns does pandas use threads, and stop at a long line.
        if len(columns) > dialect.width:
            with suppress(pd.errors.ParserError):
                return dialect.parse(copy, **options, usecols=None)
        return dialect.parse(copy, **options, usecols=columns)

    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = runtime.interruptible(read)
    return frame, frame.pop(length).notna()


def _query_parquet(sql: str, path: Path) -> pd.DataFrame:
    """The result of a query whose one parameter is a Parquet file."""
    pattern = glob.escape(str(path.resolve()))  # DuckDB would read every file that matches
    try:
        return _query(sql, pattern)
    except duckdb.Error as error:
        raise CommandRefusal(
            f"{path} is not a Parquet file that can be read: {reason_of(error)}"
        ) from None


def parquet_names(path: Path) -> list[str]:
    """The columns as the file names them. In a query, DuckDB renames `T` if there is a `t`."""
    schema = _query_parquet("SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)", path)
    names, n_nested = [], 0
    for name, n_children in schema.iloc[1:].itertuples(index=False):  # a tree, depth first
        if n_nested:
            n_nested -= 1
        else:
            names.append(name)
        n_nested += n_children
    return names


def count_parquet_rows(path: Path) -> int:
    return int(_query_parquet("SELECT num_rows FROM parquet_file_metadata(?)", path).iloc[0, 0])


def read_parquet(path: Path, positions: Sequence[int] | None = None) -> pd.DataFrame:
    """The columns with the file's own names, every digit of decimals, and times in their zone."""
    names = parquet_names(path)
    described = _query_parquet(f"DESCRIBE FROM {_PARQUET}", path)["column_type"]
    types = {at: duckdb.sqltype(described[at]).id for at in positions or range(len(names))}
    selected = [
        f"CAST(#{at + 1} AS VARCHAR) AS v{at}" if kind in _READ_AS_TEXT else f"#{at + 1} AS v{at}"
        for at, kind in types.items()
    ]
    frame = _query_parquet(f"SELECT {', '.join(selected)} FROM {_PARQUET}", path)
    for at, kind in types.items():
        column = frame[f"v{at}"]
        if kind == "decimal":
            frame[f"v{at}"] = column.map(Decimal, na_action="ignore")
        elif isinstance(column.dtype, pd.DatetimeTZDtype):
            frame[f"v{at}"] = column.dt.tz_convert(_time_zone(path, at))
    frame.columns = [names[at] for at in types]
    return frame


def _time_zone(path: Path, position: int) -> str:
    """The zone of a column of times. Parquet holds UTC, and the zone is in Arrow's schema."""
    stored = _query_parquet(
        "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = 'ARROW:schema'", path
    )
    if stored.empty:
        return "UTC"
    buffer = base64.b64decode(stored.iloc[0, 0])[8:]  # a FlatBuffer, after a marker and its length

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, buffer, at)[0])

    def follow(pointer: int) -> int:
        return pointer + number("<I", pointer)

    def member(table: int, index: int) -> int:
        offsets = table - number("<i", table) + 4
        return follow(table + number("<H", offsets + 2 * index))

    fields = member(member(follow(0), _MESSAGE_HEADER), _SCHEMA_FIELDS)
    field = follow(fields + 4 + 4 * position)  # lists and strings start with their length
    zone = member(member(field, _FIELD_TYPE), _TIMESTAMP_ZONE)
    return buffer[zone + 4 : zone + 4 + number("<I", zone)].decode()

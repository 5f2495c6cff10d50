"""Get the cells of delimited text and of Parquet files, through DuckDB."""

import base64
import glob
import io
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pandas as pd

from proximum import runtime
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of

_PARQUET = "read_parquet(?, hive_partitioning = false)"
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
            db.execute(sql, parameters)
            pieces = [db.fetch_df_chunk(2)]
            while len(piece := db.fetch_df_chunk(2)):
                pieces.append(piece)
        return pd.concat(pieces, ignore_index=True)

    try:
        return runtime.interruptible(fetch)
    except duckdb.OutOfMemoryException:
        raise MemoryError from None


@contextmanager
def opened_text(path: Path, spelling: Spelling) -> Iterator[TextIO]:
    """Yield the file as text, and refuse it if it proves to be in another encoding."""
    try:
        with path.open(encoding=spelling.encoding) as file:
            yield file
    except UnicodeError as error:
        raise CommandRefusal(
            f"{path} is not {spelling.encoding} text ({getattr(error, 'reason', error)}).",
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16.",
        ) from None


def read_delimited(path: Path, spelling: Spelling, head: str | None = None) -> pd.DataFrame:
    """Every line of the file, or of its `head` if that is given, as cells of text.

    The header is among them. DuckDB finds the delimiter, and may drop nothing.
    """
    options: dict[str, object] = {
        "all_varchar": True,
        "header": False,
        "comment": "",
        "quote": '"',
        "escape": '"',
        "null_padding": True,  # else all that precedes a line with a cell too many is skipped
        "nullstr": "\n",  # no unquoted cell is this, so only padding is null
        "allow_quoted_nulls": False,
        "parallel": False,  # padding and line breaks inside quotes need it
        "sample_size": -1,
    }
    if spelling.skip_rows or not spelling.delimiter:
        # Then the header decides the delimiter, which decimal commas would otherwise win.
        options["skip"] = spelling.skip_rows or 0
    if spelling.delimiter:
        options["delim"] = spelling.delimiter.replace("\\t", "\t")
    sql = f"FROM read_csv(?, {', '.join(f'{name} = ?' for name in options)})"
    source = opened_text(path, spelling) if head is None else io.StringIO(head)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")  # DuckDB wants UTF-8 and one kind of line end
        with source as text, copy.open("w", encoding="utf-8", newline="\n") as draft:
            shutil.copyfileobj(text, draft)
        try:
            grid = _query(sql, str(copy), *options.values())
        except duckdb.Error as error:
            raise CommandRefusal(
                f"{path} could not be split into columns "
                f"({reason_of(error).replace(str(copy), str(path))}).",
                "Look for an open quote or a cell too many, or give --delimiter or --skip-rows.",
            ) from None
    return pd.DataFrame({name: column.astype(object) for name, column in grid.items()}, copy=False)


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


def read_parquet(path: Path) -> pd.DataFrame:
    """The table with the file's own names, every digit of its decimals, and times in their zone."""
    described = _query_parquet(f"DESCRIBE FROM {_PARQUET}", path)
    types = [duckdb.sqltype(name).id for name in described["column_type"]]
    selected = [
        f"CAST(#{number} AS VARCHAR)" if kind in _READ_AS_TEXT else f"#{number}"
        for number, kind in enumerate(types, 1)
    ]
    frame = _query_parquet(f"SELECT {', '.join(selected)} FROM {_PARQUET}", path)
    for position, kind in enumerate(types):
        column = frame.iloc[:, position]
        if kind == "decimal":
            frame.isetitem(position, column.astype(object).map(Decimal, na_action="ignore"))
        elif isinstance(column.dtype, pd.DatetimeTZDtype):
            frame.isetitem(position, column.dt.tz_convert(_time_zone(path, position)))
    return frame.set_axis(parquet_names(path), axis=1)


def _time_zone(path: Path, position: int) -> str:
    """The zone of a column of times. Parquet holds UTC, and the zone is in Arrow's schema."""
    stored = _query_parquet(
        "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ARROW:schema'", path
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

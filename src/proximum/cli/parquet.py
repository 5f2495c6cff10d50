"""Get the cells of a Parquet file."""

import base64
import glob
import struct
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd

from proximum.cli.database import query
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of

SUFFIXES = (".parquet", ".pq", ".parquet.gzip", ".parquet.snappy")
_PARQUET = "read_parquet(?, hive_partitioning = false)"
_READ_AS_TEXT = ("decimal", "blob", "list", "array", "struct", "map")

# The positions of the members that lead to a time zone, from Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _TIMESTAMP_ZONE = 2, 1, 3, 1


def _query_file(sql: str, path: Path) -> pd.DataFrame:
    """The result of a query whose one parameter is a Parquet file."""
    pattern = glob.escape(str(path.resolve()))  # DuckDB would read every file that matches
    try:
        return query(sql, pattern)
    except duckdb.Error as error:
        raise CommandRefusal(
            f"{path} is not a Parquet file that can be read: {reason_of(error)}"
        ) from None


def names_in(path: Path) -> list[str]:
    """The columns as the file names them. In a query, DuckDB renames `T` if there is a `t`."""
    schema = _query_file("SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)", path)
    names, n_nested = [], 0
    for name, n_children in schema.iloc[1:].itertuples(index=False):  # a tree, depth first
        if n_nested:
            n_nested -= 1
        else:
            names.append(name)
        n_nested += n_children
    return names


def count_rows(path: Path) -> int:
    return int(_query_file("SELECT num_rows FROM parquet_file_metadata(?)", path).iloc[0, 0])


def read_parquet(path: Path, positions: Sequence[int] | None = None) -> pd.DataFrame:
    """The columns with the file's own names, every digit of decimals, and times in their zone."""
    names = names_in(path)
    described = _query_file(f"DESCRIBE FROM {_PARQUET}", path)["column_type"]
    types = {at: duckdb.sqltype(described[at]).id for at in positions or range(len(names))}
    selected = [
        f"CAST(#{at + 1} AS VARCHAR) AS v{at}" if kind in _READ_AS_TEXT else f"#{at + 1} AS v{at}"
        for at, kind in types.items()
    ]
    frame = _query_file(f"SELECT {', '.join(selected)} FROM {_PARQUET}", path)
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
    stored = _query_file(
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

"""Run a query in DuckDB, which reads and writes Parquet and finds the delimiter of a text."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd

from proximum import runtime

_CELLS_PER_PIECE = 500_000


def database() -> duckdb.DuckDBPyConnection:
    """A DuckDB that downloads nothing, prints nothing and ignores the local time zone."""
    # With a folder for spilling, a run that is stopped could leave rows in it.
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    connection = duckdb.connect(config=settings)
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def query(sql: str, *parameters: object) -> pd.DataFrame:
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

"""A file in, its cells out: one library call for each format."""

import glob
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import python_calamine

from proximum.cli.names import find
from proximum.cli.request import Spelling


def database() -> duckdb.DuckDBPyConnection:
    """A DuckDB that downloads nothing, prints nothing and ignores the local time zone."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def read_parquet(path: Path) -> pd.DataFrame:
    pattern = glob.escape(str(path.resolve()))  # DuckDB would read every file that matches
    try:
        with database() as db:
            return db.execute("FROM read_parquet(?, hive_partitioning = false)", [pattern]).df()
    except duckdb.Error as error:
        raise ValueError(f"{path} is not a Parquet file that can be read: {_gist(error)}") from None


def read_sheet(path: Path, spelling: Spelling) -> tuple[pd.DataFrame, list[str]]:
    """The cells of one sheet, header included, and a note if the workbook has others."""
    try:
        with path.open("rb") as file, python_calamine.load_workbook(file) as book:
            names = book.sheet_names
            name = find(spelling.sheet or names[0], names, "--sheet", "sheet")
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise ValueError(f"{path} is not a workbook that can be read: {_gist(error)}") from None
    note = f"Read the sheet {name!r}, one of {len(names)}; --sheet NAME reads another."
    return pd.DataFrame(rows[spelling.skip_rows :], dtype=object), [note] * (len(names) > 1)


def read_delimited(path: Path, spelling: Spelling) -> pd.DataFrame:
    """Every line as text, header included. DuckDB finds the delimiter, and may drop nothing."""
    try:
        text = path.read_text(spelling.encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {spelling.encoding} text ({error}). Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
    options = {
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
    query = f"FROM read_csv(?, {', '.join(f'{name} = ?' for name in options)})"
    with tempfile.TemporaryDirectory() as folder, database() as db:
        copy = Path(folder, "table.csv")  # DuckDB wants UTF-8 and one kind of line end
        copy.write_text(text, "utf-8")
        try:
            return db.execute(query, [str(copy), *options.values()]).df().astype(object)
        except duckdb.Error as error:
            raise ValueError(
                f"{path} could not be split into columns. Look for an open quote or a cell too "
                "many, or give --delimiter or --skip-rows. "
                f"({_gist(error).replace(str(copy), str(path))})"
            ) from None


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]

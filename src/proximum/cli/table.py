"""Read a file as a table with named, typed columns, and keep account of what was left out."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from proximum.cli import cells, columns
from proximum.cli.names import find, listed
from proximum.cli.request import Spelling

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


@dataclass
class Table:
    """The data, and what a reader of the report should know about how it was read."""

    name: str
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)


def read_table(path: Path, spelling: Spelling, id_column: str | None = None) -> Table:
    """Columns come out as float, datetime, "boolean" or object (text); the id stays text."""
    notes: list[str] = []
    try:
        raw = _named_cells(path, spelling, notes)
        frame = _typed(raw, spelling, id_column, notes)
    except ValueError as error:
        if notes and path.suffix.lower() in _WORKBOOKS:  # the cause may be the choice of sheet
            error.add_note(notes[0])
        raise
    return Table(path.name, frame, notes)


def _named_cells(path: Path, spelling: Spelling, notes: list[str]) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        raw = cells.read_parquet(path)
        raw.columns = _names(list(raw.columns))
    elif suffix in _WORKBOOKS:
        grid, about_sheets = cells.read_sheet(path, spelling)
        notes += about_sheets
        raw = _under_header(grid, spelling, notes)
    else:
        raw = _under_header(cells.read_delimited(path, spelling), spelling, notes)
    if raw.empty:
        raise ValueError(f"{path} has no rows of data.")
    return raw


def _under_header(grid: pd.DataFrame, spelling: Spelling, notes: list[str]) -> pd.DataFrame:
    filled = grid.notna() & grid.map(lambda cell: not isinstance(cell, str) or bool(cell.strip()))
    used = (filled.any(axis=1), filled.any(axis=0))
    grid, filled = grid.loc[used], filled.loc[used]
    if grid.empty:
        return grid
    # A lone cell cannot name three columns.
    n_titles = int((filled.sum(axis=1) > 1).argmax()) if grid.shape[1] > 2 else 0
    if n_titles:
        titles = grid.to_numpy()[:n_titles][filled.to_numpy()[:n_titles]]
        notes.append(f"Skipped above the header: {listed(list(titles))}.")
    header, named = grid.iloc[n_titles], filled.iloc[n_titles].to_numpy()
    stop = max(0, len(grid) - (spelling.skip_footer or 0))
    body = grid.iloc[n_titles + 1 : stop].reset_index(drop=True)
    if stop < len(grid):
        notes.append(f"Skipped the last {len(grid) - stop:,} of the rows (--skip-footer).")
    if not named[1:].all():  # R and pandas leave the first column, of row names, unnamed
        position = int(named[1:].argmin()) + 1
        first = filled.iloc[:, position].idxmax()
        row = grid.loc[first, filled.loc[first]]
        raise ValueError(
            f"Column {position + 1} has no name in the header ({listed(list(header[named]), 3)}) "
            f"but a value in the row {listed(list(row))}. Correct the file, or give "
            "--skip-rows N if the header is lower down."
        )
    body.columns = _names(
        [name if ok else "row name" for name, ok in zip(header, named, strict=True)]
    )
    _check_shape(body, spelling)
    return body


def _names(header: list[object]) -> list[str]:
    names = pd.Index([columns.as_text(name) for name in header])
    if names.has_duplicates:
        raise ValueError(
            f"Two columns are named {names[names.duplicated()][0]!r}. Rename one, or give "
            "--skip-rows N if the header is lower down."
        )
    return list(names)


def _check_shape(body: pd.DataFrame, spelling: Spelling) -> None:
    names = list(body.columns)
    if len(names) == 1 and spelling.delimiter is None:
        raise ValueError(
            f"The table reads as the one column {listed(names)}. Give --skip-rows N if a title is "
            "above the header, or --delimiter, which also finds a line that has too many cells."
        )
    if spelling.skip_rows is None and 2 * pd.to_numeric(
        pd.Series(names), errors="coerce"
    ).count() > len(names):
        raise ValueError(
            f"The header {listed(names, 3)} looks like data. Add a row of column names, or give "
            "--skip-rows 0 if these are the names."
        )
    if (short := body.isna().any(axis=1)).any():
        row = body.loc[short.idxmax()].dropna()
        raise ValueError(
            f"Data row {short.argmax() + 1:,} ({listed(list(row), 3)}) has {len(row)} of "
            f"{len(names)} cells. Correct it, or give --skip-footer N if the last rows are no data."
        )


def _typed(
    raw: pd.DataFrame, spelling: Spelling, id_column: str | None, notes: list[str]
) -> pd.DataFrame:
    names = list(raw.columns)
    ignored = [find(name, names, "--ignore") for name in spelling.ignore]
    verbatim = {find(name, names, "--text") for name in spelling.text}
    verbatim |= {find(id_column, names, "--id")} if id_column else set()
    if ignored:
        raw = raw.drop(columns=ignored)
        notes.append(f"Not read, as --ignore asks: {listed(ignored, len(ignored))}.")
    spelling = replace(spelling, number=tuple(find(n, names, "--number") for n in spelling.number))
    frame = pd.DataFrame(
        {
            name: (columns.texts if name in verbatim else columns.typed)(column, spelling)
            for name, column in raw.items()
        }
    )
    if spelling.decimal is None:
        columns.check_points(raw[frame.select_dtypes(float).columns])
    if spelling.skip_footer is None:
        _check_no_totals(frame.select_dtypes(float))
    if padded := [name for name in frame if name not in verbatim and _is_digits(frame[name])]:
        notes.append(f"Read as labels, not numbers, for their leading zeros: {listed(padded)}.")
    markers = {
        text
        for name in frame
        for text in map(columns.as_text, raw[name][frame[name].isna()].dropna().unique())
    }
    if markers - {""}:
        notes.append(f"Read as missing: {listed(sorted(markers - {''}))}.")
    return frame


def _is_digits(column: pd.Series) -> bool:
    values = column.dropna().unique() if column.dtype == object else []
    return len(values) > 0 and all(value.isdigit() for value in values)


def _check_no_totals(numbers: pd.DataFrame) -> None:
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    sums = np.isclose(above.sum(), last, rtol=1e-3, atol=0) & (above.abs().gt(0).sum() > 2)
    if 2 * sums.sum() >= max(1, last.count()):
        raise ValueError(
            f"The last row holds the sum of column {sums.idxmax()!r}. Give --skip-footer 1 if it "
            "is a row of totals, or --skip-footer 0 if it is data."
        )

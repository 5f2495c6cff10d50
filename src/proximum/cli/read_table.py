"""Read a file as a table with named, typed columns, and keep account of what was left out."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.cli import cells, column_types, workbooks
from proximum.cli.names import ROW_NAME, find, listed
from proximum.cli.request import Spelling
from proximum.cli.terminal import MORE_MEMORY, CommandRefusal

BYTES_PER_CELL = 200  # at the peak of reading, when a cell is held as text and as a value
_BYTES_PER_CHARACTER = 4  # on top of that, since its text is held several times
_HEAD = 2**18  # characters of a long text file that are read first, for its names and its size
_LOWER_HEADER = "give --skip-rows N if the header is lower down."

NameCheck = Callable[[list[str]], object]


@dataclass
class Table:
    """The data, and what a reader of the report should know about how it was read."""

    name: str
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    sheet_note: str | None = None  # which of several sheets was read


def read_cells(path: Path, spelling: Spelling, check_names: NameCheck) -> Table:
    """The cells as the file holds them, under their columns' names.

    `check_names` sees the names as early as the format allows, and may raise.
    """
    table = Table(path.name, pd.DataFrame())
    suffix = path.suffix.lower()
    if suffix in workbooks.SUFFIXES:
        _check_size(path, workbooks.count_cells(path))
        sheet = workbooks.read_sheet(path, spelling)
        if len(sheet.all_names) > 1:
            table.sheet_note = (
                f"Read the sheet {sheet.name!r}, one of {len(sheet.all_names)}; "
                "--sheet NAME reads another."
            )
            table.notes.append(table.sheet_note)
    with _naming_the_sheet(table):
        if suffix in (".parquet", ".pq"):
            names = _names(cells.parquet_names(path))
            check_names(names)
            _check_size(path, cells.count_parquet_rows(path) * len(names))
            table.frame = cells.read_parquet(path).set_axis(names, axis=1)
        elif suffix in workbooks.SUFFIXES:
            table.frame = _under_header(sheet.grid, spelling, table.notes)
            _check_computed(table.frame, spelling)
        else:
            _check_head(path, spelling, check_names)
            table.frame = _under_header(cells.read_delimited(path, spelling), spelling, table.notes)
        if table.frame.empty:
            raise CommandRefusal(f"{path} has no rows of data.")
        check_names(list(table.frame.columns))
    return table


@contextmanager
def _naming_the_sheet(table: Table) -> Iterator[None]:
    """Add the choice of sheet to a refusal, since that may be its cause."""
    try:
        yield
    except CommandRefusal as refusal:
        if table.sheet_note:
            refusal.add_note(table.sheet_note)
        raise


def _check_head(path: Path, spelling: Spelling, check_names: NameCheck) -> None:
    """Check the names and the size of a long text file from its first lines."""
    n_bytes = path.stat().st_size  # 0 for a pipe, which can be read only once
    if not n_bytes:
        return
    with cells.opened_text(path, spelling) as file:
        head = file.read(_HEAD)
    if len(head) == _HEAD:
        grid = pd.DataFrame()
        # What is wrong with these lines may be only where they were cut. The whole file will tell.
        with suppress(CommandRefusal):
            lines = cells.read_delimited(path, spelling, _whole_rows(head))
            grid = _under_header(lines, replace(spelling, skip_footer=None), [])
        if not grid.empty:
            check_names(list(grid.columns))
    n_delimiters = max(head.count(mark) for mark in spelling.delimiter or ",;\t|")
    n_heads = n_bytes / max(1, len(head.encode(spelling.encoding)))
    n_cells = int(n_heads * (n_delimiters + head.count("\n")))
    _check_size(path, n_cells + n_bytes * _BYTES_PER_CHARACTER // BYTES_PER_CELL)


def _whole_rows(head: str) -> str:
    """The text up to its last line end that is outside quotes."""
    lines = head.split("\n")[:-1]
    n_quotes = np.cumsum([line.count('"') for line in lines])
    closed = np.flatnonzero(n_quotes % 2 == 0)
    return "\n".join(lines[: closed[-1] + 1]) if len(closed) else ""


def _check_size(path: Path, n_cells: int) -> None:
    """Refuse a table that could not be read within the memory budget."""
    most = runtime.budget() // BYTES_PER_CELL
    if n_cells > most:
        raise CommandRefusal(
            f"{path} is too large: it amounts to about {n_cells:,} cells, and the memory budget of "
            f"{runtime.format_bytes(runtime.budget())} allows {most:,}.",
            MORE_MEMORY,
        )


def _under_header(grid: pd.DataFrame, spelling: Spelling, notes: list[str]) -> pd.DataFrame:
    """The rows of data with the header's names, without titles, footer, or empty margins."""
    filled = grid.notna() & grid.map(lambda cell: not isinstance(cell, str) or bool(cell.strip()))
    used = (filled.any(axis=1), filled.any(axis=0))
    grid, filled = grid.loc[used], filled.loc[used]
    if grid.empty:
        return grid
    # A lone cell cannot name three columns.
    n_titles = int((filled.sum(axis=1) > 1).argmax()) if grid.shape[1] > 2 else 0
    if n_titles:
        titles = grid.iloc[:n_titles].to_numpy()[filled.iloc[:n_titles].to_numpy()]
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
        raise CommandRefusal(
            f"Column {position + 1} has no name in the header ({listed(list(header[named]), 3)}) "
            f"but a value in the row {listed(list(row))}.",
            f"Correct the file, or {_LOWER_HEADER}",
        )
    for cell in header:
        if isinstance(cell, workbooks.Uncomputed):
            raise _no_result(cell, "the header")
    body.columns = _names(list(header.where(named, "")))
    _check_shape(body, spelling)
    return body


def _names(header: Collection[object]) -> list[str]:
    """The columns' names without padding. They must differ."""
    names = pd.Index([column_types.as_text(name) or ROW_NAME for name in header])
    if names.has_duplicates:
        raise CommandRefusal(
            f"Two columns are named {names[names.duplicated()][0]!r}.",
            f"Rename one, or {_LOWER_HEADER}",
        )
    return list(names)


def _check_shape(body: pd.DataFrame, spelling: Spelling) -> None:
    """Refuse what a wrong delimiter, a missing header or a short line leaves."""
    names = list(body.columns)
    if len(names) == 1 and spelling.delimiter is None:
        raise CommandRefusal(
            f"The table reads as the one column {listed(names)}.",
            "Give --skip-rows N if a title is above the header, or --delimiter, which also finds "
            "a line that has too many cells.",
        )
    n_numbers = pd.to_numeric(pd.Series(names), errors="coerce").count()
    if spelling.skip_rows is None and 2 * n_numbers > len(names):
        raise CommandRefusal(
            f"The header {listed(names, 3)} looks like data.",
            "Add a row of column names, or give --skip-rows 0 if these are the names.",
        )
    short = body.iloc[:, -1].isna()  # lines are padded at their end
    if short.any():
        row = body.loc[short.idxmax()].dropna()
        raise CommandRefusal(
            f"Data row {short.argmax() + 1:,} ({listed(list(row), 3)}) has {len(row)} of "
            f"{len(names)} cells.",
            "Correct it, or give --skip-footer N if the last rows are no data.",
        )


def _check_computed(body: pd.DataFrame, spelling: Spelling) -> None:
    """Refuse a formula without a result in any column that is to be read."""
    for name, column in body.drop(columns=ignored_among(list(body.columns), spelling)).items():
        for cell in column:
            if isinstance(cell, workbooks.Uncomputed):
                raise _no_result(cell, f"column {name!r}", f", or give --ignore {name!r}")


def _no_result(cell: workbooks.Uncomputed, place: str, otherwise: str = "") -> CommandRefusal:
    return CommandRefusal(
        f"Cell {cell.address}, in {place}, is a formula whose result the file does not hold.",
        f"Open the workbook in a spreadsheet and save it again{otherwise}.",
    )


def ignored_among(names: list[str], spelling: Spelling) -> list[str]:
    """The columns that --ignore names."""
    return [find(name, names, "--ignore") for name in spelling.ignore]


def typed_table(
    written: Table,
    spelling: Spelling,
    id_column: str | None = None,
    labels: Mapping[str, Collection[object]] | None = None,
) -> Table:
    """The table with columns of floats, datetimes, "boolean" or object (text). The id stays text.

    `labels` holds the columns that a saved model reads as labels, with those that it lists.
    """
    names, notes = list(written.frame.columns), list(written.notes)
    labels = labels or {}
    ignored = ignored_among(names, spelling)
    raw = written.frame.drop(columns=ignored)
    if ignored:
        notes.append(f"Not read, as --ignore asks: {listed(ignored, len(ignored))}.")
    verbatim = {find(name, names, "--text") for name in spelling.text}
    if id_column:
        verbatim.add(find(id_column, names, "--id"))
    numbers = tuple(find(name, names, "--number") for name in spelling.number)
    spelling = replace(spelling, number=numbers)

    with _naming_the_sheet(written):
        typed = {}
        for name, column in raw.items():
            if name in verbatim:
                typed[name] = column_types.texts(column, spelling)
            elif name in labels:
                typed[name] = column_types.typed_labels(column, spelling, labels[name])
            else:
                typed[name] = column_types.typed(column, spelling, notes)
        frame = pd.DataFrame(typed)
        _check_no_units(raw, frame, spelling)
        floats = frame.select_dtypes(float)
        if spelling.decimal is None:
            column_types.check_points(raw[floats.columns])
        if spelling.skip_footer is None:
            _check_no_totals(floats)

    chosen = verbatim | set(labels)
    if padded := [name for name in frame if name not in chosen and _is_digits(frame[name])]:
        notes.append(f"Read as labels, not numbers, for their leading zeros: {listed(padded)}.")
    markers: set[str] = set()
    for name, column in frame.items():
        markers.update(map(column_types.as_text, raw[name][column.isna()].dropna().unique()))
    if markers - {""}:
        notes.append(f"Read as missing: {listed(sorted(markers - {''}))}.")
    return replace(written, frame=frame, notes=notes)


def _is_digits(column: pd.Series) -> bool:
    values = column.dropna().unique() if column.dtype == object else []
    return len(values) > 0 and all(value.isdigit() for value in values)


def _check_no_units(raw: pd.DataFrame, frame: pd.DataFrame, spelling: Spelling) -> None:
    """Refuse a first row that holds nothing but marks such as "-", as a row of units may."""
    if frame.empty or frame.iloc[0].notna().any():
        return
    for mark in column_types.texts(raw.iloc[0], spelling).dropna():
        if mark.lower() not in column_types.MISSING:
            raise CommandRefusal(
                f"The row below the header holds no value, only marks such as {mark!r}.",
                f"Delete it if it is a row of units, or give --missing {mark!r} if it is data.",
            )


def _check_no_totals(numbers: pd.DataFrame) -> None:
    """Refuse a last row in which at least half of the numbers are the sums of their columns."""
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    sums = np.isclose(above.sum(), last, rtol=1e-3, atol=0) & (above.abs().gt(0).sum() > 2)
    if 2 * sums.sum() >= max(1, last.count()):
        raise CommandRefusal(
            f"The last row holds the sum of column {sums.idxmax()!r}.",
            "Give --skip-footer 1 if it is a row of totals, or --skip-footer 0 if it is data.",
        )

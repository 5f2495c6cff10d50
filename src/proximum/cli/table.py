"""A table that is being read, and the steps that its formats share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from proximum import runtime
from proximum.cli import column_types, layout, workbooks
from proximum.cli.request import Spelling
from proximum.cli.terminal import MORE_MEMORY, CommandRefusal

BYTES_PER_CELL = 200  # at the peak of reading, when a cell is held as text and as a value

# From the names by position: those to read, and the names of those that must stay as written.
Chooser = Callable[[Mapping[int, str]], tuple[dict[int, str], Collection[str]]]


class Needs(NamedTuple):
    """The columns to read, and those of them whose cells must stay as they are written."""

    columns: Collection[str]
    written: Collection[str] = ()


@dataclass
class Table:
    """The data, and what a reader of the report should know about how it was read."""

    name: str
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    sheet_note: str | None = None  # which of several sheets was read
    header: list[str] = field(default_factory=list)  # with the columns that were not read
    decimal: str | None = None  # the mark that its first rows prove
    # Of the columns that came as numbers: the texts for missing, and which had decimal commas.
    gaps: set[str] = field(default_factory=set)
    with_commas: list[str] = field(default_factory=list)


def no_rows(path: Path) -> CommandRefusal:
    return CommandRefusal(f"{path} has no rows of data.")


def check_size(path: Path, n_cells: int) -> None:
    """Refuse a table that could not be read within the memory budget."""
    most = runtime.budget() // BYTES_PER_CELL
    if n_cells > most:
        raise CommandRefusal(
            f"{path} is too large: it amounts to about {n_cells:,} cells, and the memory budget of "
            f"{runtime.format_bytes(runtime.budget())} allows {most:,}.",
            MORE_MEMORY,
        )


def layout_and_rest(
    path: Path, grid: pd.DataFrame, spelling: Spelling, table: Table
) -> tuple[layout.Layout, pd.DataFrame]:
    """The layout of a grid, and its rows below the header that are not blank."""
    grid = grid[layout.filled(grid).any(axis=1)]
    if grid.empty:
        raise no_rows(path)
    found = layout.find_layout(grid, spelling, table.notes)
    check_computed(grid.iloc[max(0, found.n_above - 1) : found.n_above], None)
    rest = grid.iloc[found.n_above :]
    table.decimal = column_types.proven_mark(rest.head(layout.TOP_ROWS))
    return found, rest


def check_computed(part: pd.DataFrame, column: str | None) -> None:
    """Refuse a formula without a result in a column, or else in the header."""
    for cell in part.to_numpy().flat:
        if isinstance(cell, workbooks.Uncomputed):
            place = f"column {column!r}" if column else "the header"
            otherwise = f", or give --ignore {column!r}" if column else ""
            raise CommandRefusal(
                f"Cell {cell.address}, in {place}, is a formula whose result the file does not "
                "hold.",
                f"Open the workbook in a spreadsheet and save it again{otherwise}.",
            )

"""Read a file as a table with named, typed columns, and keep account of what was left out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.cli import column_types, delimited, layout, parquet, text_files, workbooks
from proximum.cli.names import find, listed
from proximum.cli.request import Spelling
from proximum.cli.table import (
    Chooser,
    Needs,
    Table,
    check_computed,
    check_size,
    layout_and_rest,
    no_rows,
)
from proximum.cli.terminal import CommandRefusal
from proximum.types import Floats

_HEAD = 2**18  # characters of a text file that are read first, for its layout and its size
_MOST_DOUBTS = 5  # that are told in full; further columns are only named
_FOREIGN = {".arrow", ".dta", ".feather", ".html", ".json", ".jsonl", ".pkl", ".rda", ".rdata"}
_FOREIGN |= {".rds", ".sas7bdat", ".sav", ".tar", ".tgz", ".xml"}


def read_cells(path: Path, spelling: Spelling, needs: Callable[[list[str]], Needs]) -> Table:
    """The cells that are needed, as the file holds them, under their columns' names.

    `needs` sees the names as early as the format allows, and may raise.
    """
    name = "standard input" if path == text_files.STANDARD_INPUT else path.name
    table = Table(name, pd.DataFrame())

    def choose(names: Mapping[int, str]) -> tuple[dict[int, str], Collection[str]]:
        table.header = header = list(names.values())
        needed = needs(header)
        read = set(needed.columns) - set(ignored_among(header, spelling))
        return {at: name for at, name in names.items() if name in read}, needed.written

    suffix = path.suffix.lower()
    if suffix in _FOREIGN or path.stem.lower().endswith(".tar"):
        raise CommandRefusal(
            f"{path} is in a format that is not read.", "Save the table as CSV, Parquet or xlsx."
        )
    with _naming_the_sheet(table):
        if path.name.lower().endswith(parquet.SUFFIXES):
            chosen, _ = choose(dict(enumerate(layout.distinct_names(parquet.names_in(path)))))
            check_size(path, parquet.count_rows(path) * len(chosen))
            table.frame = parquet.read_parquet(path, list(chosen))
            table.frame.columns = list(chosen.values())
            table.decimal = column_types.proven_mark(table.frame.head(layout.TOP_ROWS))
        elif suffix in workbooks.SUFFIXES:
            _read_workbook(path, spelling, table, choose)
        else:
            delimited.read_text(path, spelling, table, choose, _HEAD)
            table.frame = layout.without_repeated_header(table.frame, table.notes)
        if not len(table.frame):
            raise no_rows(path)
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


def _read_workbook(path: Path, spelling: Spelling, table: Table, choose: Chooser) -> None:
    """Fill the table from a sheet."""
    check_size(path, workbooks.count_cells(path))
    sheet = workbooks.read_sheet(path, spelling)
    if len(sheet.all_names) > 1:
        table.sheet_note = (
            f"Read the sheet {sheet.name!r}, one of {len(sheet.all_names)}; "
            "--sheet NAME reads another."
        )
        table.notes.append(table.sheet_note)
    found, body = layout_and_rest(path, sheet.grid, spelling, table)
    chosen, _ = choose(found.names)
    body = body.reset_index(drop=True)
    n_rows, notes = layout.count_data_rows(len(body), body, body, found, spelling)
    table.notes += notes
    table.frame = body.iloc[:n_rows][list(chosen)].rename(columns=chosen)
    for name in table.frame:
        check_computed(table.frame[[name]], name)


def ignored_among(names: list[str], spelling: Spelling) -> list[str]:
    """The columns that --ignore names."""
    return [find(name, names, "--ignore") for name in spelling.ignore]


def typed_table(
    written: Table,
    spelling: Spelling,
    id_column: str | None = None,
    labels: Mapping[str, Collection[object]] | None = None,
    inputs: Collection[str] = (),
) -> Table:
    """The table with columns of floats, datetimes, "boolean" or text. The id stays text.

    `inputs` are the columns of saved models, and `labels` holds those that they read as labels,
    each with the labels that they list.
    """
    labels = labels or {}
    # A caller may have given the columns that it kept other names than the header's.
    names = list(dict.fromkeys([*written.frame.columns, *written.header]))
    verbatim = {find(name, names, "--text") for name in spelling.text}
    if id_column:
        verbatim.add(find(id_column, names, "--id"))
    spelling = replace(spelling, number=tuple(find(n, names, "--number") for n in spelling.number))
    reading = column_types.Reading(
        spelling, written.decimal, list(written.notes), gaps=set(written.gaps)
    )
    if written.with_commas:
        reading.understood[column_types.WITH_COMMAS] += written.with_commas
    if ignored := ignored_among(names, spelling):
        reading.notes.append(f"Not read, as --ignore asks: {listed(ignored, len(ignored))}.")

    def read(column: pd.Series) -> tuple[pd.Series, column_types.Reading] | CommandRefusal:
        own = column_types.Reading(spelling, written.decimal)
        try:
            if column.name in verbatim:
                return column_types.texts(column, own), own
            if column.name in labels:
                return column_types.typed_labels(column, own, labels[column.name]), own
            return column_types.typed(column, own, for_model=column.name in inputs), own
        except CommandRefusal as doubt:
            return doubt

    columns = [column for name, column in written.frame.items() if name not in ignored]
    slow_first = sorted(columns, key=lambda column: column.dtype.kind != "O")
    with ThreadPoolExecutor(runtime.n_threads()) as pool:
        found = pool.map(read, slow_first)
        outcomes = dict(zip((column.name for column in slow_first), found, strict=True))
    typed, doubts = {}, {}
    for name in (column.name for column in columns):
        if isinstance(outcome := outcomes[name], CommandRefusal):
            doubts[name] = outcome
        else:
            typed[name], own = outcome
            reading.add(own)
    with _naming_the_sheet(written):
        if doubts:
            raise _all_at_once(doubts)
        if spelling.skip_footer is None:
            _check_no_totals({name: typed[name] for name in typed if typed[name].dtype == float})
    return replace(written, frame=pd.DataFrame(typed, copy=False), notes=reading.summary())


def _all_at_once(doubts: dict[str, CommandRefusal]) -> CommandRefusal:
    """One refusal that names every doubtful column. Those that one option settles go together."""
    if len(doubts) == 1:
        return next(iter(doubts.values()))
    by_way_out = defaultdict(list)
    for name, doubt in doubts.items():
        by_way_out[doubt.way_out].append(name)
    groups = list(by_way_out.values())
    parts = [f"{len(doubts):,} columns are in doubt."]
    for number, (first, *alike) in enumerate(groups[:_MOST_DOUBTS], 1):
        also = f" So it is with {listed(alike, len(alike))}." if alike else ""
        parts.append(f"[{number}] {doubts[first].reason}{also} {doubts[first].way_out}")
    if rest := [name for group in groups[_MOST_DOUBTS:] for name in group]:
        parts.append(f"The others are {listed(rest, len(rest))}.")
    return CommandRefusal(" ".join(parts))


def _check_no_totals(columns: dict[str, pd.Series]) -> None:
    """Refuse a last row in which at least half of the numbers are the sums of their columns."""
    ending = {name: x for name in columns if not np.isnan((x := columns[name].to_numpy())[-1])}
    sums = []
    for n_seen, (name, numbers) in enumerate(ending.items(), 1):
        if _is_sum(numbers[-1], numbers[:-1]):
            sums.append(name)
        elif 2 * (n_seen - len(sums)) > len(ending):
            return
    if sums:
        raise CommandRefusal(
            f"The last row holds the sum of column {sums[0]!r}.",
            "Give --skip-footer 1 if it is a row of totals, or --skip-footer 0 if it is data.",
        )


def _is_sum(last: float, above: Floats) -> bool:
    total = above.sum()
    if np.isnan(total):  # leaving out the gaps is slower
        total = above.sum(where=above == above)
    is_close = np.isclose(total, last, rtol=1e-3, atol=0)
    return bool(is_close and (np.abs(above) > 0).sum() > 2)

"""Tell the data from what surrounds it: titles, the header, units, totals and closing remarks.

Text files and workbooks come here as a grid of cells without blank rows. None pads a short line.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proximum.cli.column_types import MISSING, as_text, is_value, values_among
from proximum.cli.names import ROW_NAME, listed
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.types import Mask

TOP_ROWS = 200  # that are searched for the header, and show what the columns hold
_MOST_CLOSING = 20  # last rows that are searched for totals
_LOWER_HEADER = "give --skip-rows N if the header is lower down."
_TOTAL = re.compile(r"((grand|overall) )?total[es]?\W*", re.I)
_REMARK = re.compile(r"[#(*].*|\W+|.*[^\W\d][:.,]? .*", re.S)
_NOTE = re.compile(r"[#*].*|[^\W\d][\w ]*:( .*)?", re.S)  # which no row that was cut resembles
_RULE = re.compile(r"[-=:+]{3,}")
_PERIOD = re.compile(r"(19|20)\d\d([-/].*)?|\d\d?[-/.]\d\d?[-/.]\d+")
_BRACKETED = re.compile(r"[(\[].*[)\]]")


class Layout(NamedTuple):
    """Where the data start, and the name of each column that has one, by its position."""

    n_above: int
    names: dict[int, str]


def filled(grid: pd.DataFrame) -> pd.DataFrame:
    """Which cells hold more than padding."""
    is_filled = np.frompyfunc(
        lambda cell: not isinstance(cell, str) or bool(cell.strip("\0").strip()), 1, 1
    )
    return grid.notna() & is_filled(grid.to_numpy(object)).astype(bool)


def find_layout(grid: pd.DataFrame, spelling: Spelling, notes: list[str]) -> Layout:
    """The layout that the top of a grid shows. `notes` learns what lies above the data."""
    top = grid.iloc[:TOP_ROWS]
    has = filled(top)
    if spelling.no_header:
        # A title is not followed by delimiters, as the lone cell of a row of data would be.
        n_titles = n_above = int((top.notna().sum(axis=1) > 1).argmax())
        used = np.flatnonzero(filled(grid.iloc[n_above:]).any())
        names = {at: f"V{at - used[0] + 1}" for at in range(used[0], used[-1] + 1)}
    else:
        n_titles, header = _header(top, has, spelling)
        n_above = n_titles + 1
        names = _named(header, has.iloc[n_above:])
        if spelling.skip_rows is None and _likeness_to_names(top, n_titles) == -1:
            notes.append(f"Took {listed(list(names.values()), 3)} for names; see --no-header.")
    if n_titles:
        titles = top.iloc[:n_titles].to_numpy()[has.iloc[:n_titles].to_numpy()]
        notes.append(f"Skipped above the table: {listed(list(titles))}.")
    if len(names) == 1 and spelling.delimiter is None:
        raise CommandRefusal(
            f"The table reads as the one column {listed(list(names.values()))}.",
            "Give --delimiter if it has more, or --skip-rows N if it starts lower down.",
        )
    if n_above < len(top) and all(map(_RULE.fullmatch, values_among(top.iloc[n_above]) or [""])):
        notes.append("Skipped a ruled line above the data.")
        n_above += 1
    if not spelling.no_header and _starts_with_units(top.iloc[n_above:][list(names)], spelling):
        units = top.iloc[n_above][has.iloc[n_above]]
        notes.append(f"Skipped a row of units below the header: {listed(list(units))}.")
        n_above += 1
    return Layout(n_above, names)


def _header(top: pd.DataFrame, has: pd.DataFrame, spelling: Spelling) -> tuple[int, pd.Series]:
    """The number of rows above the header, and its cells over the columns that they name."""
    usual = has.columns[2 * has.sum() >= len(has)]
    n_filled = has.sum(axis=1).to_numpy()
    at = int((n_filled > 1).argmax())  # a lone cell cannot name several columns
    if len(usual) < 2:
        return at, top.iloc[at]

    lengths = top.notna().sum(axis=1).to_numpy()
    if top.iloc[at, 0] == "#" and (lengths[at + 1 :] == lengths[at] - 1).all():  # numpy.savetxt
        return at, top.iloc[at].shift(-1)

    # R and pandas leave the first column, of row names, unnamed.
    is_full = has[usual[1:]].all(axis=1) & (n_filled >= np.median(n_filled) - 1) & (n_filled > 1)
    for full in np.flatnonzero(is_full).tolist():
        row = top.iloc[full][has.iloc[full]]
        is_comment = str(row.iloc[0]).startswith("# ")
        if _likeness_to_names(top, full) < 0 or (row.is_unique and not is_comment):
            if _likeness_to_names(top, full) > 0:
                return full, top.iloc[full]
            break

    # R's write.table does not even leave a place for the name of the row names.
    long = int((lengths == lengths[len(lengths) // 2]).argmax())
    is_one_short = long > 0 and lengths[long - 1] == lengths[long] - 1 == n_filled[long - 1]
    if is_one_short and has.iloc[long:, lengths[long] - 1].any() and top.iloc[long:, 0].is_unique:
        return long - 1, top.iloc[long - 1].shift(1)

    if spelling.skip_rows is None and _likeness_to_names(top, at) < -1:
        raise CommandRefusal(
            f"The header {listed(list(top.iloc[at][has.iloc[at]]), 3)} looks like data.",
            "Give --no-header if it is, or --skip-rows 0 if these are the names.",
        )
    return at, top.iloc[at]


def _likeness_to_names(top: pd.DataFrame, at: int) -> float:
    """How much more a row is like names than like the data below it. Negative if it is less."""
    row = top.iloc[at].dropna()
    if len(row) > 2 and list(map(as_text, row)) == list(map(str, range(len(row)))):
        return np.inf  # as pandas names the columns of an array
    rest = top.iloc[at + 1 :]
    others = rest[(rest.to_numpy() != top.iloc[at].to_numpy()).any(axis=1)]
    votes = 0
    for position, cell in row.items():
        own, below = values_among([cell]), values_among(rest[position])
        if not own or not below:
            continue
        # A row of units may come first, a remark last, and the header again in joined files.
        data = values_among(others[position]) if 0 < len(others) < len(rest) else below
        are_values = bool(data) and all(map(is_value, data[1:-1] if len(data) > 4 else data))
        if are_values and not is_value(own[0]):
            return np.inf
        if are_values and _PERIOD.fullmatch(own[0]) and not any(map(_PERIOD.fullmatch, below)):
            votes += 1  # a column for each year or day
        elif are_values:
            votes -= 2
        elif own[0] in below:
            votes -= 1
        elif 2 * len(set(below)) <= len(below):
            votes += 1
    return votes


def _named(header: pd.Series, has_below: pd.DataFrame) -> dict[int, str]:
    """The name of each column that has one, and of a first column that has only values."""
    cells = {at: cell for at, cell in header.dropna().items() if as_text(cell)}
    used = has_below.columns[has_below.any()]
    if len(used) and used[0] < min(cells):
        cells = {used[0]: ""} | cells
    return dict(zip(cells, distinct_names(list(cells.values())), strict=True))


def distinct_names(header: list[Any]) -> list[str]:
    """The columns' names without padding. They must differ."""
    names = pd.Index([as_text(name) or ROW_NAME for name in header])
    if names.has_duplicates:
        raise CommandRefusal(
            f"Two columns are named {names[names.duplicated()][0]!r}.",
            f"Rename one, give --no-header if there is none, or {_LOWER_HEADER}",
        )
    return list(names)


def _starts_with_units(body: pd.DataFrame, spelling: Spelling) -> bool:
    """Whether the first row has no value, and only signs or words over columns of numbers."""
    if len(body) < 3:
        return False
    markers = MISSING | {""} | {as_text(marker).lower() for marker in spelling.missing}
    cells = {at: as_text(cell) for at, cell in body.iloc[0].dropna().items()}
    units = {at: text for at, text in cells.items() if text.lower() not in markers}
    for at, text in units.items():
        if is_value(text) or text in map(as_text, body[at].iloc[1:]):
            return False
        below = values_among(body[at].iloc[1:-1])
        is_aside = _BRACKETED.fullmatch(text) and not any(map(_BRACKETED.fullmatch, below))
        is_over_values = below and all(map(is_value, below))
        if values_among([text]) and not is_aside and not is_over_values:
            return False
    return bool(units)


def without_repeated_header(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The rows that are not the names again, as joining files leaves them. `notes` learns of it."""
    if any(dtype.kind != "O" for dtype in frame.dtypes):
        return frame
    named = [name for name in frame if name != ROW_NAME]
    # Labels may equal the names of their columns; a word among numbers cannot be data.
    firsts = {name: values_among(frame[name].head(_MOST_CLOSING))[:1] for name in named}
    if not any(first and is_value(first[0]) and not is_value(n) for n, first in firsts.items()):
        return frame
    repeats = frame
    for name in named:
        repeats = repeats[repeats[name].isin([name, f"\ufeff{name}", f'\ufeff"{name}"'])]
    if repeats.empty:
        return frame
    notes.append(f"Skipped {len(repeats):,} of the rows, where the header is repeated.")
    return frame.drop(repeats.index).reset_index(drop=True)


def may_be_no_data(columns: pd.DataFrame, named: list[int]) -> Mask:
    """Which rows need a look at all their cells, judging by these columns, the first among them."""
    others = [at for at in columns if at != named[0]]
    suspects = np.ones(len(columns), bool)  # at first, the rows with no value but perhaps the first
    for at in sorted(others, key=lambda at: columns[at].dtype.kind == "O"):  # numbers are quicker
        if suspects.all():
            suspects = ~_has_text(columns[at])
        elif suspects.any():
            suspects[suspects] = ~_has_text(columns[at][suspects])
    last = np.flatnonzero(~suspects)[-_MOST_CLOSING:]
    suspects[last] = [
        bool(_TOTAL.fullmatch(as_text(cell))) for cell in columns[named[0]].iloc[last]
    ]
    for at in set(others) - set(named):
        suspects |= _has_text(columns[at])
    return suspects


def _has_text(column: pd.Series) -> Mask:
    return np.asarray(column.notna() if column.dtype.kind != "O" else column.str.strip() != "")


def count_data_rows(
    n_rows: int, odd: pd.DataFrame, top: pd.DataFrame, layout: Layout, spelling: Spelling
) -> tuple[int, list[str]]:
    """How many rows are data, and notes on those that follow. The data must fit the header.

    `odd` holds, by their position, at least the rows that do not fit or may be no data.
    """
    has, first = filled(odd), min(layout.names)
    stop, notes = max(0, n_rows - (spelling.skip_footer or 0)), []
    if stop < n_rows:
        notes.append(f"Skipped the last {n_rows - stop:,} of the rows (--skip-footer).")
    if spelling.skip_footer is None:
        usual = values_among(top[first].iloc[: max(1, min(TOP_ROWS, n_rows // 2))])
        closing: list[str] = []
        while stop - 1 in odd.index:
            row = odd.loc[stop - 1]
            cells = list(map(as_text, row[has.loc[stop - 1]]))
            if not _is_closing(cells, pd.isna(row[max(layout.names)]), usual):
                break
            stop, closing = stop - 1, [cells[0], *closing]
        if closing:
            notes.append(f"Skipped below the data: {listed(closing)}; --skip-footer 0 keeps all.")
    _check_fit(odd[odd.index < stop], has[odd.index < stop], layout)
    return stop, notes


def _is_closing(cells: list[str], is_short: bool, usual: list[str]) -> bool:
    """Whether a row at the end is a total or a remark, unlike the `usual` first cells of rows."""
    label = cells[0]
    if _TOTAL.fullmatch(label):
        return label not in usual
    if is_short and _NOTE.fullmatch(label) and not any(map(_NOTE.fullmatch, usual)):
        return True  # whose commas are no delimiters
    is_unlike_data = is_short or not any(map(_REMARK.fullmatch, usual))
    return bool(len(cells) == 1 and is_unlike_data and _REMARK.fullmatch(label))


def _check_fit(rows: pd.DataFrame, has: pd.DataFrame, layout: Layout) -> None:
    """Refuse a row with a cell under no name, or one that ends before the last column."""
    beyond = has.drop(columns=list(layout.names))
    if beyond.any(axis=None):
        at = beyond.any(axis=1).idxmax()
        raise CommandRefusal(
            f"Column {beyond.loc[at].idxmax() + 1} has no name in the header "
            f"({listed(list(layout.names.values()), 3)}) but a value in the row "
            f"{listed(list(rows.loc[at][has.loc[at]]))}.",
            f"Correct the file, or {_LOWER_HEADER}",
        )
    short = rows[max(layout.names)].isna()
    if short.any():
        row = rows.loc[short.idxmax()].dropna()
        raise CommandRefusal(
            f"Data row {short.idxmax() + 1:,} ({listed(list(row), 3)}) has {len(row)} of "
            f"{max(layout.names) + 1} cells.",
            "Correct it, or give --skip-footer N if the last rows are no data.",
        )

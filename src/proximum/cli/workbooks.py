"""Get the cells of a workbook's sheet, as a spreadsheet shows them."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pandas as pd
import python_calamine

from proximum import runtime
from proximum.cli.names import find
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_BYTES_PER_CELL = 25  # of a workbook once it is unpacked
_FEWEST_ROWS = 6  # of a table that the command can use, with its header
_DAMAGE = (python_calamine.CalamineError, ElementTree.ParseError, zipfile.BadZipFile, zlib.error)

Corner = tuple[int, int]  # a row and a column, from 0


@dataclass(frozen=True)
class Uncomputed:
    """A formula that no spreadsheet has worked out, so that the file holds no value for it."""

    address: str


class Sheet(NamedTuple):
    """The cells of one sheet, header included, and the names of all sheets of its workbook."""

    name: str
    all_names: list[str]
    grid: pd.DataFrame


def count_cells(path: Path) -> int:
    """About how many cells the workbook holds, without reading them."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size // _BYTES_PER_CELL
    with _refusing_damage(path), zipfile.ZipFile(path) as archive:
        return sum(part.file_size for part in archive.infolist()) // _BYTES_PER_CELL


def read_sheet(path: Path, spelling: Spelling) -> Sheet:
    """The sheet that --sheet names, or else the first that holds a table."""
    with _refusing_damage(path):
        return runtime.interruptible(lambda: _read_sheet(path, spelling))


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise CommandRefusal(
            f"{path} is not a workbook that can be read: {reason_of(error)}"
        ) from None


def _read_sheet(path: Path, spelling: Spelling) -> Sheet:
    tells_merges = path.suffix.lower() != ".ods"
    with path.open("rb") as file, python_calamine.load_workbook(file) as book:
        names = book.sheet_names
        name = find(spelling.sheet or _first_table(book), names, "--sheet", "sheet")
        sheet = book.get_sheet_by_name(name, load_merged_cells=tells_merges)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        merges = sheet.merged_cell_ranges if tells_merges else _open_document_merges(path, name)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _mark_uncomputed(rows, _uncomputed_formulas(path, name))
    first = spelling.skip_rows or 0
    _spread_merges(rows, merges, first)
    return Sheet(name, names, pd.DataFrame(rows[first:], dtype=object))


def _first_table(book: python_calamine.CalamineWorkbook) -> str:
    """The first sheet that is not empty, hidden or a page of notes. Else the most like a table."""

    def likeness(entry: python_calamine.SheetMetadata) -> tuple[int, bool]:
        if entry.typ != python_calamine.SheetTypeEnum.WorkSheet:
            return 0, False
        rows = book.get_sheet_by_name(entry.name, load_merged_cells=False).to_python(nrows=100)
        n_wide = sum(sum(cell != "" for cell in row) > 1 for row in rows)
        return min(n_wide, _FEWEST_ROWS), entry.visible == python_calamine.SheetVisibleEnum.Visible

    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    seen = {}
    for entry in book.sheets_metadata:
        seen[entry.name] = likeness(entry)
        if seen[entry.name] == (_FEWEST_ROWS, True):
            break
    return max(seen, key=seen.__getitem__)


def _spread_merges(rows: list[list[Any]], merges: list[tuple[Corner, Corner]], first: int) -> None:
    """Give each cell of a merged range below the header the value that the file keeps in one."""
    if not merges:
        return
    n_filled = [sum(cell != "" for cell in row) for row in rows]
    header = next((at for at in range(first, len(rows)) if n_filled[at] > 1), len(rows))
    for (top, left), (bottom, right) in merges:
        for at in range(top, min(bottom + 1, len(rows))):
            # A row with nothing of its own is the lower half of a tall row.
            if top > header and n_filled[at]:
                for column in range(left, min(right + 1, len(rows[at]))):
                    rows[at][column] = rows[top][left]


def _open_document_merges(path: Path, name: str) -> list[tuple[Corner, Corner]]:
    """The merged ranges of a sheet in an .ods file, which calamine does not give."""
    prefix = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{prefix}number-{what}", 1))

    content = _part(path, "content.xml")
    if b"-spanned" not in content:
        return []
    tables = ElementTree.fromstring(content).iter(f"{prefix}table")
    table = next(table for table in tables if table.get(f"{prefix}name") == name)
    merges, top = [], 0
    for row in table.iter(f"{prefix}table-row"):
        left = 0
        for cell in row:
            height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if height * width > 1:
                merges.append(((top, left), (top + height - 1, left + width - 1)))
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
    return merges


def _uncomputed_formulas(path: Path, name: str) -> list[str]:
    """The addresses of the formulas without a result, which calamine gives as empty cells or 0."""
    book = ElementTree.fromstring(_part(path, "xl/workbook.xml"))
    entry = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(_part(path, "xl/_rels/workbook.xml.rels"))
    target = next(other.attrib["Target"] for other in links if other.get("Id") == link)
    content = _part(path, posixpath.join("xl", target).lstrip("/"))
    if not re.search(rb"[<:]f[ >/]", content):
        return []

    results = {}
    for cell in ElementTree.fromstring(content).iterfind(".//{*}c"):
        if cell.find("{*}f") is not None and "r" in cell.attrib:
            result = cell.findtext("{*}v")
            is_empty_text = result == "" and cell.get("t") == "str"
            if not is_empty_text:
                results[cell.attrib["r"]] = result
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to work them out on loading.
    asks_to_compute = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    if asks_to_compute and set(results.values()) == {"0"}:
        return list(results)
    return [address for address, result in results.items() if not result]


def _mark_uncomputed(rows: list[list[Any]], addresses: list[str]) -> None:
    """Put an `Uncomputed` at each address, growing the rows if it lies beyond their last value."""
    for address in addresses:
        letters = address.rstrip("0123456789")
        height, width = int(address[len(letters) :]), 0
        for letter in letters:
            width = 26 * width + ord(letter) - ord("A") + 1
        rows.extend([] for _ in range(height - len(rows)))
        row = rows[height - 1]
        row.extend([""] * (width - len(row)))
        row[width - 1] = Uncomputed(address)
    widest = max(map(len, rows), default=0)
    for row in rows:
        row.extend([""] * (widest - len(row)))


def _part(path: Path, name: str) -> bytes:
    """One of the files inside a workbook."""
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)

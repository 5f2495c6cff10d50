"""Give a column its type, or say why its cells leave the type in doubt.

Cells become numbers or dates only if all of them do, in one way. A column that merely resembles
numbers or dates is refused: as text it would be fitted as so many unrelated categories.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from proximum.cli.names import fold
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.types import Floats

MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#null!", "#div/0!"}
MISSING |= {"#value!", "#ref!", "#name?", "#num!"}
# Among words these may be answers; among numbers or dates they cannot.
NO_VALUE = MISSING | {"-", "--", "–", "—", ".", "..", "?", "none", "nil", "missing", "unknown"}

_CODE = re.compile(r"0\d+")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.I)
_FIGURE = r"[-+−(]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[-)]?"
_LIKE_NUMBER = re.compile(_FIGURE, re.I)
_WITH_UNIT = re.compile(rf"(\W{{1,3}}|[a-z]{{1,3}}\W?\s|[a-z]{{1,2}}\$)?{_FIGURE}\D{{0,12}}", re.I)
_LIKE_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-(0[1-9]|1[0-2])|\d\d?:\d\d(:[\d.]+)?"
    r"|(\d\d?[-. ]+[^\W\d]{3,9}[-., ]+|[^\W\d]{3,9}\.? \d\d?,? )(\d\d){1,2})([T ,].*)?"
)
_UTC_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?([-+]\d\d(?::?\d\d)?|Z|UTC)$")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")
# A comma or a point separates thousands only once the user has said which marks decimals.
_THOUSANDS_MARK = {".": ",", ",": ".", None: ""}
_FEW = 12  # so few distinct values make sound categories, even "36 months" and "60 months"


def as_text(cell: Any) -> str:
    """A cell without padding, its accents composed; a spreadsheet's 7.0 is "7"."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    elif isinstance(cell, Decimal):
        cell = format(cell, "f")
    return unicodedata.normalize("NFC", str(cell)).strip()


def as_number(text: str, spelling: Spelling) -> Decimal | None:
    """The exact value of a plainly written number, or None for any other text."""
    if spelling.decimal == ",":
        text = text.replace(",", ".")
    return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else None


def texts(cells: pd.Series, spelling: Spelling) -> pd.Series:
    """The cells as text without padding. Only empty ones and those of --missing are missing."""
    text = cells.astype(object).map(as_text, na_action="ignore").astype(object)
    return text.mask(text.isin(["", *map(as_text, spelling.missing)]))


def typed(cells: pd.Series, spelling: Spelling, notes: list[str]) -> pd.Series:
    """The column as numbers, dates, truth values or text. `notes` learns of shifted times."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_localize(None)  # the clock of the column's own zone
    text = texts(cells, spelling)
    stored = cells[text.notna()].infer_objects()
    if is_numeric_dtype(stored) and infer_dtype(stored) != "boolean":
        return _checked_numbers(stored.reindex(cells.index), text, spelling)
    if spelling.decimal == ",":  # a workbook's true numbers, among numbers typed as text
        is_number = cells.map(lambda cell: not isinstance(cell, str) and hasattr(cell, "real"))
        with_commas = text.map(lambda number: number.replace(".", ","), na_action="ignore")
        text = text.mask(is_number, with_commas)
    distinct = list(text.dropna().unique())
    values = [value for value in distinct if value.lower() not in NO_VALUE]

    def by_row(meanings: Any) -> pd.Series:
        return pd.Series(meanings, values).reindex(text).set_axis(text.index)

    if values:
        if all(value.lower() in ("true", "false") for value in values):
            return by_row(pd.array([value.lower() == "true" for value in values], "boolean"))
        if (dates := _dates(values, text, spelling)) is not None:
            return by_row(_on_the_clock(dates, values, str(cells.name), notes))
        if (numbers := _numbers(values, text, spelling)) is not None:
            return _checked_numbers(by_row(numbers), text, spelling)
    words = text.mask(text.isin([value for value in distinct if value.lower() in MISSING]))
    _check_one_spelling(words)
    return words


def typed_labels(cells: pd.Series, spelling: Spelling, known: Collection[object]) -> pd.Series:
    """A column that a model reads as labels, for showing. The model has settled all doubt."""
    words = {as_text(label) for label in known if isinstance(label, str)} - {""}
    if not words:
        with suppress(CommandRefusal):
            column = typed(cells, spelling, [])
            if column.dtype.kind in "fb":
                return column
    text = texts(cells, Spelling())
    markers = set(map(as_text, spelling.missing))
    strays = [value for value in text.dropna().unique() if value not in words]
    return text.mask(text.isin([s for s in strays if s in markers or s.lower() in MISSING]))


def check_points(cells: pd.DataFrame) -> None:
    """Refuse a table in which every point could as well separate thousands."""
    doubts = []
    for name, column in cells.items():
        for cell in column.dropna().unique():
            if isinstance(cell, str) and "." in cell:
                if _THOUSANDS_OR_DECIMALS.fullmatch(cell.strip()):
                    doubts.append((name, cell.strip()))
                elif re.fullmatch(r"[-+−]?\d*\.\d+(e[-+]?\d+)?", cell.strip(), re.I):
                    return
    if doubts:
        name, cell = doubts[0]
        raise CommandRefusal(
            f"Column {name!r} holds {cell!r}, where the point could mark decimals or thousands.",
            "Give '--decimal .' for decimals or '--decimal ,' for thousands.",
        )


def _dates(values: list[str], text: pd.Series, spelling: Spelling) -> pd.DatetimeIndex | None:
    """The time of each value, in UTC where it has an offset; None if these are no dates."""

    def read(form: str) -> pd.DatetimeIndex:
        return pd.to_datetime(values, format=form, errors="coerce", utc=True).tz_localize(None)

    for form in spelling.date_format:
        if not (dates := read(form)).hasnans:
            return dates
    if not _mostly(_LIKE_DATE.fullmatch, values):
        return None
    example = next(filter(_LIKE_DATE.fullmatch, values))
    with warnings.catch_warnings(action="ignore"):  # that the order asked for is impossible
        day_first = guess_datetime_format(example, dayfirst=True)
        month_first = guess_datetime_format(example, dayfirst=False)
    forms = [form for form in (day_first, month_first) if form and not form.startswith("%Y")]
    if not forms:  # after the year, the month always comes first
        forms = [form for form in ("ISO8601", month_first) if form]
    forms += [form.replace("%B", "%b") for form in forms]  # "May" is a full name and a short one
    readings = {form: read(form) for form in forms}
    best = min(readings, key=lambda form: readings[form].isna().sum())
    dates = readings.pop(best)
    if dates.hasnans:
        stray = values[dates.isna().argmax()]
        raise _stray(text, stray, "looks like dates", "--date-format '%d/%m/%y'")
    for form, other in readings.items():
        if not other.hasnans and (differs := dates != other).any():
            raise CommandRefusal(
                f"Column {text.name!r} holds {values[differs.argmax()]!r}, where day and month "
                "could be either way round.",
                f"Give --date-format '{best}' or --date-format '{form}'.",
            )
    return dates


def utc_offset(text: str) -> str | None:
    """The offset from UTC that ends a written time, if it has one."""
    found = _UTC_OFFSET.search(text)
    return found[1] if found else None


def _on_the_clock(
    utc: pd.DatetimeIndex, values: list[str], name: str, notes: list[str]
) -> pd.DatetimeIndex:
    """The times as they are written, unless their offsets differ and only UTC keeps their order."""
    offsets = set(map(utc_offset, values))
    if len(offsets) > 1:
        notes.append(f"Column {name!r} has several offsets from UTC, so its times are in UTC.")
    elif offset := offsets.pop():
        return utc + pd.Timestamp(f"2000-01-01 00:00 {offset}").utcoffset()
    return utc


def _numbers(values: list[str], text: pd.Series, spelling: Spelling) -> Floats | None:
    """The number that each value spells, or None if these are no numbers."""
    padded = next(filter(_CODE.fullmatch, values), None)
    if padded and text.name not in spelling.number and all(map(str.isdigit, values)):
        if len(values) <= _FEW:
            return None
        raise CommandRefusal(
            f"Column {text.name!r} holds {padded!r}, which could be a code or a padded number.",
            f"Give --text {text.name!r} (or --id) for codes, or --number {text.name!r}.",
        )
    point = spelling.decimal or "."
    gap = re.compile(rf"[\s'’{_THOUSANDS_MARK[spelling.decimal]}]")
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap.pattern}\d{{3}})+)"
    number = re.compile(
        rf"[-+−]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|inf|infinity)", re.I
    )
    strays = [value for value in values if not number.fullmatch(value)]
    if not strays:
        plain = [gap.sub("", value).replace(point, ".").replace("−", "-") for value in values]
        return np.array([float(value) for value in plain])
    has_units = len(values) > _FEW and _mostly(_WITH_UNIT.fullmatch, values)
    if not has_units and not _mostly(_LIKE_NUMBER.fullmatch, values):
        return None
    option = None
    if re.fullmatch(r"[-+−]?[\d\s.,]*[.,][\d\s.,]*", strays[0]):
        option = "'--decimal ,' for 1.234,5 or '--decimal .' for 1,234.5"
    elif len(strays) <= 3:
        option = f"--missing {strays[0][:60]!r} if that means no value"
    raise _stray(text, strays[0], "looks like numbers", option)


def _checked_numbers(numbers: pd.Series, text: pd.Series, spelling: Spelling) -> pd.Series:
    """Finite floats, missing wherever they equal a number of --missing, however it is written."""
    numbers = numbers.astype(float).rename(text.name)
    markers = [as_number(as_text(marker), spelling) for marker in spelling.missing]
    numbers = numbers.mask(numbers.isin([float(each) for each in markers if each is not None]))
    if (endless := np.isinf(numbers)).any():
        value = text[endless].iloc[0]
        option = f"--missing {value!r} if that means no value"
        raise _stray(text, value, "needs finite numbers", option)
    return numbers


def _check_one_spelling(words: pd.Series) -> None:
    """Refuse categories of which two differ only in case, spacing or a final point."""
    counts = words.value_counts()
    if 2 * len(counts) > counts.sum() > _FEW:
        return  # names or free text, not categories
    seen: dict[str, str] = {}
    for word in counts.index:
        usual = seen.setdefault(fold(word).rstrip("."), word)
        if usual != word:
            raise _stray(words, word, f"holds {usual[:60]!r}", None)


def _mostly(test: Callable[[str], object], values: list[str]) -> bool:
    """Whether at least half of the values pass the test."""
    return 2 * sum(1 for value in values if test(value)) >= len(values)


def _stray(text: pd.Series, value: str, claim: str, option: str | None) -> CommandRefusal:
    """The refusal of a value that does not go with its column. `option` may settle it."""
    row = int((text == value).to_numpy().argmax()) + 1
    options = [option] if option else []
    if row == len(text):
        options.append("--skip-footer 1 if that row is no data")
    options.append(f"--text {text.name!r} to take the cells as written or --ignore {text.name!r}")
    return CommandRefusal(
        f"Column {text.name!r} {claim}, but data row {row:,} has {value[:60]!r}.",
        f"Correct the file, or give {', '.join(options)}.",
    )

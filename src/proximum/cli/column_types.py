"""Give a column its type, or say why its cells leave the type in doubt.

Cells become numbers or dates only if all of them do, in one way. A column that merely resembles
numbers or dates is refused: as text it would be fitted as so many unrelated categories.
"""

import re
import threading
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from proximum.cli import written_numbers
from proximum.cli.names import fold, listed
from proximum.cli.request import Spelling
from proximum.cli.terminal import CommandRefusal
from proximum.types import Floats, Mask

MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#null!", "#div/0!"}
MISSING |= {"#value!", "#ref!", "#name?", "#num!"}
# Among words these may be answers; among numbers or dates they cannot.
NO_VALUE = MISSING | {"-", "--", "–", "—", ".", "..", "?", "none", "nil", "missing", "unknown"}

TEXT = pd.Series([""]).dtype  # as pandas holds it: its own type since version 3, before it objects
TRUTHS = ("true", "false")
WITH_COMMAS = "with a comma as the decimal mark"

_PADDED = re.compile(r"0\d+")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.I)
# A, XY, 12b, 3+ and PC 17599, but neither a word nor 12 kg nor 5k.
_CODE = re.compile(r"[A-Z]{1,2}|\d+[a-jl-z+]|(?!\d+[KM]$)(?=.*\d)[A-Z\d][^a-z]*|[A-Z]\S*[ /]\S*\d+")
_MONTH = re.compile(r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*")
_LIKE_DATE = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(\d\d{_MONTH.pattern}\d{{4}}|"  # as SAS and Stata write them
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d{4}-(0[1-9]|1[0-2])"
    r"|(\d\d?[-. ]+[^\W\d]{3,9}[-., ]+|[^\W\d]{3,9}\.? \d\d?,? )(\d\d){1,2})([T ,].*)?"
)
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?", re.I)
_UTC_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?([-+]\d\d(?::?\d\d)?|Z|UTC)$")
_FEW = 12  # so few distinct values make sound categories, even "36 months" and "60 months"
_FEW_CODES = 30  # distinct values, among which even one code shows that the digits are codes too
_RARE = 5  # a spelling is a slip if the usual one is so many times as common
_SAMPLE = 500  # values that tell what a column resembles
_ONE_THREAD = threading.Lock()  # all threads share the filters of warnings


@dataclass
class Reading:
    """What is known about how a table spells its cells, and what has been understood of them."""

    spelling: Spelling
    decimal: str | None = None  # the mark that the table's own numbers prove
    notes: list[str] = field(default_factory=list)
    understood: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    gaps: set[str] = field(default_factory=set)  # the texts that were read as missing

    def add(self, other: "Reading") -> None:
        """Take over what has been understood of further columns."""
        self.notes += other.notes
        self.gaps |= other.gaps
        for how, names in other.understood.items():
            self.understood[how] += names

    def summary(self) -> list[str]:
        """The notes, with one for all the columns that were understood in the same way."""
        shared = [f"Read {how}: {listed(names)}." for how, names in self.understood.items()]
        gaps = sorted(self.gaps - {""})
        return [*self.notes, *shared, *([f"Read as missing: {listed(gaps)}."] if gaps else [])]


def as_text(cell: Any) -> str:
    """A cell without padding, its accents composed; a spreadsheet's 7.0 is "7"."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    elif isinstance(cell, Decimal):
        cell = format(cell, "f")
    elif isinstance(cell, timedelta) and cell.days >= 0:  # in hours, as a spreadsheet shows it
        of_day = timedelta(seconds=cell.seconds, microseconds=cell.microseconds)
        hours, rest = str(of_day).split(":", 1)
        cell = f"{24 * cell.days + int(hours)}:{rest}"
    text = unicodedata.normalize("NFC", str(cell)).rstrip("\0").strip()
    return re.sub("\r\n?", "\n", text) if "\r" in text else text


def as_number(text: str, spelling: Spelling) -> Decimal | None:
    """The exact value of a plainly written number, or None for any other text."""
    if spelling.decimal == ",":
        text = text.replace(",", ".")
    return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else None


def is_value(text: str) -> bool:
    """Whether the text is a number, a date or a time, and so no word."""
    return bool(
        written_numbers.is_number(text) or _LIKE_DATE.fullmatch(text) or _CLOCK.fullmatch(text)
    )


def values_among(cells: Iterable[Any]) -> list[str]:
    """The texts of the cells, without those that say "no value"."""
    found = (as_text(cell) for cell in cells if not pd.isna(cell))
    return [text for text in found if text and text.lower() not in NO_VALUE]


def proven_mark(rows: pd.DataFrame) -> str | None:
    """The decimal mark, if some columns of text are numbers only with it, and none with another."""
    proven: set[str] = set()
    for _, column in rows.items():
        found = [cell for cell in column.unique() if isinstance(cell, str)]
        may_tell = set(written_numbers.MARKS).intersection("".join(found)) - proven
        if may_tell and (written := values_among(found)) and written_numbers.is_number(written[0]):
            marks = written_numbers.Column(written).marks()
            proven.update(marks if len(marks) == 1 else ())
    return proven.pop() if len(proven) == 1 else None


class _Distinct:
    """A column as its distinct cells, so that each is looked at once."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        self.written, self.name, self.index = cells, cells.name, cells.index
        first = cells.iloc[:_SAMPLE]
        if len(cells) > _SAMPLE and first.is_unique and not cells.hasnans:  # it would gain nothing
            self.codes, found = np.arange(len(cells)), cells
        else:
            self.codes, found = pd.factorize(cells)
        self.cells = pd.Series(found.array, dtype=found.dtype, copy=False)
        self.texts = _as_texts(self.cells)
        gaps = {"", *map(as_text, missing)}
        short = self.texts[self.texts.str.len() <= max(map(len, NO_VALUE | gaps))]
        # The cells that may say "missing": always, which is None, or as this marker.
        self.markers = {
            at: None if text in gaps else text.lower()
            for at, text in zip(short.index.tolist(), short.tolist(), strict=True)
            if text in gaps or text.lower() in NO_VALUE
        }

    def without(self, markers: Collection[str]) -> Mask:
        """Which cells are neither empty, nor of --missing, nor such markers."""
        kept = np.ones(len(self.texts), bool)
        kept[[at for at, text in self.markers.items() if text is None or text in markers]] = False
        return kept

    def by_row(self, kept: Mask, meanings: Any) -> pd.Series:
        """The column with these meanings for the kept cells, and missing elsewhere."""
        places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        values = pd.api.extensions.take(meanings, places[self.codes], allow_fill=True)
        return pd.Series(values, self.index, values.dtype, self.name, copy=False)

    def as_words(self, kept: Mask) -> pd.Series:
        """The column as the texts of the kept cells, and missing elsewhere."""
        if kept.all() and self.codes.min(initial=0) >= 0 and self.texts.equals(self.cells):
            return self.written
        by_row = self.texts.where(kept).array.take(self.codes, allow_fill=True)
        return pd.Series(by_row, self.index, TEXT, self.name, copy=False)


def _as_texts(cells: pd.Series) -> pd.Series:
    """`as_text` of each cell. Plain words stay as they are held, which spares a million ids."""
    if infer_dtype(cells) == "string" and not cells.str.contains("[^!-~]").any():
        return cells.astype(TEXT)
    return pd.Series(list(map(as_text, cells.to_numpy(object))), dtype=TEXT)


def texts(cells: pd.Series, reading: Reading) -> pd.Series:
    """The cells as text without padding. Only empty ones and those of --missing are missing."""
    column = _Distinct(cells, reading.spelling.missing)
    kept = column.without(())
    reading.gaps.update(column.texts[~kept])
    return column.as_words(kept)


def typed(cells: pd.Series, reading: Reading, *, for_model: bool = False) -> pd.Series:
    """The column as numbers, dates, truth values or text.

    One `for_model`, a saved one, gets no meaning that the model may not share.
    """
    spelling = reading.spelling
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_localize(None)  # the clock of the column's own zone
    if cells.dtype.kind in "iuf":
        return _checked_numbers(cells, reading)
    if cells.dtype.kind == "M" and not spelling.missing:
        return cells
    column = _Distinct(cells, spelling.missing)
    kept = column.without(NO_VALUE)
    meanings = _meanings(column, kept, reading, for_model) if kept.any() else None
    if meanings is None:
        kept = column.without(MISSING)
        if not for_model:
            _spell_alike(column, kept, reading)
        result = column.as_words(kept)
    else:
        result = column.by_row(kept, meanings)
        if result.dtype.kind == "f":
            result = _checked_numbers(result, reading)
    reading.gaps.update(column.texts[~kept])
    return result


def _meanings(column: _Distinct, kept: Mask, reading: Reading, for_model: bool) -> Any:
    """The truth value, date or number that each kept cell means, or None if they are words."""
    found = column.texts[kept]
    sample = found.iloc[:: 1 + len(found) // _SAMPLE].tolist()
    may_mean = any(is_value(text) or text.lower() in TRUTHS for text in sample)
    if not (may_mean or reading.spelling.date_format):
        return None
    values = found.tolist()
    if all(value.lower() in TRUTHS for value in values):
        return pd.array([value.lower() == "true" for value in values], "boolean")
    if (dates := _dates(values, column, reading.spelling)) is not None:
        return _on_the_clock(dates, values, str(column.name), reading).to_numpy()
    if _mostly(_CLOCK.fullmatch, values):
        return None if for_model else _hours(values, column, reading)
    if not _mostly(written_numbers.is_number, values):
        return None
    figures = [
        _without_mark(cell) or text
        for cell, text in zip(column.cells[kept].tolist(), values, strict=True)
    ]
    return _numbers(values, written_numbers.Column(figures), column, reading, for_model)


def _without_mark(cell: Any) -> str | None:
    """A fraction that a file stores as a number, spelled so that no decimal mark matters."""
    if not isinstance(cell, float | Decimal) or "." not in as_text(cell):
        return None
    is_negative, digits, exponent = Decimal(str(cell)).as_tuple()
    return f"{'-' * is_negative}{''.join(map(str, digits))}e{exponent}"


def typed_labels(cells: pd.Series, reading: Reading, known: Collection[object]) -> pd.Series:
    """A column that a model reads as labels, for showing. The model has settled all doubt."""
    words = {as_text(label) for label in known if isinstance(label, str)} - {""}
    if not words:
        with suppress(CommandRefusal):
            trial = Reading(reading.spelling, reading.decimal)
            result = typed(cells, trial, for_model=True)
            if result.dtype.kind in "fb":
                reading.gaps |= trial.gaps
                return result
    column = _Distinct(cells, reading.spelling.missing)
    kept = column.without(MISSING) | column.texts.isin(words).to_numpy()
    reading.gaps.update(column.texts[~kept])
    return column.as_words(kept)


def _dates(values: list[str], column: _Distinct, spelling: Spelling) -> pd.DatetimeIndex | None:
    """The time of each value, in UTC where it has an offset; None if these are no dates."""

    def read(form: str) -> pd.DatetimeIndex:
        return pd.to_datetime(values, format=form, errors="coerce", utc=True).tz_localize(None)

    for form in spelling.date_format:
        if not (dates := read(form)).hasnans:
            return dates
    if not _mostly(_LIKE_DATE.fullmatch, values):
        return None
    example = next(filter(_LIKE_DATE.fullmatch, values))
    # pandas guesses no format from a month that is not in title case, nor from most 12-hour times.
    example = _MONTH.sub(lambda month: month[0].title(), example)
    example = re.sub(r"\d\d?((?::\d\d){1,2} ?)[AP]M", r"11\1AM", example, flags=re.I)
    # pandas warns if the order asked for is impossible.
    with _ONE_THREAD, warnings.catch_warnings(action="ignore"):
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
        raise _stray(column, stray, "looks like dates", "--date-format '%d/%m/%y'")
    for form, other in readings.items():
        if not other.hasnans and (differs := dates != other).any():
            raise CommandRefusal(
                f"Column {column.name!r} holds {values[differs.argmax()]!r}, where day and month "
                "could be either way round.",
                f"Give --date-format '{best}' or --date-format '{form}'.",
            )
    return dates


def utc_offset(text: str) -> str | None:
    """The offset from UTC that ends a written time, if it has one."""
    found = _UTC_OFFSET.search(text)
    return found[1] if found else None


def _on_the_clock(
    utc: pd.DatetimeIndex, values: list[str], name: str, reading: Reading
) -> pd.DatetimeIndex:
    """The times as they are written, unless their offsets differ and only UTC keeps their order."""
    offsets = set(map(utc_offset, values))
    if len(offsets) > 1:
        reading.notes.append(
            f"Column {name!r} has several offsets from UTC, so its times are in UTC."
        )
    elif offset := offsets.pop():
        return utc + pd.Timestamp(f"2000-01-01 00:00 {offset}").utcoffset()
    return utc


def _hours(values: list[str], column: _Distinct, reading: Reading) -> Floats:
    """Times of day as hours from midnight."""
    hours, lengths = [], set()
    for value in values:
        if not (clock := _CLOCK.fullmatch(value)):
            raise _stray(column, value, "looks like times", if_missing(value))
        hour = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
        hours.append(hour + int(clock[2]) / 60 + float(clock[3] or 0) / 3600)
        lengths.add(clock[3] is None)
    if len(lengths) > 1 and max(hours) > 24:  # 59:30 beside 1:02:10 is minutes and seconds
        raise _stray(column, values[np.argmax(hours)], "looks like times of day", None)
    reading.understood["as times, in hours"].append(str(column.name))
    return np.array(hours)


def _numbers(
    values: list[str],
    numbers: written_numbers.Column,
    column: _Distinct,
    reading: Reading,
    for_model: bool,
) -> Floats | None:
    """The number that each value spells, or None if these are labels that resemble numbers."""
    name, spelling, unit = str(column.name), reading.spelling, numbers.unit
    is_declared = name in spelling.number
    if not is_declared and len(values) <= _FEW:
        is_amount = unit == "%" or written_numbers.is_currency(unit)
        if (unit and (for_model or not is_amount)) or all(text[0] == "(" for text in values):
            return None
    padded = next(filter(_PADDED.fullmatch, values), None)
    if padded and not is_declared and all(map(str.isdigit, values)):
        if len(values) > _FEW:
            raise CommandRefusal(
                f"Column {name!r} holds {padded!r}, which could be a code or a padded number.",
                f"Give --text {name!r} (or --id) for codes, or --number {name!r}.",
            )
        reading.understood["as labels, not numbers, for their leading zeros"].append(name)
        return None

    allowed = [spelling.decimal] if spelling.decimal else written_numbers.MARKS
    marks = [mark for mark in numbers.marks() if mark in allowed]
    if not marks:
        strays = [values[at] for at in min(map(numbers.strays, allowed), key=len)]
        if not is_declared and _are_codes(strays, len(values)):
            reading.understood["as labels, since they mix digits and letters"].append(name)
            return None
        if len(values) <= _FEW and not _mostly(_is_bare_number, values):
            return None  # such as "6 months" and "1 year"
        option = if_missing(strays[0]) if len(strays) <= 3 else None
        if re.fullmatch(r"[-+−]?[\d\s.,]*[.,][\d\s.,]*", strays[0]):
            option = "'--decimal ,' for 1.234,5 or '--decimal .' for 1,234.5"
        raise _stray(column, strays[0], "looks like numbers", option)

    mark, marked = marks[0], numbers.with_a_mark()
    if marked is not None:
        if len(marks) > 1 and reading.decimal is None:
            raise CommandRefusal(
                f"Column {name!r} holds {values[marked]!r}, which could have decimals or "
                "thousands.",
                "Give the decimal mark, as '--decimal .' or '--decimal ,'.",
            )
        if len(marks) > 1:
            mark = reading.decimal or mark
        if mark == ",":
            reading.understood[WITH_COMMAS].append(name)
        elif any("," in value for value in values):
            reading.understood["with commas for thousands"].append(name)
    return _in_units(numbers.values(mark), unit, name, reading, for_model)


def _is_bare_number(text: str) -> bool:
    parts = written_numbers.taken_apart(text)
    return parts is not None and not parts.unit


def _are_codes(strays: list[str], n_values: int) -> bool:
    """Whether the values that are no numbers show that the column is one of codes."""
    n_codes = sum(1 for stray in strays if _CODE.fullmatch(stray) and not _is_bare_number(stray))
    if n_values <= _FEW_CODES and n_codes == len(strays):
        return True
    return n_codes > 3 and 2 * n_codes >= len(strays)


def _in_units(numbers: Floats, unit: str, name: str, reading: Reading, for_model: bool) -> Floats:
    """The numbers that stood beside a unit."""
    if unit == "%" and reading.spelling.percent == "fraction":
        reading.understood["as fractions, 5% as 0.05"].append(name)
        # Shifting the digits gives the very number that 0.036 spells, which dividing may not.
        return np.array([float(Decimal(str(number)).scaleb(-2)) for number in numbers.tolist()])
    if unit == "%" and for_model and reading.spelling.percent is None:
        raise CommandRefusal(
            f"Column {name!r} holds percentages, and the model may know 5% as 5 or as 0.05.",
            "Give --percent points for 5 or --percent fraction for 0.05, or --text COL if the "
            "model takes the text.",
        )
    if unit:
        reading.understood[f"as numbers, without their {unit!r}"].append(name)
    return numbers


def _checked_numbers(numbers: pd.Series, reading: Reading) -> pd.Series:
    """Finite floats, missing wherever they equal a number of --missing, however it is written."""
    are_whole = numbers.dtype.kind in "iu"
    if numbers.dtype != float:
        numbers = numbers.astype(float)
    for marker in map(as_text, reading.spelling.missing):
        is_endless = marker.lower().lstrip("+-") in ("inf", "infinity")
        value = marker if is_endless else as_number(marker, reading.spelling)
        if value is not None and (is_marker := numbers == float(value)).any():
            numbers = numbers.mask(is_marker)
            reading.gaps.add(marker)
    if not are_whole and (endless := np.isinf(numbers.to_numpy())).any():
        text = str(numbers[endless].iloc[0])
        raise _stray(_Distinct(numbers, ()), text, "needs finite numbers", if_missing(text))
    return numbers


def _spell_alike(column: _Distinct, kept: Mask, reading: Reading) -> None:
    """Correct a category's slips of case, spacing or a final point. Rivals of like weight raise."""
    if 2 * kept.sum() > len(column.codes) and kept.sum() > _FEW:
        return  # names or free text, not categories
    words = column.texts[kept].tolist()
    if len(set(map(_stem, words))) == len(words):
        return
    n_rows = np.bincount(column.codes + 1, minlength=len(kept) + 1)[1:][kept]
    if 2 * len(words) > n_rows.sum() > _FEW:
        return  # the same, in the few rows that have a value
    tally: Counter[str] = Counter()
    for word, count in zip(words, n_rows.tolist(), strict=True):
        tally[word] += count
    counts = dict(tally.most_common())
    seen: dict[str, str] = {}
    slips = {}
    for word, count in counts.items():
        usual = seen.setdefault(_stem(word), word)
        if usual == word:
            continue
        is_rare = _RARE * count <= counts[usual] or (count == 1 and counts[usual] > 2)
        is_genotype = len(word) == 2 and word[0].lower() == word[1].lower()  # aa is rare beside AA
        if word.split() == usual.split() or (is_rare and not is_genotype):
            slips[word] = usual
        elif len(counts) <= _FEW or counts[usual] >= _RARE:  # else both are specks among many
            raise _stray(column, word, f"holds {usual[:60]!r}", None)
    if slips:
        column.texts = column.texts.replace(slips)
        reading.notes.append(
            f"In column {column.name!r}, read {listed(list(slips))} as the more common "
            f"{listed(list(slips.values()))}; --text keeps them apart."
        )


def _stem(word: str) -> str:
    """What the spellings of a label have in common."""
    return fold(word).rstrip(".") or word


def _mostly(test: Callable[[str], object], values: Sequence[str]) -> bool:
    """Whether at least half of the values pass the test, judging by an even sample of many."""
    sample = values[:: 1 + len(values) // _SAMPLE]
    return 2 * sum(1 for value in sample if test(value)) >= len(sample)


def if_missing(value: str) -> str:
    """The way out for a cell that may stand for no value."""
    return f"--missing {value[:60]!r} if that means no value"


def _stray(column: _Distinct, value: str, claim: str, option: str | None) -> CommandRefusal:
    """The refusal of a value that does not go with its column. `option` may settle it."""
    row = int(np.append(column.texts == value, False)[column.codes].argmax()) + 1
    options = [option] if option else []
    if row == len(column.codes):
        options.append("--skip-footer 1 if that row is no data")
    options.append(
        f"--text {column.name!r} to take the cells as written or --ignore {column.name!r}"
    )
    return CommandRefusal(
        f"Column {column.name!r} {claim}, but data row {row:,} has {value[:60]!r}.",
        f"Correct the file, or give {', '.join(options)}.",
    )

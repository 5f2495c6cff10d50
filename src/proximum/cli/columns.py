"""Give a column its type, or say why its cells leave the type in doubt.

Cells become numbers or dates only if all of them do, in one way. A column that merely resembles
numbers or dates is refused: as text it would be fitted as so many unrelated categories.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from proximum.cli.names import fold
from proximum.cli.request import Spelling

MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "#n/a", "#null!", "#div/0!"}
MISSING |= {"#value!", "#ref!", "#name?", "#num!"}
# Among words these may be answers; among numbers or dates they cannot.
NO_VALUE = MISSING | {"-", "--", "–", "—", ".", "..", "?", "none", "nil", "missing", "unknown"}

_CODE = re.compile(r"0\d+")
_FIGURE = r"[-+−(]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[-)]?"
_LIKE_NUMBER = re.compile(_FIGURE, re.I)
_WITH_UNIT = re.compile(rf"(\W{{1,3}}|[a-z]{{1,3}}\W?\s|[a-z]{{1,2}}\$)?{_FIGURE}\D{{0,12}}", re.I)
_LIKE_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-(0[1-9]|1[0-2])|\d\d?:\d\d(:[\d.]+)?"
    r"|(\d\d?[-. ]+[^\W\d]{3,9}[-., ]+|[^\W\d]{3,9}\.? \d\d?,? )(\d\d){1,2})([T ,].*)?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")
_FEW = 12  # so few distinct values make sound categories, even "36 months" and "60 months"


def as_text(cell: Any) -> str:
    """A cell without padding, its accents composed; a spreadsheet's 7.0 is "7"."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return unicodedata.normalize("NFC", str(cell)).strip()


def texts(cells: pd.Series, spelling: Spelling) -> pd.Series:
    """The cells as they are written. Only empty ones and those of --missing are missing."""
    text = cells.astype(object).map(as_text, na_action="ignore").astype(object)
    return text.mask(text.isin(["", *map(as_text, spelling.missing)]))


def typed(cells: pd.Series, spelling: Spelling) -> pd.Series:
    """The column as numbers, dates, truth values or text."""
    text = texts(cells, spelling)
    stored = cells[text.notna()].infer_objects()
    if is_numeric_dtype(stored) and infer_dtype(stored) != "boolean":
        return _finite(stored.reindex(cells.index), text)
    if spelling.decimal == ",":  # a workbook's true numbers, among numbers typed as text
        is_number = cells.map(lambda cell: not isinstance(cell, str) and hasattr(cell, "real"))
        text = text.mask(is_number, text.map(lambda t: t.replace(".", ","), na_action="ignore"))
    distinct = list(text.dropna().unique())
    values = [value for value in distinct if value.lower() not in NO_VALUE]
    for read in (_truths, _dates, _numbers) if values else ():
        if (meanings := read(values, text, spelling)) is not None:
            column = pd.Series(meanings, values).reindex(text).set_axis(text.index)
            return _finite(column, text) if read is _numbers else column
    words = text.mask(text.isin([value for value in distinct if value.lower() in MISSING]))
    _check_one_spelling(words)
    return words


def check_points(cells: pd.DataFrame) -> None:
    """Refuse a table in which every point could as well separate thousands."""
    doubt = None
    for name, column in cells.items():
        for cell in column.dropna().unique():
            if isinstance(cell, str) and "." in cell:
                if _THOUSANDS_OR_DECIMALS.fullmatch(cell.strip()):
                    doubt = doubt or (name, cell.strip())
                elif re.fullmatch(r"[-+−]?\d*\.\d+(e[-+]?\d+)?", cell.strip(), re.I):
                    return
    if doubt:
        raise ValueError(
            f"Column {doubt[0]!r} holds {doubt[1]!r}, where the point could mark decimals or "
            "thousands. Give '--decimal .' for decimals or '--decimal ,' for thousands."
        )


def _truths(values: list[str], text: pd.Series, spelling: Spelling) -> Any:
    if any(value.lower() not in ("true", "false") for value in values):
        return None
    return pd.array([value.lower() == "true" for value in values], "boolean")


def _dates(values: list[str], text: pd.Series, spelling: Spelling) -> Any:
    def read(form: str) -> pd.DatetimeIndex:
        return pd.to_datetime(values, format=form, errors="coerce", utc=True).tz_localize(None)

    for form in spelling.date_format:
        if not (dates := read(form)).hasnans:
            return dates
    if not _mostly(_LIKE_DATE.fullmatch, values):
        return None
    example = next(filter(_LIKE_DATE.fullmatch, values))
    with warnings.catch_warnings(action="ignore"):  # that the order asked for is impossible
        forms = [guess_datetime_format(example, dayfirst=first) for first in (True, False)]
    readings = {form: read(form) for form in forms if form and not form.startswith("%Y")}
    if not readings:
        readings = {form: read(form) for form in ("ISO8601", forms[1]) if form}
    (form, dates), *others = sorted(readings.items(), key=lambda item: item[1].isna().sum())
    if dates.hasnans:
        _refuse(text, values[dates.isna().argmax()], "looks like dates", "--date-format '%d/%m/%y'")
    for other_form, other in others:
        if not other.hasnans and (differs := dates != other).any():
            raise ValueError(
                f"Column {text.name!r} holds {values[differs.argmax()]!r}, where day and month "
                f"could be either way round. Give --date-format '{form}' or "
                f"--date-format '{other_form}'."
            )
    return dates


def _numbers(values: list[str], text: pd.Series, spelling: Spelling) -> Any:
    padded = None if text.name in spelling.number else next(filter(_CODE.fullmatch, values), None)
    if padded and all(value.isdigit() for value in values):
        if len(values) <= _FEW:
            return None
        raise ValueError(
            f"Column {text.name!r} holds {padded!r}, which could be a code or a padded number. "
            f"Give --text {text.name!r} (or --id) for codes, or --number {text.name!r}."
        )
    point = spelling.decimal or "."
    # A comma or a point separates thousands only once the user has said which marks decimals.
    gap = rf"[\s'’{ {'.': ',', ',': '.', None: ''}[spelling.decimal] }]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)"
    number = re.compile(
        rf"[-+−]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|inf|infinity)", re.I
    )
    strays = [value for value in values if not number.fullmatch(value)]
    if not strays:
        plain = [re.sub(gap, "", value).replace(point, ".").replace("−", "-") for value in values]
        return np.array([float(value) for value in plain])
    if _mostly(_LIKE_NUMBER.fullmatch, values) or (
        len(values) > _FEW and _mostly(_WITH_UNIT.fullmatch, values)
    ):
        stray, way_out = strays[0], None
        if re.fullmatch(r"[-+−]?[\d\s.,]*[.,][\d\s.,]*", stray):
            way_out = "'--decimal ,' for 1.234,5 or '--decimal .' for 1,234.5"
        elif len(strays) <= 3:
            way_out = f"--missing {stray[:60]!r} if that means no value"
        _refuse(text, stray, "looks like numbers", way_out)
    return None


def _finite(numbers: pd.Series, text: pd.Series) -> pd.Series:
    numbers = numbers.astype(float).rename(text.name)
    if (endless := np.isinf(numbers)).any():
        value = text[endless].iloc[0]
        _refuse(text, value, "needs finite numbers", f"--missing {value!r} if that means no value")
    return numbers


def _check_one_spelling(words: pd.Series) -> None:
    counts = words.value_counts()
    if 2 * len(counts) > counts.sum() > _FEW:
        return  # names or free text, not categories
    seen: dict[str, str] = {}
    for word in counts.index:
        if (usual := seen.setdefault(fold(word).rstrip("."), word)) != word:
            _refuse(words, word, f"holds {usual[:60]!r}", None)


def _mostly(test: Callable[[str], object], values: list[str]) -> bool:
    return 2 * sum(1 for value in values if test(value)) >= len(values)


def _refuse(text: pd.Series, value: str, claim: str, way_out: str | None) -> NoReturn:
    row = int((text == value).to_numpy().argmax()) + 1
    options = [way_out, "--skip-footer 1 if that row is no data" if row == len(text) else None]
    raise ValueError(
        f"Column {text.name!r} {claim}, but data row {row:,} has {value[:60]!r}. Correct the file, "
        f"or give {''.join(f'{option}, ' for option in options if option)}"
        f"--text {text.name!r} to take the cells as written or --ignore {text.name!r}."
    )

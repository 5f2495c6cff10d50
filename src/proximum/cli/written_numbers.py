"""Read numbers as people write them: 1.234,5 and (1,234.50) and $12 and 3.6%."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from proximum.types import Floats

MARKS = (".", ",")

_TO_ASCII = {0xFF00 + code: 0x20 + code for code in range(1, 95)}  # from full width
_TO_ASCII |= {ord("−"): ord("-"), ord("–"): ord("-"), ord("’"): ord("'")}
_PARTS = re.compile(r"(\D*?)([.,]?\d(?:[\d.,'\s]*\d)?[.,]?(?:[eE][-+]?\d+)?)(\D*)")
_INFINITY = re.compile(r"([-+]?)(inf(?:inity)?)()", re.I)
_CURRENCY = re.compile(
    r"[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|(kr|Rs|Rp|Fr)\.?|zł|Kč"  # the range is Unicode's, with €
    r"|USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|INR|CNY|HKD|SGD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|AED"
)
_UNIT = re.compile(rf"{_CURRENCY.pattern}|%|‰|(°|[^\W_])\S{{0,11}}")
_GAPS = {".": re.compile(r"[,'\s]"), ",": re.compile(r"[.'\s]")}
_LAKHS = {".": r"|[1-9]\d?(,\d\d)+,\d{3}", ",": ""}  # India's 12,34,567
_FIGURES = {
    mark: re.compile(
        rf"((\d+|[1-9]\d{{0,2}}({gap.pattern}\d{{3}})+{_LAKHS[mark]})([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[-+]?\d+)?|inf|infinity",
        re.I,
    )
    for mark, gap in _GAPS.items()
}


class Written(NamedTuple):
    """The parts of a written number."""

    figure: str
    is_negative: bool
    unit: str


def taken_apart(text: str) -> Written | None:
    """The parts of the text, if it is a figure with at most a sign and a unit."""
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    parts = _PARTS.fullmatch(text) or _INFINITY.fullmatch(text)
    dress = parts and _sign_and_unit(parts[1], parts[3])
    return Written(parts[2], *dress) if parts and dress else None


@lru_cache(256)
def _sign_and_unit(before: str, after: str) -> tuple[bool, str] | None:
    """Whether what surrounds a figure makes it negative, and its unit. None if it is neither."""
    signs = "".join(re.findall(r"[-+()]", before)) + "|" + "".join(re.findall(r"[-+()]", after))
    before, after = (re.sub(r"[-+()]", "", side).strip() for side in (before, after))
    is_unit = not after and _CURRENCY.fullmatch(before) if before else _UNIT.fullmatch(after)
    if signs not in ("|", "+|", "-|", "|-", "(|)") or ((before or after) and not is_unit):
        return None
    return signs not in ("|", "+|"), before or after


def is_number(text: str) -> bool:
    """Whether the text is a number with one decimal mark or the other."""
    parts = taken_apart(text)
    return parts is not None and any(figure.fullmatch(parts.figure) for figure in _FIGURES.values())


def is_currency(unit: str) -> bool:
    return _CURRENCY.fullmatch(unit) is not None


class Column:
    """The distinct texts of a column, as numbers in the unit that most of them have."""

    def __init__(self, texts: Sequence[str]) -> None:
        parts = list(map(taken_apart, texts))
        units = Counter(part.unit for part in parts if part)
        if any(map(is_currency, units)):  # an amount without its sign can mean nothing else
            del units[""]
        self.unit = max(units, key=units.__getitem__, default="")
        takes_bare = is_currency(self.unit)

        def goes(part: Written) -> bool:
            return part.unit == self.unit or (not part.unit and (takes_bare or part.figure == "0"))

        self.parts = [part if part and goes(part) else None for part in parts]

    def strays(self, mark: str) -> list[int]:
        """The positions of the texts that are no such numbers, if `mark` marks decimals."""
        fits = _FIGURES[mark].fullmatch
        return [at for at, part in enumerate(self.parts) if not (part and fits(part.figure))]

    def marks(self) -> list[str]:
        """The decimal marks with which every text is a number."""
        return [
            mark
            for mark, figure in _FIGURES.items()
            if all(part and figure.fullmatch(part.figure) for part in self.parts)
        ]

    def with_a_mark(self) -> int | None:
        """The position of the first text whose value depends on the decimal mark."""
        figures = (part.figure if part else "" for part in self.parts)
        return next((at for at, text in enumerate(figures) if "." in text or "," in text), None)

    def values(self, mark: str) -> Floats:
        """The numbers, of which none may be a stray."""
        parts, gap = [part for part in self.parts if part], _GAPS[mark]
        sizes = np.array([float(gap.sub("", part.figure).replace(mark, ".")) for part in parts])
        return np.where([part.is_negative for part in parts], -sizes, sizes)

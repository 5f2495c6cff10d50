"""One description of a result, shown as text and in notebooks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from html import escape
from textwrap import fill
from typing import NamedTuple

import pandas as pd


class Description(NamedTuple):
    """What a repr shows: a title, facts under their headings, a table and then notes."""

    title: str
    facts: Mapping[str, str]
    notes: Sequence[str] = ()
    table: pd.DataFrame | None = None


class Described(ABC):
    """Gives a class both reprs from its `_describe`."""

    @abstractmethod
    def _describe(self) -> Description: ...

    def __repr__(self) -> str:
        title, facts, notes, table = self._describe()
        width = max(map(len, facts), default=0)
        lines = [title, *(f"  {name:<{width}}  {value}" for name, value in facts.items())]
        if table is not None:
            lines += [f"  {line}".rstrip() for line in _as_text(table).splitlines()]
        lines += [fill(note, 88, initial_indent="  ", subsequent_indent="  ") for note in notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, facts, notes, table = self._describe()
        left = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>"
            for name, value in facts.items()
        )
        grid = "" if table is None else _printable(table).to_html(border=0)
        text = "".join(f"<p>{escape(note)}</p>" for note in notes)
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<b>{escape(title)}</b><table>{rows}</table>{grid}{text}</div>"
        )


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Return the number with its noun, as in "1 row" and "2,000 rows"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def column_title(name: Hashable) -> str:
    """Return the name of a column as text; a bare position reads "column 3"."""
    return name if isinstance(name, str) else f"column {name}"


def format_change(value: float, digits: int = 4) -> str:
    """Return a number as `format_number` does, with a plus sign if it is positive."""
    return f"+{format_number(value, digits)}" if value > 0 else format_number(value, digits)


def format_number(value: float, digits: int = 4) -> str:
    """Return a number to so many significant digits, or whole if it has more; "" if missing."""
    if pd.isna(value):
        return ""
    if abs(value) >= 10**digits - 0.5:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def _as_text(table: pd.DataFrame) -> str:
    """Return the table as lines. A last column of text is set flush left, and never cut."""
    if table.empty or not isinstance(table.iloc[0, -1], str):
        return str(_printable(table).to_string())
    lines = _printable(table.iloc[:, :-1]).to_string().splitlines()
    texts = [table.columns[-1], *table.iloc[:, -1]]
    return "\n".join(f"{line}  {text}" for line, text in zip(lines, texts, strict=True))


def _printable(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its numbers as short text. Text stays as it is."""
    return table.map(lambda cell: cell if isinstance(cell, str) else format_number(cell))

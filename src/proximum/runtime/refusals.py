"""Errors and warnings that carry their reason and their way out as data."""

from functools import partial
from typing import Any


class Explained(Exception):
    """A message in two parts, so that the command and the report can word the second themselves.

    Attributes
    ----------
    reason : str
        What is wrong, in whole sentences.
    way_out : str
        What to do about it in Python, in whole sentences.
    code : str or None
        Names the case, where some caller treats it apart.
    details : dict
        What such a caller needs, such as the column.
    """

    def __init__(
        self, reason: str, way_out: str = "", *, code: str | None = None, **details: Any
    ) -> None:
        super().__init__(f"{reason} {way_out}".strip())
        self.reason, self.way_out, self.code, self.details = reason, way_out, code, details

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(type(self), code=self.code, **self.details)
        return rebuild, (self.reason, self.way_out), vars(self)


class Refusal(Explained):
    """The base of the errors that proximum raises on purpose."""


class ValueRefusal(Refusal, ValueError):
    """An input has a value that the call cannot take."""


class TypeRefusal(Refusal, TypeError):
    """An input has a type that the call cannot take."""


class MemoryRefusal(Refusal, MemoryError):
    """The call would pass the memory budget."""


class Caution(Explained, UserWarning):
    """The call goes on, but the user should look."""

"""Match names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from proximum.cli.terminal import CommandRefusal

ROW_NAME = "row name"  # of a first column that the header leaves unnamed


def fold(name: str) -> str:
    """What is left of a name without its case, padding and choice of space or underscore."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def find(name: str, known: Sequence[str], asker: str, noun: str = "column") -> str:
    """The one of `known` that `name` means. `asker` says who wants it, for the error."""
    if name in known:
        return name
    matches = [candidate for candidate in known if fold(candidate) == fold(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise CommandRefusal(f"{asker} names {name!r}, which could be any of {listed(matches)}.")
    close = nearest(name, known)
    raise CommandRefusal(
        f"{asker} names the {noun} {name!r}, which is not there.",
        f"Did you mean {close!r}?" if close else f"There are {listed(known)}.",
    )


def nearest(name: str, known: Sequence[str]) -> str | None:
    """The one of `known` that is most like `name`, if any is close."""
    by_fold = {fold(candidate): candidate for candidate in known}
    return next((by_fold[key] for key in difflib.get_close_matches(fold(name), by_fold, 1)), None)


def listed(values: Sequence[object], most: int = 6) -> str:
    """The first few values in quotes, for a message."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(repr(str(value)[:60]) for value in values[:most]) + rest

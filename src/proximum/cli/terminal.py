"""What the command prints: lines that hold users' text, and errors in terms of its options."""

import sys
import unicodedata

from proximum.runtime.refusals import Explained, ValueRefusal

MORE_MEMORY = "Use fewer rows or columns, or allow more with --memory SIZE."


class CommandRefusal(ValueRefusal):
    """A refusal whose way out is for the command's user. The library's are for Python's."""


def worded(problem: BaseException) -> str:
    """The text of an error or a warning, without advice that only a Python user could follow."""
    if isinstance(problem, CommandRefusal):
        return str(problem)
    if isinstance(problem, MemoryError):
        reason = problem.reason if isinstance(problem, Explained) else "The memory ran out."
        return f"{reason} {MORE_MEMORY}"
    if isinstance(problem, Explained):
        return problem.reason
    if isinstance(problem, ValueError | OSError | Warning) and str(problem):
        return str(problem)
    return f"{type(problem).__name__}: {problem}".removesuffix(": ")


def say(line: str, *, err: bool = False) -> None:
    """Print one line, spelling out whatever would drive the terminal or not fit its encoding."""
    stream = sys.stderr if err else sys.stdout
    shown = "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf") else character
        for character in " ".join(line.splitlines())
    )
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)

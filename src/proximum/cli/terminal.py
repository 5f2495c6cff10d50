"""Print lines that hold users' text."""

import sys
import unicodedata


def say(line: str, *, err: bool = False) -> None:
    """Print one line, spelling out whatever would drive the terminal or not fit its encoding."""
    stream = sys.stderr if err else sys.stdout
    shown = "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf") else character
        for character in " ".join(line.splitlines())
    )
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)

"""Put the library's refusals and warnings before a reader who writes no Python."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_CODE = {r"^X ": "The table ", r"^method='\w+'": "The estimate", r" Pass check_rows=.*": ""}


def omitted(refusal: Exception) -> dict[str, str]:
    """A section that is left out. The cause comes first in a refusal; the rest is about code."""
    return {"omitted": _without_code(re.split(r"(?<=\.) (?=[A-Z])", str(refusal), maxsplit=1)[0])}


@contextmanager
def noting(cautions: list[str]) -> Iterator[None]:
    """Add the warnings of the block to `cautions`, so that they stay with the findings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        text = _without_code(str(warning.message).strip().partition("\n")[0])
        if issubclass(warning.category, UserWarning) and text not in cautions:
            cautions.append(text)


def _without_code(text: str) -> str:
    for code, words in _CODE.items():
        text = re.sub(code, words, text)
    return text

"""Put the library's refusals and warnings before a reader who writes no Python."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from proximum.runtime.refusals import Explained


def reason_of(message: Exception | str) -> str:
    """Return what an error or a warning finds wrong, without its way out, which is about code."""
    if isinstance(message, Explained):
        return message.reason
    first_line, _, _ = str(message).strip().partition("\n")  # of another library's message
    return first_line


@contextmanager
def noting(cautions: list[str]) -> Iterator[None]:
    """Add the warnings of the block to `cautions`, so that they stay with the findings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        text = reason_of(warning.message)
        if issubclass(warning.category, UserWarning) and text not in cautions:
            cautions.append(text)

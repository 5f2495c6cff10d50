"""A progress bar that appears only once work has proved long."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from proximum.runtime.settings import setting

T = TypeVar("T")

PATIENCE = 2.0  # seconds


def tracked(steps: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield the steps, with a bar on stderr once they have taken `PATIENCE` seconds."""
    wanted, started, bar = _wanted(), time.monotonic(), None
    try:
        for done, step in enumerate(steps, 1):
            if bar is not None:
                bar.update()
            elif wanted and time.monotonic() - started > PATIENCE:
                from tqdm import tqdm

                layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left" if total else None
                bar = tqdm(total=total, initial=done, desc=label, bar_format=layout, leave=False)
            yield step
    finally:
        if bar is not None:
            bar.close()


def _wanted() -> bool:
    if (choice := setting("progress")) is not None:
        return bool(choice)
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())

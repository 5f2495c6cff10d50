"""A progress bar that appears only once work has proved long."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from proximum.runtime.settings import setting

T = TypeVar("T")

PATIENCE = 2.0  # seconds


def tracked(results: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield the results, and count each as a step."""
    with steps(label, total) as step:
        for result in results:
            step()
            yield result


@contextmanager
def steps(label: str, expected: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. A bar appears after `PATIENCE` seconds."""
    wanted = _wanted()
    started = time.monotonic()
    done = 0
    bar: Any = None

    def step() -> None:
        nonlocal bar, done
        done += 1
        if bar is not None:
            if expected and done > bar.total:
                bar.total += expected
            bar.update()
        elif wanted and time.monotonic() - started > PATIENCE:
            bar = _new_bar(label, expected, done)

    try:
        yield step
    finally:
        if bar is not None:
            bar.close()


def _new_bar(label: str, expected: int | None, done: int) -> Any:
    """Return a bar with the time left, or a bare count if the number of steps is unknown."""
    from tqdm import tqdm

    if not expected:
        return tqdm(initial=done, desc=label, leave=False)
    layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
    return tqdm(total=max(expected, done), initial=done, desc=label, bar_format=layout, leave=False)


def _wanted() -> bool:
    """Return whether to show bars: as set, or else in a terminal or a notebook."""
    if (choice := setting("progress")) is not None:
        return bool(choice)
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())

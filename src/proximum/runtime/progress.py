"""One progress bar for a whole call, which appears only once the call has proved long.

A call is cut into parts, and a part may be cut again. The innermost count their tasks, which moves
the bar through their share of the whole.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from proximum.runtime.settings import setting

T = TypeVar("T")

PATIENCE = 2.0  # seconds

_BRIEF = 0.25  # of PATIENCE: work that ends sooner only prepares its part, and leaves it open


class _Bar:
    """The line on the screen."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.share = 0.0
        self.line: Any = None

    def show(self, label: str, share: float | None) -> None:
        """Show the time left or, if the share that is done is unknown, only the time so far."""
        elapsed = time.monotonic() - self.started
        if elapsed < PATIENCE:
            return
        from tqdm import tqdm

        if self.line is None:
            self.line = tqdm(total=1, desc=label, bar_format="{desc}", leave=False, miniters=0)
        self.line.set_description_str(label, refresh=False)
        if share:
            self.share = max(self.share, share)
            left = tqdm.format_interval(max(elapsed * (1 / self.share - 1), 1))
            self.line.bar_format = "{desc}: {percentage:3.0f}%|{bar}| " + f"{left} left"
        else:
            self.line.bar_format = "{desc}: " + f"{tqdm.format_interval(elapsed)} so far"
        self.line.update(self.share - self.line.n)


@dataclass
class _Part:
    """A stretch of a bar, from 0 to 1, that the work in hand is to fill."""

    bar: _Bar
    start: float = 0.0
    stop: float = 1.0
    is_spent: bool = False  # some work has filled it, so any more was not foreseen
    label: str | None = None  # in place of those of the work inside

    @property
    def is_last(self) -> bool:
        return self.stop > 0.999

    def at(self, share: float) -> float:
        return self.start + share * (self.stop - self.start)


_part: ContextVar[_Part | None] = ContextVar("proximum_progress", default=None)


@contextmanager
def one_bar() -> Iterator[_Part | None]:
    """Yield the part in hand, which is a whole new bar if there is none; None if none is wanted."""
    if not _wanted():
        yield None
    elif (part := _part.get()) is not None:
        yield part
    else:
        bar = _Bar()
        try:
            with _inside(_Part(bar)) as whole:
                yield whole
        finally:
            if bar.line is not None:
                bar.line.close()


def tracked(results: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield the results, which together fill the part in hand."""
    if not _wanted():
        yield from results
        return
    part = _part.get() or _Part(_Bar())  # not through `one_bar`, as the caller runs in between
    started, is_long = time.monotonic(), False
    try:
        for done, result in enumerate(results, 1):
            is_long = time.monotonic() - started >= _BRIEF * PATIENCE
            is_known = total and not (part.is_spent and part.is_last)
            share = part.at(done / total if total and is_long else 0)
            part.bar.show(part.label or label, share if is_known else None)
            yield result
    finally:
        part.is_spent |= is_long
        if part is not _part.get() and part.bar.line is not None:
            part.bar.line.close()


@contextmanager
def parts(times: Sequence[float]) -> Iterator[Callable[[], None]]:
    """Cut the part in hand by these expected times, and yield a function that ends each piece."""
    with one_bar() as whole:
        if whole is None:
            yield lambda: None
            return
        ends = (whole.at(sum(times[: k + 1]) / (sum(times) or 1)) for k in range(len(times)))
        piece = _Part(whole.bar, whole.start, next(ends, whole.stop), label=whole.label)

        def advance() -> None:
            piece.start, piece.stop, piece.is_spent = piece.stop, next(ends, piece.stop), False

        with _inside(piece):
            yield advance


@contextmanager
def steps(label: str, expected: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of about so many like steps."""
    with parts([1] * expected) as advance:
        piece, done = _part.get(), 0
        if piece is None or not _wanted():
            yield advance
            return
        piece.label = piece.label or label

        def step() -> None:
            nonlocal done
            done += 1
            advance()
            is_overdue = done >= expected and piece.is_last
            piece.is_spent = is_overdue
            piece.bar.show(piece.label or label, None if is_overdue else piece.start)

        yield step


def preparing() -> AbstractContextManager[object]:
    """Return a block for work that comes before the main work, and does not move the bar."""
    return parts([0, 1])


def in_parts(task: Callable[..., T], items: Iterable[Any], times: Sequence[float]) -> list[T]:
    """Return ``task(*item)`` for each item in turn, of which each takes about its time."""
    results = []
    with parts(times) as advance:
        for item in items:
            results.append(task(*item))
            advance()
    return results


@contextmanager
def _inside(part: _Part) -> Iterator[_Part]:
    token = _part.set(part)
    try:
        yield part
    finally:
        _part.reset(token)


def _wanted() -> bool:
    """Return whether to show bars: as set, or else in a terminal or a notebook."""
    if (choice := setting("progress")) is not None:
        return bool(choice)
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())

"""The `proximum` command. Nothing heavy is imported until a subcommand runs."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import click

from proximum.cli.commands import command
from proximum.cli.terminal import say, worded

__all__ = ["main"]

_STOP_SIGNALS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SIGNALLED = 128  # plus the signal's number: the status that shells give such an end


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Any failure is one line on stderr and a status other than 0."""
    try:
        with _ending_cleanly(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command.main(arguments, "proximum", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        say(f"Error: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted.", err=True)
        sys.exit(_SIGNALLED + signal.SIGINT)
    except Exception as error:
        say(" ".join(["Error:", worded(error), *getattr(error, "__notes__", [])]), err=True)
        sys.exit(1)


def _show_warning(message: Warning | str, *origin: Any, **more: Any) -> None:
    say(f"Warning: {message if isinstance(message, str) else worded(message)}", err=True)


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """On a signal to stop, unwind the block, which removes its drafts, and end the process."""
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        if not received:  # a second signal must not cut the tidying short
            received.append(number)
            raise SystemExit

    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for stop in _STOP_SIGNALS:
            if signal.getsignal(stop) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                earlier[stop] = signal.signal(stop, unwind)
    try:
        yield
    finally:
        if received:
            try:
                say("Interrupted.", err=True)
            finally:
                # A normal exit would wait for threads that are still deep inside a library.
                os._exit(_SIGNALLED + received[0])
        for stop, handler in earlier.items():
            signal.signal(stop, handler)

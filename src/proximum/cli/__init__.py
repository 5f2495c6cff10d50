"""The `proximum` command. Nothing heavy is imported until a subcommand runs."""

import sys
import warnings
from collections.abc import Sequence

import click

from proximum.cli.commands import command
from proximum.cli.terminal import say

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Any failure is one line on stderr and a status other than 0."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"Warning: {message}", err=True)
            command.main(arguments, "proximum", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        say(f"Error: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted.", err=True)
        sys.exit(130)
    except Exception as error:
        foreseen = isinstance(error, ValueError | OSError | MemoryError) and str(error)
        message = str(error) if foreseen else f"{type(error).__name__}: {error}"
        say(" ".join(["Error:", message, *getattr(error, "__notes__", [])]), err=True)
        sys.exit(1)

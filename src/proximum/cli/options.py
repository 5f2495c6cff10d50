"""The options that every subcommand takes."""

import csv
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from proximum import runtime
from proximum.cli.names import nearest
from proximum.cli.request import Request, Spelling

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)


class _Input(click.Path):
    """A file that must exist; the error suggests its nearest neighbour in the folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if value != "-" and not path.exists() and path.parent.is_dir():
            close = nearest(path.name, [other.name for other in path.parent.iterdir()])
            if close:
                self.fail(f"File {value!r} does not exist. Did you mean {close!r}?", param, ctx)
        return super().convert(value, param, ctx)


TABLE = _Input(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
MODEL = _Input(exists=True, dir_okay=False, path_type=Path)


def _encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    """The name, if it is that of an encoding."""
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding. Try cp1252 or utf-16.") from None
    return name


def split_list(text: str) -> list[str]:
    """The items between commas. One that holds a comma or padding needs double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def _columns(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(split_list(text)) if text else ()


def _set_memory(ctx: click.Context, param: click.Parameter, size: str | None) -> None:
    """Make `size` the memory budget until the subcommand ends."""
    if size is None:
        return
    try:
        # The root is closed even if a later option proves to be wrong.
        ctx.find_root().with_resource(runtime.config(memory=size))
    except ValueError:
        raise click.BadParameter(f"{size!r} is not a size such as 8GB.") from None


_STUDY = [
    click.option("--target", metavar="COL", help="The outcome that the forest predicts."),
    click.option("--id", metavar="COL", help="Names the rows. Default: their numbers, from 1."),
    click.option(
        "--audit",
        metavar="COL",
        multiple=True,
        help="Kept from the fitted forest; the report compares its groups. Repeatable.",
    ),
    click.option(
        "--model",
        type=MODEL,
        help="A saved model of scikit-learn, XGBoost, LightGBM, CatBoost, ONNX or R. A pickle or "
        "joblib file runs code when opened: give only files that you trust. "
        "Default: fit 500 trees.",
    ),
    click.option(
        "--levels",
        metavar="COL=A,B,C",
        multiple=True,
        help="A column's categories in training order, if the model does not store them.",
    ),
    click.option(
        "--columns",
        metavar="A,B,C",
        callback=_columns,
        help="The model's columns in training order, if it does not store their names.",
    ),
    click.option(
        "--marker",
        type=float,
        metavar="NUMBER",
        help="The `missing` that an XGBoost file was fitted with, such as -999 or nan.",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        callback=_set_memory,
        expose_value=False,
        help="The most that one step may take, such as 8GB. Default: half of the machine's.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        default=0,
        help="The same seed gives the same results. Default: 0.",
    ),
]

_SPELLING = [
    click.option("--ignore", metavar="COL", multiple=True, help="Do not read it. Repeatable."),
    click.option(
        "--text", metavar="COL", multiple=True, help="Take its cells as written. Repeatable."
    ),
    click.option(
        "--number", metavar="COL", multiple=True, help="It holds numbers, not codes. Repeatable."
    ),
    click.option(
        "--missing", metavar="TEXT", multiple=True, help="One more way to say missing. Repeatable."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark. The other then separates thousands.",
    ),
    click.option(
        "--percent",
        type=click.Choice(["points", "fraction"]),
        help="Whether 5% is 5 or 0.05. Default: points, but a saved model's input needs a choice.",
    ),
    click.option(
        "--date-format", metavar="FORMAT", multiple=True, help="Such as %d/%m/%Y. Repeatable."
    ),
    click.option("--delimiter", metavar="CHAR", help=r"Such as ';' or '\t'. Default: detected."),
    click.option(
        "--encoding", metavar="NAME", default="utf-8", callback=_encoding, help="Default: utf-8."
    ),
    click.option("--sheet", metavar="NAME", help="Default: the first that holds a table."),
    click.option("--no-header", is_flag=True, help="There are no names: use V1, V2 and so on."),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above the header."
    ),
    click.option("--skip-footer", type=click.IntRange(0), metavar="N", help="Rows below the data."),
]


def _all_of(options: list[Callable[[Any], Any]]) -> Callable[[F], F]:
    """One decorator that applies all the options, in the order of the help."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


study_options = _all_of(_STUDY)
spelling_options = _all_of(_SPELLING)


def as_request(options: dict[str, Any]) -> Request:
    """The options that click has parsed, as one record."""
    spelling = Spelling(**{field.name: options.pop(field.name) for field in fields(Spelling)})
    return Request(spelling=spelling, **options)

"""The options that every subcommand takes."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from proximum.cli.request import Request, Spelling

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)


class _Input(click.Path):
    """A file that must exist; the error suggests its nearest neighbour in the folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if not path.exists() and path.parent.is_dir():
            from proximum.cli.names import nearest

            if close := nearest(path.name, [other.name for other in path.parent.iterdir()]):
                self.fail(f"File {value!r} does not exist. Did you mean {close!r}?", param, ctx)
        return super().convert(value, param, ctx)


INPUT = _Input(exists=True, dir_okay=False, path_type=Path)


def _encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding. Try cp1252 or utf-16.") from None
    return name


_STUDY = [
    click.option("--target", metavar="COL", help="The outcome that the forest predicts."),
    click.option("--id", metavar="COL", help="Names the rows. Default: their numbers, from 1."),
    click.option(
        "--audit",
        metavar="COL",
        multiple=True,
        help="Kept from the fitted forest; the report tests it by PERMANOVA, adjusted for the "
        "target. Repeatable.",
    ),
    click.option(
        "--model",
        type=INPUT,
        help="A saved scikit-learn, XGBoost or LightGBM model, or an R .rds. A pickle or joblib "
        "file runs code when opened: give only files that you trust. Default: fit 500 trees.",
    ),
    click.option(
        "--levels",
        metavar="COL=A,B,C",
        multiple=True,
        help="A column's categories in training order, if the model does not store them.",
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
        "--number", metavar="COL", multiple=True, help="Its leading zeros are padding. Repeatable."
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
        "--date-format", metavar="FORMAT", multiple=True, help="Such as %d/%m/%Y. Repeatable."
    ),
    click.option("--delimiter", metavar="CHAR", help=r"Such as ';' or '\t'. Default: detected."),
    click.option(
        "--encoding", metavar="NAME", default="utf-8", callback=_encoding, help="Default: utf-8."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook. Default: the first."),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines above the header."
    ),
    click.option("--skip-footer", type=click.IntRange(0), metavar="N", help="Rows below the data."),
]


def _all_of(options: list[Callable[[Any], Any]]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


study_options = _all_of(_STUDY)
spelling_options = _all_of(_SPELLING)


def as_request(options: dict[str, Any]) -> Request:
    spelling = Spelling(**{field.name: options.pop(field.name) for field in fields(Spelling)})
    return Request(spelling=spelling, **options)

"""The subcommands: parse, check the outputs, call the library, write."""

from pathlib import Path
from typing import Any

import click

import proximum
from proximum.cli.options import FILE, MODEL, TABLE, as_request, spelling_options, study_options
from proximum.cli.terminal import say


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(proximum.__version__, message="%(prog)s %(version)s")
def command() -> None:
    """See which rows of a table a tree ensemble treats as alike.

    A TABLE is a CSV (packed or not), Parquet or xlsx file, or - for standard input.
    To see an example, run: proximum report --demo
    """


@command.command()
@click.argument("table", type=TABLE, required=False)
@study_options
@click.option("--against", type=MODEL, help="A second saved model, to compare with the first.")
@click.option(
    "--baseline",
    type=MODEL,
    multiple=True,
    help="A refit of --model under another seed, to judge --against by. Repeatable.",
)
@click.option("--new", type=TABLE, metavar="TABLE", help="Later rows, to see how far they moved.")
@click.option("--no-rows", is_flag=True, help="Write only aggregates, and no single row's values.")
@click.option("--out", type=FILE, default="report.html", help="The page. Default: report.html.")
@click.option("--json", type=FILE, help="Also write every number to this file.")
@click.option("--demo", is_flag=True, help="Report on scikit-learn's breast cancer data.")
@spelling_options
def report(out: Path, json: Path | None, demo: bool, **options: Any) -> None:
    """Write the whole analysis of TABLE as one self-contained HTML page."""
    request = as_request(options)
    if demo == (request.table is not None):
        raise click.UsageError("Give either a TABLE or --demo.")
    if request.baseline and not (request.model and request.against):
        raise click.UsageError("--baseline needs --model, of which it is a refit, and --against.")

    from proximum.cli.outputs import check_outputs, write_texts
    from proximum.cli.study import prepare, progress
    from proximum.reporting.analysis import analyse
    from proximum.reporting.page import to_html, to_json

    check_outputs([out, json] if json else [out], request.files)
    study = prepare(request)
    result = analyse(study, progress(len(study.table)))
    contents = {out: to_html(result)}
    if json:
        contents[json] = to_json(result)
    write_texts(contents)
    for finding in result.findings:
        say(f"- {'Review: ' if finding.review else ''}{finding.text}")
    for line in study.caveats():
        say(line)
    say(f"Wrote {' and '.join(map(str, contents))}.")


@command.command()
@click.argument("table", type=TABLE)
@study_options
@click.option("-k", "--k", type=click.IntRange(1), metavar="N", default=10, help="Default: 10.")
@click.option(
    "--out", type=FILE, default="neighbors.csv", help="A .csv (neighbors.csv) or .parquet."
)
@spelling_options
def neighbors(k: int, out: Path, **options: Any) -> None:
    """Write the k nearest rows to each row of TABLE."""
    from proximum.cli import outputs

    outputs.export(as_request(options), out, lambda study: outputs.neighbors(study, k))


@command.command()
@click.argument("table", type=TABLE)
@study_options
@click.option("-k", "--k", type=click.IntRange(1), metavar="N", default=2, help="Axes. Default: 2.")
@click.option(
    "--out", type=FILE, default="embedding.csv", help="A .csv (embedding.csv) or .parquet."
)
@spelling_options
def embed(k: int, out: Path, **options: Any) -> None:
    """Write the classical scaling of each row of TABLE."""
    from proximum.cli import outputs

    outputs.export(as_request(options), out, lambda study: outputs.coordinates(study, k))

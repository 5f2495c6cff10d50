"""Write the command's files: whole or not at all, and never over an input."""

import csv
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import proximum
from proximum.cli.database import database
from proximum.cli.request import Request
from proximum.cli.study import prepare
from proximum.cli.terminal import CommandRefusal, say
from proximum.core.display import counted
from proximum.reporting import Study
from proximum.runtime import replacing


class _Rehearsal(Exception):
    """Ends a write before it replaces anything."""


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Refuse, before any work, an output that could not or must not be written."""
    for position, path in enumerate(outputs):
        if any(_is_same_file(path, other) for other in inputs):
            raise CommandRefusal(
                f"{path} is an input, and is never overwritten.", "Name another output."
            )
        if any(_is_same_file(path, other) for other in outputs[:position]):
            raise CommandRefusal(
                f"{path} is named for two outputs.", "Give each a file of its own."
            )
        with suppress(_Rehearsal), replacing(path):
            raise _Rehearsal


def _is_same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def write_texts(contents: dict[Path, str]) -> None:
    """Write each text to its file, replacing none until all are complete."""
    with ExitStack() as drafts:
        for path, text in contents.items():
            drafts.enter_context(replacing(path)).write_text(text, "utf-8", "replace")


def export(request: Request, out: Path, compute: Callable[[Study], pd.DataFrame]) -> None:
    """Write what `compute` makes of the study, in the format that the suffix names."""
    if (write := _WRITERS.get(out.suffix.lower())) is None:
        raise CommandRefusal(f"--out must end in .csv or .parquet, unlike {str(out)!r}.")
    check_outputs([out], request.files)
    study = prepare(request)
    frame = compute(study)
    with replacing(out) as draft:
        write(frame, draft)
    for line in study.caveats():
        say(line)
    say(f"Wrote {counted(len(frame), 'row')} to {out}.")


def neighbors(study: Study, k: int) -> pd.DataFrame:
    """The table of each row's nearest rows, by their ids."""
    frame = proximum.neighbors(study.forest.proximity, k=min(k, len(study.table) - 1))
    ids = study.ids.to_numpy()
    return frame.assign(row=ids[frame["row"]], neighbor=ids[frame["neighbor"]])


def coordinates(study: Study, k: int) -> pd.DataFrame:
    """The table of each row's id and its place on the map."""
    axes = np.asarray(proximum.embedding(study.forest.proximity, k=k))
    return pd.DataFrame(
        {"row": study.ids} | {f"axis_{at}": axis for at, axis in enumerate(axes.T, 1)}
    )


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    text = frame.select_dtypes(exclude="number")
    inert = frame.assign(**{name: column.map(_inert) for name, column in text.items()})
    inert.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _inert(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not cell[1:].isdigit() else cell


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with database() as db:
        db.from_df(frame).write_parquet(str(path), use_tmp_file=False)


_WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}

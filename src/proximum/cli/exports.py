"""The tables that `neighbors` and `embed` write."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import proximum
from proximum.cli.cells import database
from proximum.cli.outputs import check_outputs
from proximum.cli.request import Request
from proximum.cli.study import prepare
from proximum.cli.terminal import say
from proximum.reporting import Study
from proximum.runtime import replacing


def export(request: Request, out: Path, compute: Callable[[Study], pd.DataFrame]) -> None:
    """Write what `compute` makes of the study, in the format that the suffix names."""
    if (write := _WRITERS.get(out.suffix.lower())) is None:
        raise ValueError(f"--out must end in .csv or .parquet, unlike {str(out)!r}.")
    check_outputs([out], request.files)
    study = prepare(request)
    frame = compute(study)
    with replacing(out) as draft:
        write(frame, draft)
    for line in study.caveats():
        say(line)
    say(f"Wrote {len(frame):,} rows to {out}.")


def neighbors(study: Study, k: int) -> pd.DataFrame:
    frame = proximum.neighbors(study.forest.proximity, k=min(k, len(study.table) - 1))
    ids = study.ids.to_numpy()
    return frame.assign(row=ids[frame["row"]], neighbor=ids[frame["neighbor"]])


def coordinates(study: Study, k: int) -> pd.DataFrame:
    axes = np.asarray(proximum.embedding(study.forest.proximity, k=k))
    return pd.DataFrame(
        {"row": study.ids} | {f"axis_{at}": axis for at, axis in enumerate(axes.T, 1)}
    )


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    text = frame.select_dtypes(exclude="number")
    frame.assign(**{name: column.map(_inert) for name, column in text.items()}).to_csv(
        path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )


def _inert(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not cell[1:].isdigit() else cell


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with database() as db:
        db.from_df(frame).write_parquet(str(path), use_tmp_file=False)


_WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}

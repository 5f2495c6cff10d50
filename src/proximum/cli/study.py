"""From a request to a study: the table, the role of each column, and the forests."""

import csv
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

import proximum
from proximum.cli import fitting
from proximum.cli.demo import breast_cancer
from proximum.cli.matching import match, proximity_of
from proximum.cli.models import load_model
from proximum.cli.names import find
from proximum.cli.request import Request
from proximum.cli.table import read_table
from proximum.cli.terminal import say
from proximum.reporting import Forest, Study, is_label, kind_of, noting

_FEWEST_ROWS = 5
_LONG = 5_000  # rows from which a run is long enough to announce its steps
_LONG_FILE = 5_000_000  # bytes


def progress(n_rows: int) -> Callable[[str], None]:
    """A function that announces a step, if the table is large."""
    return lambda step: say(f"{step}...", err=True) if n_rows >= _LONG else None


def prepare(request: Request) -> Study:
    """Read the table, and fit or open the forests."""
    if request.table is None:
        table, request = breast_cancer(request)
    else:
        if request.table.stat().st_size >= _LONG_FILE:
            say(f"Reading {request.table}...", err=True)
        table = read_table(request.table, request.spelling, request.id)
    frame, cautions = table.frame, []
    request, roles = _with_roles(request, list(frame.columns))
    ids = _ids(frame, request.id)
    if request.target is not None:
        known = frame[request.target].notna()
        frame, ids = frame[known].reset_index(drop=True), ids[known].reset_index(drop=True)
        _check_target(frame[request.target])
        if not known.all():
            cautions.append(
                f"Left out {(~known).sum():,} of {len(known):,} rows, where the target is missing."
            )
    if len(frame) < _FEWEST_ROWS:
        raise ValueError(f"{table.name} has {len(frame)} rows; at least {_FEWEST_ROWS} are needed.")

    spare = [name for name in frame if name not in roles]
    levels = dict(_levels(text, list(frame.columns)) for text in request.levels)
    announce = progress(len(frame))
    if request.model is None:
        announce(f"Fitting {fitting.N_TREES} trees to {len(frame):,} rows")
        forest, left_out = _fitted(frame, spare, request)
    else:
        announce(f"Sending {len(frame):,} rows through {request.model}")
        forest = _saved(request.model, frame, spare, levels, cautions)
        left_out = {name: "not used by the model" for name in spare if name not in forest.columns}
    against = None
    if request.against is not None:
        announce(f"Sending {len(frame):,} rows through {request.against}")
        against = _saved(request.against, frame, spare, levels, cautions)
        left_out |= {
            name: f"used only by {against.file}" for name in against.columns if name in left_out
        }
    return Study(
        name=table.name,
        table=frame,
        ids=ids,
        id=request.id,
        target=request.target,
        audit=request.audit,
        left_out=left_out,
        notes=table.notes,
        cautions=cautions,
        forest=forest,
        against=against,
        seed=request.seed,
    )


def _with_roles(request: Request, names: list[str]) -> tuple[Request, dict[str, str]]:
    """The request with the table's own spelling of each column, and each column's option."""
    roles: dict[str, str] = {}

    def assign(name: str, option: str) -> str:
        column = find(name, names, option)
        if roles.setdefault(column, option) != option:
            raise ValueError(f"Column {column!r} cannot be both {roles[column]} and {option}.")
        return column

    return replace(
        request,
        target=None if request.target is None else assign(request.target, "--target"),
        id=None if request.id is None else assign(request.id, "--id"),
        audit=tuple(dict.fromkeys(assign(name, "--audit") for name in request.audit)),
    ), roles


def _ids(frame: pd.DataFrame, name: str | None) -> pd.Series:
    if name is None:
        return pd.Series(range(1, len(frame) + 1))
    ids = frame[name]
    if (bad := ids.isna() | ids.duplicated()).any():
        row = int(bad.argmax())
        fault = "is empty" if pd.isna(ids[row]) else f"repeats {ids[row]!r}"
        raise ValueError(
            f"--id {name!r} {fault} in data row {row + 1:,}. Choose a column that tells all rows "
            "apart, or leave --id out to number them."
        )
    return ids


def _check_target(target: pd.Series) -> None:
    if target.nunique() < 2:
        held = f"the one value {str(target.iloc[0])[:60]!r}" if len(target) else "no values"
        raise ValueError(f"The target {target.name!r} has {held}, so there is nothing to predict.")
    if kind_of(target) == "text" and is_label(target):
        raise ValueError(
            f"The target {target.name!r} has {target.nunique():,} different values in "
            f"{len(target):,} rows, too many for classes. If it names the rows, give it as --id."
        )


def _levels(text: str, names: list[str]) -> tuple[str, list[str]]:
    name, _, labels = text.partition("=")
    if not labels:
        raise ValueError(f"--levels takes COL=A,B,C, not {text!r}.")
    return find(name, names, "--levels"), next(csv.reader([labels], skipinitialspace=True))


def _fitted(
    frame: pd.DataFrame, spare: list[str], request: Request
) -> tuple[Forest, dict[str, str]]:
    left_out = {name: why for name in spare if (why := fitting.why_unusable(frame[name]))}
    used = [name for name in spare if name not in left_out]
    if not used:
        reasons = "".join(f" {name!r}: {why}." for name, why in list(left_out.items())[:5])
        raise ValueError(f"No column is left to fit a forest on.{reasons}")
    target = None if request.target is None else frame[request.target]
    model, X, description = fitting.fit_forest(frame[used], target, request.seed)
    return Forest(description, None, model, X, used, proximum.as_proximity(model, X)), left_out


def _saved(
    path: Path,
    frame: pd.DataFrame,
    spare: list[str],
    levels: dict[str, list[str]],
    cautions: list[str],
) -> Forest:
    with noting(cautions):  # such as a pickle from another version of its library
        model = load_model(path)
        try:
            X, used, doubts = match(model, frame, spare, levels)
            proximity = proximity_of(model, X, frame[used])
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} does not fit the table: {error}") from None
    cautions += [f"{path.name} {doubt}" for doubt in doubts]
    return Forest(f"Read from {path.name}.", path.name, model, X, used, proximity)

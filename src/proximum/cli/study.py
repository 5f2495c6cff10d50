"""From a request to a study: the table, the role of each column, and the forests."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
from sklearn.datasets import load_breast_cancer

import proximum
from proximum.cli import fitting
from proximum.cli.model_input import SavedModel
from proximum.cli.names import find
from proximum.cli.new_rows import read_new_rows
from proximum.cli.options import split_list
from proximum.cli.read_table import ignored_among, read_cells, typed_table
from proximum.cli.request import Request
from proximum.cli.table import Needs, Table
from proximum.cli.terminal import CommandRefusal, say
from proximum.cli.text_files import least_size
from proximum.core.display import counted
from proximum.reporting import Forest, Study, is_label, kind_of
from proximum.reporting.table_and_forests import FEWEST_TABLE_ROWS

_LONG = 5_000  # rows from which a run is long enough to announce its steps
_LONG_FILE = 5_000_000  # bytes


class Roles(NamedTuple):
    """What the options say about the columns, in the table's own spelling of their names."""

    target: str | None
    id: str | None
    audit: tuple[str, ...]
    spare: list[str]  # the columns that are read and have none of those roles
    levels: dict[str, list[str]]


def progress(n_rows: int) -> Callable[[str], None]:
    """A function that announces a step, if the table is large."""

    def announce(step: str) -> None:
        if n_rows >= _LONG:
            say(f"{step}...", err=True)

    return announce


def prepare(request: Request) -> Study:
    """The study that the request describes: its table read, its forests fitted or opened."""
    cautions: list[str] = []
    paths = [path for path in (request.model, *request.baseline, request.against) if path]
    models = [SavedModel(path, request, cautions) for path in paths]
    if request.columns and not any(model.is_nameless for model in models):
        raise CommandRefusal(
            "--columns is for a saved model that stores no column names.",
            "Leave it out; --ignore sets a column aside.",
        )
    if request.table is None:
        written = _demonstration()
        request = replace(
            request, target=request.target or "diagnosis", audit=request.audit or ("worst texture",)
        )
    else:
        if least_size(request.table) >= _LONG_FILE:
            say(f"Reading {request.table}...", err=True)
        written = read_cells(
            request.table, request.spelling, lambda names: _needs(request, names, models)
        )
    roles = _assign_roles(request, written.header, models)
    inputs = _inputs(models)
    table = typed_table(written, request.spelling, roles.id, _known_labels(models, roles), inputs)

    frame, ids = table.frame, _ids(table.frame, roles.id)
    cells = written.frame[inputs]
    del written  # a large table takes several times more as text than as numbers
    if roles.target is not None:
        known = frame[roles.target].notna()
        frame, ids, cells = (part[known].reset_index(drop=True) for part in (frame, ids, cells))
        _check_target(frame[roles.target])
        if not known.all():
            cautions.append(
                f"Left out {(~known).sum():,} of {len(known):,} rows, where the target is missing."
            )
    if len(frame) < FEWEST_TABLE_ROWS:
        raise CommandRefusal(
            f"{table.name} has {counted(len(frame), 'row')}; "
            f"at least {FEWEST_TABLE_ROWS} are needed."
        )

    announce = progress(len(frame))

    def through(model: SavedModel) -> Forest:
        announce(f"Sending {len(frame):,} rows through {model.path}")
        return model.forest(cells, frame, roles.levels)

    if request.model is None:
        announce(f"Fitting {fitting.N_TREES} trees to {len(frame):,} rows")
        forest, left_out = _default_forest(frame, roles, request.seed)
    else:
        forest = through(models[0])
        unused = [name for name in roles.spare if name not in forest.columns]
        left_out = dict.fromkeys(unused, "not used by the model")
    against = None
    if request.against is not None:
        against = through(models[-1])
        for name in left_out.keys() & against.columns:
            left_out[name] = f"used only by {against.file}"
    baseline = tuple(map(through, models[1 : 1 + len(request.baseline)]))
    study = Study(
        name=table.name,
        table=frame,
        ids=ids,
        id=roles.id,
        target=roles.target,
        audit=roles.audit,
        left_out=left_out,
        notes=table.notes,
        cautions=cautions,
        forest=forest,
        against=against,
        seed=request.seed,
        baseline=baseline,
        has_rows=not request.no_rows,
    )
    if request.new is None:
        return study
    announce(f"Reading {request.new}")
    saved = models[0] if request.model else None
    return replace(
        study, new=read_new_rows(request.new, request.spelling, study, saved, roles.levels)
    )


def _demonstration() -> Table:
    """The table behind --demo."""
    data = load_breast_cancer(as_frame=True)
    frame = data.data.assign(diagnosis=data.target_names[data.target].astype(object))
    note = "The data are Wolberg, Street and Mangasarian's, as scikit-learn ships them."
    return Table("Wisconsin breast cancer", frame, [note], header=list(frame))


def _inputs(models: list[SavedModel]) -> list[str]:
    return list(dict.fromkeys(name for model in models for name in model.columns))


def _needs(request: Request, header: list[str], models: list[SavedModel]) -> Needs:
    """The columns that the options and the models need. The default forest may use any."""
    roles = _assign_roles(request, header, models)
    named = {roles.target, roles.id, *roles.audit, *_inputs(models)}
    written = {roles.id, *_known_labels(models, roles)}
    written.update(find(name, header, "--text") for name in request.spelling.text)
    return Needs(
        [name for name in header if request.model is None or name in named],
        [name for name in header if name in written],
    )


def _assign_roles(request: Request, header: list[str], models: list[SavedModel]) -> Roles:
    """The role of each column. Each model finds its own, and any name that is not there raises."""
    spelling = request.spelling
    for option, wanted in (("--text", spelling.text), ("--number", spelling.number)):
        for name in wanted:
            find(name, header, option)
    ignored = ignored_among(header, spelling)
    names = [name for name in header if name not in ignored]
    options: dict[str, str] = {}

    def assign(name: str, option: str) -> str:
        column = find(name, names, option)
        if options.setdefault(column, option) != option:
            raise CommandRefusal(
                f"Column {column!r} cannot be both {options[column]} and {option}."
            )
        return column

    target = None if request.target is None else assign(request.target, "--target")
    id_column = None if request.id is None else assign(request.id, "--id")
    audit = tuple(dict.fromkeys(assign(name, "--audit") for name in request.audit))
    spare = [name for name in names if name not in options]
    for model in models:
        model.find_columns(names, spare)
    levels = dict(_levels(text, names) for text in request.levels)
    return Roles(target=target, id=id_column, audit=audit, spare=spare, levels=levels)


def _levels(text: str, names: list[str]) -> tuple[str, list[str]]:
    """The column and the labels that one --levels gives."""
    name, _, labels = text.partition("=")
    if not labels:
        raise CommandRefusal(f"--levels takes COL=A,B,C, not {text!r}.")
    levels = split_list(labels)
    if len(set(levels)) < len(levels):
        raise CommandRefusal(f"--levels {text!r} repeats a label.")
    return find(name, names, "--levels"), levels


def _known_labels(models: list[SavedModel], roles: Roles) -> dict[str, list[object]]:
    """The columns that a model reads as labels, each with those that it or --levels lists."""
    labels: dict[str, list[object]] = {name: [*given] for name, given in roles.levels.items()}
    for model in models:
        for name, category in model.categories.items():
            labels.setdefault(name, []).extend(category.labels or ())
    return labels


def _ids(frame: pd.DataFrame, name: str | None) -> pd.Series:
    """The column that names the rows, or their numbers from 1."""
    if name is None:
        return pd.Series(range(1, len(frame) + 1))
    ids = frame[name]
    if (bad := ids.isna() | ids.duplicated()).any():
        row = int(bad.argmax())
        fault = "is empty" if pd.isna(ids[row]) else f"repeats {ids[row]!r}"
        raise CommandRefusal(
            f"--id {name!r} {fault} in data row {row + 1:,}.",
            "Choose a column that tells all rows apart, or leave --id out to number them.",
        )
    return ids


def _check_target(target: pd.Series) -> None:
    """Refuse a target that has one value, or as good as one for each row."""
    if target.nunique() < 2:
        held = f"the one value {str(target.iloc[0])[:60]!r}" if len(target) else "no values"
        raise CommandRefusal(
            f"The target {target.name!r} has {held}, so there is nothing to predict."
        )
    if kind_of(target) == "text" and is_label(target):
        raise CommandRefusal(
            f"The target {target.name!r} has {target.nunique():,} different values in "
            f"{len(target):,} rows, too many for classes.",
            "If it names the rows, give it as --id.",
        )


def _default_forest(frame: pd.DataFrame, roles: Roles, seed: int) -> tuple[Forest, dict[str, str]]:
    """A new forest on the spare columns, and the reason for each one that it goes without."""
    left_out = {name: why for name in roles.spare if (why := fitting.why_unusable(frame[name]))}
    used = [name for name in roles.spare if name not in left_out]
    if not used:
        reasons = "".join(f" {name!r}: {why}." for name, why in list(left_out.items())[:5])
        raise CommandRefusal(f"No column is left to fit a forest on.{reasons}")
    target = None if roles.target is None else frame[roles.target]
    fit = fitting.fit_forest(frame[used], target, seed)
    forest = Forest(
        origin=fit.description,
        file=None,
        model=fit.model,
        X=frame[used],
        columns=used,
        proximity=proximum.as_proximity(fit.ensemble, frame[used], check_rows=False),
        fitted_here=True,
    )
    return forest, left_out

"""Read the later table of --new as the first was read, and send it through the model."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

import proximum
from proximum.cli.model_input import SavedModel
from proximum.cli.names import find, fold
from proximum.cli.read_table import read_cells, typed_table
from proximum.cli.request import Spelling
from proximum.cli.table import Needs
from proximum.cli.terminal import CommandRefusal
from proximum.reporting import NewRows, Study, kind_of


def read_new_rows(
    path: Path,
    spelling: Spelling,
    study: Study,
    saved: SavedModel | None,
    levels: dict[str, list[str]],
) -> NewRows:
    """Return the new rows. They need the model's inputs; the id is used if it is there."""
    inputs, known = list(dict.fromkeys(study.forest.columns)), study.table
    # A column of labels stays one, even if all of its new cells look like numbers.
    labels = {
        name: known[name].dropna().unique() for name in inputs if kind_of(known[name]) == "text"
    }
    verbatim = {study.id, *labels, *levels, *(saved.categories if saved else ())}
    names: dict[str, str] = {}  # in the new table, by those in the first

    def needs(header: list[str]) -> Needs:
        names.update({name: find(name, header, f"For {path}, the model") for name in inputs})
        if study.id and fold(study.id) in map(fold, header):
            names[study.id] = find(study.id, header, "--id")
        return Needs(names.values(), [names[name] for name in names if name in verbatim])

    spelling = replace(spelling, ignore=())
    written = read_cells(path, spelling, needs)
    id_column = study.id if study.id in names else None
    cells = written.frame[list(names.values())].set_axis(list(names), axis=1)

    def present(named: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in named if fold(name) in map(fold, names))

    spelling = replace(spelling, text=present(spelling.text), number=present(spelling.number))
    written = replace(written, frame=cells)
    table = typed_table(written, spelling, id_column, labels, inputs if saved else ()).frame
    for name in inputs:
        if table[name].isna().all():
            table[name] = known[name].iloc[:0].reindex(table.index)
        elif kind_of(table[name]) != kind_of(known[name]):
            raise CommandRefusal(
                f"Column {name!r} is of the type {kind_of(known[name])} in {study.name}, but "
                f"{kind_of(table[name])} in {path}.",
                "Write it the same way in both.",
            )
    if saved is not None:
        forest = saved.forest(cells, table, levels)
    else:
        prox = proximum.as_proximity(study.forest.ensemble, table[inputs], check_rows=False)
        forest = replace(study.forest, X=table[inputs], proximity=prox)
    ids = table[id_column] if id_column else pd.Series(range(1, len(table) + 1))
    return NewRows(written.name, table[inputs], ids, forest)

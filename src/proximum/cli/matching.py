"""Turn the table into what a saved model takes: its columns, in its order and its spelling."""

import re
from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.cli.columns import as_text
from proximum.cli.labels import labels_of, library_of
from proximum.cli.names import find, fold, listed
from proximum.engines import ensemble_of
from proximum.reporting import kind_of


def match(
    model: Any, table: pd.DataFrame, spare: list[str], levels: dict[str, list[str]]
) -> tuple[Any, list[str], list[str]]:
    """The model's input, the columns that went into it, and cautions about them.

    `spare` lists the columns that have no other role, for a model that stores no names.
    """
    ensemble, cautions = ensemble_of(model), []
    if (names := ensemble.feature_names) is not None:
        used = [find(str(name), list(table.columns), "it") for name in names]
    elif len(spare) == ensemble.n_features:
        used = spare
        cautions.append(f"stores no column names, so it was given {listed(used)} in that order.")
    else:
        raise ValueError(
            f"it takes {ensemble.n_features} columns and stores no names for them, while the table "
            f"has {len(spare)}: {listed(spare)}. Set the others aside with --target, --id or "
            "--ignore."
        )
    text = {name for name in used if kind_of(table[name]) == "text"}
    labels = labels_of(model, used, (text | set(levels)) & set(used))
    needs_dtype = library_of(model) in ("xgboost", "lightgbm")
    X = {}
    for name in used:
        column = table[name]
        if known := labels.get(name) or levels.get(name):
            column = _respelled(column, known, cautions, strict=name in levels)
        elif name not in labels:
            column = _plain(column)
        if name in levels and not labels.get(name):
            column = column.astype(pd.CategoricalDtype(levels[name]))
        elif needs_dtype and (name in labels or column.dtype == object):
            column = column.astype("category")
        X[name] = column
    frame = pd.DataFrame(X)
    return (
        frame.to_numpy() if names is None else frame.set_axis(list(names), axis=1),
        used,
        cautions,
    )


def proximity_of(model: Any, X: Any, given: pd.DataFrame) -> proximum.Proximity:
    """`as_proximity`, its refusals put in terms of the table `given` and of the command."""
    try:
        return proximum.as_proximity(model, X)
    except (ValueError, TypeError, KeyError) as error:
        reason = str(error).strip().partition("\n")[0]
        reason = re.sub(r"read_r_forest\(path, levels.*", "--levels 'COL=A,B,C'.", reason)
        suspects = [name for name in given if kind_of(given[name]) in ("text", "date")]
        if suspects and not any(repr(name) in reason for name in given):
            reason += f" Its columns that are not numbers here: {listed(suspects)}."
        raise ValueError(reason) from None


def _plain(column: pd.Series) -> pd.Series:
    """The type that the column is likely to have had in training, after `pandas.read_csv`."""
    if kind_of(column) == "true/false":
        return column.astype(float if column.hasnans else bool)
    if kind_of(column) == "text" and column.dropna().str.isdecimal().all():
        return column.astype(float)
    return column


def _respelled(
    column: pd.Series, known: list[Any], cautions: list[str], *, strict: bool
) -> pd.Series:
    """Labels as the model has them: 3 for "03", " Private" for "private"."""
    values = list(column.dropna().unique())
    known = [label for label in known if not pd.isna(label)]
    exact = {as_text(label): label for label in known}
    loose = {_key(label): label for label in known}
    meant = {value: exact.get(as_text(value), loose.get(_key(value))) for value in values}
    if unseen := [as_text(value) for value, label in meant.items() if label is None]:
        gap = f"knows {column.name!r} as {listed(known)}, not {listed(unseen)}"
        if strict or len(unseen) == len(values):
            raise ValueError(f"it {gap}.")
        cautions.append(f"{gap}.")
    spelled = {value: value if label is None else label for value, label in meant.items()}
    cells = [spelled.get(cell, np.nan) for cell in column.astype(object)]
    result = pd.Series(cells, column.index, object, column.name)
    return result if any(isinstance(label, str) for label in known) else result.infer_objects()


def _key(label: Any) -> Any:
    text = as_text(label)
    return int(text) if text.isdecimal() else fold(text)

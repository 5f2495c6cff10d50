"""From the arguments of `report` to a study."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import proximum
from proximum.core.display import counted
from proximum.core.row_matching import RowMatcher, index_of
from proximum.core.value_types import holds_numbers
from proximum.engines import ensemble_of
from proximum.engines.columns import few, r_spellings
from proximum.engines.tables import as_table, is_frame, take_rows
from proximum.explain.rules import as_frame
from proximum.reporting.column_kinds import is_label, kind_of
from proximum.reporting.table_and_forests import FEWEST_TABLE_ROWS, Forest, NewRows, Study
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import ByRow, Model, Table


def given_study(
    model: Model,
    X: Table,
    y: ByRow | None,
    *,
    audit: ByRow | Table | None,
    against: Model | None,
    baseline: Model | Iterable[Model] | None,
    new: Table | None,
    has_rows: bool,
    seed: int,
) -> Study:
    """Return the study of a model in memory."""
    refits = _refits(baseline, against)
    X = as_table(X)
    ensemble = ensemble_of(model)
    table, ids = _inputs(X, ensemble.feature_names), _ids(X)
    inputs = list(table)
    matcher = RowMatcher(len(table), index_of(X), "X")
    target = None if y is None else _added(table, matcher.vector(y, "y"), "y")
    audited = [_added(table, column, "audit") for column in _audited(matcher, audit)]
    if target in audited:
        raise ValueRefusal("`audit` holds the outcome `y`.", "Audit other columns.")

    cautions = []
    if target is not None:
        if not (known := table[target].notna()).all():
            cautions.append(
                f"Left out {(~known).sum():,} of {len(known):,} rows, where the target is missing."
            )
            X = take_rows(X, np.flatnonzero(known))
            table, ids = (part[known].reset_index(drop=True) for part in (table, ids))
        _check_outcome(table[target])
    if len(table) < FEWEST_TABLE_ROWS:
        raise ValueRefusal(
            f"X has {counted(len(table), 'row')}.", f"Give at least {FEWEST_TABLE_ROWS}."
        )

    forest = _forest(model, ensemble, X)
    second = None if against is None else _forest(against, ensemble_of(against), X)
    left_out = {
        name: "used only by the second model"
        if second is not None and name in second.columns
        else "not used by the model"
        for name in inputs
        if name not in (*forest.columns, target, *audited)
    }
    return Study(
        name="X",
        table=table,
        ids=ids,
        id=None,
        target=target,
        audit=tuple(dict.fromkeys(audited)),
        left_out=left_out,
        notes=[],
        cautions=cautions,
        forest=forest,
        against=second,
        seed=seed,
        baseline=tuple(_forest(refit, ensemble_of(refit), X) for refit in refits),
        new=None if new is None else _new_rows(forest, as_table(new)),
        has_rows=has_rows,
    )


def _refits(baseline: Model | Iterable[Model] | None, against: Model | None) -> list[Model]:
    """Return the models of the baseline. A forest is iterable too, but is one model."""
    if baseline is None:
        return []
    if against is None:
        raise ValueRefusal(
            "`baseline` shows what a seed changes, to judge a second model by.",
            "Give that model as `against`, or leave `baseline` out.",
        )
    if isinstance(baseline, Mapping):
        return list(baseline.values())
    is_several = isinstance(baseline, Iterable) and not hasattr(baseline, "fit")
    return list(baseline) if is_several else [baseline]  # type: ignore[call-overload]


def _forest(model: Model, ensemble: proximum.Ensemble, X: Any) -> Forest:
    """Return a model with the rows of X. Of a frame it takes the columns that it names."""
    theirs, by_position = ensemble.feature_names, True
    if theirs is not None and is_frame(X):
        # Engines rewrite names: LightGBM its spaces, and R much else.
        names = [name for name in X.columns if isinstance(name, str)]
        ours = {way: name for name in names for way in (name.replace(" ", "_"), *r_spellings(name))}
        ours |= {name: name for name in names}
        if all(name in ours for name in theirs):
            X = X[[ours[name] for name in theirs]]
        elif names:
            by_position = [*map(str, X.columns)] == theirs  # it may make columns of its own
    proximity, kind = proximum.as_proximity(ensemble, X), type(model).__name__
    return Forest(
        origin="Given in memory." if kind == ensemble.name else f"A {kind}, given in memory.",
        file=None,
        model=model,
        X=X,
        columns=list(_inputs(take_rows(X, np.arange(1)), theirs)),
        proximity=proximity,
        by_position=by_position,
    )


def _new_rows(forest: Forest, new: Any) -> NewRows:
    """Return later rows, with their inputs under the names that they have in X."""
    through = _forest(forest.model, forest.ensemble, new)
    inputs = _inputs(through.X, None)
    if not forest.by_position and set(forest.columns) <= set(inputs):
        inputs = inputs[forest.columns]
    if inputs.shape[1] != len(forest.columns):
        raise ValueRefusal(
            f"`new` has {counted(inputs.shape[1], 'column')} but X has {len(forest.columns)}.",
            "Give the same ones.",
        )
    return NewRows("new", inputs.set_axis(forest.columns, axis=1), _ids(new), through)


def _inputs(X: Any, names: list[str] | None) -> pd.DataFrame:
    """Return a table under the default index, with text for its names."""
    frame = as_frame(X, names).infer_objects().reset_index(drop=True)
    frame.columns = pd.Index([_as_name(name) for name in frame.columns])
    if not frame.columns.is_unique:
        repeated = list(frame.columns[frame.columns.duplicated()])
        raise ValueRefusal(f"X repeats the column names {few(repeated)}.", "Rename them.")
    return frame


def _as_name(name: Hashable) -> str:
    return f"column {name}" if isinstance(name, int | np.integer) else str(name)


def _ids(X: Any) -> pd.Series:
    """Return the labels of a table's rows, or their positions."""
    index = index_of(X)
    if index is None:
        return pd.Series(range(X.shape[0]))
    if index.nlevels > 1:
        return pd.Series([", ".join(map(str, label)) for label in index])
    return pd.Series(index).astype(index.dtype if index.dtype.kind in "iufM" else str)


def _audited(matcher: RowMatcher, audit: ByRow | Table | None) -> list[pd.Series]:
    """Return the columns to audit, in the order of the rows."""
    if audit is None:
        return []
    if isinstance(audit, str):
        raise TypeRefusal(
            f"`audit` must hold a value for each row, not the name {audit!r}.",
            f"Give the column itself, such as data[{audit!r}].",
        )
    if is_frame(audit) or isinstance(audit, dict):
        return [column for _, column in matcher.table(audit, "audit").items()]
    return [matcher.vector(audit, "audit")]


def _added(table: pd.DataFrame, column: pd.Series, argument: str) -> str:
    """Add a column to the table, unless it is there already, and return its name."""
    name = argument if column.name is None else _as_name(column.name)
    column = column.infer_objects()
    while name in table and not table[name].astype(object).equals(column.astype(object)):
        name += f" ({argument})"
    if name not in table:
        with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
            table[name] = column
    return name


def _check_outcome(outcome: pd.Series) -> None:
    """Refuse an outcome that has one value, an infinite one, or a label for each row."""
    if outcome.nunique() < 2:
        raise ValueRefusal("`y` has fewer than two different values.", "Leave it out.")
    if holds_numbers(outcome) and np.isinf(outcome.to_numpy(np.float64)).any():
        raise ValueRefusal("`y` holds an infinite value.", "Use NaN for a missing one.")
    if kind_of(outcome) == "text" and not holds_numbers(outcome) and is_label(outcome):
        raise ValueRefusal(
            f"`y` has {outcome.nunique():,} different labels in {len(outcome):,} rows, too many "
            "for classes.",
            "Give the outcome that the model predicts.",
        )

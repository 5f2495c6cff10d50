"""Which of the table's values may be written into a report. In doubt, a value stays out."""

import numpy as np
import pandas as pd

from proximum.core.display import counted
from proximum.engines.tables import as_pandas, as_table, is_sparse, take_rows
from proximum.reporting.library_messages import noting
from proximum.reporting.table_and_forests import Study

_MOST_TRIALS = 200
_TRIAL_ROWS = 500


def used_inputs(study: Study) -> list[str]:
    """Return the inputs that reach a split, most used first. A pipeline may drop some."""
    forest = study.forest
    n_splits = np.zeros(len(forest.columns), np.int64)
    is_complete = False  # whether every split is known to be on a single input
    if forest.by_position and (structure := forest.ensemble.structure()) is not None:
        columns = np.concatenate([tree.column for tree in structure.trees])
        counts = np.bincount(columns[columns >= 0], minlength=len(n_splits))
        n_splits, of_several = np.split(counts, [len(n_splits)])
        is_complete = not of_several.any()
    used = {int(at) for at in np.flatnonzero(n_splits)}
    if not is_complete:
        used |= _noticed(study, [at for at in range(len(n_splits)) if at not in used])
    order = sorted(used, key=lambda at: (-n_splits[at], forest.columns[at]))
    return list(dict.fromkeys(forest.columns[at] for at in order))


def disclosed_remarks(study: Study, inputs: list[str]) -> tuple[list[str], list[str]]:
    """Return the notes and the cautions that quote no cell which the report may not hold."""
    names = list(study.table)
    disclosed = {*inputs, study.target, study.id, *study.audit}
    hidden = [repr(name) for name in set(names) - disclosed] if study.has_rows else [""]
    # A note may quote any part of the file, such as a title line. A caution names its column,
    # and every caution holds the empty name.
    notes = [note for note in study.notes if not _quotes_the_file(note, names)]
    cautions = [
        caution
        for caution in dict.fromkeys(study.cautions)
        if not (any(name in caution for name in hidden) and _quotes_the_file(caution, names))
    ]
    if n_withheld := len(study.notes) + len({*study.cautions}) - len(notes) - len(cautions):
        notes.append(f"Only printed, for quoting the file: {counted(n_withheld, 'note')}.")
    return notes, cautions


def _quotes_the_file(text: str, names: list[str]) -> bool:
    """Return whether a quotation mark is left once the quoted names of columns are gone."""
    for name in names:
        text = text.replace(repr(name), "")
    return "'" in text or '"' in text


def _noticed(study: Study, positions: list[int]) -> set[int]:
    """Return the positions of the inputs whose shuffling sends some row to another leaf."""
    ensemble = study.forest.ensemble
    X = take_rows(as_table(study.forest.X), study.sample(_TRIAL_ROWS))
    if not isinstance(X, np.ndarray):
        X = X.toarray() if is_sparse(X) else as_pandas(X)
    with noting([]):  # the model has given these warnings before
        leaves = ensemble.leaves(X)
        return {
            at
            for at in positions[:_MOST_TRIALS]
            if not np.array_equal(ensemble.leaves(_shuffled(X, at, study.seed)), leaves)
        }


def _shuffled(X: pd.DataFrame | np.ndarray, position: int, seed: int) -> pd.DataFrame | np.ndarray:
    """Return a copy of X with the values of one column in another order."""
    order = np.random.default_rng(seed).permutation(len(X))
    copy = X.copy()
    if isinstance(X, np.ndarray):
        copy[:, position] = X[order, position]
    else:
        copy[X.columns[position]] = X.iloc[order, position].set_axis(X.index)
    return copy

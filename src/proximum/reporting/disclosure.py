"""Which of the table's values may be written into a report. In doubt, a value stays out."""

import numpy as np
import pandas as pd

from proximum.core.display import counted
from proximum.engines import Ensemble, ensemble_of
from proximum.reporting.library_messages import noting
from proximum.reporting.table_and_forests import Study

_MOST_TRIALS = 200
_TRIAL_ROWS = 500


def disclosed_columns(study: Study) -> list[str]:
    """Return the inputs that the model uses, the target, the id and the audited columns."""
    allowed = {*_used_inputs(study), study.target, study.id, *study.audit}
    return [name for name in study.table if name in allowed]


def disclosed_remarks(study: Study, disclosed: list[str]) -> tuple[list[str], list[str]]:
    """Return the notes and the cautions that can quote no cell outside the `disclosed` columns."""
    names = list(study.table)
    hidden = [repr(name) for name in set(names) - set(disclosed)]
    # A note may quote any part of the file, such as a title line. A caution names its column.
    notes = [note for note in study.notes if not _quotes_the_file(note, names)]
    cautions = [
        caution
        for caution in study.cautions
        if not (any(name in caution for name in hidden) and _quotes_the_file(caution, names))
    ]
    if n_withheld := len(study.notes) + len(study.cautions) - len(notes) - len(cautions):
        notes.append(f"Only printed, for quoting the file: {counted(n_withheld, 'note')}.")
    return notes, cautions


def _quotes_the_file(text: str, names: list[str]) -> bool:
    """Return whether a quotation mark is left once the quoted names of columns are gone."""
    for name in names:
        text = text.replace(repr(name), "")
    return "'" in text or '"' in text


def _used_inputs(study: Study) -> list[str]:
    """Return the inputs that reach a split. A saved pipeline may take columns and drop them."""
    forest = study.forest
    if forest.file is None:
        return forest.columns
    with noting([]):  # the model has given these warnings before
        ensemble = ensemble_of(forest.model)
        used, is_complete = _split_positions(ensemble, len(forest.columns))
        if not is_complete:
            rows = study.sample(_TRIAL_ROWS)
            X = forest.X.iloc[rows] if isinstance(forest.X, pd.DataFrame) else forest.X[rows]
            leaves = ensemble.leaves(X)
            doubtful = [at for at in range(len(forest.columns)) if at not in used]
            for at in doubtful[:_MOST_TRIALS]:
                if not np.array_equal(ensemble.leaves(_shuffled(X, at, study.seed)), leaves):
                    used.add(at)
    return [forest.columns[at] for at in used]


def _split_positions(ensemble: Ensemble, n_inputs: int) -> tuple[set[int], bool]:
    """Return the inputs that a tree splits on, and whether every split is on a single input."""
    structure = ensemble.structure()
    if structure is None:
        return set(), False
    split = {int(at) for tree in structure.trees for at in np.unique(tree.column) if at >= 0}
    inputs = {at for at in split if at < n_inputs}  # columns made of several inputs come last
    return inputs, inputs == split


def _shuffled(X: pd.DataFrame | np.ndarray, position: int, seed: int) -> pd.DataFrame | np.ndarray:
    """Return a copy of X with the values of one column in another order."""
    order = np.random.default_rng(seed).permutation(len(X))
    copy = X.copy()
    if isinstance(X, np.ndarray):
        copy[:, position] = X[order, position]
    else:
        copy[X.columns[position]] = X.iloc[order, position].set_axis(X.index)
    return copy

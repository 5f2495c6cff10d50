"""Choose the columns of the default forest, and fit it."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from proximum import runtime
from proximum.cli.forest_on_table import Encoder, ForestOnTable, Meaning
from proximum.cli.names import ROW_NAME, fold
from proximum.cli.terminal import MORE_MEMORY, CommandRefusal
from proximum.core.display import counted
from proximum.core.value_types import holds_classes
from proximum.engines import Ensemble, ensemble_of
from proximum.reporting import as_numbers, is_label, kind_of
from proximum.types import Array, Floats, Model

N_TREES = 500
_MOST_DRAWS = 20_000  # rows per tree; 500 deeper trees would take gigabytes
_BYTES_PER_NODE = 100  # scikit-learn's record and our copy of its split, without class shares

# What pandas, R, readr and Polars call the row names that they write or read back.
_WRITTEN_ROW_NAMES = re.compile(
    rf"{ROW_NAME}|unnamed: \d+(\.\d+)*|level 0|index level \d+|\.\.\.1|row\.?names"
    r"|row ?(nr|no|num|number|index)|#"
)
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key)$)|[a-z]I[Dd]$")
_NEARLY_ALL = 0.9


class Fit(NamedTuple):
    """A forest, its trees as they take the table's own columns, and how it was fitted, in words."""

    model: Model
    ensemble: Ensemble
    description: str


def why_unusable(column: pd.Series) -> str | None:
    """Why the forest is better off without this column, if it is."""
    values = column.dropna()
    if values.empty:
        return "it is empty"
    if column.nunique(dropna=False) == 1:
        return "it has one value"
    if kind_of(column) == "text" and is_label(column):
        return "most of its values are distinct, like identifiers"
    if kind_of(column) == "number" and (values % 1 == 0).all():
        if _numbers_the_rows(values):
            return "it numbers the rows"
        if _IDENTIFIER.search(str(column.name)) and values.nunique() >= _NEARLY_ALL * len(values):
            return "it is named as an identifier and hardly repeats"
    return None


def _numbers_the_rows(values: pd.Series) -> bool:
    """Whether whole numbers are row numbers, also after rows were dropped, repeated or stacked."""
    name = fold(str(values.name))
    if _WRITTEN_ROW_NAMES.fullmatch(name):
        return True
    if name in ("index", "idx", "row") and not holds_classes(values):  # unlike a rating from 1 to 5
        return True
    if values.iloc[0] in (0, 1) and len(values) >= 5 and (np.diff(values) == 1).all():
        return True
    # Chance would repeat many of the numbers in so tight a range.
    span = values.max() - values.min() + 1
    return len(values) >= 20 and bool(values.nunique() >= _NEARLY_ALL * max(len(values), span))


def fit_forest(features: pd.DataFrame, target: pd.Series | None, seed: int) -> Fit:
    """A random forest that predicts the target or, without one, tells real rows from shuffled."""
    # In the order of their names, so that rearranging the file's columns changes nothing.
    names = sorted(features, key=lambda name: (fold(name), name))
    encoders = {name: Encoder(features[name]) for name in names}
    blocks = [encoder.encoded(features[name]) for name, encoder in encoders.items()]
    rows = X = np.hstack(blocks)
    forest, n_outputs = RandomForestClassifier(), 2
    y: Array
    meaning = None
    if target is None:  # Breiman's unsupervised forest
        rng = np.random.default_rng(seed)
        X = np.vstack([rows, np.hstack([rng.permutation(block) for block in blocks])])
        y, task = np.repeat([1, 0], len(rows)), "tell the real rows from shuffled columns"
    elif holds_classes(target):
        y, classes = pd.factorize(target)
        meaning, task = Meaning(classes=list(classes)), f"classify {target.name}"
        n_outputs = len(classes)
    else:  # as in R's randomForest; leaves of one row would leave nearly every pair apart
        leaf = int(np.clip(len(rows) // 10, 1, 5))  # a tiny table must still be split
        forest, n_outputs = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=leaf), 1
        (y, meaning), task = _without_units(target), f"predict {target.name} by regression"
    if len(X) > _MOST_DRAWS:
        forest.set_params(max_samples=_MOST_DRAWS)
        task += f", with {_MOST_DRAWS:,} rows drawn for each tree"
    forest.set_params(n_estimators=N_TREES, random_state=seed, n_jobs=runtime.n_threads())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # in tiny tables
        _check_memory(forest, X, y, n_outputs)
        forest.fit(X, y)
    ensemble = ForestOnTable(ensemble_of(forest), encoders, list(features), meaning)
    return Fit(forest, ensemble, f"Fitted for this report to {task}.")


def _check_memory(forest: Any, X: Array, y: Array, n_outputs: int) -> None:
    """Refuse a forest that would pass the budget. Every node holds a share for each class."""
    node_bytes = _BYTES_PER_NODE + 8 * n_outputs
    n_nodes = 2 * min(len(X), _MOST_DRAWS)  # at most
    if n_nodes * node_bytes <= runtime.budget() < N_TREES * n_nodes * node_bytes:
        trial = clone(forest).set_params(n_estimators=1).fit(X, y)
        n_nodes = trial.estimators_[0].tree_.node_count
    n_bytes = N_TREES * n_nodes * node_bytes
    if n_bytes > runtime.budget():
        subject, way_out = f"A forest of {counted(N_TREES, 'tree')}", MORE_MEMORY
        if n_outputs > 2:
            subject += f" for {n_outputs:,} classes"
            way_out = "Pool the rare classes, leave out --target, or allow more with --memory SIZE."
        raise CommandRefusal(
            f"{subject} needs about {runtime.format_bytes(n_bytes)}, over the memory budget of "
            f"{runtime.format_bytes(runtime.budget())}.",
            way_out,
        )


def _without_units(target: pd.Series) -> tuple[Floats, Meaning]:
    """The target on a standard scale, since scikit-learn splits no node of tiny variance."""
    values = as_numbers(target).to_numpy()
    distinct = np.unique(values)
    centre = np.median(distinct)
    spread = np.median(np.abs(distinct - centre))
    # Whole numbers, or else rounding errors that depend on the units would break ties of splits.
    steps = np.round((values - centre) / spread * 2**20)
    return steps, Meaning(centre=centre, unit=spread / 2**20)

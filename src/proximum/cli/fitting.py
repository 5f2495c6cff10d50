"""Fit the default forest."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from proximum import runtime
from proximum.cli.names import fold
from proximum.reporting import as_numbers, is_classes, is_label, kind_of

N_TREES = 500
_MOST_DRAWS = 20_000  # rows per tree; 500 deeper trees would take gigabytes
_MOST_INDICATORS = 12
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key)$|^row name$|^unnamed: 0$|^__index)|[a-z]I[Dd]$")


def why_unusable(column: pd.Series) -> str | None:
    """Why the forest is better off without this column, if it is."""
    values = column.dropna()
    if values.empty:
        return "it is empty"
    if column.nunique(dropna=False) == 1:
        return "it has one value"
    if kind_of(column) == "text" and is_label(column):
        return "most of its values are distinct, like identifiers"
    if kind_of(column) == "number" and values.is_unique and (values % 1 == 0).all():
        if len(values) >= 20 and values.max() - values.min() == len(values) - 1:
            return "it numbers the rows"
        if _IDENTIFIER.search(str(column.name)):
            return "it is named as an identifier and never repeats"
    return None


def fit_forest(
    features: pd.DataFrame, target: pd.Series | None, seed: int
) -> tuple[Any, NDArray[np.float32], str]:
    """The forest, the matrix of the table's rows that it takes, and how it was fitted."""
    # In the order of their names, so that rearranging the file's columns changes nothing.
    blocks = [_encode(features[name]) for name in sorted(features, key=fold)]
    rows = X = np.hstack(blocks)
    forest = RandomForestClassifier()
    if target is None:  # Breiman's unsupervised forest
        rng = np.random.default_rng(seed)
        X = np.vstack([rows, np.hstack([rng.permutation(block) for block in blocks])])
        y, task = np.repeat([1, 0], len(rows)), "tell the real rows from shuffled columns"
    elif is_classes(target):
        y, task = pd.factorize(target)[0], f"classify {target.name}"
    else:  # as in R's randomForest; leaves of one row would leave nearly every pair apart
        leaf = int(np.clip(len(rows) // 10, 1, 5))  # a tiny table must still be split
        forest = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=leaf)
        y, task = as_numbers(target).to_numpy(), f"predict {target.name} by regression"
    if len(X) > _MOST_DRAWS:
        forest.set_params(max_samples=_MOST_DRAWS)
        task += f", with {_MOST_DRAWS:,} rows drawn for each tree"
    forest.set_params(n_estimators=N_TREES, random_state=seed, n_jobs=runtime.n_threads())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # in tiny tables
        return forest.fit(X, y), rows, f"Fitted for this report to {task}."


def _encode(column: pd.Series) -> Any:
    """Numbers as they are; a few categories as indicators; many by their rank in frequency."""
    if kind_of(column) != "text":
        numbers = as_numbers(column).to_numpy()
        if np.nanmax(np.abs(numbers)) > float(np.finfo(np.float32).max):
            raise ValueError(f"Column {column.name!r} has numbers beyond 3e38. Rescale it.")
        return numbers.astype(np.float32)[:, None]
    codes = pd.factorize(column, use_na_sentinel=False)[0]  # missing is a category
    counts = np.bincount(codes)
    if 2 < len(counts) <= _MOST_INDICATORS:
        return np.eye(len(counts), dtype=np.float32)[codes]
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return ranks[codes, None].astype(np.float32)

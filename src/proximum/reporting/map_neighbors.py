"""The nearest rows of every row on the map, and the columns that separate it from each."""

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.coarsen import coarsen
from proximum.core.model_trees import COARSE_LEAVES, ModelTrees, trees_if_any
from proximum.core.proximity import Proximity
from proximum.explain.neighbors import neighbors
from proximum.kernels.parting import add_partings
from proximum.types import Floats, Ints, Rows

_ROWS_PER_LEAF = 10
_CELLS_PER_BATCH = 4_000_000


def nearest_pairs(prox: Proximity, k: int) -> pd.DataFrame:
    """Return up to k pairs for each row, nearest first: `row`, `neighbor` and `proximity`.

    Both rows are positions. In a sample, few rows share a leaf of a deep forest. Their lists are
    filled, at a proximity of 0, with the rows that stay with them furthest down the trees.
    """
    pairs = neighbors(prox, k=k).query("proximity > 0")
    if len(pairs) < k * len(prox) and trees_if_any(prox) is not None:
        coarse = coarsen(prox, leaves=max(COARSE_LEAVES, len(prox) // _ROWS_PER_LEAF))
        further = neighbors(coarse, k=k).query("proximity > 0").assign(proximity=0.0)
        pairs = pd.concat([pairs, further]).drop_duplicates(["row", "neighbor"])
    pairs = pairs.groupby("row").head(k)
    labels = prox._labels()
    return pd.DataFrame(
        {
            "row": labels.get_indexer(pairs["row"]),
            "neighbor": labels.get_indexer(pairs["neighbor"]),
            "proximity": pairs["proximity"].to_numpy(),
        }
    )


def parting_columns(trees: ModelTrees, a: Rows, b: Rows, most: int) -> tuple[Ints, Floats]:
    """Return, for each pair of rows, the columns that part it in most trees, and their shares.

    A share is the `separation` that `contrast` gives for the two rows. Both arrays are pairs by
    at most `most`, and a column is a position in `trees.columns`.
    """
    shape = len(a), min(most, len(trees.columns))
    columns, shares = np.empty(shape, np.int64), np.empty(shape)
    for batch in runtime.spans(len(a), _CELLS_PER_BATCH / len(trees.columns)):
        separation = _separation(trees, a[batch], b[batch])
        pairs = np.arange(len(separation))
        for rank in range(shape[1]):
            largest = separation.argmax(axis=1)
            columns[batch, rank], shares[batch, rank] = largest, separation[pairs, largest]
            separation[pairs, largest] = -1
    return columns, shares


def _separation(trees: ModelTrees, a: Rows, b: Rows) -> Floats:
    """Return, pair by column, the share of the trees in which that column parts the pair."""
    separation = np.zeros((len(a), len(trees.columns)))
    for t, codes in enumerate(trees.leaves.codes):
        tree = trees.tree(t)
        add_partings(*tree.branches, tree.merged, codes[a], codes[b], trees.weights[t], separation)
    return separation

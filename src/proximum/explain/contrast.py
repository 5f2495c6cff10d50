"""What sets two sets of rows apart in a model, column by column."""

from collections.abc import Set

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import counted
from proximum.core.model_trees import ModelTrees, require_splits, trees_of
from proximum.core.output_scales import output_names
from proximum.core.proximity import Proximity
from proximum.engines.columns import few
from proximum.engines.tables import is_frame
from proximum.kernels import nodes
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Array, Floats, LabelSelection, Rows


def contrast(
    prox: Proximity,
    a: LabelSelection,
    b: LabelSelection | None = None,
    *,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The columns by which the model tells two sets of rows apart, and scores them differently.

    It explains a pair of rows, an outlier against its class, a protected group or a segment.

    Parameters
    ----------
    prox : Proximity
        From `as_proximity`, with its model.
    a : mask, row label or list of row labels
        The first set. Without an index, a row's label is its position.
    b : mask, row label or list of row labels, optional
        The second set. Default: all other rows.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    pandas.DataFrame
        A row for each column of X, the most separating beyond chance first.

        ``separation``
            The share of the variance of "a or b?" that the column's splits explain, averaged
            over the trees. For two rows it is the share of trees in which that column parts them.
        ``chance``
            Its mean if the rows were dealt to the two sets at random.
        ``output_gap``
            The column's part in the mean output of `a` minus that of `b`, on the model's raw
            scale. Many classes have one ``output_gap_<class>`` each. A model whose output is no
            sum of leaves has none.

    Raises
    ------
    ValueError
        If a set is empty or the two overlap, the proximity does not hold its model, or that is
        constant.

    See Also
    --------
    shift : The same for new rows against the known ones, with a test.
    segments : Sets of rows that the model treats alike.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> prox = proximum.as_proximity(model, X)
    >>> sorted(proximum.contrast(prox, y == 1, y == 2).index[:2])
    ['petal length (cm)', 'petal width (cm)']
    """
    prox = checked(prox, symmetric=False)
    rows_a, rows_b = _two_sets(prox, a, b)
    with runtime.threads(n_jobs):
        trees = trees_of(prox, "contrast")
        require_splits(trees, "contrast")
        in_a = trees.leaves.of_rows(rows_a).sizes
        in_b = trees.sizes - in_a if rows_b is None else trees.leaves.of_rows(rows_b).sizes
        return contrast_table(trees, in_a, in_b)


def contrast_table(trees: ModelTrees, in_a: Array, in_b: Array) -> pd.DataFrame:
    """The frame that `contrast` returns, for two sets given as their counts in each slot."""
    with runtime.here():
        parts = runtime.each(_by_column, (trees, in_a, in_b), trees.spans(), "Contrasting")
        values = np.sum(list(parts), axis=0)
    names = ["separation", "chance"]
    if trees.outputs is not None:
        names += output_names("output_gap", len(trees.outputs.base), trees.outputs.classes)
    index = pd.Index(trees.columns, name="column", tupleize_cols=False)
    table = pd.DataFrame(values, index, names)
    # For two single rows the difference is 0, and rounding must not decide the order.
    beyond_chance = (table["separation"] - table["chance"]).round(12)
    return table.iloc[np.lexsort((-table["separation"], -beyond_chance))]


def _by_column(trees: ModelTrees, in_a: Array, in_b: Array, span: slice) -> Floats:
    """For each column: its separation, its chance and its output gaps, in these trees."""
    n_columns, outputs = len(trees.columns), trees.outputs
    separation, chance = np.zeros(n_columns), np.zeros(n_columns)
    gaps = np.zeros((n_columns, 0 if outputs is None else len(outputs.base)))
    for t in range(span.start, span.stop):
        branches, slots, merged, values = trees.tree(t)
        a, b = in_a[slots], in_b[slots]
        nodes.add_separation(*branches, merged, a, b, trees.weights[t], separation, chance)
        if outputs is not None:
            first = int(outputs.first[t])
            nodes.add_output_gaps(*branches, a, b, trees.sizes[slots], values, first, gaps)
    return np.column_stack([separation, chance, gaps])


def _two_sets(
    prox: Proximity, a: LabelSelection, b: LabelSelection | None
) -> tuple[Rows, Rows | None]:
    """The positions of both sets, each row once; None for a second that is all the rest."""
    rows_a = _selected(prox, a, "a")
    if b is None:
        if len(rows_a) == len(prox):
            raise ValueRefusal(
                "`a` selects every row, which leaves none to contrast it with.",
                "Select fewer.",
            )
        return rows_a, None
    rows_b = _selected(prox, b, "b")
    if len(both := np.intersect1d(rows_a, rows_b, assume_unique=True)):
        first = prox._labels()[both[:1]].tolist()[0]
        raise ValueRefusal(
            f"`a` and `b` overlap in {counted(len(both), 'row')}, such as {first!r}.",
            "Put each row in at most one of them.",
        )
    return rows_a, rows_b


def _selected(prox: Proximity, selection: LabelSelection, name: str) -> Rows:
    """The positions that a mask or labels select, each once."""
    if isinstance(selection, Set):
        selection = list(selection)
    if is_frame(selection) or callable(selection):
        raise TypeRefusal(
            f"`{name}` must be a mask or row labels, not {type(selection).__name__}.",
            "For the rows of a pandas frame, pass its index.",
        )
    entries = _entries(selection)
    # Read as labels, a column of 0 and 1 would select the two rows that have those.
    if len(entries) == len(prox) > 2 and entries.dtype.kind in "iuf" and entries.isin([0, 1]).all():
        raise ValueRefusal(
            f"`{name}` holds a 0 or a 1 for each row, which could be a mask or row labels.",
            f"For a mask, pass {name} == 1.",
        )
    try:
        rows = np.unique(prox._matcher().labelled(selection, name))
    except (LookupError, pd.errors.IndexingError, TypeError):
        raise ValueRefusal(
            f"`{name}` does not select rows of this proximity{_why_not(prox, entries)}.",
            "Give a mask with an entry for each row, or a list of row labels.",
        ) from None
    if not len(rows):
        raise ValueRefusal(f"`{name}` selects no row.", "Choose at least one.")
    return rows


def _entries(selection: LabelSelection) -> pd.Series:
    """The entries of a mask, or the labels."""
    if hasattr(selection, "to_numpy"):
        selection = selection.to_numpy()
    is_many = isinstance(selection, list | range) or getattr(selection, "ndim", 0) == 1
    return pd.Series(selection if is_many else [selection])


def _why_not(prox: Proximity, entries: pd.Series) -> str:
    """The end of the sentence that refuses these entries, if it is plain what is wrong."""
    if entries.dtype.kind == "b":
        return f": the mask has {len(entries):,} entries for {counted(len(prox), 'row')}"
    unknown = entries[~entries.isin(prox._labels().to_flat_index())].drop_duplicates()
    return f": no row is labelled {few(unknown.tolist())}" if len(unknown) else ""

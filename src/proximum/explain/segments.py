"""A few groups of rows that the model treats alike, each with its rule."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.inputs import checked
from proximum.core.display import Described, Description, counted
from proximum.core.model_trees import (
    COARSE_LEAVES,
    ModelTrees,
    categories_of,
    own_columns_of,
    require_splits,
    trees_if_any,
)
from proximum.core.output_scales import output_names, prediction_name, predictions
from proximum.core.proximity import Proximity
from proximum.core.row_matching import RowMatcher, index_of
from proximum.core.row_outputs import RowOutputs
from proximum.core.value_types import holds_numbers
from proximum.engines.columns import few
from proximum.engines.tables import as_table, is_frame, take_rows
from proximum.explain import segment_tree
from proximum.explain.block_sums import BlockSums, LeafSums
from proximum.explain.group_means import group_means, group_shares
from proximum.explain.rules import UNSEEN, Column, Condition, as_frame
from proximum.explain.segment_tree import Node
from proximum.forms.tree_sums import LeafWeighted, per_leaf
from proximum.geometry import gower
from proximum.runtime.refusals import Caution, ValueRefusal
from proximum.types import ByRow, Floats, ProximityLike, Rows, Table

_ROWS_CHECKED = 2_000
_MOST_MEANS_SHOWN = 4  # in the repr; of more classes it names each segment's likeliest
_LIKELIEST_SHOWN = 2
_MANY_ROWS = 20


class Branch(NamedTuple):
    """A node of the segments' tree, for drawing."""

    condition: str
    share: float
    children: list["Branch"]
    segment: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Segments(Described):
    """Groups of rows that the model treats alike, and the rules that define them.

    Attributes
    ----------
    labels : pandas.Series
        The segment of each row, from 0.
    rules : list of str
        One for each segment.
    table : pandas.DataFrame
        By segment: ``rule``, ``rows``, ``share``, ``mean_output`` and ``prototype``, the label of
        the row nearest its centre. Where the output is a margin, ``mean_prediction`` is on the
        scale of the model's predictions. Many classes have one of these for each.
    explained : float
        The segments' share of the variation in the kernel.
    output_explained : float
        Their share of the variance of the model's output; NaN if it has none.
    """

    labels: pd.Series
    rules: list[str]
    table: pd.DataFrame
    explained: float
    output_explained: float
    _tree: Branch
    _regions: list[dict[int, Condition]]
    _columns: dict[int, Column]
    _names: pd.Index  # of all the columns of X
    _outputs: RowOutputs | None
    _notes: tuple[str, ...]

    def assign(self, X_new: Table) -> pd.Series:
        """The segment of each new row, by the rules.

        A missing value or a label that a split never met goes with the majority there.

        Parameters
        ----------
        X_new : table
            With the columns that the rules name; an array has all those of X, in order.

        Returns
        -------
        pandas.Series
            By new row.

        Raises
        ------
        ValueError
            If a column is absent, or of another type than in X.

        See Also
        --------
        shift : Whether the new rows have moved.

        Examples
        --------
        >>> import pandas as pd
        >>> import proximum
        >>> X = pd.DataFrame({"age": [20, 30, 50, 60]})
        >>> found = proximum.segments(proximum.from_leaves([0, 0, 1, 1]), X, k=2)
        >>> found.assign(pd.DataFrame({"age": [25, 70]})).tolist()
        [0, 1]
        """
        frame = as_frame(X_new, list(self._names))
        by_name = (
            is_frame(X_new) and self._names.is_unique and self._names.inferred_type == "string"
        )
        if by_name:
            absent = [c.name for c in self._columns.values() if c.name not in frame.columns]
            if absent:
                raise ValueRefusal(f"`X_new` lacks the columns {few(absent)}.", "Add them.")
        elif frame.shape[1] != len(self._names):
            raise ValueRefusal(
                f"`X_new` has {counted(frame.shape[1], 'column')} but X had {len(self._names)}.",
                "Give the same ones, in the same order.",
            )
        numbers = {
            at: column.numbers(frame[column.name] if by_name else frame.iloc[:, at])
            for at, column in self._columns.items()
        }
        for at, column in self._columns.items():
            _caution_if_all_unseen(column, numbers[at])
        labels = segment_tree.assign(self._regions, numbers, len(frame))
        return pd.Series(labels, index_of(X_new), name="segment")

    def describe(self, values: ByRow) -> pd.DataFrame:
        """Each segment's mean of some values, or its share of each class, with a 95% interval.

        Parameters
        ----------
        values : array_like of shape (n,)
            Such as the outcome or the model's error. Missing values are left out.

        Returns
        -------
        pandas.DataFrame
            For numbers and truth values, by segment: ``rows``, ``mean``, ``low`` and ``high``.
            For text and categories, by segment and class, with ``share`` in place of ``mean``.

        See Also
        --------
        local_mean : The same around each row.

        Examples
        --------
        >>> import pandas as pd
        >>> import proximum
        >>> X = pd.DataFrame({"age": [20, 30, 50, 60]})
        >>> found = proximum.segments(proximum.from_leaves([0, 0, 1, 1]), X, k=2)
        >>> found.describe([1.0, 3.0, 10.0, 20.0])["mean"].tolist()
        [2.0, 15.0]
        """
        series = RowMatcher(len(self.labels), self.labels.index).vector(values, "values")
        groups, k = self.labels.to_numpy(), len(self.rules)
        if holds_numbers(series):
            return group_means(groups, k, series).rename_axis("segment")
        return group_shares(groups, k, series).rename_axis(["segment", "class"])

    @property
    def _shown_means(self) -> pd.DataFrame:
        """The segments' means, on the scale of the predictions where that is known."""
        means = self.table.filter(regex="^mean_prediction")
        return means if means.shape[1] else self.table.filter(regex="^mean_output")

    def _likeliest_classes(self) -> pd.DataFrame:
        """Each segment's few likeliest classes as text; no column unless there are classes."""
        outputs = self._outputs
        if outputs is None or outputs.classes is None or prediction_name(outputs) != "probability":
            return self.table[[]]
        shares = self._shown_means.set_axis(list(outputs.classes), axis=1)
        texts = []
        for _, own in shares.iterrows():
            likeliest = own[own >= 0.005].nlargest(_LIKELIEST_SHOWN)
            texts.append(", ".join(f"{name} {share:.0%}" for name, share in likeliest.items()))
        return pd.DataFrame({"likeliest": texts}, self.table.index)

    def _describe(self) -> Description:
        facts = {}
        if not math.isnan(self.output_explained):
            facts["share of the output's variance"] = f"{self.output_explained:.1%}"
        facts["share of the kernel's variation"] = f"{self.explained:.1%}"
        shown = self._shown_means
        if shown.shape[1] > _MOST_MEANS_SHOWN:
            shown = self._likeliest_classes()
        table = pd.concat([self.table[["rows"]], shown, self.table[["rule"]]], axis=1)
        title = f"{counted(len(self.rules), 'segment')} of {counted(len(self.labels), 'row')}"
        return Description(title, facts, self._notes, table.rename_axis(None))


def segments(
    prox: ProximityLike,
    X: Table,
    *,
    k: int = 8,
    leaves: int | None = COARSE_LEAVES,
    min_share: float = 0.01,
    n_jobs: int | None = None,
) -> Segments:
    """A few groups of rows that the model treats alike, each defined by a readable rule.

    They are the leaves of one small tree on the columns of X, grown to keep together the rows
    that the model's own trees keep together. Its kernel is the proximity of the coarsened trees,
    with each leaf weighed by 1/(its rows) and each tree by the variance of its output.

    Parameters
    ----------
    prox : Proximity or array_like of shape (n, n)
        Without the model's trees, the proximity as it stands is the kernel.
    X : table of shape (n, n_features)
        The rows of `prox`, as the model takes them.
    k : int, default 8
        The number of segments. There are fewer only if no further split is possible.
    leaves : int or None, default 16
        As in `coarsen`. With None, the proximity as it stands is the kernel.
    min_share : float, default 0.01
        The smallest share of the rows that a segment may have.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Segments
        With ``labels``, ``rules``, ``table``, ``assign`` and ``describe``.

    Raises
    ------
    ValueError
        If X holds other rows or columns than the proximity was built from, `k` is above its
        distinct rows, or the model is constant.

    See Also
    --------
    contrast : What sets a segment apart from the rest.
    communities : Groups that need not follow any rule.

    References
    ----------
    .. [1] Aria, M., Gnasso, A., Iorio, C. and Pandolfo, G. (2024). Explainable Ensemble Trees.
       Computational Statistics 39, 3-19.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> found = proximum.segments(proximum.as_proximity(model, X), X, k=2)
    >>> found.rules
    ['petal length (cm) ≤ 2', 'petal length (cm) > 2']
    """
    prox = checked(prox, symmetric=False)
    k = runtime.check_count(k, "k")
    leaves = None if leaves is None else runtime.check_count(leaves, "leaves", least=2)
    min_share = runtime.check_number(min_share, "min_share", 0, 1, low_allowed=True)
    with runtime.threads(n_jobs), runtime.serial_blas():
        trees = trees_if_any(prox)
        frame = _own_rows(prox, X, trees)
        if k > len(prox):
            _require_distinct(frame, k)
        used = _columns_in_use(frame, trees)
        categories = categories_of(prox)
        columns = [Column.of(frame.iloc[:, at], as_labels=at in categories) for at in used]
        numbers = [c.numbers(frame.iloc[:, at]) for c, at in zip(columns, used, strict=True)]
        if trees is not None:
            require_splits(trees, "segments")
        sums = (
            _as_it_stands(prox) if trees is None or leaves is None else coarse_sums(trees, leaves)
        )
        total = 2 * gower.total_variation(sums.form, sums.row_sums / len(prox), "Finding segments")
        fewest = max(1, math.ceil(round(min_share * len(prox), 9)))
        root = segment_tree.grow(sums, columns, numbers, k, fewest)
        outputs = prox._outputs()

    ends = list(root.leaves())
    notes = []
    if len(ends) < k:
        _require_distinct(frame, k)
        notes.append(
            f"There are fewer than {k} segments, since no further split of at least "
            f"{counted(fewest, 'row')} a side parts rows that the model tells apart."
        )
    labels = np.empty(len(prox), np.int64)
    for label, node in enumerate(ends):
        labels[node.rows] = label
    wording = _Wording(columns, numbers, ends)
    rules = wording.rules(root, {})
    named = {at for node in ends for at in node.conditions}
    return Segments(
        labels=pd.Series(labels, prox._labels(), name="segment"),
        rules=rules,
        table=_table(prox, ends, rules, outputs),
        explained=(sum(node.within for node in ends) - root.within) / total,
        output_explained=_share_of_variance(ends, outputs),
        _tree=wording.branch(root),
        _regions=[{used[at]: test for at, test in node.conditions.items()} for node in ends],
        _columns={used[at]: columns[at] for at in named},
        _names=frame.columns.copy(),
        _outputs=None if outputs is None else outputs.of_rows(np.arange(0)),
        _notes=tuple(notes),
    )


class _Wording(NamedTuple):
    """Puts the nodes of the tree into words."""

    columns: Sequence[Column]
    numbers: Sequence[Floats]
    ends: list[Node]

    def rules(self, node: Node, above: dict[int, str]) -> list[str]:
        """The rule of each segment below a node, given its parent's words by column.

        A condition is worded where it was made. Worded in the segment, it would leave out labels
        that `assign` admits, and that only later conditions kept away.
        """
        parts = dict(above)
        if node.last_test:
            at = node.last_test[0]
            parts[at] = self._words(at, node.conditions[at], node.rows)
        if not node.children:
            return [" and ".join(parts.values()) or "all rows"]
        return [rule for child in node.children for rule in self.rules(child, parts)]

    def branch(self, node: Node) -> Branch:
        return Branch(
            condition=self._words(*node.last_test, node.rows) if node.last_test else "all rows",
            share=len(node.rows) / len(self.numbers[0]),
            children=[self.branch(child) for child in node.children],
            segment=None if node.children else self.ends.index(node),
        )

    def _words(self, at: int, test: Condition, rows: Rows) -> str:
        return test.words(self.columns[at], self.numbers[at][rows])


def _caution_if_all_unseen(column: Column, numbers: Floats) -> None:
    """Warn if many rows have labels and X had none of them: they are likely spelled otherwise."""
    present = numbers[~np.isnan(numbers)]
    if column.levels is not None and len(present) >= _MANY_ROWS and (present == UNSEEN).all():
        caution = Caution(
            f"No label in the column {column.name!r} occurred in X, so all go with the majority.",
            f"If they are the same labels, spell them as there: {few(column.levels)}.",
        )
        warnings.warn(caution, stacklevel=3)


def _own_rows(prox: Proximity, X: Table, trees: ModelTrees | None) -> pd.DataFrame:
    """X as a frame in the order of `prox`, once the model has confirmed that these are its rows."""
    frame = as_frame(own_columns_of(prox, X), None if trees is None else trees.columns)
    order = prox._matcher().order(len(frame), index_of(X), "X")
    if trees is not None:
        # A step of a Pipeline may look across rows, so a sample can confirm but not refute.
        for rows in (prox._sample_rows(_ROWS_CHECKED), np.arange(len(prox))):
            some = take_rows(as_table(X), rows if order is None else order[rows])
            found = prox._model_leaves_of(some)
            if np.array_equal(found.codes, trees.leaves.of_rows(rows).codes):
                break
        else:
            raise ValueRefusal(
                "`X` holds other rows or values than the proximity was built from.",
                "Give the same table, or use assign() for new rows.",
            )
    return frame if order is None else frame.iloc[order]


def _columns_in_use(frame: pd.DataFrame, trees: ModelTrees | None) -> list[int]:
    """The positions of the columns that may enter a rule: not those that the model ignores."""
    every = list(range(frame.shape[1]))
    if trees is None:
        return every
    is_tested = np.zeros(len(trees.columns) + 1, bool)  # the last place takes the leaves' -1
    for branches in trees.structure.trees:
        is_tested[branches.column] = True
    # A column that a Pipeline made of several could come from any.
    return every if is_tested[len(every) : -1].any() else [at for at in every if is_tested[at]]


def coarse_sums(trees: ModelTrees, most_leaves: int) -> BlockSums:
    """The sums of the coarse trees, each leaf over its rows and each tree times its variance."""
    tree_weights = trees.weights
    if trees.outputs is not None:
        variances = trees.leaves.variances(trees.outputs.values)
        tree_weights = variances / variances.sum() if variances.any() else tree_weights
    coarse = trees.pruned(most_leaves).merged(trees.leaves)
    weights = per_leaf(coarse, tree_weights, coarse.sizes)
    form = LeafWeighted(coarse, coarse, weights)
    return LeafSums(form, form.diagonal(), np.arange(coarse.n_rows), coarse, weights)


def _as_it_stands(prox: Proximity) -> BlockSums:
    """The sums of the proximity itself; for a distance, of minus its squares."""
    prox = checked(prox)
    prox._require_defined("Finding segments")
    form = prox._form.with_source_diagonal()
    if form.properties.is_distance:
        form = gower.similarity(prox, "sqrt", "Finding segments")
    rows = np.arange(len(prox))
    if by_slot := form.slot_weights():
        return LeafSums(form, form.diagonal(), rows, *by_slot)
    return BlockSums(form, form.diagonal(), rows)


def _require_distinct(frame: pd.DataFrame, k: int) -> None:
    n_distinct = pd.util.hash_pandas_object(frame, index=False).nunique()
    if k > n_distinct:
        raise ValueRefusal(
            f"`k` is {k:,}, but X has only {counted(n_distinct, 'distinct row')}.", "Lower `k`."
        )


def _table(
    prox: Proximity, ends: list[Node], rules: list[str], outputs: RowOutputs | None
) -> pd.DataFrame:
    sizes = np.array([len(node.rows) for node in ends])
    table = pd.DataFrame({"rule": rules, "rows": sizes, "share": sizes / len(prox)})
    if outputs is not None:
        scales = {"mean_output": outputs.values}
        if outputs.link not in ("identity", "unknown"):
            scales["mean_prediction"] = predictions(outputs)
        for stem, values in scales.items():
            names = output_names(stem, values.shape[1], outputs.classes)
            table[names] = np.array([values[node.rows].mean(axis=0) for node in ends])
    table["prototype"] = prox._labels().take([node.prototype for node in ends]).to_flat_index()
    return table.rename_axis("segment")


def _share_of_variance(ends: list[Node], outputs: RowOutputs | None) -> float:
    if outputs is None or not np.ptp(outputs.values, axis=0).any():
        return math.nan
    within = sum(len(node.rows) * outputs.values[node.rows].var(axis=0).sum() for node in ends)
    return float(1 - within / (len(outputs.values) * outputs.values.var(axis=0).sum()))

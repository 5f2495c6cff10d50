"""What XGBoost, LightGBM and CatBoost share: holding our reading of a model to its own answers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from proximum.engines.ensemble import Ensemble
from proximum.engines.structure import Branches, Outputs, Structure
from proximum.engines.tables import as_pandas, is_frame, leaves_by_rows, take_rows
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array, Codes, Floats, Ints

Route = Callable[[Any, Any], Array]  # an ensemble and a table in; codes out, tree by row

_ROWS_COMPARED = 16
_ROWS_MADE_UP = 16
_TREES_COMPARED = 8


def misread(name: str, what: str) -> ValueRefusal:
    """Return the refusal for a model whose own answers contradict our reading of it."""
    return ValueRefusal(
        f"The {what} that proximum read from this {name} contradict the model's own answers. Its "
        "library has probably changed how it stores them.",
        "Upgrade proximum, or use an earlier version of that library.",
        code="engine_changed",
    )


def compared_leaves(
    ensemble: Ensemble, X: Any, ours: Route, theirs: Route, also: Sequence[int] = ()
) -> Codes:
    """Return the leaves by our conversion of X, or by the engine's if they differ on some rows.

    The rows compared are a few from all over X, and those at the positions `also`.
    """
    leaves = leaves_by_rows(ours, ensemble, X)
    spread = np.linspace(0, X.shape[0] - 1, _ROWS_COMPARED).astype(np.int64)
    rows = np.union1d(spread, np.array(also, np.int64))
    sample = take_rows(X, rows)
    try:
        expected = theirs(ensemble, sample)
    except Exception:  # we take tables that the engine does not, and it has no one error for them
        return leaves
    if np.array_equal(leaves[:, rows], expected):
        return leaves
    return leaves_by_rows(theirs, ensemble, X)


def branches(left: Array, right: Array, column: Array, leaf_nodes: Array) -> Branches:
    """Return a tree whose root is node 0, renumbered level by level. A leaf has negative links.

    Pruning can leave leaves that hang from nothing. Each goes under a split of its own above the
    root, which sends no row to it, so that every code keeps a node.
    """
    levels = [np.zeros(1, np.int64)]
    while (inner := levels[-1][left[levels[-1]] >= 0]).size:
        levels.append(np.concatenate([left[inner], right[inner]]))
    order = np.concatenate(levels)
    loose = np.setdiff1d(leaf_nodes, order, assume_unique=True)
    root = 2 * len(loose)
    number = np.empty(len(left), np.int32)
    number[order] = root + np.arange(len(order))
    number[loose] = np.arange(1, root, 2)

    parent = np.empty(root + len(order), np.int32)
    parent[0] = -1
    parent[1 : root + 1] = np.repeat(np.arange(0, root, 2), 2)
    columns = np.full(len(parent), -1, np.int32)
    columns[:root:2] = max(column[0], 0)
    inner = order[left[order] >= 0]
    parent[number[left[inner]]] = parent[number[right[inner]]] = number[inner]
    columns[number[inner]] = column[inner]
    return Branches(parent, columns, number[leaf_nodes])


def thresholds_by_column(columns: Ints, thresholds: Floats) -> dict[int, Floats]:
    """Return the distinct finite thresholds on each column, sorted."""
    finite = np.isfinite(thresholds)
    columns, thresholds = columns[finite], thresholds[finite]
    order = np.argsort(columns, kind="stable")
    used, starts = np.unique(columns[order], return_index=True)
    groups = np.split(thresholds[order], starts)[1:]
    return {int(at): np.unique(group) for at, group in zip(used, groups, strict=True)}


class MadeUpRows:
    """A few rows that scatter over a model's leaves, on which the model can be asked about itself.

    They come in pairs, 2k and 2k + 1, which differ only in the column ``changed[k]``.
    """

    def __init__(self, split_points: Mapping[int, Floats], n_columns: int) -> None:
        rng = np.random.default_rng(0)
        self.n_columns = n_columns
        self.columns = np.array(list(split_points) or [0])
        values = np.zeros((_ROWS_MADE_UP, len(self.columns)))
        for at, points in enumerate(split_points.values()):
            values[:, at] = rng.choice(_around(points), _ROWS_MADE_UP)
        changed = rng.integers(len(self.columns), size=_ROWS_MADE_UP)
        self.values = np.repeat(values, 2, axis=0)
        pairs = np.arange(_ROWS_MADE_UP)
        self.values[2 * pairs + 1, changed] = values[pairs - 1, changed]
        self.changed = self.columns[changed]

    def sparse(self) -> Any:
        """Return the rows as a CSR matrix, which stays small however wide the model is."""
        from scipy.sparse import csr_matrix

        rows, at = np.indices(self.values.shape).reshape(2, -1)
        shape = len(self.values), self.n_columns
        return csr_matrix((self.values.ravel(), (rows, self.columns[at])), shape)

    def check_structure(
        self, name: str, structure: Structure, leaves: Array, unsure: Sequence[int] = ()
    ) -> None:
        """Refuse unless each pair parts at a split on the column in which it differs.

        Splits on the made-up columns `unsure` may part any pair.
        """
        for tree, codes in zip(structure.trees[:_TREES_COMPARED], leaves, strict=False):
            pairs = tree.leaf_nodes[codes].reshape(-1, 2)
            for (one, other), changed in zip(pairs, self.changed, strict=True):
                if one == other:
                    continue
                while one != other:  # parents precede children, so the later node is no ancestor
                    one, other = min(one, other), tree.parent[max(one, other)]
                if tree.column[one] != changed and tree.column[one] not in unsure:
                    raise misread(name, "splits")


def _around(points: Floats) -> Floats:
    """Return a value between each two of these sorted thresholds, and one beyond each end."""
    points = points.clip(-1e30, 1e30)  # engines that compare in float32 refuse more
    below, above = points[0] - abs(points[0]) - 1, points[-1] + abs(points[-1]) + 1
    return np.concatenate([[below], (points[:-1] + points[1:]) / 2, [above]])


def summed(outputs: Outputs, leaves: Array) -> Floats:
    """Return the raw answers, row by output, for these leaves."""
    total = np.tile(outputs.base, (leaves.shape[1], 1))
    for values, first, codes in zip(outputs.values, outputs.first, leaves, strict=True):
        total[:, first : first + values.shape[1]] += values[codes]
    return total


def check_outputs(
    name: str, outputs: Outputs, leaves: Array, raw: Array, precision: type[np.floating]
) -> None:
    """Refuse unless the leaves add up to the engine's `raw` answers, summed in `precision`."""
    largest = np.abs(outputs.base).max() + sum(np.abs(tree).max() for tree in outputs.values)
    rounding = 4 * np.sqrt(len(outputs.values) + 1) * np.finfo(precision).eps * largest
    total = summed(outputs, leaves)
    if total.size != raw.size or np.abs(total - raw.reshape(total.shape)).max() > rounding:
        raise misread(name, "leaf values")


def with_classes(outputs: Outputs, classes: Sequence[Hashable] | None) -> Outputs:
    """Return a classifier's outputs under its `classes`, or under numbers if it names none.

    Two classes get one output. Under softmax that is the difference of theirs, which is a logit.
    """
    n_outputs = len(outputs.base)
    if classes is None or len(classes) != max(n_outputs, 2):
        classes = list(range(max(n_outputs, 2)))
    if n_outputs == 1:
        return outputs._replace(classes=[classes[1]])
    if n_outputs > 2 or outputs.link != "softmax":
        return outputs._replace(classes=list(classes))
    signs = np.array([[-1.0], [1.0]])
    values = [
        tree @ signs[first : first + tree.shape[1]]
        for tree, first in zip(outputs.values, outputs.first, strict=True)
    ]
    return Outputs(values, [0] * len(values), outputs.base @ signs, "logit", [classes[1]])


def classes_of(estimator: Any) -> list[Hashable] | None:
    """Return an estimator's classes as plain values, or None if it has none."""
    classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
    return classes or None


def for_engine(X: Any) -> Any:
    """Return X as the engine's own route should see it: a frame of any library as pandas'."""
    return as_pandas(X) if is_frame(X) else X

"""Make a proximity from rows that are never in memory together."""

import tempfile
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from proximum import runtime
from proximum.construct.as_proximity import column_names, of_ensemble
from proximum.construct.load import load
from proximum.core.label_counts import LabelCounts, count_labels
from proximum.core.persistence import write
from proximum.core.proximity import Proximity
from proximum.core.row_matching import index_of
from proximum.engines import Ensemble, ensemble_of
from proximum.engines.column_order import check_column_order
from proximum.engines.tables import take_rows
from proximum.forms.leaves import Leaves
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import ByRow, Codes, FilePath, Kind, Model, Table, TreeWeights

_ROWS_PER_BATCH = 65_536


class _Walked(NamedTuple):
    """What is kept of a batch."""

    codes: Codes
    labels: pd.Index | None
    columns: list[Hashable] | None
    label_counts: LabelCounts


def proximity_stream(
    model: Model,
    batches: Table | Iterable[Table],
    *,
    kind: Kind = "inbag",
    tree_weights: TreeWeights = None,
    sample_weight: ByRow | None = None,
    check_rows: bool = True,
    path: FilePath | None = None,
    n_jobs: int | None = None,
) -> Proximity:
    """Return the proximity that `as_proximity` gives, from one batch of rows at a time.

    Parameters
    ----------
    model : fitted model
        Of any supported engine.
    batches : table, iterable of tables, or Dask DataFrame
        The rows. Their labels are kept, unless every batch is just numbered from 0.
    kind : {"inbag", "oob", "gap", "kerf"}, default "inbag"
        As in `as_proximity`.
    tree_weights : array_like of shape (n_trees,) or "variance", optional
        As in `as_proximity`.
    sample_weight : array_like of shape (n,), optional
        As in `as_proximity`, for the rows of all batches.
    check_rows : bool, default True
        As in `as_proximity`. The order of the columns is checked on the first batch.
    path : str or path, optional
        Keep the leaves in this file, memory-mapped. `load` opens it again. An earlier file is
        replaced only by a complete one.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity
        Held as leaves, in memory or in the file.

    Raises
    ------
    ValueError
        If there are no rows, or as in `as_proximity`.
    OSError
        If the file cannot be written.

    See Also
    --------
    as_proximity : The same for a table in memory.
    load : Open the file again.

    Examples
    --------
    >>> import proximum
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> batches = (X[start : start + 50] for start in range(0, 150, 50))
    >>> proximum.proximity_stream(model, batches).shape
    (150, 150)
    """
    runtime.check_choice(kind, "kind", Kind)
    ensemble = ensemble_of(model)
    indexes: list[pd.Index | None] = []
    columns: list[Hashable] | None = None
    label_counts: LabelCounts = Counter()

    def found() -> Iterator[Codes]:
        nonlocal columns
        for batch in runtime.tracked(_walk_all(ensemble, batches, check_rows), None, "Batches"):
            indexes.append(batch.labels)
            columns = batch.columns
            label_counts.update(batch.label_counts)
            yield batch.codes
        if not indexes:
            raise ValueRefusal(
                "`batches` holds no rows.", "If it is an iterator, it may be used up."
            )

    def build(codes: Codes) -> Proximity:
        return of_ensemble(
            ensemble,
            Leaves(codes, ensemble.n_leaves),
            _joined(indexes),
            kind,
            tree_weights=tree_weights,
            sample_weight=sample_weight,
            check_rows=check_rows,
            columns=columns,
            label_counts=label_counts,
        )

    with runtime.threads(n_jobs):
        if path is None:
            return build(np.concatenate(list(found()), axis=1))
        runtime.check_writable(path)
        folder = Path(path).resolve().parent  # the system's temporary folder may be in memory
        with runtime.needing_room(path):
            codes = _join_on_disk(found(), folder)
        write(build(codes), path, mapped=True)
        return replace(load(path), _ensemble=ensemble)


def _walk_all(ensemble: Ensemble, batches: Any, check_order: bool) -> Iterator[_Walked]:
    """Yield what is kept of each batch that has rows."""
    if nw.dependencies.is_dask_dataframe(batches):
        parts = batches.to_delayed()
        n_checked = 1 if check_order and ensemble.feature_names is None else 0
        yield from filter(None, runtime.each_delayed(_walk, (ensemble, True), parts[:n_checked]))
        yield from filter(None, runtime.each_delayed(_walk, (ensemble, False), parts[n_checked:]))
        return
    for batch in _tables(batches):
        walked = _walk(ensemble, check_order, batch)
        if walked is not None:
            check_order = False
            yield walked


def _tables(batches: Any) -> Iterable[Any]:
    """Return the batches as they are, or a table cut into some."""
    if hasattr(batches, "shape"):
        table = batches.tocsr() if sparse.issparse(batches) else batches
        return (take_rows(table, span) for span in runtime.spans(table.shape[0], _ROWS_PER_BATCH))
    if isinstance(batches, str | Path) or not isinstance(batches, Iterable):
        raise TypeRefusal(
            f"`batches` must be a table or an iterable of tables, not {type(batches).__name__}.",
            "For a file, pass pandas.read_csv(path, chunksize=100_000).",
        )
    return batches


def _walk(ensemble: Ensemble, check_order: bool, batch: Any) -> _Walked | None:
    """Return what is kept of a batch, or None if it has no rows."""
    if np.shape(batch)[:1] == (0,):
        return None
    codes = ensemble.leaves(batch)
    if check_order:
        check_column_order(ensemble, batch)
    return _Walked(
        codes, index_of(batch), column_names(ensemble, batch), count_labels(ensemble, batch)
    )


def _joined(indexes: list[pd.Index | None]) -> pd.Index | None:
    """Return the labels of all batches, numbered through if each just counts from 0."""
    labelled = [index for index in indexes if index is not None]
    if len(labelled) < len(indexes):
        return None
    if all(index.name is None and index.equals(pd.RangeIndex(len(index))) for index in labelled):
        return pd.RangeIndex(sum(map(len, labelled)))
    return labelled[0].append(labelled[1:])


def _join_on_disk(parts: Iterable[Codes], folder: Path) -> Codes:
    """Return the batches as one mapped array. Plain writes turn a full disk into an error."""
    with tempfile.TemporaryFile(dir=folder) as spool, tempfile.TemporaryFile(dir=folder) as whole:
        widths = []
        for part in parts:
            spool.write(np.ascontiguousarray(part).data)
            widths.append(part.shape[1])
        n_trees, size = len(part), part.itemsize
        starts = np.cumsum([0, *widths]).tolist()
        for t in range(n_trees):
            for start, width in zip(starts, widths, strict=False):
                spool.seek((start * n_trees + t * width) * size)
                whole.write(spool.read(width * size))
        whole.flush()
        return np.asarray(np.memmap(whole, part.dtype, "r", shape=(n_trees, starts[-1])))

"""Make a proximity from rows that are never in memory together."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proximum import runtime
from proximum.construct.as_proximity import of_ensemble
from proximum.construct.kinds import KINDS
from proximum.construct.load import load
from proximum.core.persistence import write
from proximum.core.proximity import Proximity
from proximum.core.row_matching import index_of
from proximum.engines import Ensemble, ensemble_of
from proximum.forms.leaves import Leaves
from proximum.types import Codes, FilePath

_ROWS_PER_BATCH = 65_536


def proximity_stream(
    model: Any,
    batches: Any,
    *,
    kind: str = "inbag",
    path: FilePath | None = None,
    n_jobs: int | None = None,
) -> Proximity:
    """The same proximity as `as_proximity` gives, from one batch of rows at a time.

    Parameters
    ----------
    model : fitted model
    batches : table, iterable of tables, or Dask DataFrame
        The rows. Their labels are kept, unless every batch is just numbered from 0.
    kind : {"inbag", "oob", "gap", "kerf"}, default "inbag"
        As in `as_proximity`.
    path : str or path, optional
        Keep the leaves in this file, memory-mapped. `load` opens it again. An earlier file is
        replaced only by a complete one.
    n_jobs : int, optional
        Number of threads. It never changes the result.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> batches = (X[start : start + 50] for start in range(0, 150, 50))
    >>> proximum.proximity_stream(model, batches).shape
    (150, 150)
    """
    runtime.check_choice(kind, "kind", KINDS)
    ensemble = ensemble_of(model)
    indexes: list[pd.Index | None] = []

    def found() -> Iterator[Codes]:
        for codes, index in runtime.tracked(_walked(ensemble, batches), None, "Batches"):
            indexes.append(index)
            yield codes
        if not indexes:
            raise ValueError("`batches` holds no rows. If it is an iterator, it may be used up.")

    def build(codes: Codes) -> Proximity:
        return of_ensemble(ensemble, Leaves(codes, ensemble.n_leaves), _joined(indexes), kind)

    with runtime.threads(n_jobs):
        if path is None:
            return build(np.concatenate(list(found()), axis=1))
        runtime.check_writable(path)
        folder = Path(path).resolve().parent  # the system's temporary folder may be in memory
        with runtime.needing_room(path):
            codes = _join_on_disk(found(), folder)
        write(build(codes), path, mapped=True)
        return replace(load(path), _ensemble=ensemble)


def _walked(ensemble: Ensemble, batches: Any) -> Iterator[tuple[Codes, pd.Index | None]]:
    if hasattr(batches, "to_delayed") and hasattr(batches, "columns"):
        found: Iterable[Any] = runtime.each_delayed(_leaves_of, (ensemble,), batches.to_delayed())
    else:
        found = (_leaves_of(ensemble, batch) for batch in _tables(batches))
    return filter(None, found)


def _tables(batches: Any) -> Iterable[Any]:
    if hasattr(batches, "shape"):
        rows = getattr(batches, "iloc", batches.tocsr() if hasattr(batches, "tocsr") else batches)
        return (rows[span] for span in runtime.spans(batches.shape[0], _ROWS_PER_BATCH))
    if isinstance(batches, str | Path) or not isinstance(batches, Iterable):
        raise TypeError(
            f"`batches` must be a table or an iterable of tables, not {type(batches).__name__}. "
            "For a file, pass pandas.read_csv(path, chunksize=100_000)."
        )
    return batches


def _leaves_of(ensemble: Ensemble, batch: Any) -> tuple[Codes, pd.Index | None] | None:
    is_empty = np.shape(batch)[:1] == (0,)
    return None if is_empty else (ensemble.leaves(batch), index_of(batch))


def _joined(indexes: list[pd.Index | None]) -> pd.Index | None:
    labelled = [index for index in indexes if index is not None]
    if len(labelled) < len(indexes):
        return None
    if all(index.name is None and index.equals(pd.RangeIndex(len(index))) for index in labelled):
        return pd.RangeIndex(sum(map(len, labelled)))
    return labelled[0].append(labelled[1:])


def _join_on_disk(parts: Iterable[Codes], folder: Path) -> Codes:
    """Join batches into one mapped array. Plain writes turn a full disk into an error."""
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

"""How often each label occurs in the columns that a model reads as labels.

Trees send a label that they never saw where they send some other, so its leaves do not show it.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from proximum.engines import Ensemble
from proximum.engines.tables import as_pandas, is_frame
from proximum.types import Floats

LabelCounts = Counter[tuple[int, int]]  # by the column's position and the label's checksum

_RARE = 0.05


def count_labels(ensemble: Ensemble, X: Any) -> LabelCounts:
    """Return the counts for the columns of text or categories in a frame; none for an array."""
    counts: LabelCounts = Counter()
    for at, codes, checksums in _coded_columns(ensemble, X):
        sizes = np.bincount(codes + 1, minlength=len(checksums) + 1)[1:].tolist()
        counts.update({(at, one): size for one, size in zip(checksums, sizes, strict=True)})
    return counts


def where_new_labels_are_rare(counts: LabelCounts) -> LabelCounts:
    """Return the counts without columns such as names, in which a new label tells nothing."""
    kept = {at for at in {at for at, _ in counts} if _chance(counts, at) <= _RARE}
    return Counter({key: size for key, size in counts.items() if key[0] in kept})


def chance_of_new_labels(counts: LabelCounts, ensemble: Ensemble, X: Any, n_rows: int) -> Floats:
    """Return a p-value for each row of X: 1, unless it has a label that was never counted.

    Then it is the rank of that row among the counted ones whose label no other row has.
    """
    pvalues = np.ones(n_rows)
    for at, codes, checksums in _coded_columns(ensemble, X):
        chance = _chance(counts, at)
        of_label = [1.0 if (at, one) in counts else chance for one in checksums]
        pvalues = np.minimum(pvalues, np.append(of_label, 1.0)[codes])  # a missing one is -1
    return pvalues


def _chance(counts: LabelCounts, at: int) -> float:
    sizes = [size for (column, _), size in counts.items() if column == at]
    return (1 + sizes.count(1)) / (1 + sum(sizes))


def _coded_columns(ensemble: Ensemble, X: Any) -> Iterator[tuple[int, Any, list[int]]]:
    """Yield the position of each such column, its rows' codes, and the checksum of each code."""
    if not is_frame(X):
        return
    X = ensemble.own_columns(X)
    if isinstance(X, pd.DataFrame):
        is_number = [pd.api.types.is_numeric_dtype(dtype) for dtype in X.dtypes]
    else:
        is_number = [dtype.is_numeric() for dtype in nw.from_native(X).schema.values()]
    for at in () if all(is_number) else ensemble.categories():
        if not is_number[at]:
            column = (
                X.iloc[:, at] if isinstance(X, pd.DataFrame) else as_pandas(X[:, [at]]).iloc[:, 0]
            )
            codes, labels = pd.factorize(column)
            yield at, codes, [_checksum(label) for label in labels.tolist()]


def _checksum(label: object) -> int:
    text = str(float(label) if isinstance(label, Real) else label)  # 1 and 1.0 are one label
    return zlib.crc32(text.encode(errors="replace"))

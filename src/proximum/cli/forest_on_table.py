"""The default forest as a model of the table: it takes its columns, and answers in its terms."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proximum.engines.delegate import Delegate
from proximum.engines.ensemble import Ensemble
from proximum.engines.structure import Outputs, Structure, relabelled
from proximum.explain.rules import Column
from proximum.reporting import kind_of
from proximum.types import Codes, Floats

_MOST_INDICATORS = 12


class Encoder:
    """Gives numbers by their rank, a few labels as indicators, and many by rank in frequency."""

    def __init__(self, column: pd.Series) -> None:
        self.reader = None if kind_of(column) == "text" else Column.of(column)
        if self.reader is not None:
            self.values = np.unique(self.reader.numbers(column.dropna()))
            self.width = 1
            return
        codes, labels = pd.factorize(_with_nan(column), use_na_sentinel=False)  # missing is a label
        self.labels = pd.Index(labels, object)
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        self.width = len(labels) if 2 < len(labels) <= _MOST_INDICATORS else 1
        # The last row is for a label that is new.
        self.by_label = np.append(ranks, len(labels))[:, None]
        if self.width > 1:
            self.by_label = np.eye(self.width + 1, self.width, dtype=np.int64)

    def encoded(self, column: pd.Series) -> NDArray[np.float32]:
        """Return this column, or a later one like it, as columns of the forest's matrix."""
        if self.reader is None:
            return np.asarray(self.by_label[self.labels.get_indexer(_with_nan(column))], np.float32)
        # scikit-learn rounds to float32, and takes numbers within 1e-7 of each other for equal.
        numbers: Floats = self.reader.numbers(column)
        ranks = np.interp(numbers, self.values, np.arange(1, len(self.values) + 1))
        return np.where(np.isnan(numbers), np.nan, ranks).astype(np.float32)[:, None]


class Meaning(NamedTuple):
    """What the forest's outputs stand for: these classes, or steps of a `unit` from a `centre`."""

    classes: Sequence[Hashable] | None = None
    centre: float = 0
    unit: float = 1


class ForestOnTable(Delegate):
    """A forest that was fitted on encoded columns. Without a `meaning` it has no outputs."""

    def __init__(
        self,
        inner: Ensemble,
        encoders: dict[str, Encoder],
        columns: list[str],
        meaning: Meaning | None,
    ) -> None:
        super().__init__(inner)
        self.encoders, self.meaning = encoders, meaning
        self.feature_names, self.n_features = columns, len(columns)

    def leaves(self, X: Any) -> Codes:
        blocks = [encoder.encoded(X[name]) for name, encoder in self.encoders.items()]
        return self.inner.leaves(np.hstack(blocks))

    def structure(self) -> Structure | None:
        return self._structure

    def outputs(self) -> Outputs | None:
        return self._outputs

    def split_points(self) -> dict[int, Floats]:
        return {}  # they are ranks

    some_split_points = split_points

    @cached_property
    def _structure(self) -> Structure:
        structure = self.inner.structure()
        assert structure is not None
        sources = [name for name, one in self.encoders.items() for _ in range(one.width)]
        return relabelled(structure, sources, list(self.feature_names or ()))

    @cached_property
    def _outputs(self) -> Outputs | None:
        if self.meaning is None or (outputs := self.inner.outputs()) is None:
            return None
        classes, centre, unit = self.meaning
        if classes is not None:
            return outputs._replace(classes=classes[1:] if len(classes) == 2 else classes)
        values = [unit * own for own in outputs.values]
        return outputs._replace(values=values, base=centre + unit * outputs.base)


def _with_nan(column: pd.Series) -> pd.Series:
    """Return labels with one spelling of a missing value."""
    return column.astype(object).where(column.notna(), np.nan)

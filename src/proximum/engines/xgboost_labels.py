"""The labels that XGBoost stores for a categorical column."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from proximum.engines.categories import codes_among, own_codes
from proximum.engines.columns import few
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Array

_KEEPS_TEXT_WHOLE = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


class StoredLabels:
    """One column's labels: numbers, or bytes with the offsets at which each label starts.

    From a pandas frame, XGBoost 3.2 takes the offsets in characters and drops the bytes past the
    last. Labels beyond ASCII are then cut at the wrong places, and the last ones are lost.
    """

    def __init__(self, stored: dict[str, Any]) -> None:
        self.offsets: list[int] = stored.get("offsets", [])
        self.text = bytes(byte % 256 for byte in stored["values"]) if self.offsets else b""
        self.may_be_cut = not self.text.isascii()
        self.index = self._decoded() if self.offsets else pd.Index(stored["values"])

    def known(self) -> list[Any] | None:
        """Return the labels, or None if they may not be whole."""
        if self.index is None or (self.may_be_cut and not _KEEPS_TEXT_WHOLE):
            return None
        return list(self.index.tolist())

    def engine_would_cut(self, column: Any) -> bool:
        """Return whether XGBoost would cut this column's labels, though the stored are whole."""
        return self.may_be_cut and not _KEEPS_TEXT_WHOLE and not self._is_cut_from(column)

    def __call__(self, column: Any) -> Array:
        """Return the model's codes for a pandas categorical column, negative where missing."""
        if self.may_be_cut and self._is_cut_from(column):
            return own_codes(column)
        if self.index is None:
            raise self._not_as_fitted(column)
        codes = codes_among(self.index, column)
        unseen = (codes < 0) & (own_codes(column) >= 0)
        if unseen.any() and self.known() is None:
            raise self._not_as_fitted(column)
        if unseen.any():
            labels = column[unseen].unique().tolist()
            raise ValueRefusal(
                f"The column {column.name!r} holds labels that the model has not seen: "
                f"{few(labels)}.",
                "Set them to NaN, or drop those rows.",
                code="unseen_labels",
                column=column.name,
                labels=labels,
            )
        return codes

    def _decoded(self) -> "pd.Index[Any] | None":
        """Return the labels if the offsets part the bytes into distinct texts."""
        try:
            labels = pd.Index([self.text[a:b].decode() for a, b in pairwise(self.offsets)])
        except UnicodeDecodeError:
            return None
        return labels if labels.is_unique else None

    def _is_cut_from(self, column: Any) -> bool:
        """Return whether cutting a column's labels leaves what is stored, and shows no swap."""
        labels = [str(label) for label in column.array.categories]
        lengths = [len(label) for label in labels]
        if lengths != np.diff(self.offsets).tolist():
            return False
        if not "".join(labels).encode().startswith(self.text):
            return False
        # What is stored cannot show the order of the lost labels. If the others are sorted, as
        # pandas sorts them by default, we do not believe that these were not.
        ends = np.cumsum([len(label.encode()) for label in labels])
        n_whole = np.count_nonzero(ends <= len(self.text))
        whole, lost = labels[:n_whole], labels[n_whole:]
        if len(whole) < 2 or whole != sorted(whole):
            return True
        alike = ([label for label in lost if len(label) == length] for length in set(lengths))
        return all(group == sorted(group) for group in alike)

    def _not_as_fitted(self, column: Any) -> ValueRefusal:
        return ValueRefusal(
            f"The categories of the column {column.name!r} cannot be matched with the model's, "
            "because XGBoost before 3.4 does not store labels beyond ASCII intact.",
            "Give it exactly the categories that it had in fitting, in that order, or fit the "
            "model again with a later XGBoost.",
            code="unknown_levels",
            column=column.name,
        )

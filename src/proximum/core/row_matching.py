"""Match the rows of several inputs by their labels."""

from typing import Any

import numpy as np
import pandas as pd

from proximum.types import Rows


class RowMatcher:
    """Puts further inputs in the row order of the first, which has `n` rows labelled `index`."""

    def __init__(self, n: int, index: pd.Index | None, name: str = "prox") -> None:
        self.n, self.index, self.name = n, index, name

    def order(self, n: int, index: pd.Index | None, name: str) -> Rows | None:
        """The positions that bring an input into line, or None if it is in line already."""
        if n != self.n:
            raise ValueError(
                f"`{self.name}` covers {self.n:,} rows but `{name}` covers {n:,}"
                f"{self._examples(index, name)}. Give the same rows to both."
            )
        if index is None or (self.index is not None and index.equals(self.index)):
            return None
        if self.index is not None:
            order = self._by_label(index)
            if not (_is_default(index) or _is_default(self.index)):
                if order is None:
                    raise ValueError(
                        f"`{self.name}` and `{name}` have different or repeated row labels"
                        f"{self._examples(index, name)}. Give both the same labels, or pass "
                        "arrays to match by position."
                    )
                return order
            if order is not None:
                raise ValueError(
                    f"`{self.name}` and `{name}` are both labelled 0 to {n - 1:,}, in different "
                    "orders, which could be labels or positions. Reorder one (for a proximity, "
                    "its X) with .loc to match by label, or use .to_numpy() to match by position."
                )
        if self.index is None or _is_default(self.index):
            self.index, self.name = index, name  # later inputs must agree with these labels
        return None

    def table(self, data: Any, name: str) -> pd.DataFrame:
        """A table of any library, or a dict of columns, in line and without its labels."""
        if isinstance(data, dict):
            return pd.DataFrame({key: self.vector(data[key], f"{name}[{key!r}]") for key in data})
        if not hasattr(data, "shape") or not hasattr(data, "columns"):
            raise TypeError(f"`{name}` must be a data frame, not {type(data).__name__}.")
        if isinstance(data, pd.DataFrame):
            return self._in_line(data, data.index, name)
        return self.table({column: data[column] for column in data.columns}, name)

    def vector(self, values: Any, name: str, *, missing_ok: bool = True) -> pd.Series:
        """One value for each row, in line and without labels."""
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if np.ndim(values) != 1:
            shown = repr(values) if np.ndim(values) == 0 else f"the shape {np.shape(values)}"
            raise ValueError(f"`{name}` must hold one value for each row, but has {shown}.")
        index = values.index if isinstance(values, pd.Series) else None
        if hasattr(values, "to_list") and not hasattr(values, "array") and hasattr(values, "alias"):
            values = pd.Series(values.to_numpy(), name=values.name or None)  # Polars
        series = self._in_line(pd.Series(values), index, name)
        if not missing_ok and (n_missing := int(series.isna().sum())):
            raise ValueError(
                f"`{name}` is missing in {n_missing:,} of {self.n:,} rows. Fill those in, or "
                "leave them out with subset()."
            )
        return series

    def groups(self, values: Any, name: str) -> tuple[list[Rows], pd.Index]:
        """The positions of the rows that share each value, and those values."""
        series = self.vector(values, name, missing_ok=False)
        codes, levels = pd.factorize(series, sort=True)
        order = np.argsort(codes, kind="stable").astype(np.int64)
        return np.split(order, np.cumsum(np.bincount(codes))[:-1]), levels

    def _in_line(self, data: Any, index: pd.Index | None, name: str) -> Any:
        order = self.order(len(data), index, name)
        return (data if order is None else data.iloc[order]).reset_index(drop=True)

    def _by_label(self, index: pd.Index) -> Rows | None:
        assert self.index is not None
        if not (index.is_unique and self.index.is_unique) or index.nlevels != self.index.nlevels:
            return None
        order: Rows = index.get_indexer(self.index).astype(np.int64)
        return order if (order >= 0).all() else None

    def _examples(self, index: pd.Index | None, name: str) -> str:
        if index is None or self.index is None:
            return ""
        ours, theirs = self.index.to_flat_index(), index.to_flat_index()
        odd = {
            f"only in `{self.name}`": ours[~ours.isin(theirs)],
            f"only in `{name}`": theirs[~theirs.isin(ours)],
            "repeated": ours[ours.duplicated()].append(theirs[theirs.duplicated()]).unique(),
        }
        shown = [f"{what}: {some[:3].tolist()}" for what, some in odd.items() if len(some)]
        return f" ({'; '.join(shown)})"


def checked_index(index: Any, n: int) -> pd.Index | None:
    if index is None:
        return None
    labels = index.copy(deep=True) if isinstance(index, pd.Index) else pd.Index(index, copy=True)
    if len(labels) != n:
        raise ValueError(f"`index` has {len(labels):,} labels for {n:,} rows. Give one for each.")
    return labels


def index_of(X: Any) -> pd.Index | None:
    return X.index.copy() if isinstance(X, pd.DataFrame | pd.Series) else None


def checked_rows(rows: Any, n: int, name: str) -> Rows:
    """Positions from positions, a mask or a slice."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n), dtype=np.int64)
    chosen = np.atleast_1d(np.asarray(rows))
    if chosen.ndim == 1 and chosen.dtype == bool:
        if len(chosen) != n:
            raise ValueError(f"The mask `{name}` has {len(chosen):,} entries for {n:,} rows.")
        return np.flatnonzero(chosen).astype(np.int64)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(
            f"`{name}` must be positions or a mask, not values of type {chosen.dtype}. "
            "Turn labels into positions with prox.index.get_indexer(labels)."
        )
    if len(outside := chosen[(chosen < -n) | (chosen >= n)]):
        raise ValueError(f"`{name}` holds position {outside[0]}, but there are only {n:,} rows.")
    return chosen.astype(np.int64) % n


def _is_default(index: pd.Index) -> bool:
    return bool(index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index))))

"""Match the rows of several inputs by their labels."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.types import Rows, Selection


class RowMatcher:
    """Puts further inputs in the row order of the first, which has `n` rows labelled `index`."""

    def __init__(self, n: int, index: pd.Index | None, name: str = "prox") -> None:
        self.n, self.index, self.name = n, index, name

    def order(self, n: int, index: pd.Index | None, name: str) -> Rows | None:
        """Return the positions that bring an input into line, or None if it is in line already.

        An input with labels may have further rows, which the positions leave out.
        """
        if n != self.n:
            return self._among_more(n, index, name)
        if index is None or (self.index is not None and index.equals(self.index)):
            return None
        if self.index is not None:
            order = self._by_label(index)
            if order is not None and not (_is_default(index) or _is_default(self.index)):
                return order
            self._require_positional(index, name)
        if self.index is None or (_is_numbered(self.index) and not _is_default(index)):
            self.index, self.name = index.copy(), name  # later inputs must agree with these labels
        return None

    def table(self, data: Any, name: str) -> pd.DataFrame:
        """Return a table of any library, or a dict of columns, in line and without its labels."""
        if isinstance(data, dict):
            return pd.DataFrame({key: self.vector(data[key], f"{name}[{key!r}]") for key in data})
        if isinstance(data, pd.DataFrame):
            return self._in_line(data, data.index, name)
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise TypeRefusal(f"`{name}` must be a data frame, not {type(data).__name__}.")
        return self.table({column: frame[column].to_native() for column in frame.columns}, name)

    def vector(self, values: Any, name: str, *, missing_ok: bool = True) -> pd.Series:
        """Return one value for each row, in line and without labels."""
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if np.ndim(values) != 1:
            shown = repr(values) if np.ndim(values) == 0 else f"the shape {np.shape(values)}"
            raise ValueRefusal(f"`{name}` must hold one value for each row, but has {shown}.")
        index = values.index if isinstance(values, pd.Series) else None
        if nw.dependencies.is_polars_series(values):
            values = pd.Series(values.to_numpy(), name=values.name or None)
        series = self._in_line(pd.Series(values), index, name)
        if not missing_ok and (n_missing := int(series.isna().sum())):
            raise ValueRefusal(
                f"`{name}` is missing in {n_missing:,} of {self.n:,} rows.",
                "Fill those in, or leave them out with subset().",
            )
        return series

    def groups(self, values: Any, name: str) -> tuple[list[Rows], pd.Index]:
        """Return the positions of the rows that share each value, and those values."""
        series = self.vector(values, name, missing_ok=False)
        codes, levels = pd.factorize(series, sort=True)
        order = np.argsort(codes, kind="stable").astype(np.int64)
        return np.split(order, np.cumsum(np.bincount(codes))[:-1]), levels

    def positions(self, rows: Selection, name: str) -> Rows:
        """Return the positions that positions, a mask or a slice select."""
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            return checked_rows(
                self.vector(rows, name, missing_ok=False).astype(bool), self.n, name
            )
        chosen = checked_rows(rows, self.n, name)
        is_pandas = isinstance(rows, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
        if is_pandas and self._names_other_rows(np.asarray(rows), chosen):
            raise ValueRefusal(
                f"`{name}` holds whole numbers that could be row labels or positions, and those "
                "are different rows.",
                f"For labels use prox.loc[{name}], or pass prox.index.get_indexer({name}). For "
                f"positions pass {name}.to_numpy().",
            )
        return chosen

    def labelled(self, labels: Any, name: str) -> Rows:
        """Return the positions that `labels` select, as pandas' ``loc`` reads them.

        Rows without labels go by their positions. A label that no row has raises `KeyError`.
        """
        if nw.dependencies.is_polars_series(labels):
            labels = labels.to_numpy()
        is_mask = isinstance(labels, pd.Series) and labels.dtype.kind == "b"
        if is_mask and (self.index is None or not self.index.isin(labels.index).all()):
            return self.positions(labels, name)  # by position if that is clear, or a refusal
        found = pd.Series(np.arange(self.n, dtype=np.int64), self.index).loc[labels]
        return np.atleast_1d(np.asarray(found))

    def _among_more(self, n: int, index: pd.Index | None, name: str) -> Rows:
        """Return where our rows are in an input of another length, or refuse it."""
        reason = f"`{self.name}` covers {self.n:,} rows but `{name}` covers {n:,}"
        if n > self.n and index is not None and (order := self._find(index)) is not None:
            assert self.index is not None
            if not _is_default(self.index):
                return order
            # After dropna().reset_index(), say, these numbers are found but are other rows.
            raise ValueRefusal(
                f"{reason}, and the labels 0 to {self.n - 1:,} may be a new numbering.",
                f"If they are the same rows in both, pass {name}.loc[range({self.n})].",
            )
        raise ValueRefusal(f"{reason}{self._examples(index, name)}.", "Give the same rows to both.")

    def _names_other_rows(self, numbers: Any, positions: Rows) -> bool:
        """Return whether all `numbers` are labels too, and of other rows than `positions`."""
        if self.index is None or self.index.nlevels > 1 or numbers.dtype.kind not in "iu":
            return False
        by_label = self.index.get_indexer_for(numbers)
        return bool((by_label >= 0).all()) and not np.array_equal(by_label, positions)

    def _require_positional(self, index: pd.Index, name: str) -> None:
        """Refuse to match by position, unless one side is merely numbered and that is clear."""
        assert self.index is not None
        for numbered, other in [(self.index, index), (index, self.index)]:
            if not _is_numbered(numbered):
                continue
            if _is_shuffled_numbering(other):
                raise ValueRefusal(
                    f"`{self.name}` and `{name}` are both labelled 0 to {self.n - 1:,}, in "
                    "different orders, which could be labels or positions.",
                    "Reorder one with .loc to match by label, or use .to_numpy() to match by "
                    "position.",
                )
            # Ids as text that the other side has in part are labels that do not match.
            if _is_default(numbered) or not other.to_flat_index().isin(numbered).any():
                return
        raise ValueRefusal(
            f"`{self.name}` and `{name}` have different or repeated row labels"
            f"{self._examples(index, name)}.",
            "Give both the same labels, or pass arrays to match by position.",
        )

    def _in_line(self, data: Any, index: pd.Index | None, name: str) -> Any:
        """Return a pandas object in line and without labels."""
        order = self.order(len(data), index, name)
        return (data if order is None else data.iloc[order]).reset_index(drop=True)

    def _by_label(self, index: pd.Index) -> Rows | None:
        """Return where each of our labels is in `index`, or None unless they pair off."""
        assert self.index is not None
        return self._find(index) if self.index.is_unique else None

    def _find(self, index: pd.Index) -> Rows | None:
        """Return where each of our labels is in `index`, or None unless each is there once."""
        if self.index is None or index.nlevels != self.index.nlevels:
            return None
        once = np.flatnonzero(~index.duplicated(keep=False)).astype(np.int64)
        found = index[once].get_indexer(self.index)
        return once[found] if (found >= 0).all() else None

    def _examples(self, index: pd.Index | None, name: str) -> str:
        """Return a few labels that do not pair off, in brackets, for a message."""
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
    """Return a copy of the labels that the user gave for `n` rows, or None."""
    if index is None:
        return None
    labels = index.copy(deep=True) if isinstance(index, pd.Index) else pd.Index(index, copy=True)
    if len(labels) != n:
        raise ValueRefusal(
            f"`index` has {len(labels):,} labels for {n:,} rows.", "Give one for each."
        )
    return labels


def index_of(X: Any) -> pd.Index | None:
    """Return the row labels of a pandas object, and None for anything else."""
    return X.index.copy() if isinstance(X, pd.DataFrame | pd.Series) else None


def checked_rows(rows: Any, n: int, name: str) -> Rows:
    """Return positions from positions, a mask or a slice, whatever labels they carry."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n), dtype=np.int64)
    chosen = np.atleast_1d(np.asarray(rows))
    if chosen.ndim == 1 and chosen.dtype == bool:
        if len(chosen) != n:
            raise ValueRefusal(f"The mask `{name}` has {len(chosen):,} entries for {n:,} rows.")
        return np.flatnonzero(chosen).astype(np.int64)
    for_labels = "For labels use prox.loc[labels], or pass prox.index.get_indexer(labels)."
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeRefusal(
            f"`{name}` must be positions or a mask, not values of type {chosen.dtype}.", for_labels
        )
    outside = chosen[(chosen < -n) | (chosen >= n)]
    if len(outside):
        raise ValueRefusal(
            f"`{name}` holds position {outside[0]}, but there are only {n:,} rows.", for_labels
        )
    return chosen.astype(np.int64) % n


def _is_default(index: pd.Index) -> bool:
    """Return whether the labels are 0, 1, ..., as pandas makes them up."""
    return bool(index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index))))


def _is_numbered(index: pd.Index) -> bool:
    """Return whether the labels are 0, 1, ..., or the "0", "1", ... that scikit-bio makes up."""
    if isinstance(index[0], str) and index[0] == "0":
        return all(label == str(k) for k, label in enumerate(index.astype(str).tolist()))
    return _is_default(index)


def _is_shuffled_numbering(index: pd.Index) -> bool:
    """Return whether the labels are 0 to n - 1, as numbers or text, in another order."""
    numbers = pd.RangeIndex(len(index))
    if index.nlevels > 1 or not index.is_unique or _is_numbered(index):
        return False
    if isinstance(index[0], str):
        return index[0].isdigit() and bool(index.isin(numbers.astype(str)).all())
    return bool((index.get_indexer(numbers) >= 0).all())

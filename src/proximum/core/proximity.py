"""The object that users hold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from proximum import runtime
from proximum.core.display import Described, Description, counted
from proximum.core.origin import Origin, Repair
from proximum.core.row_matching import RowMatcher, checked_rows
from proximum.engines import Ensemble
from proximum.forms.form import Form
from proximum.forms.leaves import Leaves
from proximum.forms.matrices import collect
from proximum.types import Array, Floats, Rows

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Proximity(Described):
    """How alike a tree ensemble finds each two rows. It is immutable.

    Make one with `as_proximity`, `from_leaves`, `from_matrix`, `from_dissimilarity` or `load`.

    Attributes
    ----------
    shape : tuple of int
    index : pandas.Index or None
        The row labels; None if it was built from an array.
    engine : str or None
    n_trees : int or None
    kind : str
        "inbag", "oob", "gap" or "kerf"; "matrix" or "dissimilarity" for one that you supplied.
    repair : Repair or None
        What `make_psd` did: ``method`` and ``min_eigenvalue``.
    nbytes : int
        The bytes held, without the look-up tables that some calls build.

    Examples
    --------
    >>> prox = proximum.as_proximity(model, X)
    >>> prox.shape, prox.n_trees, prox.kind
    ((150, 150), 200, 'inbag')
    >>> prox.block([0], [0, 100])
    array([[1., 0.]])
    """

    # Names with an underscore serve the rest of the library.
    _form: Form
    _origin: Origin
    index: pd.Index | None = None
    _ensemble: Ensemble | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self._form.shape

    @property
    def engine(self) -> str | None:
        return self._origin.engine

    @property
    def n_trees(self) -> int | None:
        return self._origin.n_trees

    @property
    def kind(self) -> str:
        return self._origin.kind

    @property
    def repair(self) -> Repair | None:
        return self._origin.repair

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._form.arrays().values())

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A proximity cannot be viewed as an array. Use np.asarray(prox).")
        return self.to_numpy(np.float32 if dtype == np.float32 else np.float64)

    def to_numpy(self, dtype: Any = np.float64, *, n_jobs: int | None = None) -> Array:
        """The whole matrix, as float64 or float32, with NaN for an undefined pair."""
        if np.dtype(dtype) not in (np.float64, np.float32):
            raise ValueError(f"`dtype` must be float64 or float32, not {np.dtype(dtype)}.")
        require_dense(len(self), np.dtype(dtype).itemsize / 8, "The dense matrix")
        with runtime.threads(n_jobs):
            return self._form.to_numpy(dtype)

    def to_frame(self, *, n_jobs: int | None = None) -> pd.DataFrame:
        """The whole matrix, with the row labels on both axes."""
        return pd.DataFrame(
            self.to_numpy(n_jobs=n_jobs), self._labels(), self._labels(), copy=False
        )

    def to_sparse(self, *, n_jobs: int | None = None) -> Any:
        """The entries that are not zero, as a SciPy CSR array. Undefined pairs are stored NaN."""
        with runtime.threads(n_jobs):
            return collect(self._form, as_float=True).to_scipy(len(self))

    def block(self, rows: Any, cols: Any = None) -> Floats:
        """Some rows against some columns (default: all), by position, mask or slice."""
        down = self._positions(rows, "rows")
        across = None if cols is None else self._positions(cols, "cols")
        out_shape = len(down), len(self) if across is None else len(across)
        runtime.require_memory(8 * out_shape[0] * out_shape[1], "The block", "Ask for fewer rows")
        form = self._form
        if across is not None and 0 < len(used := np.union1d(down, across)) < len(self) / 2:
            form = form.subset(used)
            down, across = np.searchsorted(used, down), np.searchsorted(used, across)
        spans = runtime.spans(len(down) * bool(out_shape[1]), form.spans()[0].stop)
        return runtime.fill(
            _block, (form, down, across), spans, np.empty(out_shape), "Reading rows"
        )

    def subset(self, rows: Any) -> "Proximity":
        """The proximity among some of the rows, by position, mask or slice."""
        chosen = self._positions(rows, "rows")
        if not len(chosen):
            raise ValueError("`rows` selects nothing. Choose at least one row.")
        index = None if self.index is None else self.index[chosen]
        return replace(self, _form=self._form.subset(chosen), index=index)

    def cross(self, X_new: Any, *, n_jobs: int | None = None) -> Any:
        """The proximity of new rows to these rows, as a SciPy CSR array. It needs the model."""
        with runtime.threads(n_jobs):
            new = self._form.for_new(self._leaves_of(X_new))
            return collect(new, as_float=True).to_scipy(len(self))

    def __matmul__(self, V: Any) -> Floats:
        """The product with a vector or matrix. Leaves give it in time linear in the rows."""
        index = V.index if isinstance(V, pd.Series | pd.DataFrame) else None
        values = np.asarray(V.toarray() if sparse.issparse(V) else V)
        if values.ndim not in (1, 2):
            raise ValueError(f"`V` must be a vector or a matrix, not of shape {values.shape}.")
        if values.dtype.kind not in "biufO":
            raise TypeError(f"`V` must hold real numbers, not {values.dtype}.")
        order = self._matcher().order(len(values), index, "V")
        values = (values if order is None else values[order]).astype(np.float64, order="C")
        self._require_defined("A product")
        if not values.size:
            return np.empty(values.shape)
        return self._form.times(values.reshape(len(self), -1)).reshape(values.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Proximity, (self._form, self._lasting_origin(), self.index)

    def __copy__(self, memo: Any = None) -> "Proximity":
        return self  # it is immutable, and a copy by way of `__reduce__` would lose the model

    __deepcopy__ = __copy__

    def _lasting_origin(self) -> Origin:
        """The origin, with what is needed to recognise the model later."""
        if self._ensemble is None:
            return self._origin
        return replace(self._origin, fingerprint=self._ensemble.fingerprint())

    def _labels(self) -> pd.Index:
        """An index for a result, which the user may rename without touching this one."""
        return pd.RangeIndex(len(self)) if self.index is None else self.index.copy()

    def _matcher(self, name: str = "prox") -> RowMatcher:
        return RowMatcher(len(self), self.index, name)

    def _sample_rows(self, limit: int = SAMPLE_ROWS) -> Rows:
        """All positions or, past the limit, the same random sample on every call."""
        if len(self) <= limit:
            return np.arange(len(self), dtype=np.int64)
        return np.sort(np.random.default_rng(0).choice(len(self), limit, replace=False))

    def _sample(self, limit: int = SAMPLE_ROWS) -> "Proximity":
        return self if len(self) <= limit else self.subset(self._sample_rows(limit))

    def _leaves_of(self, X_new: Any) -> Leaves:
        if self._ensemble is None:
            raise ValueError(
                "New rows need the model, which this proximity does not hold. Build it with "
                "as_proximity(model, X), or attach the model with load(path, model=model)."
            )
        return Leaves(self._ensemble.leaves(X_new), self._ensemble.n_leaves)

    def _require_defined(self, job: str) -> None:
        if n_undefined := self._form.n_undefined:
            way_out = "Grow more trees, so that every pair is out of bag in some tree"
            raise ValueError(
                f"{job} needs the whole matrix, which has {counted(n_undefined, 'undefined pair')}."
                f" {way_out if self.n_trees else 'Fill them in, or grow more trees'}."
            )

    def _positions(self, rows: Any, name: str) -> Rows:
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            rows = self._matcher().vector(rows, name, missing_ok=False).astype(bool)
        return checked_rows(rows, len(self), name)

    def _describe(self) -> Description:
        held, dense = map(runtime.format_bytes, (self.nbytes, 8 * len(self) ** 2))
        facts = self._origin.facts() | {"held": f"{held} ({dense} as a dense matrix)"}
        return Description(f"Proximity of {counted(len(self), 'row')}", facts)


def require_dense(n: int, copies: float, job: str) -> None:
    """Refuse a job that needs more n × n arrays of float64 than the budget holds."""
    runtime.require_memory(
        8 * copies * n * n,
        f"{job} of {n:,} rows",
        "Pass the proximity itself to the statistics, use block(), subset() or sparsify()",
    )


def _block(form: Form, rows: Rows, cols: Rows | None, span: slice, out: Floats) -> None:
    raw = form.raw(rows[span])
    np.divide(raw if cols is None else raw[:, cols], form.divisor, out=out)

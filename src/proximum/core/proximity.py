"""The object that users hold."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy import sparse

from proximum import runtime
from proximum.core.display import Described, Description, counted
from proximum.core.label_counts import LabelCounts
from proximum.core.model_notes import ModelNotes
from proximum.core.origin import Origin, Repair
from proximum.core.row_matching import RowMatcher
from proximum.core.row_outputs import RowOutputs
from proximum.engines import Ensemble
from proximum.engines.structure import LeafRecord
from proximum.forms.form import Form, lazy
from proximum.forms.leaves import Leaves
from proximum.forms.matrices import collect
from proximum.forms.merges import Merges
from proximum.runtime.refusals import TypeRefusal, ValueRefusal
from proximum.storage.archive import MappedFile, file_behind
from proximum.types import Array, ByRow, Floats, Matrix, Rows, Selection, Table

SAMPLE_ROWS = 20_000

T = TypeVar("T")


class _MaybeMapped(Generic[T]):
    """A field whose arrays may be views of a file. Reading it checks that the file is unchanged."""

    def __init__(self, *, optional: bool = False) -> None:
        self.optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, prox: "Proximity", value: T) -> None:
        vars(prox)[self.name] = value

    def __get__(self, prox: "Proximity | None", owner: type) -> T:
        if prox is None:  # `dataclass` asks for the default
            if not self.optional:
                raise AttributeError(self.name)
            return None  # type: ignore[return-value]
        for file in prox._files:
            file.require_unchanged()
        value: T = vars(prox)[self.name]
        return value


class _Labels:
    """The field `index`. Each reader gets a view of its own, which it may rename freely."""

    def __set__(self, prox: "Proximity", labels: pd.Index | None) -> None:
        vars(prox)["index"] = None if labels is None else labels.copy()

    def __get__(self, prox: "Proximity | None", owner: type) -> pd.Index | None:
        labels = None if prox is None else vars(prox)["index"]
        return None if labels is None else labels.copy()


@dataclass(frozen=True, eq=False, repr=False)
class Proximity(Described):
    """How alike a tree ensemble finds each two rows.

    It is immutable. ``prox @ V`` multiplies without building the matrix, and so does ``V @ prox``
    for a NumPy array or a list. On the left, pandas and SciPy convert it to an array first.

    Attributes
    ----------
    shape : tuple of int
        The number of rows, twice.
    index : pandas.Index or None
        The row labels; None if it was built from an array.
    loc : indexer
        ``prox.loc[labels]`` is `subset` by label.
    engine : str or None
        The sort of model that it came from.
    n_trees : int or None
        The number of trees; None for a matrix that you supplied.
    kind : str
        "inbag", "oob", "gap" or "kerf"; "matrix" or "dissimilarity" for one that you supplied.
    repair : Repair or None
        What `make_psd` did: ``method`` and ``min_eigenvalue``.
    nbytes : int
        The bytes of its leaves, entries or factors, without the tables that some calls build.

    See Also
    --------
    as_proximity : Make one from a fitted model.
    from_leaves : Make one from leaf ids.
    from_matrix : Make one from a similarity matrix.
    from_dissimilarity : Make one from a distance matrix.
    load : Read one from a file.

    Examples
    --------
    >>> import proximum
    >>> prox = proximum.from_leaves([[5, 1], [5, 2], [7, 2]], index=["a", "b", "c"])
    >>> prox.shape, prox.n_trees, prox.kind
    ((3, 3), 2, 'inbag')
    >>> prox.loc[["a", "b"]].to_numpy()
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    # Names with an underscore serve the rest of the library.
    _form: _MaybeMapped[Form] = _MaybeMapped()
    _origin: Origin  # type: ignore[misc]  # mypy takes the line above for a default
    index: _Labels = _Labels()
    _ensemble: Ensemble | None = None
    # The model's own leaves of these rows, in every tree, whatever the form has become.
    _model_leaves: _MaybeMapped[Leaves | None] = _MaybeMapped(optional=True)
    _merges: Merges | None = None  # from the model's leaves to those of the form, if they differ
    _columns: Sequence[Hashable] | None = None  # of X, where they are not the model's own names
    _label_counts: LabelCounts | None = None  # in all of X, also after `subset`
    _saved_notes: ModelNotes | None = None  # what came back from a file or a pickle

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, twice."""
        return self._form.shape

    @property
    def loc(self) -> "_ByLabel":
        """`subset` by label: ``prox.loc[labels]`` takes a label, a list, a slice or a mask."""
        return _ByLabel(self)

    @property
    def engine(self) -> str | None:
        """The sort of model that it came from."""
        return self._origin.engine

    @property
    def n_trees(self) -> int | None:
        """The number of trees, or None for a matrix that you supplied."""
        return self._origin.n_trees

    @property
    def kind(self) -> str:
        """One of "inbag", "oob", "gap", "kerf", "matrix" and "dissimilarity"."""
        return self._origin.kind

    @property
    def repair(self) -> Repair | None:
        """What `make_psd` did: ``method`` and ``min_eigenvalue``."""
        return self._origin.repair

    @property
    def nbytes(self) -> int:
        """The bytes of its leaves, entries or factors, without the tables that some calls build."""
        return sum(array.nbytes for array in self._arrays())

    def __len__(self) -> int:
        return self.shape[0]

    def to_numpy(self, dtype: DTypeLike = np.float64, *, n_jobs: int | None = None) -> Array:
        """Return the whole matrix, with NaN for an undefined pair.

        Parameters
        ----------
        dtype : {numpy.float64, numpy.float32}, default numpy.float64
            The type of the entries.
        n_jobs : int, optional
            Number of threads. It never changes the result.

        Returns
        -------
        ndarray of shape (n, n)
            A new array.

        Raises
        ------
        MemoryError
            If it would pass the memory budget.

        See Also
        --------
        Proximity.block : Some of the rows.

        Examples
        --------
        >>> import proximum
        >>> proximum.from_leaves([[5, 1], [5, 2]]).to_numpy()
        array([[1. , 0.5],
               [0.5, 1. ]])
        """
        if np.dtype(dtype) not in (np.float64, np.float32):
            raise ValueRefusal(f"`dtype` must be float64 or float32, not {np.dtype(dtype)}.")
        require_dense(len(self), np.dtype(dtype).itemsize / 8, "The dense matrix")
        with runtime.threads(n_jobs):
            return self._form.to_numpy(dtype)

    def to_frame(self, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Return the whole matrix, with the row labels on both axes.

        Parameters
        ----------
        n_jobs : int, optional
            Number of threads. It never changes the result.

        Returns
        -------
        pandas.DataFrame
            With NaN for an undefined pair.

        Raises
        ------
        MemoryError
            If it would pass the memory budget.

        See Also
        --------
        Proximity.to_numpy : The same without labels.

        Examples
        --------
        >>> import proximum
        >>> proximum.from_leaves([[5, 1], [5, 2]], index=["a", "b"]).to_frame()
             a    b
        a  1.0  0.5
        b  0.5  1.0
        """
        matrix = self.to_numpy(n_jobs=n_jobs)
        return pd.DataFrame(matrix, index=self._labels(), columns=self._labels(), copy=False)

    def to_sparse(self, *, n_jobs: int | None = None) -> sparse.csr_array:
        """Return the entries that are not zero.

        Parameters
        ----------
        n_jobs : int, optional
            Number of threads. It never changes the result.

        Returns
        -------
        scipy.sparse.csr_array of shape (n, n)
            Undefined pairs are stored as NaN.

        Raises
        ------
        MemoryError
            If it would pass the memory budget.

        See Also
        --------
        sparsify : Drop the small entries first.

        Examples
        --------
        >>> import proximum
        >>> proximum.from_leaves([[5, 1], [5, 2], [7, 2]]).to_sparse().nnz
        7
        """
        with runtime.threads(n_jobs):
            return collect(self._form, as_float=True).to_scipy(len(self))

    def block(self, rows: Selection, cols: Selection | None = None) -> Floats:
        """Return the entries of some rows against some columns.

        Parameters
        ----------
        rows : array_like or slice
            Positions or a mask.
        cols : array_like or slice, optional
            Positions or a mask. Default: all columns.

        Returns
        -------
        ndarray of shape (len(rows), len(cols))
            With NaN for an undefined pair.

        Raises
        ------
        ValueError
            If a pandas object of whole numbers could be labels or positions of different rows.

        See Also
        --------
        Proximity.subset : The same rows and columns, as a proximity.

        Examples
        --------
        >>> import proximum
        >>> proximum.from_leaves([[5, 1], [5, 2], [7, 2]]).block([0], [1, 2])
        array([[0.5, 0. ]])
        """
        down = self._positions(rows, "rows")
        across = None if cols is None else self._positions(cols, "cols")
        width = len(self) if across is None else len(across)
        runtime.require_memory(8 * len(down) * width, "The block", "Ask for fewer rows")
        out = np.empty((len(down), width))
        if not out.size:
            return out
        form = self._form
        if across is not None:
            used = np.union1d(down, across)
            if len(used) < len(self) / 2:  # whole rows would be mostly wasted
                form = form.subset(used)
                down, across = np.searchsorted(used, down), np.searchsorted(used, across)
        spans = runtime.spans(len(down), form.spans()[0].stop)
        return runtime.fill(_write_block, (form, down, across), spans, out, "Reading rows")

    def subset(self, rows: Selection) -> "Proximity":
        """Return the proximity among some of the rows.

        Parameters
        ----------
        rows : array_like or slice
            Positions or a mask. A position may be repeated.

        Returns
        -------
        Proximity
            With the same entries, in the order of `rows`.

        Raises
        ------
        ValueError
            If a pandas object of whole numbers could be labels or positions of different rows.

        See Also
        --------
        Proximity.loc : The same by label.

        Examples
        --------
        >>> import proximum
        >>> proximum.from_leaves([[5, 1], [5, 2], [7, 2]]).subset([0, 2]).to_numpy()
        array([[1., 0.],
               [0., 1.]])
        """
        chosen = self._positions(rows, "rows")
        if not len(chosen):
            raise ValueRefusal("`rows` selects nothing.", "Choose at least one row.")
        form, model_leaves = self._form.subset(chosen), self._model_leaves
        if model_leaves is not None:
            is_shared = model_leaves is self._form.held_leaves()
            model_leaves = form.held_leaves() if is_shared else model_leaves.of_rows(chosen)
        return replace(
            self,
            _form=form,
            index=None if self.index is None else self.index[chosen],
            _model_leaves=model_leaves,
            _saved_notes=None if self._saved_notes is None else self._saved_notes.of_rows(chosen),
        )

    def cross(self, X_new: Table, *, n_jobs: int | None = None) -> sparse.csr_array:
        """Return the proximity of new rows to these rows.

        Parameters
        ----------
        X_new : table of shape (m, n_features)
            The rows, as the model's ``predict`` takes them.
        n_jobs : int, optional
            Number of threads. It never changes the result.

        Returns
        -------
        scipy.sparse.csr_array of shape (m, n)
            Undefined pairs are stored as NaN.

        Raises
        ------
        ValueError
            If the proximity does not hold its model, or no longer holds leaves.

        See Also
        --------
        neighbors : Only the nearest rows of each.

        Examples
        --------
        >>> import proximum
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
        >>> proximum.as_proximity(model, X).cross(X[:2] + 0.1).shape
        (2, 150)
        """
        with runtime.threads(n_jobs):
            new = self._form.for_new(self._leaves_of(X_new))
            return collect(new, as_float=True).to_scipy(len(self))

    def __matmul__(self, V: Matrix | ByRow) -> Floats:
        """Return the product with a vector or matrix. Leaves give it in time linear in the rows."""
        values = self._operand(V)
        # In RF-GAP only whole rows are undefined. They give NaN, and the others their values.
        if self._form.properties.symmetric:
            self._require_defined("A product")
        return _product(self._form, values)

    def __rmatmul__(self, V: Matrix | ByRow) -> Floats:
        """Return the product of a vector or matrix with this one."""
        values = self._operand(V.T if hasattr(V, "T") else np.transpose(np.asarray(V)))
        self._require_defined("A product")
        form = self._form if self._form.properties.symmetric else self._form.transposed()
        return _product(form, values).T

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueRefusal("A proximity cannot be viewed as an array.", "Use np.asarray(prox).")
        return self.to_numpy(np.float32 if dtype == np.float32 else np.float64)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Return ``array @ prox`` as a product, and any other ufunc's result on the matrix."""
        if ufunc is np.matmul and method == "__call__" and not options:
            left, right = inputs
            return self @ right if left is self else self.__rmatmul__(left)
        if any(isinstance(out, Proximity) for out in options.get("out", ())):
            return NotImplemented
        arrays = [np.asarray(one) if isinstance(one, Proximity) else one for one in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        from proximum.core.persistence import reduced  # which builds proximities

        return reduced(self)

    def __copy__(self, memo: Any = None) -> "Proximity":
        return self  # it is immutable, and a copy by way of `__reduce__` would lose the model

    __deepcopy__ = __copy__

    def _outputs(self) -> RowOutputs | None:
        """Return the model's raw answer for each row, or None if it is not known."""
        return self._notes.outputs

    def _leaf_records(self) -> list[LeafRecord]:
        """Return what the model's first few trees noted about their training rows, if anything."""
        return self._notes.records

    def _recorded_leaves(self) -> Leaves | None:
        """Return the model's leaves of these rows in the trees of `_leaf_records`.

        Unlike `_model_leaves`, they last in the file of a sparse, dense or low-rank form.
        """
        return self._notes.recorded_leaves

    def _lasting_origin(self) -> Origin:
        """Return the origin, with what is needed to recognise the model later."""
        if self._ensemble is None:
            return self._origin
        fingerprint, values_digest = self._ensemble.fingerprint(), self._ensemble.values_digest()
        return replace(self._origin, fingerprint=fingerprint, values_digest=values_digest)

    def _labels(self) -> pd.Index:
        """Return an index for a result: the row labels, or else the positions."""
        index = self.index
        return pd.RangeIndex(len(self)) if index is None else index

    def _matcher(self, name: str = "prox") -> RowMatcher:
        """Return a matcher that brings other inputs into the order of these rows."""
        return RowMatcher(len(self), self.index, name)

    def _positions(self, rows: Selection, name: str) -> Rows:
        """Return the positions that positions, a mask or a slice select."""
        return self._matcher().positions(rows, name)

    def _sample_rows(self, limit: int = SAMPLE_ROWS) -> Rows:
        """Return all positions or, past the limit, the same random sample on every call."""
        if len(self) <= limit:
            return np.arange(len(self), dtype=np.int64)
        return np.sort(np.random.default_rng(0).choice(len(self), limit, replace=False))

    def _sample(self, limit: int = SAMPLE_ROWS) -> "Proximity":
        """Return the proximity among `_sample_rows`."""
        return self if len(self) <= limit else self.subset(self._sample_rows(limit))

    def _model_leaves_of(self, X_new: Table) -> Leaves:
        """Return the leaves that new rows reach in the model's whole trees."""
        if self._ensemble is None:
            raise ValueRefusal(
                "New rows need the model, which this proximity does not hold.",
                "Build it with as_proximity(model, X), or attach the model with "
                "load(path, model=model).",
            )
        for file in self._files:  # a result may hold forms of its own that are views of them
            file.require_unchanged()
        return Leaves(self._ensemble.leaves(X_new), self._ensemble.n_leaves)

    def _leaves_of(self, X_new: Table) -> Leaves:
        """Return the leaves of new rows as the form counts them: merged, if it was coarsened."""
        leaves = self._model_leaves_of(X_new)
        return leaves if self._merges is None else self._merges.apply(leaves)

    def _require_defined(self, job: str) -> None:
        """Refuse `job` if any pair is undefined."""
        if n_undefined := self._form.n_undefined:
            pairs = counted(n_undefined, "undefined pair")
            raise ValueRefusal(
                f"{job} needs the whole matrix, which has {pairs}.",
                self._way_to_define(),
                code="undefined_pairs",
                n_undefined=n_undefined,
            )

    def _way_to_define(self) -> str:
        """Return the advice for undefined pairs, which depends on whether chance explains them."""
        if not self.n_trees:
            return "Fill them in, or grow more trees."
        # A plain bootstrap leaves out a row with the chance 1/e. An out-of-bag pair needs both rows
        # left out together, and RF-GAP each in some tree.
        chance = math.exp(-1 if self.kind == "gap" else -2)
        expected = len(self) ** 2 * (1 - chance) ** self.n_trees
        if self._form.n_undefined <= 20 * expected:
            return "Grow more trees, so that every pair is out of bag in some tree."
        return (
            "Some rows are drawn by nearly every tree, as under class or sample weights. Use "
            "kind='inbag', leave those rows out with subset(), or fit a model that draws rows "
            "evenly."
        )

    def _operand(self, V: Any) -> Floats:
        """Return the other side of a product as floats, with its rows in line."""
        index = V.index if isinstance(V, pd.Series | pd.DataFrame) else None
        values = np.asarray(V.toarray() if sparse.issparse(V) else V)
        if values.ndim not in (1, 2):
            raise ValueRefusal(f"`V` must be a vector or a matrix, not of shape {values.shape}.")
        if values.dtype.kind not in "biufO":
            raise TypeRefusal(f"`V` must hold real numbers, not {values.dtype}.")
        order = self._matcher().order(len(values), index, "V")
        return (values if order is None else values[order]).astype(np.float64, order="C")

    def _arrays(self) -> list[Array]:
        """Return the arrays of the form, the model's leaves and the merges, each once."""
        arrays: dict[int, Array] = {}
        for name in ("_form", "_model_leaves", "_merges"):
            part = vars(self)[name]  # not by attribute, which asks for `_files`
            if part is not None:
                arrays |= part.arrays()
        return list(arrays.values())

    @lazy
    def _files(self) -> set[MappedFile]:
        """The files of which its arrays are views."""
        return {file for file in map(file_behind, self._arrays()) if file is not None}

    @lazy
    def _notes(self) -> ModelNotes:
        """What the model says about these rows: asked of it if possible, and else as saved."""
        if self._ensemble is not None and self._model_leaves is not None:
            return ModelNotes(self._ensemble, self._model_leaves)
        return self._saved_notes or ModelNotes(self._ensemble, None)

    def _describe(self) -> Description:
        held, dense = runtime.format_bytes(self.nbytes), runtime.format_bytes(8 * len(self) ** 2)
        facts = self._origin.facts() | {"held": f"{held} ({dense} as a dense matrix)"}
        return Description(f"Proximity of {counted(len(self), 'row')}", facts)


class _ByLabel:
    """What `Proximity.loc` returns."""

    def __init__(self, prox: Proximity) -> None:
        self._prox = prox

    def __getitem__(self, labels: Any) -> Proximity:
        return self._prox.subset(self._prox._matcher().labelled(labels, "labels"))


def require_dense(n: int, copies: float, job: str) -> None:
    """Refuse a job that needs more n × n arrays of float64 than the budget holds."""
    runtime.require_memory(
        8 * copies * n * n,
        f"{job} of {n:,} rows",
        "Pass the proximity itself to the statistics, use block(), subset() or sparsify()",
    )


def _product(form: Form, values: Floats) -> Floats:
    """Return the form times a vector or a matrix, in the shape of that."""
    if not values.size:
        return np.empty(values.shape)
    return form.times(values.reshape(len(values), -1)).reshape(values.shape)


def _write_block(form: Form, rows: Rows, cols: Rows | None, span: slice, out: Floats) -> None:
    raw = form.raw(rows[span])
    np.divide(raw if cols is None else raw[:, cols], form.divisor, out=out)

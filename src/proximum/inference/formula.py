"""From a formula or a vector of groups to orthonormal bases of its terms."""

import difflib
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from proximum import runtime
from proximum.core.row_matching import RowMatcher
from proximum.runtime.refusals import ValueRefusal
from proximum.types import ByRow, Floats, Rows, Table

_BYTES_PER_CELL = 48  # of the design, with its copies and bases


class Term(NamedTuple):
    """One term of a design."""

    name: str
    factors: frozenset[str]
    columns: Floats
    sources: dict[str, pd.Series]  # the columns of the data that it is made from
    is_coded: bool = False  # `columns` is one column that numbers the levels of a factor
    factor_sources: tuple[frozenset[str], ...] = ()  # those that each factor of a formula reads

    def matrix(self) -> Floats:
        """Return the term's columns in the design, with indicators for a factor."""
        if not self.is_coded:
            return self.columns
        n_levels = int(self.columns.max()) + 1
        _check_width(len(self.columns), n_levels - 1)
        return np.equal(self.columns, np.arange(1, n_levels)).astype(np.float64)

    def of_rows(self, rows: Rows) -> "Term":
        """Return the term on some rows, without the levels that they lack."""
        columns = self.columns[rows]
        if self.is_coded:
            columns = pd.factorize(columns[:, 0])[0][:, None].astype(np.float64)
        sources = {name: column.iloc[rows] for name, column in self.sources.items()}
        return self._replace(columns=columns, sources=sources)

    def values(self) -> pd.Series:
        """Return the term as one variable: its only column, or else its distinct rows."""
        if self.columns.shape[1] == 1:
            return pd.Series(self.columns[:, 0])
        return pd.Series(distinct_rows([self]), dtype="category")


def terms_of(
    terms: str | ByRow, data: Table | Mapping[str, ByRow] | None, matcher: RowMatcher
) -> list[Term]:
    """Return the terms of a formula on `data`, or the one factor of a vector of groups."""
    if isinstance(terms, str):
        if data is None:
            raise ValueRefusal(
                f"The formula {terms!r} needs `data`.", "Give a table with those columns."
            )
        return _from_formula(terms, matcher.table(data, "data"))
    if data is not None:
        raise ValueRefusal(
            "`data` goes with a formula such as '~ a + b', not with a vector of groups.",
            "Leave it out, or give a formula.",
        )
    return [factor_of(terms, "terms", matcher)]


def factor_of(groups: ByRow, argument: str, matcher: RowMatcher) -> Term:
    """Return the one factor of a vector of groups, which was passed as `argument`."""
    name = getattr(groups, "name", None)
    in_line = matcher.vector(groups, argument, missing_ok=False)
    return _factor("group" if name in (None, "") else str(name), in_line)


def distinct_rows(design: list[Term]) -> Rows:
    """Return a number for each row, the same for rows that agree in every term."""
    classes = np.zeros(len(design[0].columns), np.int64)
    for term in design:
        for column in term.columns.T:
            codes, levels = pd.factorize(column)
            classes = pd.factorize(classes * len(levels) + codes)[0].astype(np.int64)
    return classes


def _factor(name: str, groups: pd.Series) -> Term:
    """Return the term that has a level for each of the groups."""
    codes, levels = pd.factorize(groups)
    require_residual(len(codes), len(levels) - 1)
    columns = codes[:, None].astype(np.float64)
    return Term(name, frozenset(), columns, sources={name: groups}, is_coded=True)


def basis(columns: Floats, beyond: Floats | None = None) -> Floats:
    """Return a basis of the span of columns of about unit length, less that of `beyond`."""
    if beyond is not None:
        for _ in range(2):  # the second pass removes the rounding of the first
            columns = columns - beyond @ (beyond.T @ columns)
    if not columns.size:
        return columns[:, :0]
    q, r, _ = linalg.qr(columns, mode="economic", pivoting=True, check_finite=False)
    kept: Floats = q[:, : np.count_nonzero(np.abs(r.diagonal()) > 1e-9)]
    return kept


def standardised(columns: Floats) -> Floats:
    """Return centred columns of unit length, without the constant ones."""
    varying = columns[:, np.ptp(columns, axis=0) > 1e-14 * np.abs(columns).max(axis=0, initial=0)]
    for _ in range(2):
        varying = varying - varying.mean(axis=0)
    unit: Floats = varying / np.linalg.norm(varying, axis=0)
    return unit


def require_residual(n: int, df_model: int) -> None:
    """Refuse a model that can fit all `n` rows exactly."""
    if df_model >= n - 1:
        raise ValueRefusal(
            f"The terms leave no residual degrees of freedom: they can fit all {n:,} rows exactly.",
            "Drop a term or merge levels.",
        )


def _check_width(n: int, n_columns: int) -> None:
    """Refuse a wide design that the memory budget does not hold."""
    if n_columns > 16:
        job = f"A design with {n_columns:,} columns"
        runtime.require_memory(_BYTES_PER_CELL * n * n_columns, job, "Merge rare levels")


def _from_formula(text: str, data: pd.DataFrame) -> list[Term]:
    """Return the terms of a formula, without the intercept."""
    import formulaic
    from formulaic.errors import DataMismatchWarning, FormulaicError

    if "1" in map(str, data.columns) and re.search(r"`1`|(?<![\w)])\.(?!\w)", text):
        raise ValueRefusal(
            "A formula reads a column named 1 as the intercept.", "Rename that column."
        )
    try:
        available = {"__formulaic_variables_available__": [*map(str, data.columns)]}
        formula = formulaic.Formula(text, _context=available)
        if not isinstance(formula, formulaic.SimpleFormula):
            raise ValueRefusal(
                f"The proximity is the response, so a formula has one side only, unlike {text!r}.",
                "Write it as '~ a + b'.",
            )
        used = _used_columns(formula, data)
        named = [factor.expr for term in formula if term.degree for factor in term.factors]
        if named == list(used.columns[:1]) and used.dtypes.tolist() == ["category"]:
            return [_factor(named[0], used[named[0]])]  # it needs no column for each level
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = _model_matrix(formula, used)
    except (FormulaicError, DataMismatchWarning, SyntaxError, IndexError) as error:
        reason = str(error).splitlines()[0]
        raise ValueRefusal(f"The formula {text!r} cannot be used: {reason}") from error

    require_residual(len(data), 0)
    _check_width(len(data), matrix.shape[1])
    columns, found = matrix.toarray().astype(np.float64), []
    for term, places in matrix.model_spec.term_indices.items():
        if not term.degree:
            continue
        factors = [factor.expr for factor in term.factors]
        name, own = ":".join(factors), columns[:, places]
        if not np.isfinite(own).all():
            raise ValueRefusal(
                f"The term {name!r} is not finite in every row.",
                "Change it, or leave those rows out with subset().",
            )
        sources = {column: used[column] for column in used if _reads(term.factors, column)}
        by_factor = tuple(frozenset(c for c in sources if _reads([f], c)) for f in term.factors)
        found.append(Term(name, frozenset(factors), own, sources, factor_sources=by_factor))
    if not found:
        raise ValueRefusal(f"The formula {text!r} has no term.", "Name a column, as in '~ a + b'.")
    return found


def _model_matrix(formula: Any, data: pd.DataFrame) -> Any:
    """Return formulaic's sparse model matrix, in which whatever is true or false is a factor."""
    from formulaic.materializers import PandasMaterializer

    # A column must stay boolean for code such as I(flag * x), and I(x > 0) is in no column. So
    # the choice is made where formulaic makes it, once each factor has been evaluated.
    class BooleansAsFactors(PandasMaterializer):  # type: ignore[misc]
        INTERFACE_EXPLICIT_OVERRIDES = False  # or it demands a decorator from a further package

        def _is_categorical(self, values: Any) -> bool:
            return bool(pd.api.types.is_bool_dtype(values) or super()._is_categorical(values))

    # An empty context: the formula sees the columns and formulaic's transforms alone.
    materializer = BooleansAsFactors(data, context={})
    return materializer.get_model_matrix(formula, na_action="raise", output="sparse")


def _used_columns(formula: Any, data: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that the formula can refer to, ready for it."""
    names = [*map(str, data.columns)]
    factors = [factor for term in formula for factor in term.factors]
    wanted = {factor.expr for factor in factors if factor.eval_method.value == "lookup"}
    if unknown := sorted(wanted - {*names}):
        near = difflib.get_close_matches(unknown[0], names, 1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Its columns include {names[:8]}."
        raise ValueRefusal(f"The formula names {unknown[0]!r}, which `data` does not have.", hint)
    used = {}
    for name, (_, column) in zip(names, data.items(), strict=True):
        if _reads(factors, name):
            if name in used:
                raise ValueRefusal(f"`data` has several columns named {name!r}.", "Rename one.")
            used[name] = _as_variable(name, column)
    return pd.DataFrame(used, index=data.index)


def _reads(factors: Iterable[Any], name: str) -> bool:
    """Return whether any of formulaic's factors is this column, or is code that mentions it."""
    mention = rf"(?<![\w.]){re.escape(name)}(?![\w(])"
    for factor in factors:
        if factor.eval_method.value == "lookup" and factor.expr == name:
            return True
        if factor.eval_method.value == "python" and re.search(mention, factor.expr):
            return True
    return False


def _as_variable(name: str, column: pd.Series) -> pd.Series:
    """Return a column as numbers, as booleans or as categories."""
    if n_missing := int(column.isna().sum()):
        raise ValueRefusal(
            f"The column {name!r} is missing in {n_missing:,} of {len(column):,} rows.",
            "Fill those in, or leave them out with subset().",
        )
    held = "categorical" if column.dtype == "category" else pd.api.types.infer_dtype(column)
    if held == "period":
        column = pd.Series(pd.PeriodIndex(column).to_timestamp())
    elif held in ("date", "datetime"):
        column = pd.Series(pd.to_datetime(column, utc=True))
    column = column.infer_objects()
    if column.dtype.kind in "Mm":
        return (column - column.min()).dt.total_seconds()
    if column.dtype.kind == "b":
        return column.astype(bool)
    if column.dtype.kind in "iuf" or held == "decimal":
        # Products of narrow types overflow. Identifiers too long for a float stay whole, for C().
        is_long = column.dtype.kind in "iu" and column.abs().max() > 2**53
        return column if is_long else column.astype(np.float64)
    levels = column.astype("category").cat.remove_unused_categories()
    require_residual(len(column), len(levels.cat.categories) - 1)
    return levels

"""From a formula or a vector of groups to orthonormal bases of its terms."""

import difflib
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from proximum import runtime
from proximum.core.row_matching import RowMatcher
from proximum.types import Floats

_NO_RESIDUAL = (
    "The terms leave no residual degrees of freedom: they can fit all {n:,} rows exactly. "
    "Drop a term or merge levels."
)


class Term(NamedTuple):
    name: str
    factors: frozenset[str]
    columns: Floats
    is_coded: bool = False  # one column that numbers the levels of a factor

    def matrix(self) -> Floats:
        if not self.is_coded:
            return self.columns
        n_levels = int(self.columns.max()) + 1
        _check_width(len(self.columns), n_levels - 1, n_levels)
        return np.equal(self.columns, np.arange(1, n_levels)).astype(np.float64)


def terms_of(terms: Any, data: Any, matcher: RowMatcher) -> list[Term]:
    if isinstance(terms, str):
        if data is None:
            raise ValueError(f"The formula {terms!r} needs `data`, a table with those columns.")
        return _from_formula(terms, matcher.table(data, "data"))
    if data is not None:
        raise ValueError(
            "`data` goes with a formula such as '~ a + b', not with a vector of groups."
        )
    name = getattr(terms, "name", None)
    groups = matcher.vector(terms, "terms", missing_ok=False)
    return [_factor("group" if name in (None, "") else str(name), groups)]


def _factor(name: str, groups: pd.Series) -> Term:
    codes, levels = pd.factorize(groups)
    require_residual(len(codes), len(levels) - 1)
    return Term(name, frozenset(), codes[:, None].astype(np.float64), is_coded=True)


def basis(columns: Floats, beyond: Floats | None = None) -> Floats:
    """Orthonormal columns for the span of columns of about unit length, less that of `beyond`."""
    if beyond is not None:
        for _ in range(2):  # the second pass removes the rounding of the first
            columns = columns - beyond @ (beyond.T @ columns)
    if not columns.size:
        return columns[:, :0]
    q, r, _ = linalg.qr(columns, mode="economic", pivoting=True, check_finite=False)
    kept: Floats = q[:, : np.count_nonzero(np.abs(r.diagonal()) > 1e-9)]
    return kept


def standardised(columns: Floats) -> Floats:
    """Centred columns of unit length, without the constant ones."""
    varying = columns[:, np.ptp(columns, axis=0) > 1e-14 * np.abs(columns).max(axis=0, initial=0)]
    for _ in range(2):
        varying = varying - varying.mean(axis=0)
    unit: Floats = varying / np.linalg.norm(varying, axis=0)
    return unit


def require_residual(n: int, df_model: int) -> None:
    if df_model >= n - 1:
        raise ValueError(_NO_RESIDUAL.format(n=n))


def _check_width(n: int, n_columns: int, most_levels: int) -> None:
    require_residual(n, most_levels - 1)
    if n_columns > 16:
        job = f"A design with {n_columns:,} columns"
        runtime.require_memory(48 * n * n_columns, job, "Merge rare levels")


def _from_formula(text: str, data: pd.DataFrame) -> list[Term]:
    import formulaic
    from formulaic.errors import DataMismatchWarning, FormulaicError

    if "1" in map(str, data.columns) and re.search(r"`1`|(?<![\w)])\.(?!\w)", text):
        raise ValueError("A formula reads a column named 1 as the intercept. Rename that column.")
    try:
        available = {"__formulaic_variables_available__": [*map(str, data.columns)]}
        formula = formulaic.Formula(text, _context=available)
        if not isinstance(formula, formulaic.SimpleFormula):
            raise ValueError(
                f"The proximity is the response, so the formula has one side only: '~ a + b', "
                f"not {text!r}."
            )
        used = _used_columns(formula, data)
        named = [factor.expr for term in formula if term.degree for factor in term.factors]
        if named == list(used.columns[:1]) and used.dtypes.tolist() == ["category"]:
            return [_factor(named[0], used[named[0]])]
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            # An empty context: the formula sees the columns and formulaic's transforms alone.
            matrix = formula.get_model_matrix(used, context={}, na_action="raise", output="sparse")
    except (FormulaicError, DataMismatchWarning, SyntaxError, IndexError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"The formula {text!r} cannot be used: {reason}") from error
    _check_width(len(data), matrix.shape[1], 0)
    columns, found = matrix.toarray().astype(np.float64), []
    for term, places in matrix.model_spec.term_indices.items():
        if term.degree:
            factors = [factor.expr for factor in term.factors]
            found.append(Term(":".join(factors), frozenset(factors), columns[:, places]))
            if not np.isfinite(found[-1].columns).all():
                raise ValueError(f"The term {found[-1].name!r} is not finite in every row.")
    if not found:
        raise ValueError(f"The formula {text!r} has no term. Name a column, as in '~ a + b'.")
    return found


def _used_columns(formula: Any, data: pd.DataFrame) -> pd.DataFrame:
    """The columns that the formula can refer to, each as numbers or as categories."""
    names = [*map(str, data.columns)]
    factors = [factor for term in formula for factor in term.factors]
    wanted = {factor.expr for factor in factors if factor.eval_method.value == "lookup"}
    if unknown := sorted(wanted - {*names}):
        near = difflib.get_close_matches(unknown[0], names, 1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Its columns include {names[:8]}."
        raise ValueError(f"The formula names {unknown[0]!r}, which `data` does not have. {hint}")
    code = [factor.expr for factor in factors if factor.eval_method.value == "python"]
    used = {}
    for name, (_, column) in zip(names, data.items(), strict=True):
        if name in wanted or any(_mentions(expression, name) for expression in code):
            if name in used:
                raise ValueError(f"`data` has several columns named {name!r}. Rename one.")
            used[name] = _as_variable(name, column)
    return pd.DataFrame(used, index=data.index)


def _mentions(expression: str, name: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", expression) is not None


def _as_variable(name: str, column: pd.Series) -> pd.Series:
    if n_missing := int(column.isna().sum()):
        raise ValueError(
            f"The column {name!r} is missing in {n_missing:,} of {len(column):,} rows. "
            "Fill those in, or leave them out with subset()."
        )
    held = "categorical" if column.dtype == "category" else pd.api.types.infer_dtype(column)
    if held in ("date", "datetime", "period"):
        column = pd.Series(
            pd.PeriodIndex(column).to_timestamp()
            if held == "period"
            else pd.to_datetime(column, utc=True)
        )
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

"""Check that X has the model's columns, in the model's order."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from proximum.engines.tables import as_table, is_frame
from proximum.runtime.refusals import ValueRefusal

_R_WORDS = {"break", "else", "for", "function", "if", "in", "next", "repeat", "while"}
_R_WORDS |= {"FALSE", "Inf", "NA", "NaN", "NULL", "TRUE"}


def check_columns(
    X: Any,
    names: Sequence[str] | None,
    n_features: int | None,
    *,
    spelling: Callable[[Any], str] = str,
) -> Any:
    """Return X as a pandas or Polars frame, a 2-D array or a CSR matrix, with at least one row.

    Position decides where either side has no names. `spelling` turns a column's label into the
    name that the model would have stored for it.
    """
    X = as_table(X)
    if names is not None and is_frame(X):
        given = [spelling(label) for label in X.columns]
        if given != list(names) and _has_names(X, given, names):
            raise _difference(given, names)
    if n_features is not None and X.shape[1] != n_features:
        raise ValueRefusal(
            f"X has {X.shape[1]} columns but the model was fitted on {n_features}.",
            "Give the columns that it was fitted on, in the same order.",
        )
    return X


def fitted_columns(estimator: Any) -> tuple[list[str] | None, int | None]:
    """The names and the number of columns, from an estimator in the manner of scikit-learn."""
    names = getattr(estimator, "feature_names_in_", None)
    count = getattr(estimator, "n_features_in_", None)
    return (
        None if names is None else [str(name) for name in np.asarray(names)],
        None if count is None else int(count),
    )


def few(labels: Iterable[Any]) -> str:
    """The first few labels, for an error message."""
    shown = [repr(label) for label in labels]
    return ", ".join(shown[:4]) + (f" and {len(shown) - 4} more" if len(shown) > 4 else "")


def dotted(name: str) -> str:
    """A name as R's `make.names`, and so its `read.csv`, rewrites it."""
    if not re.match(r"[^\W\d_]|\.(?!\d)", name):
        name = f"X{name}"
    return f"{name}." if name in _R_WORDS else re.sub(r"[^\w.]", ".", name)


def r_spellings(name: str) -> list[str]:
    """A name as it is, as `read.csv` gives it, and as `model.matrix` quotes it."""
    return [name] if dotted(name) == name else [name, dotted(name), f"`{name}`"]


def underscored(name: str) -> str:
    """A name as skl2onnx rewrites it for an input of its graph."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def _has_names(X: Any, given: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a frame's columns have names. Numbers count only if the model has stored them."""
    return any(isinstance(label, str) for label in X.columns) or not set(given).isdisjoint(names)


def _difference(given: Sequence[str], names: Sequence[str]) -> ValueRefusal:
    """The refusal that says how the `given` columns differ from the model's."""
    present, wanted = set(given), set(names)
    missing = [name for name in names if name not in present]
    extra = [name for name in given if name not in wanted]
    if missing:
        instead = f" (it has {few(extra)} instead)" if extra else ""
        return ValueRefusal(
            f"X lacks the model's columns {few(missing)}{instead}.", "Add or rename them."
        )
    if extra:
        return ValueRefusal(
            f"X has columns that the model was not fitted on: {few(extra)}.", "Drop them."
        )
    if len(given) != len(names):
        repeated = sorted(name for name in present if given.count(name) != names.count(name))
        return ValueRefusal(f"X repeats the columns {few(repeated)}.", "Give each column once.")
    at = next(i for i, (a, b) in enumerate(zip(given, names, strict=True)) if a != b)
    return ValueRefusal(
        f"X has the model's columns in another order: column {at} is {given[at]!r} where the model "
        f"has {names[at]!r}.",
        f"Select them in the order {few(names)}.",
    )

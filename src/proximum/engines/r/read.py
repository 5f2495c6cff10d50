"""`read_r_forest`."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from proximum.engines.ensemble import Ensemble
from proximum.engines.r.random_forest import from_random_forest
from proximum.engines.r.ranger import from_ranger
from proximum.engines.r.trees import Damaged

_READERS = {"randomForest": from_random_forest, "ranger": from_ranger}


def read_r_forest(
    path: str | os.PathLike[str], *, levels: Mapping[str, Sequence[Any]] | None = None
) -> Ensemble:
    """Read a ``randomForest`` or ``ranger`` fit that R wrote with ``saveRDS``. It needs no R.

    Parameters
    ----------
    path : str or path-like
        The .rds file.
    levels : dict, optional
        For each factor whose labels the fit does not store, its labels in the order of R's
        ``levels()``. A pandas categorical column in X does the same. Stored labels take precedence.

    Returns
    -------
    Ensemble
        A model for `as_proximity`. X may be a data frame that holds the predictors by name, among
        other columns and in any order. Leave X out to get the matrix that a randomForest stores.

    Raises
    ------
    ValueError
        If the file is damaged or holds something else, or if `levels` contradicts the fit.
    ImportError
        If the extra ``proximum[r]`` is not installed.

    Notes
    -----
    The kinds "oob" and "gap" need a fit made with ``keep.inbag=TRUE``.

    Examples
    --------
    >>> forest = proximum.read_r_forest("forest.rds")  # doctest: +SKIP
    >>> prox = proximum.as_proximity(forest, X, kind="oob")  # doctest: +SKIP
    """
    if levels is not None and not isinstance(levels, Mapping):
        raise TypeError(f"`levels` must be a dict from column to labels, not {levels!r}.")
    if find_spec("rdata") is None:
        raise ImportError("Reading R files needs the package rdata: pip install 'proximum[r]'.")
    from proximum.engines.r.rds import read_rds

    fit = read_rds(Path(path).expanduser())
    classes = fit.attribute("class").strings()
    package = next((name for name in classes if name in _READERS), None)
    if package is None:
        found = f"an R object of class {classes[0]!r}" if classes else "a plain R object"
        raise ValueError(
            f"{path} holds {found}, not a randomForest or ranger fit. Save the fit itself with "
            "saveRDS(fit, file); caret keeps it in $finalModel and parsnip in $fit."
        )
    try:
        forest = _READERS[package](fit)
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        fault = error if isinstance(error, Damaged) else "missing or malformed parts"
        raise ValueError(
            f"The {package} fit in {path} cannot be used: it has {fault}. Fit it again with a "
            "current version and save it unchanged."
        ) from error
    return forest.with_levels(levels or {})

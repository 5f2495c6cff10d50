"""`read_r_forest`."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from proximum.engines.ensemble import Ensemble
from proximum.engines.files.file_bytes import require_package
from proximum.engines.r.checked_trees import Damaged
from proximum.engines.r.objects import RValue
from proximum.engines.r.predictors import spelled_as_in
from proximum.engines.r.random_forest import from_random_forest
from proximum.engines.r.ranger import from_ranger
from proximum.engines.r.wrappers import behind_steps, fit_inside
from proximum.runtime.refusals import Refusal, TypeRefusal, ValueRefusal
from proximum.types import FilePath

_READERS = {"randomForest": from_random_forest, "ranger": from_ranger}


def read_r_forest(
    path: FilePath, *, levels: Mapping[str, Sequence[Hashable] | None] | None = None
) -> Ensemble:
    """Return the ``randomForest`` or ``ranger`` fit that R wrote with ``saveRDS``. It needs no R.

    The fit may be inside caret's ``train``, parsnip's ``model_fit`` or a ``workflow``. The model
    then takes the columns that those take, and makes dummy columns and the like itself.

    Parameters
    ----------
    path : str or path-like
        The .rds file.
    levels : dict, optional
        For each factor whose labels the fit does not store, its labels in the order of R's
        ``levels()``. A pandas categorical column in X does the same. Stored labels take precedence.
        None in place of the labels says that a column was a number, where the fit leaves a doubt.

    Returns
    -------
    Ensemble
        A model for `as_proximity`. X may be a data frame that holds the predictors by name, among
        other columns and in any order. Leave X out to get the matrix that a randomForest stores.

    Raises
    ------
    ValueError
        If the file is damaged or holds something else, if it prepares its columns by a step that
        cannot be run, or if `levels` contradicts the fit.
    TypeError
        If `levels` is not a dict of lists.
    ImportError
        If the extra ``proximum[r]`` is not installed.

    See Also
    --------
    as_proximity : The proximity of some rows under the fit.
    read_model : Reads the other formats too.

    Notes
    -----
    The kinds "oob" and "gap" need a fit made with ``keep.inbag=TRUE``.

    References
    ----------
    .. [1] A. Liaw and M. Wiener, "Classification and Regression by randomForest", R News 2(3),
       18-22, 2002.
    .. [2] M. N. Wright and A. Ziegler, "ranger: A Fast Implementation of Random Forests for High
       Dimensional Data in C++ and R", Journal of Statistical Software 77(1), 1-17, 2017.

    Examples
    --------
    After ``saveRDS(randomForest(Species ~ ., iris, keep.inbag = TRUE), "forest.rds")`` and
    ``write.csv(iris, "iris.csv")`` in R:

    >>> import pandas as pd
    >>> import proximum
    >>> X = pd.read_csv("iris.csv")  # doctest: +SKIP
    >>> forest = proximum.read_r_forest("forest.rds")  # doctest: +SKIP
    >>> prox = proximum.as_proximity(forest, X, kind="oob")  # doctest: +SKIP
    """
    if levels is not None and not isinstance(levels, Mapping):
        raise TypeRefusal(f"`levels` must be a dict from column to labels, not {levels!r}.")
    require_package("rdata", "R files", "r")
    from proximum.engines.r.rds import read_rds

    saved = read_rds(Path(path).expanduser())
    fit = fit_inside(saved)
    package = next(filter(fit.inherits, _READERS), None)
    if package is None:
        found = _described(saved)
        if fit is not saved:
            found += f" around {_described(fit)}" if fit else " that is not fitted"
        raise ValueRefusal(
            f"{path} holds {found}, not a randomForest or ranger fit.",
            "Save one with saveRDS, alone or as caret or tidymodels returns it.",
            code="model_file",
        )
    try:
        forest = behind_steps(saved, _READERS[package](fit))
    except Refusal:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        fault = error if isinstance(error, Damaged) else "missing or malformed parts"
        raise ValueRefusal(
            f"The {package} fit in {path} cannot be used: it has {fault}.",
            "Fit it again with a current version and save it unchanged.",
            code="model_file",
        ) from error
    known = forest.feature_names or ()
    given = (levels or {}).items()
    return forest.with_levels({spelled_as_in(known, key): to for key, to in given})


def _described(value: RValue) -> str:
    classes = value.attribute("class").strings()
    return f"an R object of class {classes[0]!r}" if classes else "a plain R object"

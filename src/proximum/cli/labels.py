"""Ask a model which of its columns are categories, and how it spells their labels."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

Labels = dict[str, list[Any] | None]  # None: categories whose labels we are not told


def library_of(model: Any) -> str:
    """The package of the trees themselves, inside any search or pipeline."""
    model = _unwrapped(model)
    if isinstance(model, Pipeline):
        return library_of(model[-1])
    return str(type(model).__module__.partition(".")[0])


def labels_of(model: Any, columns: list[str], categories: set[str]) -> Labels:
    """`categories` are the columns that the table or the user shows to be such."""
    model = _unwrapped(model)
    if not isinstance(model, Pipeline) and library_of(model) == "xgboost":
        return _xgboost(model, columns)
    if not isinstance(model, Pipeline) and library_of(model) == "lightgbm":
        return _lightgbm(model, columns, categories)
    return dict(_encoded(model, columns))


def _unwrapped(model: Any) -> Any:
    for attribute in ("best_estimator_", "regressor_"):
        if hasattr(model, attribute):
            return _unwrapped(getattr(model, attribute))
    return model


def _encoded(step: Any, columns: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """The labels of scikit-learn's encoders that see the table's own values."""
    if isinstance(step, Pipeline):
        steps = (inner for _, inner in step.steps if not isinstance(inner, SimpleImputer))
        yield from _encoded(next(steps, None), columns)
    elif isinstance(step, ColumnTransformer):
        theirs = dict(zip(getattr(step, "feature_names_in_", columns), columns, strict=False))
        for _, inner, chosen in step.transformers_:
            if isinstance(chosen, list) and all(name in theirs for name in chosen):
                yield from _encoded(inner, [theirs[name] for name in chosen])
    elif len(getattr(step, "categories_", ())) == len(columns) > 0:
        yield from zip(columns, (labels.tolist() for labels in step.categories_), strict=True)


def _xgboost(model: Any, columns: list[str]) -> Labels:
    """Its engine matches the labels itself, and refuses those that it does not know."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return {columns[at]: None for at, kind in enumerate(booster.feature_types or []) if kind == "c"}


def _lightgbm(model: Any, columns: list[str], categories: set[str]) -> Labels:
    booster = getattr(model, "booster_", model)
    stored = booster.pandas_categorical or []  # in column order, without the columns' names
    about = booster.dump_model(num_iteration=1)["feature_infos"]
    split = {
        column
        for column, name in zip(columns, booster.feature_name(), strict=True)
        if about.get(name, {}).get("values")
    }
    for candidates in (categories, categories | split) if stored else ():
        if len(candidates) == len(stored):
            return dict(zip((name for name in columns if name in candidates), stored, strict=True))
    if stored:
        raise ValueError(
            f"it has {len(stored)} columns of categories, and which they are is unclear. Name each "
            "with --levels 'COL=A,B,C'."
        )
    return {}

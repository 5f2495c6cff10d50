"""The steps of a trained recipe of tidymodels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from proximum.engines.columns import dotted
from proximum.engines.r import steps
from proximum.engines.r.contrasts import DEFAULT_CONTRASTS, polynomials
from proximum.engines.r.objects import RValue
from proximum.engines.r.prepared import cannot_run
from proximum.engines.r.steps import Change, Dummies, Step

# These drop columns or rows, or change a type or a list of levels, but never a value.
_NO_CHANGE = {"corr", "factor2string", "filter_missing", "lincomb", "naomit", "novel", "nzv"}
_NO_CHANGE |= {"relevel", "rm", "string2factor", "unorder", "zv"}


def steps_of_recipe(recipe: RValue) -> Iterator[Step]:
    """Yield the steps that a recipe takes with new rows."""
    for step in recipe["steps"]:
        name, *kinds = step.attribute("class").strings()
        if not (step["skip"].number() or "check" in kinds or name[5:] in _NO_CHANGE):
            yield from _steps(name, step)


def levels_in(listing: RValue) -> dict[str, list[str]]:
    """Return the levels of the factors in one of a recipe's lists of its columns."""
    found = {name: column["values"].strings() for name, column in listing.items()}
    return {name: levels for name, levels in found.items() if levels}


def _steps(name: str, step: RValue) -> Iterator[Step]:
    match name.removeprefix("step_"):
        case "center":
            yield from changes(steps.centred, step["means"])
        case "scale":
            yield from changes(steps.scaled, step["sds"])
        case "normalize":
            yield from changes(steps.centred, step["means"])
            yield from changes(steps.scaled, step["sds"])
        case "range":
            ends = np.array([step["min"].number(), step["max"].number()])
            clips = not step["clipping"] or bool(step["clipping"].number())
            for column, old in step["ranges"].columns().items():
                yield Change(column, steps.in_range, (old, ends, clips))
        case "log" if not step["signed"].number():
            for column in step["columns"].strings():
                arguments = step["base"].number(), step["offset"].number()
                yield Change(column, steps.logarithm, arguments)
        case "sqrt":
            for column in step["columns"].strings():
                yield Change(column, steps.square_root, ())
        case "YeoJohnson":
            yield from changes(steps.yeo_johnson, step["lambdas"])
        case "impute_mean" | "impute_median" | "impute_mode":
            yield from changes(steps.filled, step[f"{name.removeprefix('step_impute_')}s"])
        case "unknown":
            for column, _ in step["objects"].items():
                yield Change(column, steps.filled, tuple(step["new_level"].strings()))
        case "other":
            for column, plan in step["objects"].items():
                if plan["collapse"].number():
                    (other,) = plan["other"].strings()
                    yield Change(column, steps.pooled, (plan["keep"].strings(), other))
        case "dummy":
            contrasts = {each for part in step["contrasts"] for each in part.strings() or [None]}
            if not (step["one_hot"].number() or contrasts <= DEFAULT_CONTRASTS):
                raise cannot_run("step_dummy with contrasts of its own")
            for column, terms in step["levels"].items():
                yield _dummies(column, terms, one_hot=bool(step["one_hot"].number()))
        case _:
            raise cannot_run(f"the recipe's {name}")


def changes(function: Any, by_column: RValue) -> Iterator[Step]:
    """Yield a step for each element of a named vector or list, which is the function's argument."""
    for column, value in by_column.scalars().items():
        yield Change(column, function, (value,))


def _dummies(column: str, terms: RValue, *, one_hot: bool) -> Dummies:
    """Return the dummy columns of one factor, under the names that recipes gives by default."""
    levels = terms.attribute("values").strings()
    first = 0 if one_hot else 1
    coding, suffixes = np.eye(len(levels))[:, first:], list(map(dotted, levels[first:]))
    if terms.attribute("dataClasses").strings() == ["ordered"]:
        coding = coding if one_hot else polynomials(len(levels))
        digits = len(str(len(suffixes)))
        suffixes = [f"{k:0{digits}}" for k in range(1, len(suffixes) + 1)]
    if len(set(suffixes)) < len(suffixes):
        raise cannot_run(f"step_dummy on {column!r}, two of whose levels get the same name")
    return Dummies(column, levels, [f"{column}_{suffix}" for suffix in suffixes], coding)

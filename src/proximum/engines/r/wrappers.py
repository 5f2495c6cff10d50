"""The objects in which caret and tidymodels keep a forest, and what they do before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from proximum.engines.columns import r_spellings
from proximum.engines.r import steps
from proximum.engines.r.contrasts import DEFAULT_CONTRASTS, polynomial_suffixes, polynomials
from proximum.engines.r.dates import DAY
from proximum.engines.r.forest import RForest
from proximum.engines.r.objects import RValue
from proximum.engines.r.predictors import Predictor
from proximum.engines.r.prepared import PreparedForest, cannot_run
from proximum.engines.r.recipes import changes, levels_in, steps_of_recipe
from proximum.engines.r.steps import Change, Dummies, Product, Step

_PREPROCESSING = {"center", "scale", "range", "medianImpute", "ignore", "remove"}


def fit_inside(saved: RValue) -> RValue:
    """Return the engine's own fit in a wrapper, and any other object as it is."""
    if saved.inherits("train"):
        return saved["finalModel"]
    if saved.inherits("workflow"):
        return fit_inside(saved["fit"]["fit"])
    return saved["fit"] if saved.inherits("model_fit") else saved


def behind_steps(saved: RValue, forest: RForest) -> RForest | PreparedForest:
    """Return the forest of a saved object, taking the columns that this object takes."""
    if forest.trees is None or forest.feature_names is None:
        return forest
    if saved.inherits("train"):
        return _of_caret(saved, forest)
    if saved.inherits("workflow"):
        return _of_workflow(saved, forest)
    if saved.inherits("model_fit") and saved["preproc"]["terms"]:
        formula = saved["preproc"]
        return _of_formula(forest, formula["terms"], formula["xlevels"], example=RValue(None))
    return forest


def _of_caret(train: RValue, forest: RForest) -> PreparedForest:
    example = train["trainingData"] or train["ptype"]
    if train["recipe"]:
        return _of_recipe(forest, train["recipe"], example)
    later = list(_preprocessing(train["preProcess"]))
    if not train["terms"]:
        stated = _inputs_like(example)
        changed = {step.column for step in later if isinstance(step, Change)}
        inputs = [
            stated.get(name) or _input(name, "numeric" if name in changed else "unknown")
            for name in forest.feature_names or ()
        ]
        return _prepared(forest, inputs, later)
    for name, contrast in train["contrasts"].items():
        if not DEFAULT_CONTRASTS & set(contrast.strings()):
            raise cannot_run(f"other contrasts for {name!r} than R's default")
    ordered = [name for name, each in train["contrasts"].items() if "contr.poly" in each.strings()]
    return _of_formula(forest, train["terms"], train["xlevels"], example, later, ordered)


def _of_workflow(workflow: RValue, forest: RForest) -> PreparedForest:
    if workflow["fit"]["actions"]["model"]["formula"]:
        raise cannot_run("a formula in add_model")
    mold = workflow["pre"]["mold"]
    blueprint = mold["blueprint"]
    example = blueprint["ptypes"]["predictors"]
    if blueprint["recipe"]:
        return _of_recipe(forest, blueprint["recipe"], example)
    inputs = _inputs_like(example)
    for name, levels in blueprint["levels"].items():  # of the columns of text
        inputs[name] = _input(name, "character", levels.strings())
    # A term such as log(a) is a column of its own, as it is for a bare forest.
    for name in _classes(blueprint["terms"]["predictors"]):
        inputs.setdefault(name, _input(name, "unknown"))
    ordered = [name for name, column in example.items() if column.inherits("ordered")]
    logical = [name for name, column in example.items() if column.type == "LGL"]
    found = list(inputs.values())
    return _prepared(forest, found, _model_matrix(forest, found, ordered, logical))


def _of_recipe(forest: RForest, recipe: RValue, example: RValue) -> PreparedForest:
    inputs = _inputs_like(example)
    for name, levels in levels_in(recipe["orig_lvls"]).items():
        inputs[name] = _input(name, "factor", levels)
    for name in recipe["var_info"]["variable"].strings():
        inputs.setdefault(name, _input(name, "unknown"))
    forest = forest.with_known(levels_in(recipe["levels"]))
    return PreparedForest(forest, list(inputs.values()), list(steps_of_recipe(recipe)))


def _of_formula(
    forest: RForest,
    terms: RValue,
    levels: RValue,
    example: RValue,
    later: Sequence[Step] = (),
    ordered: Sequence[str] = (),
) -> PreparedForest:
    classes, stated = _classes(terms), _inputs_like(example)
    inputs = [_input(name, kind, levels[name].strings()) for name, kind in classes.items()]
    inputs = [
        stated.get(each.name, each) if classes[each.name] == "other" else each for each in inputs
    ]
    logical = [name for name, kind in classes.items() if kind == "logical"]
    return _prepared(forest, inputs, [*_model_matrix(forest, inputs, ordered, logical), *later])


def _prepared(forest: RForest, inputs: list[Predictor], found: Sequence[Step]) -> PreparedForest:
    """Return the forest behind these steps, knowing the levels that only its wrapper stores."""
    levels = {each.name: each.labels for each in inputs if each.labels}
    return PreparedForest(forest.with_known(levels), inputs, found)


def _model_matrix(
    forest: RForest, inputs: Sequence[Predictor], ordered: Sequence[str], logical: Sequence[str]
) -> list[Step]:
    """Return steps that make those of the forest's predictors that `model.matrix` makes."""
    wanted = forest.feature_names or []
    found: list[Step] = []
    known = {each.name for each in inputs}
    for each in inputs:
        name = each.name
        spellings = r_spellings(name)
        levels = ("FALSE", "TRUE") if name in logical else each.labels
        if levels is None:
            found += [Product(other, [name]) for other in spellings[1:] if other not in known]
            known.update(spellings)
            continue
        suffixes, coding = list(map(str, levels)), np.eye(len(levels))
        if name in ordered and any(f"{name}.L" in other.replace("`", "") for other in wanted):
            suffixes, coding = polynomial_suffixes(len(levels)), polynomials(len(levels))
        for spelling in spellings:
            names = [spelling + suffix for suffix in suffixes]
            if used := [at for at, dummy in enumerate(names) if any(dummy in w for w in wanted)]:
                found.append(Dummies(name, levels, [names[at] for at in used], coding[:, used]))
                known.update(names)
    return [*found, *(Product(name, name.split(":")) for name in wanted if name not in known)]


def _preprocessing(plan: RValue) -> Iterator[Step]:
    """Yield the steps of caret's `preProcess`, in the order in which it takes them."""
    columns = {method: names.strings() for method, names in plan["method"].items()}
    for method, names in columns.items():
        if names and method not in _PREPROCESSING:
            raise cannot_run(f"caret's preProcess {method!r}")
    for method, function, part in [
        ("center", steps.centred, "mean"),
        ("scale", steps.scaled, "std"),
    ]:
        if columns.get(method):
            yield from changes(function, plan[part])
    if columns.get("range"):
        ends = plan["rangeBounds"].array() if plan["rangeBounds"] else np.array([0.0, 1.0])
        for name, (low, high) in plan["ranges"].columns().items():
            yield Change(name, steps.centred, (low,))
            yield Change(name, steps.scaled, (high - low,))
            yield Change(name, steps.stretched, (ends,))
    if columns.get("medianImpute"):
        yield from changes(steps.filled, plan["median"])


def _classes(terms: RValue) -> Mapping[str, str]:
    """Return R's class of each variable of a formula."""
    return terms.attribute("dataClasses").scalars()


def _inputs_like(frame: RValue) -> dict[str, Predictor]:
    """Return an input for each column of a data frame."""
    inputs = {}
    for name, column in frame.items():
        kind = "numeric" if column.type in ("REAL", "INT", "LGL") else "unknown"
        unit = DAY if column.inherits("Date") else 1 if column.inherits("POSIXct") else None
        found = _input(name, kind, column.attribute("levels").strings())
        inputs[name] = replace(found, time_unit=unit)
    return inputs


def _input(name: str, kind: str, levels: Sequence[str] = ()) -> Predictor:
    """Return an input of this class in R. It is for the forest to refuse missing values."""
    if levels:
        return Predictor(name, "factor", tuple(levels), takes_missing=True)
    is_number = kind in ("numeric", "logical", "other")
    return Predictor(name, "number" if is_number else "unrecorded", takes_missing=True)

"""Follow the columns of X through fitted transformers, without any data."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from proximum.engines.columns import fitted_columns
from proximum.engines.sklearn import private
from proximum.engines.sklearn.steps import is_skipped, steps_of
from proximum.engines.structure import Category, column_labels, merged_categories


class Column(NamedTuple):
    """A column somewhere between X and the trees."""

    name: str  # as the transformers call it
    origin: Hashable  # the column of X that it was made of; if several, the name that it got then
    position: int | None = None  # of that column of X
    same_labels: bool = False  # whether the labels in X arrive here, as far as anyone can tell
    same_numbers: bool = False  # whether the numbers in X are known to arrive here
    is_new: bool = False  # whether it is the origin itself, whose name may still get a prefix

    def changed(self) -> "Column":
        """A column that was computed from this one alone."""
        return self._replace(same_labels=False, same_numbers=False, is_new=False)


class Expected(NamedTuple):
    """What the next step knows of the columns that it takes."""

    names: Sequence[str] | None = None
    n_columns: int | None = None


class Lineage(NamedTuple):
    """What some transformers make of X."""

    columns: list[Column]  # those that come out
    categories: dict[int, Category]  # the columns of X that an encoder read as labels


def trace(
    steps: Sequence[Any], names: Sequence[str] | None = None, n_columns: int | None = None
) -> Lineage:
    """The lineage of the columns that leave `steps`, for a model that expects these of them."""
    labels = column_labels(*fitted_columns(steps[0]))
    inputs = [
        Column(label if isinstance(label, str) else f"x{j}", label, j, True, True)
        for j, label in enumerate(labels)
    ]
    tracer = _Tracer()
    columns = tracer.through_all(steps, inputs, Expected(names, n_columns))
    return Lineage(columns, merged_categories(tracer.encoded))


class _Tracer:
    """Follows columns step by step, and notes those that reach an encoder on the way."""

    def __init__(self) -> None:
        self.encoded: list[tuple[int, Category]] = []

    def through_all(
        self, steps: Sequence[Any], columns: list[Column], expected: Expected
    ) -> list[Column]:
        """The columns that come out of several steps in a row."""
        steps = [step for part in steps for step in steps_of(part, samplers=False)]
        steps = [step for step in steps if not is_skipped(step)]
        for at, step in enumerate(steps, start=1):
            wanted = Expected(*fitted_columns(steps[at])) if at < len(steps) else expected
            columns = self._through(step, columns, wanted)
        return columns

    def _through(self, step: Any, inputs: list[Column], expected: Expected) -> list[Column]:
        """The columns that come out of one step, under the names that it gives them."""
        if _is(step, "FrozenEstimator"):
            return self.through_all([step.estimator], inputs, expected)
        own_names, n_inputs = fitted_columns(step)
        if own_names is not None and len(own_names) == len(inputs):
            inputs = _renamed(inputs, own_names)
        names = _names_out(step, inputs)
        outputs = None
        if n_inputs in (None, len(inputs)):
            outputs = self._by_rule(step, inputs, names)
        if outputs is None or expected.n_columns not in (None, len(outputs)):
            return _by_name(step, inputs, names, expected)
        if names is None or len(names) != len(outputs):
            return outputs
        return _renamed(outputs, names)

    def _by_rule(
        self, step: Any, inputs: list[Column], names: list[str] | None
    ) -> list[Column] | None:
        """The columns that come out of a step whose workings are known, or else None."""
        if _is(step, "ColumnTransformer"):
            return self._side_by_side(step, inputs)
        if _is(step, "FeatureUnion"):
            return self._union(step, inputs, names)
        if _is(step, "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
            self._note_labels(inputs, step.categories_)
        if _is(step, "FunctionTransformer"):
            return _of_function(step.func, inputs)
        if names is None:
            return None
        if _is(step, "OneHotEncoder"):
            return _repeated(inputs, private.indicator_counts(step))
        if _is(step, "KBinsDiscretizer") and step.encode != "ordinal":
            return _repeated(inputs, step.n_bins_)
        if _is(step, "KBinsDiscretizer", "SplineTransformer", "OrdinalEncoder", "TargetEncoder"):
            return _repeated(inputs, len(names) // len(inputs))
        if _is(step, "PolynomialFeatures"):
            terms = zip(step.powers_, names, strict=True)
            return [_product(inputs, powers, name) for powers, name in terms]
        if _is(step, "SelectorMixin"):
            return [inputs[j] for j in step.get_support(indices=True)]
        if _is(step, "SimpleImputer", "KNNImputer", "IterativeImputer", "MissingIndicator"):
            known = {f"missingindicator_{column.name}": column.changed() for column in inputs}
            known.update((column.name, column) for column in inputs)
            return [known.get(name, Column(name, name)) for name in names]
        return None

    def _side_by_side(self, step: Any, inputs: list[Column]) -> list[Column]:
        """The columns that come out of a ColumnTransformer."""
        outputs = []
        for name, part, _ in step.transformers_:
            place = step.output_indices_[name]
            if place.stop > place.start:
                taken = [inputs[j] for j in private.input_positions(step, name)]
                made = self.through_all([part], taken, Expected(None, place.stop - place.start))
                outputs += _of_part(step, name, made)
        return outputs

    def _union(
        self, step: Any, inputs: list[Column], names: list[str] | None
    ) -> list[Column] | None:
        """The columns that come out of a FeatureUnion, or None if its parts do not name them."""
        outputs = []
        for name, part in step.transformer_list:
            if part != "drop":
                outputs += _of_part(step, name, self.through_all([part], inputs, Expected()))
        return None if names is None else outputs

    def _note_labels(self, inputs: list[Column], categories: list[Any]) -> None:
        """Record the labels that an encoder knows for those of its inputs that come from X."""
        import pandas as pd

        for column, labels in zip(inputs, categories, strict=True):
            if column.same_labels and column.position is not None:
                self.encoded.append((column.position, Category(labels[~pd.isna(labels)].tolist())))


def _is(step: Any, *classes: str) -> bool:
    """Whether a step is of one of these classes of scikit-learn, which need not be imported."""
    return any(
        base.__name__ in classes and base.__module__.startswith("sklearn.")
        for base in type(step).__mro__
    )


def _names_out(step: Any, inputs: list[Column]) -> list[str] | None:
    """The names that a step gives its outputs, or None if it does not say."""
    given = [column.name for column in inputs] if hasattr(step, "n_features_in_") else None
    try:
        return [str(name) for name in step.get_feature_names_out(given)]
    except (AttributeError, TypeError, ValueError, NotImplementedError):
        return None  # naming is optional, for this step and for any inside it


def _renamed(columns: list[Column], names: Sequence[str]) -> list[Column]:
    """These columns under other names. One that was made of several takes its new name."""
    return [
        column._replace(name=name, origin=name if column.is_new else column.origin)
        for column, name in zip(columns, names, strict=True)
    ]


def _repeated(inputs: list[Column], counts: Any) -> list[Column]:
    """The outputs of a step that makes `counts` columns of each input."""
    return [inputs[j].changed() for j in np.repeat(np.arange(len(inputs)), counts)]


def _of_part(step: Any, name: str, made: list[Column]) -> list[Column]:
    """What one part of a ColumnTransformer or a FeatureUnion made, weighted and prefixed."""
    if name in (step.transformer_weights or {}):
        made = [column.changed() for column in made]
    return _renamed(made, [f"{name}__{column.name}" for column in made])


def _of_function(function: Any, inputs: list[Column]) -> list[Column] | None:
    """The outputs of a FunctionTransformer that is known to go column by column, or None."""
    from sklearn.utils import check_array

    if getattr(function, "func", function) in (None, check_array, np.asarray, np.array):
        return inputs
    if isinstance(function, np.ufunc):
        return _repeated(inputs, 1)
    return None


def _product(inputs: list[Column], powers: Any, name: str) -> Column:
    """The column that is the product of these powers of the inputs."""
    factors = [inputs[j] for j in np.flatnonzero(powers)]
    if len({factor.origin for factor in factors}) != 1:
        return Column(name, name, is_new=True)
    return factors[0] if powers.sum() == 1 else factors[0].changed()


def _by_name(
    step: Any, inputs: list[Column], names: Sequence[str] | None, expected: Expected
) -> list[Column]:
    """The outputs of any step: one that keeps the name of an input is taken to stem from it."""
    # The user's own code mostly adds or cleans some columns and hands the others on. The steps of
    # scikit-learn that get here compute new numbers.
    is_users = _is(step, "FunctionTransformer") or not type(step).__module__.startswith("sklearn.")
    inputs = [
        column._replace(same_labels=column.same_labels and is_users, same_numbers=False)
        for column in inputs
    ]
    if names is None or expected.n_columns not in (None, len(names)):
        names = expected.names
    if names is None and expected.n_columns is None:
        return inputs  # a later step may know their names
    if names is None:
        names = [f"{type(step).__name__.lower()}{j}" for j in range(expected.n_columns or 0)]
    if len(inputs) == len(names) == 1:
        return _renamed(inputs, names)
    known = {column.name.replace(" ", "_"): column for column in inputs}  # as LightGBM spells them
    known.update((column.name, column) for column in inputs)
    is_computed = bool(inputs)  # else X has no known columns, and these may well be the user's
    has_one_origin = len({column.origin for column in inputs}) == 1
    outputs = []
    for name in names:
        if name in known:
            outputs.append(known[name])
        elif has_one_origin:
            outputs.append(inputs[0].changed()._replace(name=name))
        else:
            outputs.append(Column(name, name, is_new=is_computed))
    return outputs

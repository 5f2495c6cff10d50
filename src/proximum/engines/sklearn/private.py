"""Every use of a private attribute of scikit-learn and its relatives.

A release may change any of these, so each is read only by the call that needs it.
"""

from copy import copy, deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np

from proximum.engines.registry import fitted
from proximum.types import Array, Floats, Ints

# The rows that forests and Bagging models drew.


def recipe_of(model: Any) -> Any:
    """A copy of a forest or a Bagging model with nothing but what drawing its rows needs."""
    recipe = object.__new__(type(model))
    for name, value in vars(model).items():
        if value is None or np.isscalar(value) or name in ("_sample_weight", "_seeds"):
            vars(recipe)[name] = copy(value) if isinstance(value, np.ndarray) else value
    return recipe


def resized(recipe: Any, n_rows: int, n_draws: int) -> Any:
    """A copy of a forest's recipe that draws `n_draws` among `n_rows` equally likely rows."""
    recipe = copy(recipe)
    recipe._n_samples = n_rows
    recipe._n_samples_bootstrap = n_draws
    recipe._sample_weight = None
    return recipe


def drawn_rows(recipe: Any, state: np.random.RandomState) -> Array:
    """The rows that one tree draws from this generator, repeats included."""
    model = copy(recipe)
    model.estimators_ = [SimpleNamespace(random_state=state)]  # where a forest looks
    model._seeds = [state]  # where a Bagging model looks
    rows: Array = model.estimators_samples_[0]
    return rows


def n_training_rows(recipe: Any) -> int:
    return int(recipe._n_samples)


def forest_drew_rows(recipe: Any) -> bool:
    """Whether a forest was fitted with `bootstrap`, whatever was set afterwards."""
    return recipe._n_samples_bootstrap is not None


def bagging_seeds(recipe: Any) -> list[int]:
    """The seeds of the members that the last call of `fit` added."""
    return list(recipe._seeds)


def bagging_draws(recipe: Any) -> int:
    """How many rows each member drew."""
    return int(recipe._max_samples)


def draws_by_weight(recipe: Any) -> bool:
    """Whether weights are chances of being drawn, as from scikit-learn 1.9 (Bagging: 1.8)."""
    return hasattr(recipe, "_sample_weight")


def chances(recipe: Any) -> Floats | None:
    """Each row's chance of being drawn, up to a factor, or None if all are equal."""
    return getattr(recipe, "_sample_weight", None)


# Categorical columns.


def preprocessor_of(model: Any) -> Any:
    """The ColumnTransformer with which a model encodes its own categorical columns, or None."""
    return getattr(model, "_preprocessor", None)


def encoder_of(model: Any) -> Any:
    """A copy of a tree or a forest that can only encode X, or None if it encodes nothing."""
    if preprocessor_of(model) is None:
        return None
    encoder = object.__new__(type(model))
    encoder._preprocessor = deepcopy(model._preprocessor)
    encoder.is_categorical_ = model.is_categorical_.copy()
    return encoder


def encode(encoder: Any, X: Any) -> Array:
    """X as the trees of a model with categorical columns see it."""
    values: Array = encoder._preprocess_X(X, reset=False)
    return values


def category_sets(tree: Any) -> Array:
    """For each split of a `tree_` on a categorical column, what decides who goes left."""
    splits = np.flatnonzero(tree.children_left >= 0)
    on_labels = tree._n_categories[tree.feature[splits]] >= 0
    sets: Array = tree._left_cat_bitset[splits[on_labels]]
    return sets


# Boosting.


def link_name(model: Any) -> str:
    """The name of the class that links a boosted model's margin to its prediction."""
    return type(model._loss.link).__name__


def initial_margin(model: Any) -> Floats:
    """The margin from which a GradientBoosting model with a constant `init` starts."""
    margins = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    return np.array(margins[0], np.float64)


def dropout_scales(model: Any) -> Floats | None:
    """What scikit-survival's dropout multiplies each round by, or None without dropout."""
    return getattr(model, "_scale", None)


def hist_predictors(model: Any) -> list[Any]:
    """The trees of a HistGradientBoosting model, round by round and class by class."""
    return [tree for trees in fitted(model, "_predictors") for tree in trees]


def hist_baseline(model: Any) -> Floats:
    """The margin from which a HistGradientBoosting model starts."""
    return np.array(model._baseline_prediction, np.float64).ravel()


def hist_known_categories(model: Any) -> tuple[Array, Array]:
    """The two arrays that a predictor needs besides X."""
    known: tuple[Array, Array] = model._bin_mapper.make_known_categories_bitsets()
    return known


def hist_first_margins(model: Any, X: Array, n_rounds: int) -> Floats:
    """A HistGradientBoosting model's own margins after its first rounds."""
    shortened = copy(model)
    shortened._predictors = model._predictors[:n_rounds]
    margins: Floats = shortened._raw_predict(X, n_threads=1)
    return margins


# Transformers.


def input_positions(column_transformer: Any, name: str) -> list[int]:
    """The columns that one part of a ColumnTransformer takes, however they were chosen."""
    return list(column_transformer._transformer_to_input_indices[name])


def indicator_counts(one_hot_encoder: Any) -> Ints:
    """How many indicators each column becomes, after dropping and pooling labels."""
    return np.array(one_hot_encoder._n_features_outs, np.int64)


# Trees from a file that is not trusted.


def fault_of_nodes(value: Any, n_columns: float) -> str | None:
    """What would lead scikit-learn astray in a tree over so many columns; None for other values."""
    kind = type(value).__name__
    if kind == "Tree":
        if not 0 < value.node_count <= value.capacity:
            return "a wrong number of nodes"
        left, right, column = value.children_left, value.children_right, value.feature
        inner, n_columns = left != -1, min(n_columns, value.n_features)
    elif kind == "TreePredictor":
        nodes = value.nodes
        left, right, column = nodes["left"], nodes["right"], nodes["feature_idx"]
        inner = nodes["is_leaf"] == 0
        sets = nodes["bitset_idx"][inner & (nodes["is_categorical"] != 0)]
        if (sets >= len(value.raw_left_cat_bitsets)).any():
            return "invalid sets of labels"
    else:
        return None
    children = np.stack([left, right])[:, inner]
    one_parent_each = np.array_equal(np.sort(children, axis=None), np.arange(1, len(left)))
    if not (len(left) and one_parent_each and (children > np.flatnonzero(inner)).all()):
        return "nodes that form no tree"
    if ((column[inner] < 0) | (column[inner] >= n_columns)).any():
        return "splits on absent columns"
    return None

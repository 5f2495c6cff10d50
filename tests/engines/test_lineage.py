"""Structure, outputs and categories through pipelines and other wrappers."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from engine_cases import COLUMNS, assert_outputs_predict, raw_answers, table, target
from numpy.testing import assert_allclose
from sklearn import ensemble as sk
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from proximum.engines import ensemble_of

X, y = table(), target("binary")
LABELS = [" p", "NA", "r", "s "]
LABELLED = table("categorical").astype({"e": int})
LABELLED["c"] = LABELLED["c"].cat.rename_categories(LABELS).astype(object)


def forest():
    return sk.RandomForestClassifier(10, max_features=1, random_state=0)


def categories_of(model):
    return {j: sorted(found.labels) for j, found in ensemble_of(model).categories().items()}


class AddRatio(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(ratio=X["age"] / (9 + X["d"]))


class Unweighted(DecisionTreeClassifier):
    """Bagging gives a member that takes no weights only the rows of its bag."""

    def fit(self, X, y):
        return super().fit(X, y)


def add_ratio(X):
    return AddRatio().transform(X)


# Some steps, and the user's name for each column that they hand to the trees.
ORIGINS = {
    "scaled": ([pre.StandardScaler(), pre.FunctionTransformer(np.tanh)], COLUMNS),
    "selected": (
        [pre.MinMaxScaler(), SelectKBest(lambda X, y: np.array([5, 0, 4, 1, 3]), k=3)],
        ["age", "c", "e"],
    ),
    "binned": (
        [pre.KBinsDiscretizer([2, 3, 2, 2, 2], strategy="uniform")],
        np.repeat(COLUMNS, [2, 3, 2, 2, 2]),
    ),
    "splines": ([pre.SplineTransformer(2, 1)], np.repeat(COLUMNS, 2)),
    "components": ([PCA(2), pre.StandardScaler()], ["pca0", "pca1"]),
    "products": (
        [by_column((pre.PolynomialFeatures(include_bias=False), ["d", "age"]))],
        ["d", "age", "d", "polynomialfeatures__d age", "age"],
    ),
    "remainder": (
        [by_column((PCA(1), ["c", "d"]), ("drop", ["age"]), (PCA(), []), remainder="passthrough")],
        ["pca-1__pca0", "net income", "e"],
    ),
    "pooled labels": (
        [by_column((make_pipeline(pre.Binarizer(), pre.OneHotEncoder(drop="first")), [3, 0]))],
        ["d", "age"],
    ),
    "union": ([make_union(PCA(1), pre.StandardScaler())], ["pca__pca0", *COLUMNS]),
    "own function": ([pre.FunctionTransformer(add_ratio)], [*COLUMNS, "ratio"]),
    "function of one column": (
        [by_column((pre.FunctionTransformer(lambda x: np.c_[x, -x]), ["d"]))],
        ["d", "d"],
    ),
    "frozen": ([FrozenEstimator(pre.StandardScaler().fit(X))], COLUMNS),
}


def assert_origins(model, origins, of_x=COLUMNS):
    columns, trees = ensemble_of(model).structure()
    assert columns == [*of_x, *(name for name in dict.fromkeys(origins) if name not in of_x)]
    for tree, member in zip(trees, model[-1].estimators_, strict=True):
        features = member.tree_.feature[member.tree_.feature >= 0]
        assert [columns[j] for j in tree.column if j >= 0] == [origins[j] for j in features]


@pytest.mark.parametrize("name", ORIGINS)
def test_splits_are_reported_under_the_users_columns(name):
    steps, origins = ORIGINS[name]
    model = make_pipeline(*clone(steps), forest()).fit(X, y)
    assert_origins(model, list(origins))
    assert_outputs_predict(model, X)


def test_indicators_of_missing_values_belong_to_their_column():
    rows = X.assign(age=np.nan, d=table("nan")["d"])
    with pytest.warns(UserWarning, match="without any observed values"):
        model = make_pipeline(SimpleImputer(add_indicator=True), forest()).fit(rows, y)
    assert_origins(model, [*COLUMNS[1:], "age", "d"])
    assert_origins(make_pipeline(MissingIndicator(), forest()).fit(rows, y), ["age", "d"])


def test_encoded_labels_and_texts_belong_to_their_column():
    rows = LABELLED.assign(d=np.where(y, "good risk", "bad risk"))
    columns = by_column(
        (pre.OneHotEncoder(max_categories=3), ["c"]),
        (pre.TargetEncoder(), ["e", "c"]),
        (CountVectorizer(), "d"),
    )
    model = make_pipeline(columns, forest()).fit(rows, target("classes"))
    assert_origins(model, list("ccceeecccddd"))


def test_columns_without_names_are_positions():
    model = make_pipeline(by_column((PCA(1), [0, 1]), ("passthrough", [4])), forest())
    assert_origins(model.fit(X.to_numpy(), y), ["pca__pca0", 4], of_x=range(5))


def test_a_first_step_that_records_no_columns_leaves_the_names_of_the_next():
    columns = by_column((pre.OneHotEncoder(), ["c"]), ("passthrough", ["ratio"]))
    model = make_pipeline(AddRatio(), columns, forest()).fit(LABELLED, y)
    assert_origins(model, [*"cccc", "ratio"], of_x=[])


def test_split_points_are_those_of_unchanged_columns():
    columns = by_column((pre.StandardScaler(), ["age"]), (SimpleImputer(), ["e", "d"]))
    model = make_pipeline(columns, forest()).fit(X, y)
    points, inner = ensemble_of(model).split_points(), ensemble_of(model[-1]).split_points()
    np.testing.assert_equal(points, {3: inner[2], 4: inner[1]})


@pytest.mark.parametrize(
    "chosen",
    [
        ["c"],
        pd.Index(["c"], dtype=object),
        [2],
        [-3],
        np.arange(5) == 2,
        slice(2, 3),
        slice("c", "c"),
        make_column_selector(dtype_exclude="number"),
    ],
    ids=lambda chosen: "selector" if callable(chosen) else str(chosen),
)
def test_categories_see_through_every_choice_of_columns(chosen):
    imputed = make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder())
    columns = by_column((imputed, chosen), remainder=pre.StandardScaler())
    assert categories_of(make_pipeline(columns, forest()).fit(LABELLED, y)) == {2: LABELS}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(pre.FunctionTransformer(add_ratio), model),
        lambda model: GridSearchCV(model, {}, cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(FrozenEstimator(model.fit(LABELLED, y))),
    ],
)
def test_categories_see_through_wrappers(wrap):
    columns = by_column(("passthrough", ["age", "d"]), ("drop", [1]))
    encoded = by_column((pre.OrdinalEncoder(), ["e", "c"]), (columns, ["d", "net income", "age"]))
    model = wrap(make_pipeline(encoded, forest())).fit(LABELLED, y)
    assert categories_of(model) == {2: LABELS, 4: [10, 20, 30]}
    assert ensemble_of(model).structure().columns[:5] == COLUMNS


def test_labels_that_a_step_computed_are_no_categories_of_x():
    binned = pre.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")
    assert categories_of(make_pipeline(binned, pre.OneHotEncoder(), forest()).fit(X, y)) == {}


@pytest.mark.parametrize(
    ("last", "needs_dtype"),
    [
        (sk.HistGradientBoostingClassifier(max_iter=3), False),
        (lightgbm.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1), True),
    ],
)
def test_labels_may_pass_through_to_a_model_that_takes_them(last, needs_dtype):
    columns = by_column((pre.StandardScaler(), ["d"]), ("drop", ["age"]), remainder="passthrough")
    rows = LABELLED.astype({"c": "category"})
    model = make_pipeline(columns.set_output(transform="pandas"), last).fit(rows, y)
    assert categories_of(model) == {2: LABELS}
    assert ensemble_of(model).categories()[2].needs_dtype == needs_dtype


def test_a_transformed_target_has_outputs_on_its_own_scale():
    inner = sk.RandomForestRegressor(3)
    assert_outputs_predict(TransformedTargetRegressor(inner).fit(X, y), X)
    model = TransformedTargetRegressor(inner, func=np.log1p, inverse_func=np.expm1).fit(X, y)
    assert ensemble_of(model).outputs().link == "unknown"
    assert_allclose(np.expm1(raw_answers(ensemble_of(model), X)[:, 0]), model.predict(X))


def test_calibration_hides_the_link_and_folds_have_no_outputs():
    inner = forest().fit(X, y)
    ensemble = ensemble_of(CalibratedClassifierCV(FrozenEstimator(inner)).fit(X, y))
    assert ensemble.outputs().link == "unknown"
    assert_allclose(raw_answers(ensemble, X), inner.predict_proba(X)[:, 1:])
    assert ensemble_of(CalibratedClassifierCV(forest(), cv=2).fit(X, y)).outputs() is None


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("scaled", [False, True])
def test_bagged_members_may_lack_classes(n_classes, scaled):
    member = make_pipeline(*[pre.StandardScaler()] if scaled else [], Unweighted())
    labels = np.array(list("wxyz"))[np.arange(len(X)) % n_classes]
    model = sk.BaggingClassifier(member, 12, max_samples=3, random_state=0)
    model.fit(X, labels)
    assert min(len(member.classes_) for member in model) < n_classes
    assert_outputs_predict(model, X)


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        (sk.RandomForestRegressor(3), np.c_[y, target("number")]),
        (sk.RandomForestRegressor(3, criterion="absolute_error"), target("number")),
        (sk.RandomForestClassifier(3, monotonic_cst=[1, 0, 0, 0, 0]), y),
        (sk.GradientBoostingClassifier(n_estimators=3, loss="exponential"), y),
        (sk.GradientBoostingClassifier(n_estimators=3, init="zero"), y),
        (sk.GradientBoostingRegressor(n_estimators=3, loss="quantile"), target("number")),
        (sk.GradientBoostingRegressor(n_estimators=3, init=DummyRegressor()), y),
        (sk.HistGradientBoostingRegressor(max_iter=3, loss="poisson"), y),
        (sk.HistGradientBoostingClassifier(max_iter=3), np.where(y, "yes", "no")),
        (sk.AdaBoostClassifier(n_estimators=3), np.where(y, "yes", "no")),
    ],
)
def test_outputs_follow_the_loss_and_the_outcome(model, outcome):
    assert_outputs_predict(model.fit(X, outcome), X)


def test_outputs_are_never_guessed():
    for model, outcome in [
        (sk.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), y),
        (sk.BaggingClassifier(sk.GradientBoostingClassifier(n_estimators=2), 2), y),
        (forest(), np.c_[y, target("classes")]),
    ]:
        assert ensemble_of(model.fit(X, outcome)).outputs() is None

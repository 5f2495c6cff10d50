"""Models inside pipelines, searches and other wrappers."""

import logging
import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engine_cases import COLUMNS, applied, assert_same_partition, fitted, table, target
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)

from proximum.engines import ensemble_of

X, y = table(), target("binary")


def forest():
    return RandomForestClassifier(5, random_state=0)


def search(model, **options):
    return GridSearchCV(model, {}, cv=2, **options)


def bags_of(model, X=X, check_rows=True):
    ensemble = ensemble_of(model)
    return ensemble.bags(ensemble.leaves(X), check_rows=check_rows)


WRAPPERS = {
    "one step": lambda: make_pipeline(forest()),
    "skipped steps": lambda: Pipeline([("a", "passthrough"), ("b", None), ("c", forest())]),
    "search": lambda: search(forest()),
    "frozen": lambda: FrozenEstimator(forest().fit(X, y)),
    "calibrated": lambda: CalibratedClassifierCV(forest(), ensemble=False, cv=2),
    "calibrated frozen": lambda: CalibratedClassifierCV(FrozenEstimator(forest().fit(X, y))),
    "nested": lambda: search(make_pipeline(make_pipeline(search(forest())))),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_answers_as_its_forest(name):
    wrapper, bare = WRAPPERS[name]().fit(X, y), forest().fit(X, y)
    ensemble = ensemble_of(wrapper)
    assert_same_partition(ensemble.leaves(X), bare.apply(X))
    assert_array_equal(bags_of(wrapper), bags_of(bare))
    assert (ensemble.name, ensemble.feature_names) == ("RandomForestClassifier", COLUMNS)
    assert ensemble.independent


def test_a_transformed_target_leaves_x_alone():
    model = TransformedTargetRegressor(RandomForestRegressor(5), transformer=StandardScaler())
    model.fit(X, target("number"))
    assert_same_partition(ensemble_of(model).leaves(X), model.regressor_.apply(X))


def encoding_pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(), ["c", "e"]), (StandardScaler(), ["age", "d"])
    )
    return make_pipeline(columns, make_pipeline(PCA(2), forest()))


def test_a_pipeline_transforms_and_has_the_outer_columns():
    rows = table("categorical").astype({"e": int})
    model = encoding_pipeline().fit(rows, y)
    ensemble = ensemble_of(search(model).fit(rows, y))
    assert (ensemble.feature_names, ensemble.n_features) == (COLUMNS, 5)
    for form in rows, pl.from_pandas(rows), rows.to_numpy():
        assert_same_partition(ensemble.leaves(form), applied(model, rows))
    assert bags_of(model, rows).any()
    with pytest.raises(ValueError, match="another order"):
        ensemble.leaves(rows[COLUMNS[::-1]])


def test_a_pipeline_may_start_from_texts():
    texts = [f"word{a} term{b}" for a, b in zip(y, np.arange(len(y)) % 7, strict=True)]
    model = make_pipeline(TfidfVectorizer(), forest()).fit(texts, y)
    for form in texts, pd.Series(texts):
        assert_same_partition(ensemble_of(model).leaves(form), applied(model, texts))


def test_a_pipeline_that_drops_rows_is_refused():
    model = make_pipeline(FunctionTransformer(pd.DataFrame.dropna), forest()).fit(X, y)
    with pytest.raises(ValueError, match="turned 160 rows into"):
        ensemble_of(model).leaves(table("nan"))


def test_a_pipeline_is_a_snapshot():
    model = make_pipeline(StandardScaler(), forest()).fit(X, y)
    ensemble = ensemble_of(model)
    leaves, fingerprint = ensemble.leaves(X), ensemble.fingerprint()
    model.fit(3 * X + 1, y)
    assert_array_equal(ensemble.leaves(X), leaves)
    assert ensemble.fingerprint() == fingerprint


def test_other_preprocessing_is_another_model():
    trees = fitted("forest", "array")
    steps = [
        StandardScaler().fit(X),
        StandardScaler().fit(X + 1),
        Binarizer().fit(X),
        Binarizer(threshold=1).fit(X),
        FunctionTransformer(np.sin),
        FunctionTransformer(np.cos),
        make_column_transformer((PCA(5), COLUMNS)).fit(X),
        make_column_transformer((PCA(5), COLUMNS[::-1])).fit(X),
    ]
    models = [trees, *(make_pipeline(step, trees) for step in steps)]
    fingerprints = [ensemble_of(model).fingerprint() for model in models]
    assert len(set(fingerprints)) == len(models)
    assert [
        ensemble_of(m).fingerprint() for m in pickle.loads(pickle.dumps(models))
    ] == fingerprints

    lambdas = FunctionTransformer(lambda x: x + 1), FunctionTransformer(lambda x: x - 1)
    assert len({ensemble_of(make_pipeline(step, trees)).fingerprint() for step in lambdas}) == 2


class Ageing:
    def __init__(self, today):
        self._today, self.log, self.itself = today, logging.getLogger(__name__), self

    def transform(self, X):
        return X + self._today.year


def test_a_transformer_of_any_class_counts_by_what_it_holds():
    def fingerprint(year):
        steps = Ageing(date(year, 1, 1)), fitted("forest")
        logging.getLogger(f"{__name__}.{len(logging.root.manager.loggerDict)}")
        return ensemble_of(make_pipeline(*steps)).fingerprint()

    assert fingerprint(2020) == fingerprint(2020) != fingerprint(2021)


def test_using_a_pipeline_does_not_change_its_fingerprint():
    rows = table("categorical")
    model = encoding_pipeline().fit(rows, y)
    ensemble = ensemble_of(model)
    fingerprint = ensemble.fingerprint()
    ensemble.leaves(rows[:3])
    model.predict(rows[:3])
    model[0].set_params(n_jobs=1)
    assert ensemble.fingerprint() == ensemble_of(model).fingerprint() == fingerprint


@pytest.mark.parametrize("before", [[], [StandardScaler()]], ids=["alone", "scaled"])
def test_smote_is_skipped_and_leaves_nothing_out_of_bag(before):
    model = make_sampling_pipeline(*before, SMOTE(random_state=0), forest()).fit(X, y)
    assert_same_partition(ensemble_of(model).leaves(X), applied(model, X))
    with pytest.raises(ValueError, match="rows that SMOTE made"):
        bags_of(model, check_rows=False)


def test_a_target_encoder_is_named_when_the_rows_are_not_recognised():
    rows = table("categorical")
    model = make_pipeline(make_column_transformer((TargetEncoder(), ["age", "c"])), forest())
    model.fit(rows, y)
    with pytest.raises(ValueError, match=r"TargetEncoder.*check_rows=False"):
        bags_of(model, rows)
    assert bags_of(model, rows, check_rows=False).any()


def test_calibrated_folds_are_one_ensemble_without_bags():
    model = CalibratedClassifierCV(make_pipeline(StandardScaler(), forest()), cv=3).fit(X, y)
    own = np.hstack([applied(fold.estimator, X) for fold in model.calibrated_classifiers_])
    assert_same_partition(ensemble_of(model).leaves(X), own)
    assert not ensemble_of(model).independent
    with pytest.raises(ValueError, match=r"holds 3 models.*ensemble=False"):
        bags_of(model)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), forest()),
        search(forest()),
        CalibratedClassifierCV(forest()),
        TransformedTargetRegressor(forest()),
        FrozenEstimator(forest()),
    ],
)
def test_an_unfitted_wrapper_is_refused(model):
    with pytest.raises(ValueError, match="is not fitted"):
        ensemble_of(model)


def test_a_wrapper_without_trees_is_refused():
    with pytest.raises(ValueError, match="refit=True"):
        ensemble_of(search(forest(), refit=False).fit(X, y))
    with pytest.raises(TypeError, match="LogisticRegression is not a tree model"):
        ensemble_of(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y))

"""From the CSV that it was fitted on, every kind of model gets the library's proximity."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from engines.engine_cases import CASES, cb, fitted, lgb, table, xgb
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as columns
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

import proximum

FORMS = [
    (name, form)
    for name, case in CASES.items()
    for form in ("frame", "array", *case.forms.split())
    if form != "sparse"  # a CSV cannot tell an absent entry from 0
]


def assert_same_proximity(study, model, X):
    expected = proximum.as_proximity(model, X).to_numpy()
    assert_array_equal(study.forest.proximity.to_numpy(), expected)


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_every_engine(study_of, name, form):
    X, model = table(form), fitted(name, form)
    frame = pd.DataFrame(X, columns=list("abcde")) if form == "array" else X.iloc[:, ::-1]
    frame.to_csv("t.csv", index=False)
    joblib.dump(model, "m.pkl")
    assert_same_proximity(study_of("t.csv --model m.pkl"), model, X)


# The labels as the file has them, and how the table was read for fitting.
LABELS = {
    "padded": ([" Private", " State", " Own", " ?"], {}),
    "padding skipped": ([" Private", " State", " Own"], {"skipinitialspace": True}),
    "integers": (["10", "20", "30"], {}),
    "padded integers": ([" 10", " 20", " 30"], {}),
    "digits as text": (["10", "20", "30"], {"dtype": {"work": str}}),
    "zeros kept": (["7", "07", "007"], {"dtype": {"work": str}}),
    "zeros dropped": (["007", "012", "345"], {}),
    "many codes": ([f"{code:03}" for code in range(14)], {"dtype": {"work": str}}),
    "like missing": (["NA", "EU", "None", "null", "nan"], {"keep_default_na": False}),
    "missing": (["NA", "EU", "APAC"], {}),
    "alike": (["aa", "Aa", " aa"], {}),
    "like numbers": (["1", "2", "3+"], {}),
    "like dates": (["01/02/2024", "02/01/2024", "03/01/2024"], {}),
    "beyond ASCII": (["Zürich", "Bern", "Genève"], {}),
}


def forest():
    return RandomForestClassifier(8, random_state=0)


def one_hot(chosen, last=forest):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(columns((encoder, chosen), remainder="passthrough"), last())


def as_words(frame):
    return frame.astype(object).map(str)


def with_step(*steps):
    return make_pipeline(columns((make_pipeline(*steps), [1]), remainder="passthrough"), forest())


def hist():
    return HistGradientBoostingClassifier(
        max_iter=4, min_samples_leaf=3, categorical_features=["work"]
    )


WRAPPERS = {
    "list": lambda X, y: one_hot(["work"]),
    "index": lambda X, y: one_hot(pd.Index(["work"])),
    "position": lambda X, y: one_hot([1]),
    "selector": lambda X, y: one_hot(make_column_selector("work")),
    "strict ordinal": lambda X, y: with_step(OrdinalEncoder(encoded_missing_value=-1)),
    "imputed": lambda X, y: with_step(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    ),
    "own step": lambda X, y: with_step(
        FunctionTransformer(as_words), OneHotEncoder(handle_unknown="ignore")
    ),
    "calibrated": lambda X, y: CalibratedClassifierCV(one_hot(["work"]), cv=2),
    "frozen": lambda X, y: FrozenEstimator(one_hot(["work"]).fit(X, y)),
    "search": lambda X, y: GridSearchCV(one_hot(["work"]), {}, cv=2),
    "target": lambda X, y: TransformedTargetRegressor(
        one_hot(["work"], lambda: RandomForestRegressor(8, random_state=0))
    ),
    "array": lambda X, y: one_hot([1]),
    "hist": lambda X, y: hist(),
    "xgboost": lambda X, y: xgb(),
    "xgboost file": lambda X, y: xgb(),
    "lightgbm": lambda X, y: lgb(),
    "lightgbm file": lambda X, y: lgb(),
    "calibrated lightgbm": lambda X, y: CalibratedClassifierCV(lgb(), cv=2),
    "catboost": lambda X, y: cb(cat_features=["work"], iterations=10),
}


def fit_on_csv(wrapper, labels, reading):
    """Write t.csv and a model of it; return the model, its input and the name of its file."""
    rng = np.random.default_rng(0)
    age, codes = rng.integers(18, 80, 120), rng.integers(len(labels), size=120)
    lines = [f"{years},{labels[code]}\n" for years, code in zip(age, codes, strict=True)]
    Path("t.csv").write_text("".join(["age,work\n", *lines]), "utf-8")
    X, y = pd.read_csv("t.csv", **reading), ((codes % 2 == 0) ^ (age > 65)).astype(int)
    if "xgboost" in wrapper or "lightgbm" in wrapper:
        X = X.astype({"work": "category"})
    if wrapper == "array":
        X = X.to_numpy()
    model = WRAPPERS[wrapper](X, y).fit(X, y)
    file = {"xgboost file": "m.json", "lightgbm file": "m.txt"}.get(wrapper, "m.pkl")
    if file == "m.pkl":
        joblib.dump(model, file)
    else:
        getattr(model, "booster_", model).save_model(file)
    return model, X, file


@pytest.mark.parametrize(
    ("wrapper", "kind"),
    # CatBoost cannot be fitted on a missing label.
    [(w, kind) for w in WRAPPERS for kind in LABELS if (w, kind) != ("catboost", "missing")],
)
def test_labels_reach_the_model_as_in_fitting(study_of, wrapper, kind):
    model, X, file = fit_on_csv(wrapper, *LABELS[kind])
    assert_same_proximity(study_of(f"t.csv --model {file}"), model, X)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_unseen_label_is_always_reported(run, tmp_path, monkeypatch, wrapper):
    monkeypatch.chdir(tmp_path)
    *_, file = fit_on_csv(wrapper, *LABELS["padded"])
    with open("t.csv", "a") as rows:
        rows.write("40, Abroad\n")
    outcome = run(f"neighbors t.csv --model {file}")
    assert "Abroad" in outcome.out + outcome.err


def test_the_report_shows_a_label_that_looks_missing_as_that_label(study_of):
    fit_on_csv("lightgbm file", *LABELS["like missing"])
    study = study_of("t.csv --model m.txt")
    assert set(study.table["work"]) == set(LABELS["like missing"][0])
    assert study.notes == study.cautions == []


def initials(frame):
    return frame.assign(work=frame["work"].str[0])


def decades(frame):
    return frame.assign(work=frame["work"] // 10)


def looked_up(frame):
    return frame.assign(work=frame["work"].map({"10": 0, "20": 1, "NA": 1, "EU": 2}))


def unchanged(frame):
    return frame


@pytest.mark.parametrize(
    ("step", "labels", "encoded"),
    [
        (initials, ["Private", "State", "Own"], True),
        (decades, [15, 25, 35], True),
        (looked_up, ["NA", "EU", "10"], True),
        (looked_up, ["10", "20", "30"], False),
        (unchanged, ["a", None, "b"], True),
    ],
)
def test_labels_reach_a_step_of_the_models_own_as_in_fitting(study_of, step, labels, encoded):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=120)
    work = pd.Series([labels[code] for code in codes], dtype=object if None in labels else None)
    X = pd.DataFrame({"age": rng.integers(18, 80, 120), "work": work})
    model = make_pipeline(FunctionTransformer(step), one_hot(["work"]) if encoded else forest())
    joblib.dump(model.fit(X, (codes == 1) ^ (X["age"] > 65)), "m.pkl")
    X.to_csv("t.csv", index=False)
    study = study_of("t.csv --model m.pkl")
    assert_same_proximity(study, model, X)
    assert study.cautions == []


@pytest.mark.parametrize("wrapper", ["list", "hist", "lightgbm", "catboost"])
def test_an_unseen_number_is_reported(study_of, wrapper):
    fit_on_csv(wrapper, *LABELS["integers"])
    with open("t.csv", "a") as rows:
        rows.write("40,77\n")
    assert "'77'" in study_of("t.csv --model m.pkl").cautions[0]


def test_catboost_is_not_said_to_ignore_the_labels_that_it_saw(study_of):
    fit_on_csv("catboost", *LABELS["many codes"])
    assert study_of("t.csv --model m.pkl").cautions == []

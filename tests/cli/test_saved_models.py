"""A saved model sees the table as it saw its training data."""

import gzip
import json
import shutil
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import proximum
from proximum.cli.model_files import load_model
from proximum.cli.request import Request, Spelling
from proximum.cli.study import prepare

DATA = Path(__file__).parents[1] / "data"
WORD_LEVELS = (
    "colour=red,unused,green,Blue,écru",
    "size=small,medium,large",
    "word=apple,fig,pear",
)
INPUTS = ["income", "debt ratio", "region", "term"]


def opened(model, table="loans.csv", **options):
    return prepare(Request(Path(table), Spelling(), model=Path(model), **options))


def pipeline():
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((encoder, ["region", "term"]), remainder="passthrough")
    return make_pipeline(columns, RandomForestClassifier(20, random_state=0))


def xgb():
    return xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1)


def lgbm():
    return lightgbm.LGBMClassifier(
        n_estimators=10, min_child_samples=3, min_data_per_group=3, verbose=-1, n_jobs=1
    )


@pytest.mark.parametrize(
    ("make", "file"),
    [
        (pipeline, "m.joblib"),
        (lambda: HistGradientBoostingClassifier(max_iter=10), "m.pkl"),
        (xgb, "m.pkl"),
        (xgb, "m.json"),
        (xgb, "m.ubj"),
        (lgbm, "m.pkl"),
        (lgbm, "m.txt"),
    ],
)
def test_categories_reach_the_model_from_a_rearranged_table(loans, make, file):
    loans.loc[:5, "region"] = None
    order = pd.CategoricalDtype(["south", "north", "east"])
    X = loans[INPUTS].astype({"region": order, "term": "category"})
    model = make().fit(X, (loans["outcome"] == "bad") ^ (loans["term"] == 36))
    if file.endswith((".pkl", ".joblib")):
        joblib.dump(model, file)
    else:
        getattr(model, "booster_", model).save_model(file)
    rows = loans["term"] != 12  # so that codes made from the table alone would be wrong
    loans[rows].iloc[:, ::-1].rename(columns=str.upper).to_csv("loans.csv", index=False)

    study = opened(file)
    expected = proximum.as_proximity(model, X[rows])
    assert_array_equal(study.forest.proximity.to_numpy(), expected.to_numpy())
    assert study.left_out["COIN"] == "not used by the model"
    assert study.cautions == []


def test_labels_take_the_spelling_of_the_model_and_new_ones_are_told(loans):
    X = loans[INPUTS].assign(region=" " + loans["region"].str.title(), term=loans["term"].map(str))
    joblib.dump(model := pipeline().fit(X, loans["outcome"]), "m.joblib")
    expected = proximum.as_proximity(model, X).to_numpy()
    assert_array_equal(opened("m.joblib").forest.proximity.to_numpy(), expected)

    loans.replace("east", "west").to_csv("loans.csv", index=False)
    assert "not 'west'" in opened("m.joblib").cautions[0]
    loans.assign(region="N").to_csv("loans.csv", index=False)
    with pytest.raises(ValueError, match=r"does not fit the table: it knows 'region' as .*not 'N'"):
        opened("m.joblib")


def test_a_model_without_names_takes_the_columns_that_have_no_role(loans):
    X = loans[["income", "term"]].to_numpy()
    joblib.dump(model := RandomForestClassifier(5).fit(X, loans["outcome"]), "m.joblib")
    loans[["loan", "income", "outcome", "term"]].to_csv("loans.csv", index=False)
    study = opened("m.joblib", id="loan", target="outcome")
    assert_array_equal(
        study.forest.proximity.to_numpy(), proximum.as_proximity(model, X).to_numpy()
    )
    assert "'income', 'term' in that order" in study.cautions[0]


def assert_leaves(study, leaves):
    assert_allclose(study.forest.proximity.to_numpy(), (leaves[:, None] == leaves).mean(axis=2))


def test_an_r_fit_gives_the_leaves_of_r():
    births = DATA / "reference/births"
    study = opened(births / "a.rds", births / "data.csv")
    assert_leaves(study, pd.read_csv(births / "leaves_a.csv.gz", header=None).to_numpy())


def test_the_order_of_labels_that_r_did_not_store_is_asked_for_and_not_guessed():
    fit, rows = DATA / "r/old_ranger/partition.rds", DATA / "r/rows.csv"
    with pytest.raises(ValueError, match="--levels"):
        opened(fit, rows)
    levels = (*WORD_LEVELS, "gears=30,10,20")
    leaves = pd.read_csv(fit.with_name("leaves.csv.gz"), header=None, index_col=0).loc["partition"]
    assert_leaves(opened(fit, rows, levels=levels), leaves.to_numpy().T)


def test_a_column_of_the_second_model_is_not_called_unused(loans):
    for file, columns in {"a.pkl": ["income"], "b.pkl": ["income", "term"]}.items():
        joblib.dump(RandomForestClassifier(3).fit(loans[columns], loans["outcome"]), file)
    assert opened("a.pkl", against=Path("b.pkl")).left_out["term"] == "used only by b.pkl"


def test_reasons_for_leaving_a_section_out_name_no_python_argument(loans, report):
    joblib.dump(RandomForestClassifier(3).fit(loans[["income"]], loans["outcome"]), "m.pkl")
    loans[1:].to_csv("loans.csv", index=False)
    numbers = report("loans.csv --target outcome --model m.pkl")
    assert numbers["target"]["omitted"].startswith("The table has 149 rows")
    assert numbers["trees"]["omitted"] == "The estimate needs at least 4 trees, not 3."


def assert_as_library(study, model, X):
    expected = proximum.as_proximity(model, X).to_numpy()
    assert_array_equal(study.forest.proximity.to_numpy(), expected)


def test_columns_out_of_order_stop_a_model_without_names(loans, study_of, error_of):
    X = loans[["income", "debt ratio"]].to_numpy()
    joblib.dump(model := RandomForestClassifier(20, random_state=0).fit(X, loans["outcome"]), "m")
    loans[["debt ratio", "income"]].to_csv("t.csv", index=False)
    assert "given 'debt ratio', 'income'. Name its columns" in error_of("t.csv --model m")
    assert "--columns names 1" in error_of("t.csv --model m --columns income")
    for table in ("t.csv", "loans.csv"):
        study = study_of(f"{table} --model m --columns", "income, debt_ratio")
        assert_as_library(study, model, X)
        assert study.cautions == []
    assert "stores no column names" in error_of("t.csv --columns income")


def test_a_number_that_may_have_marked_missing_values_is_asked_about(loans, study_of, error_of):
    X = loans[["income", "debt ratio"]].copy()
    X.loc[loans["sex"].eq("m") & loans["coin"].eq("heads"), "income"] = -999
    X.to_csv("t.csv", index=False)
    model = xgboost.XGBClassifier(n_estimators=10, missing=-999, n_jobs=1)
    model.fit(X, loans["sex"] == "m").save_model("m.json")
    assert "Give --marker -999 (or --missing -999" in error_of("t.csv --model m.json")
    for option in ("--marker", "--missing"):
        assert_as_library(study_of(f"t.csv --model m.json {option} -999"), model, X)
    model.get_booster().set_attr(missing="nan")
    assert_as_library(study_of("t.csv --model m.json --marker nan"), model.get_booster(), X)


def test_labels_that_xgboost_did_not_store_are_asked_for(loans, study_of, error_of):
    order = ["south", "north", "east"]
    X = loans[["income", "region"]].astype({"region": pd.CategoricalDtype(order)})
    model = xgb().fit(X, loans["region"] == "south")
    saved = json.loads(model.get_booster().save_raw("json"))
    del saved["learner"]["gradient_booster"]["model"]["cats"]  # as before XGBoost 3.1
    Path("m.json").write_text(json.dumps(saved))
    assert "--levels 'region=A,B,C'" in error_of("loans.csv --model m.json")
    assert "not 'east'" in error_of("loans.csv --model m.json --levels region=south,north")
    study = study_of(f"loans.csv --model m.json --levels region={','.join(order)}")
    assert_as_library(study, model, X)


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [36, 12, 60]])
def test_lightgbm_labels_that_fit_two_columns(loans, study_of, error_of, labels):
    codes = np.arange(len(loans)) % 3
    grade = pd.Categorical.from_codes(codes, labels, ordered=True)
    X = pd.DataFrame({"visits": np.arange(len(loans)) // 50, "grade": grade})
    X.to_csv("t.csv", index=False)
    model = lgbm().fit(X, codes == 1)
    model.booster_.save_model("m.txt")
    line = "t.csv --model m.txt"
    if labels[0] == 36:  # numbers do not show which column is the one
        assert "--levels" in error_of(line)
        line += " --levels grade=36,12,60"
    assert_as_library(study_of(line), model, X)


def hour_of(frame):
    return pd.to_datetime(frame["at"]).dt.hour.to_frame()


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_times_reach_the_model_in_their_zone(study_of, name):
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=60, freq="h", tz="Asia/Tokyo")})
    model = make_pipeline(FunctionTransformer(hour_of), RandomForestClassifier(5))
    joblib.dump(model.fit(X, X["at"].dt.hour // 5), "m.pkl")
    getattr(X.assign(other="a"), f"to_{name[2:]}")(name, index=False)
    assert_as_library(study_of(f"{name} --model m.pkl"), model, X)


@pytest.mark.parametrize("file", ["m.txt", "m.ubj", "m.json"])
def test_a_file_cut_anywhere_is_called_damaged(loans, error_of, capfd, file):
    X = loans[["income", "region"]].astype({"region": "category"})
    model = (lgbm() if file == "m.txt" else xgb()).set_params(n_estimators=1, max_depth=1)
    getattr(model.fit(X, loans["outcome"] == "bad"), "booster_", model).save_model(file)
    whole = Path(file).read_bytes().rstrip()
    for length in range(len(whole)):
        if whole[:length].rstrip().endswith(b"end of parameters"):
            continue  # a whole file, as LightGBM writes it outside Python
        Path(file).write_bytes(whole[:length])
        with pytest.raises(ValueError, match="is damaged"):
            load_model(Path(file))
    assert capfd.readouterr() == ("", "")
    assert "is damaged" in error_of(f"loans.csv --model {file}")


def test_lightgbm_text_with_a_line_missing_is_called_damaged(loans, error_of):
    text = lgbm().fit(loans[["income"]], loans["outcome"]).booster_.model_to_string()
    Path("m.txt").write_text(text.replace("num_cat=0\n", "", 1))
    assert "is damaged" in error_of("loans.csv --model m.txt")


@pytest.mark.parametrize("make", [lambda: RandomForestClassifier(20, random_state=0), xgb, lgbm])
def test_swapped_columns_of_one_scale_stop_a_model_without_names(study_of, error_of, make):
    rng = np.random.default_rng(0)
    X, fresh = rng.normal(size=(2, 300, 3))
    joblib.dump(model := make().fit(X, X.sum(axis=1) + rng.normal(size=300) > 0), "m")
    pd.DataFrame(X[:, [1, 0, 2]], columns=list("bac")).to_csv("t.csv", index=False)
    assert "--columns A,B,C" in error_of("t.csv --model m")
    assert_as_library(study_of("t.csv --model m --columns a,b,c"), model, X)
    pd.DataFrame(fresh, columns=list("abc")).to_csv("t.csv", index=False)
    assert_as_library(study_of("t.csv --model m"), model, fresh)


def test_an_unrecorded_factor_of_numbers_is_asked_about(study_of, error_of):
    shutil.copy(DATA / "r/old_ranger/regression_ignore.rds", "m.rds")
    shutil.copy(DATA / "r/rows.csv", "t.csv")
    many = ",".join(f"m{number}" for number in range(53, 0, -1))
    levels = (*WORD_LEVELS, "answer=TRUE,FALSE", f"many={many}")
    line = "t.csv --model m.rds " + " ".join(f"--levels {each}" for each in levels)
    assert "--levels 'gears=A,B,C'. If it was a number, give --number 'gears'" in error_of(line)
    leaves = pd.read_csv(DATA / "r/old_ranger/leaves.csv.gz", header=None, index_col=0)
    study = study_of(f"{line} --levels gears=30,10,20")
    assert_leaves(study, leaves.loc["regression_ignore"].to_numpy().T)
    assert study_of(f"{line} --number gears").forest.X["gears"].max() == 30


@pytest.mark.parametrize("spell", [" {}".format, str.upper])
def test_an_r_fit_takes_its_labels_padded_or_respelled(study_of, spell):
    rows = pd.read_csv(DATA / "r/rows.csv", dtype=str, nrows=100)
    shutil.copy(DATA / "r/new_ranger/classes_order.rds", "m.rds")
    model = proximum.read_r_forest("m.rds")
    rows.map(spell).to_csv("t.csv", index=False)
    training = pd.read_csv(DATA / "r/rows.csv", nrows=100)
    assert_as_library(study_of("t.csv --model m.rds"), model, training)


WRAPPED = DATA / "r/wrapped"


@pytest.mark.parametrize(
    "name",
    [
        "new/caret_formula",
        "new/final_model",
        "new/parsnip_forest",
        "new/workflow_dummies",
        "new/workflow_numbers",
        "old/caret_ranger_xy",
        "old/dates_ranger",
    ],
)
def test_r_fits_as_people_save_them_take_their_own_csv(study_of, name):
    folder, fit = name.split("/")
    shutil.copy(WRAPPED / f"{name}.rds", "m")
    shutil.copy(WRAPPED / "rows.csv", "t.csv")
    leaves = pd.read_csv(WRAPPED / folder / "leaves.csv.gz", header=None, index_col=0).loc[fit]
    study = study_of("t.csv --model m")
    assert_leaves(study, leaves.to_numpy().T)
    if fit == "final_model":  # which has no column for a first level
        assert "'shift', and treats 'night' as it would" in study.cautions[0]
    else:
        assert study.cautions == []


def test_a_step_of_a_recipe_that_cannot_be_run_is_named(loans, error_of):
    shutil.copy(WRAPPED / "new/refused_step.rds", "m.rds")
    assert "step_pca" in error_of("loans.csv --model m.rds")


def test_an_r_fit_refuses_missing_labels_without_advice_for_python(error_of):
    shutil.copy(DATA / "r/randomForest/classes.rds", "m.rds")
    rows = pd.read_csv(DATA / "r/rows.csv")
    rows.assign(colour=rows["colour"].shift()).to_csv("t.csv", index=False)
    assert "1 missing values" in error_of("t.csv --model m.rds --levels", WORD_LEVELS[1])


def test_an_onnx_pipeline_finds_its_columns_and_labels(loans, study_of):
    skl2onnx = pytest.importorskip("skl2onnx")
    loans = loans.rename(columns={"debt ratio": "debt (%)"})
    X = loans[["debt (%)", "region", "term"]].astype({"debt (%)": "float32", "region": object})
    columns = make_column_transformer(
        (OneHotEncoder(), ["region", "term"]), remainder="passthrough"
    )
    model = make_pipeline(columns, RandomForestClassifier(10, random_state=0))
    graph = skl2onnx.to_onnx(model.fit(X, loans["outcome"]), X[:1])
    Path("m").write_bytes(graph.SerializeToString())
    loans.assign(region=" " + loans["region"]).iloc[:, ::-1].to_csv("t.csv", index=False)
    study = study_of("t.csv --model m")
    assert_as_library(study, model, X)
    assert (study.forest.columns, study.cautions) == (list(X), [])


def test_a_skops_file_is_read(loans, study_of):
    model = pipeline().fit(loans[INPUTS], loans["outcome"])
    pytest.importorskip("skops.io").dump(model, "m.skops")
    assert_as_library(study_of("loans.csv --model m.skops"), model, loans[INPUTS])


@pytest.mark.parametrize("file", ["m.onnx", "m.skops", "m.JSON.gz"])
def test_a_pickle_under_the_name_of_a_format_without_code_is_not_opened(loans, error_of, file):
    joblib.dump(RandomForestClassifier(3).fit(loans[["income"]], loans["outcome"]), file)
    assert "is a pickle, which runs code" in error_of(f"loans.csv --model {file}")


def test_a_foreign_or_oversized_model_leaves_nothing_behind(loans, error_of):
    Path("big").write_bytes(gzip.compress(b"tree\n" + bytes(60_000_000), 1))
    joblib.dump({"model": None}, "dict")
    assert "not a saved model" in error_of("loans.csv --model loans.csv")
    assert "dict is not a tree model" in error_of("loans.csv --model dict")
    assert "Reading big needs" in error_of("loans.csv --model big --memory 50MB")
    assert {path.name for path in Path().iterdir()} == {"big", "dict", "loans.csv"}


def test_a_pickle_of_another_version_says_so(loans, study_of, error_of, monkeypatch):
    model = RandomForestClassifier(3).fit(loans[["income"]], loans["outcome"])
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.2.2")
        joblib.dump(model, "m.pkl")
        del model[0].tree_  # as if that version had called it otherwise
        joblib.dump(model, "older.pkl")
    (caution,) = study_of("loans.csv --model m.pkl").cautions
    assert caution.startswith("m.pkl was saved with scikit-learn 1.2.2, and this is")
    assert "saved with scikit-learn 1.2.2" in error_of("loans.csv --model older.pkl")

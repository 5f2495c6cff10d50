"""A saved model sees the table as it saw its training data."""

from pathlib import Path

import joblib
import lightgbm
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import proximum
from proximum.cli.request import Request, Spelling
from proximum.cli.study import prepare

DATA = Path(__file__).parents[1] / "data"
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
    levels = (
        "colour=red,unused,green,Blue,écru",
        "size=small,medium,large",
        "gears=30,10,20",
        "word=apple,fig,pear",
    )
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

"""What the report finds, and what it declines to say."""

import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline

import proximum
from proximum.reporting import analysis, significance

INPUTS = ["income", "debt ratio", "term"]


def finding(numbers, section):
    return [one for one in numbers["findings"] if one["section"] == section]


def save_forest(loans, file, *, trees=100, seed=0, target="outcome"):
    model = RandomForestClassifier(trees, random_state=seed).fit(loans[INPUTS], loans[target])
    joblib.dump(model, file)
    return model


def test_the_demo_prints_its_findings_and_writes_the_page(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run("report --demo")
    assert (status, err) == (0, "")
    assert 'The target "diagnosis" accounts for' in out
    assert 'groups rows by "worst texture"' in out
    assert out.count("\n") < 12
    assert "Communities" in Path("report.html").read_text("utf-8")


def test_the_audit_finds_a_proxy_and_passes_noise(loans, report):
    numbers = report("loans.csv --target outcome --id loan --audit sex --audit coin")
    assert [one["attention"] for one in finding(numbers, "audit")] == [True, False]
    used = [column["name"] for column in numbers["table"]["columns"] if column["in_forest"]]
    assert used == ["income", "debt ratio", "region", "term"]
    assert numbers["target"]["pvalue"] == 0.001
    assert "approximate p" in finding(numbers, "target")[0]["text"]
    assert numbers["rows"]["id"] == list(loans["loan"])


def test_a_column_that_only_echoes_the_target_passes_the_audit(loans, report):
    flipped = np.random.default_rng(1).random(len(loans)) < 0.15
    loans.assign(echo=(loans["outcome"] == "bad") ^ flipped).to_csv("loans.csv", index=False)
    assert report("loans.csv --target outcome --audit echo")["audit"][0]["pvalue"] > 0.05


def test_an_audit_that_cannot_be_done_says_why(loans, report):
    loans.assign(copy=loans["outcome"], bank="ours").to_csv("loans.csv", index=False)
    audits = report("loans.csv --target outcome --audit copy --audit bank --audit loan")["audit"]
    for audit, reason in zip(audits, ["determines it", "one value", "distinct"], strict=True):
        assert reason in audit["omitted"]


def test_a_target_of_noise_is_not_significant(loans, report):
    numbers = report("loans.csv --target coin")
    assert numbers["target"]["pvalue"] > 0.05
    assert numbers["target"]["r2_by_chance"] == pytest.approx(1 / 149, rel=0.02)
    assert finding(numbers, "target")[0]["attention"]


def test_the_seed_alone_decides_the_findings(loans, report):
    first = report("loans.csv --seed 3")
    untidy = loans.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    untidy.to_csv("untidy.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    again = report("untidy.csv --seed 3 --decimal ,")
    assert str(again["findings"]).lower() == str(first["findings"]).lower()
    assert again["rows"] == first["rows"]
    assert report("loans.csv --seed 4")["rows"] != first["rows"]


def test_every_kind_of_column_is_used_or_accounted_for(loans, report):
    day = np.random.default_rng(2).integers(0, 900, len(loans))
    table = loans.assign(
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
        age=np.where(loans.index < 7, np.nan, 900 - day),
        income=loans["income"].mask(loans.index % 9 == 0),
        region=loans["region"].mask(loans.index % 8 == 0),
        bank="ours",
        blank=None,
        customerId=loans.index**2,
    )
    table.to_csv("loans.csv")
    numbers = report("loans.csv --target age")
    columns = {column["name"]: column for column in numbers["table"]["columns"]}
    left_out = {name for name, column in columns.items() if column["left_out"]}
    assert left_out == {"row name", "loan", "bank", "blank", "customerId"}
    assert numbers["table"]["cautions"] == ["Left out 7 of 150 rows, where the target is missing."]
    assert numbers["rows"]["id"][0] == 8
    assert "regression" in numbers["forest"]["origin"]
    assert abs(np.corrcoef(numbers["rows"]["axis_1"], day[7:])[0, 1]) > 0.8  # it saw the dates


def test_the_numbers_are_those_of_the_library(loans, report):
    a = proximum.as_proximity(save_forest(loans, "a.joblib"), loans[INPUTS])
    b = proximum.as_proximity(save_forest(loans, "b.joblib", target="sex"), loans[INPUTS])
    numbers = report("loans.csv --target outcome --audit sex --model a.joblib --against b.joblib")
    assert_allclose(numbers["rows"]["outlier_score"], proximum.outliers(a, loans["outcome"]))
    assert_allclose(numbers["rows"]["axis_2"], np.asarray(proximum.embedding(a))[:, 1])
    assert numbers["trees"]["required"] == proximum.n_trees_required(a)
    audit = proximum.permanova(a, "~ outcome + sex", loans, n_perm=9).table
    assert numbers["audit"][0]["r2"] == pytest.approx(audit.loc["sex", "r2"])
    drift = proximum.compare(a, b, n_perm=9).drift
    assert numbers["comparison"]["rows"][0]["id"] == drift.idxmax() + 1
    assert "by more than a new seed" in finding(numbers, "comparison")[0]["text"]


@pytest.mark.parametrize(
    ("case", "reason"),
    [("boosted", "no record"), ("shuffled", "training"), ("few trees", "undefined")],
)
def test_the_target_is_not_tested_without_a_sound_out_of_bag_proximity(loans, report, case, reason):
    save_forest(loans, "m.joblib", trees=8 if case == "few trees" else 60)
    if case == "boosted":
        boosted = GradientBoostingClassifier(n_estimators=8).fit(loans[INPUTS], loans["outcome"])
        joblib.dump(boosted, "m.joblib")
    elif case == "shuffled":
        loans.sample(frac=1, random_state=0).to_csv("loans.csv", index=False)
    numbers = report("loans.csv --target outcome --model m.joblib --against m.joblib")
    assert "pvalue" not in numbers["target"]
    assert reason in numbers["target"]["omitted"]
    assert "was not tested" in finding(numbers, "target")[0]["text"]
    assert (numbers["comparison"]["pvalue"] is None) == (case == "boosted")


def test_a_few_undefined_pairs_cost_a_few_rows(loans, report):
    save_forest(loans, "m.joblib", trees=50)
    assert 120 <= report("loans.csv --target outcome --model m.joblib")["target"]["n_rows"] < 150


def test_samples_are_stated(loans, report, monkeypatch):
    monkeypatch.setattr(analysis, "GROUPED_ROWS", 90)
    monkeypatch.setattr(significance, "OUT_OF_BAG_ROWS", 70)
    monkeypatch.setattr(significance, "AUDITED_ROWS", 80)
    monkeypatch.setattr(analysis, "COMPARED_ROWS", 100)
    save_forest(loans, "m.joblib")
    numbers = report("loans.csv --target outcome --audit sex --against m.joblib")
    assert numbers["rows"]["drift"].count(None) == 50
    assert (numbers["target"]["n_rows"], numbers["audit"][0]["n_rows"]) == (70, 80)
    assert "A sample of 90 rows" in finding(numbers, "communities")[0]["text"]
    assert numbers["rows"]["community"].count(None) == 60
    for row in numbers["prototypes"]["rows"]:
        assert row["group"] == loans["outcome"][row["id"] - 1]
    page = Path("report.html").read_text("utf-8")
    assert page.count("(a sample)") == 2
    assert "A sample of 100 rows under" in page


def test_a_long_run_announces_its_steps_on_stderr(loans, run, monkeypatch):
    monkeypatch.setattr("proximum.cli.study._LONG", len(loans))
    status, out, err = run("report loans.csv")
    assert (status, "..." in out) == (0, False)
    assert err.startswith("Fitting 100 trees to 150 rows...")
    assert "Scoring outliers..." in err


def test_a_community_is_described_by_its_own_rows(loans, report):
    numbers = report("loans.csv --target outcome")
    first = numbers["communities"]["groups"][0]
    inside = np.array(numbers["rows"]["community"]) == 1
    assert first["n_rows"] == inside.sum()
    assert first["target"]["here"] == (loans["outcome"][inside] == first["target"]["level"]).mean()
    ratio = next(trait for trait in first["traits"] if trait["column"] == "debt ratio")
    assert ratio["here"] == loans["debt ratio"][inside].median()
    assert ratio["elsewhere"] == loans["debt ratio"][~inside].median()


def test_chance_does_not_shrink_as_the_effect_grows(loans, report):
    test = report("loans.csv --target outcome --id loan")["target"]
    assert test["r2"] > 0.05
    assert test["r2_by_chance"] == pytest.approx(test["df"] / (test["n_rows"] - 1))


@pytest.mark.parametrize("n_rows", [6, 12])
def test_a_tiny_regression_table_is_still_split(loans, report, n_rows):
    loans[:n_rows].to_csv("loans.csv", index=False)
    assert report("loans.csv --target income --id loan")["summary"]["quantiles"]["50"] < 0.5


def test_zero_padded_numbers_do_not_become_labels_in_silence(loans, run):
    loans.assign(term=loans["term"].map("{:03}".format)).to_csv("loans.csv", index=False)
    assert "for their leading zeros: 'term'." in run("embed loans.csv").out
    assert "leading zeros" not in run("embed loans.csv --text term").out


def written():
    return Path("report.html").read_text("utf-8") + Path("numbers.json").read_text("utf-8")


@pytest.fixture
def personal(loans):
    """The loans with three columns that no model uses. Each of their values holds "private"."""
    table = loans.assign(
        name=[f"Private Person {row}" for row in loans.index],
        email=[f"private{row}@example.org" for row in loans.index],
        clerk="private clerk",
    )
    table.to_csv("loans.csv", index=False)
    return table


@pytest.mark.parametrize("models", ["", "--model a.joblib --against b.joblib"])
def test_unused_columns_are_named_but_their_values_are_not_written(personal, report, models):
    save_forest(personal, "a.joblib")
    save_forest(personal, "b.joblib", seed=1)
    numbers = report(f"loans.csv --target outcome --id loan --audit sex {models}")
    left_out = {column["name"] for column in numbers["table"]["columns"] if column["left_out"]}
    assert left_out >= {"name", "email", "clerk"}
    assert "private" not in written().lower()
    assert ("north" in written()) == ("region" not in left_out)
    for value in ("L149", '"good"', '"m"', str(personal["income"][0])):
        assert value in written()


@pytest.mark.parametrize("step", ["passthrough", PCA(2)])
def test_columns_that_a_pipeline_drops_are_not_written(personal, report, step):
    chosen = make_column_transformer((step, ["income", "term"]))
    model = make_pipeline(chosen, RandomForestClassifier(60, random_state=0))
    joblib.dump(model.fit(personal.drop(columns="outcome"), personal["outcome"]), "m.joblib")
    report("loans.csv --target outcome --model m.joblib")
    assert "private" not in written().lower()
    offered = re.findall(r'{"name":"(.*?)"', Path("report.html").read_text("utf-8"))
    assert offered == ["community", "outlier score", "outcome", "income", "term"]


def test_notes_quote_nothing_from_outside_the_columns_in_use(personal, report):
    table = personal.assign(branch="007")
    title = "Loans of a private client" + "," * (table.shape[1] - 1)
    Path("loans.csv").write_text(f"{title}\n{table.to_csv(index=False)}")
    save_forest(personal, "m.joblib")
    numbers = report("loans.csv --target outcome --model m.joblib")
    assert "private" not in written().lower()
    assert "leading zeros: 'branch'" in " ".join(numbers["table"]["notes"])


def test_an_audit_of_the_training_outcome_is_no_finding_either_way(loans, report):
    save_forest(loans, "m.joblib", target="coin")
    numbers = report("loans.csv --audit coin --model m.joblib")
    assert "trained on it" in numbers["audit"][0]["omitted"]
    assert "could not be audited" in finding(numbers, "audit")[0]["text"]

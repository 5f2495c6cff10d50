"""What the report finds, and what it declines to say."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline

import proximum
from proximum.reporting import analysis, model_change, significance

INPUTS = ["income", "debt ratio", "term"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """No pictures, which the tests of the page cover."""
    monkeypatch.setattr("proximum.reporting.proximity_facts._image", lambda *_, **__: "data:,")


def finding(numbers, topic):
    return [one for one in numbers["findings"] if one["topic"] == topic]


def save_forest(loans, file, *, trees=100, seed=0, target="outcome"):
    model = RandomForestClassifier(trees, random_state=seed).fit(loans[INPUTS], loans[target])
    joblib.dump(model, file)
    return model


def test_the_demo_prints_its_findings_and_writes_the_page(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run("report --demo")
    assert (status, err) == (0, "")
    assert 'predicts "diagnosis" with an AUROC of 0.9' in out
    assert 'Review: By "worst texture"' in out
    assert out.count("\n") < 12
    assert "diagnosis = malignant" in Path("report.html").read_text("utf-8")


def test_the_terminal_gets_no_control_codes(loans, run):
    loans.rename(columns={"outcome": "red\x1b[31m"}).to_csv("loans.csv", index=False)
    out = run("report loans.csv --no-rows --target", "red\x1b[31m").out
    assert "\x1b" not in out
    assert "red\\x1b[31m" in out


def test_the_audit_finds_a_proxy_and_passes_noise(loans, report):
    loans["outcome"] = np.where(loans["income"] - 20 * loans["debt ratio"] < 35, "bad", "good")
    loans.to_csv("loans.csv", index=False)
    numbers = report("loans.csv --target outcome --id loan --audit sex --audit coin")
    assert [one["review"] for one in finding(numbers, "audit")] == [True, False]
    assert numbers["audit"][0]["carriers"][0]["column"] == "income"
    used = [column["name"] for column in numbers["table"]["columns"] if column["in_forest"]]
    assert used == ["income", "debt ratio", "region", "term"]
    assert numbers["target"]["pvalue"] == 0.001
    assert numbers["rows"]["id"] == list(loans["loan"])


def test_a_column_that_only_echoes_the_target_passes_the_permanova(loans, report):
    flipped = np.random.default_rng(1).random(len(loans)) < 0.15
    loans.assign(echo=(loans["outcome"] == "bad") ^ flipped).to_csv("loans.csv", index=False)
    assert report("loans.csv --target outcome --audit echo")["audit_tests"][0]["pvalue"] > 0.05


def test_an_audit_that_cannot_be_done_says_why(loans, report):
    loans.assign(copy=loans["outcome"], bank="ours").to_csv("loans.csv", index=False)
    numbers = report("loans.csv --target outcome --audit copy --audit bank --audit loan")
    reasons = ["determines it", "one value", "distinct"]
    for test, reason in zip(numbers["audit_tests"], reasons, strict=True):
        assert reason in test["omitted"]
    for audit, reason in zip(numbers["audit"][1:], reasons[1:], strict=True):
        assert reason in audit["omitted"]


def test_a_target_of_noise_is_not_significant(loans, report):
    numbers = report("loans.csv --target coin")
    assert numbers["target"]["pvalue"] > 0.05
    assert numbers["target"]["r2_by_chance"] == pytest.approx(1 / 149, rel=0.02)
    assert finding(numbers, "model")[0]["review"]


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
    assert np.corrcoef(numbers["rows"]["prediction"], table["age"][7:])[0, 1] > 0.9
    assert numbers["segments"]["prediction"] == pytest.approx(table["age"].mean(), rel=0.02)
    assert numbers["segments"]["tree"]["children"][0]["condition"].startswith("opened ≤ 202")


def test_the_numbers_are_those_of_the_library(loans, report):
    a, refit = save_forest(loans, "a.joblib"), save_forest(loans, "c.joblib", seed=2)
    b = save_forest(loans[:75], "b.joblib")
    later = loans.assign(income=loans["income"] + 9).drop(columns=["outcome", "sex"])
    later.iloc[:, ::-1].rename(columns=str.upper).to_csv("later.csv", index=False)
    numbers = report(
        "loans.csv --target outcome --id loan --audit sex --model a.joblib --against b.joblib "
        "--baseline c.joblib --new later.csv"
    )
    X, later = (table.set_index("loan")[INPUTS] for table in (loans, later))
    y, sex = loans["outcome"], loans["sex"]
    expected = proximum.report(a, X, y, audit=sex, against=b, baseline=refit, new=later).numbers
    expected["shift"]["name"] = "later.csv"
    expected["comparison"]["against"] = numbers["comparison"]["against"]
    for section in ("performance", "segments", "audit", "labels", "shift", "comparison", "rows"):
        assert numbers[section] == expected[section]
    assert numbers["comparison"]["output_ratio"] > 1.25

    prox = proximum.as_proximity(a, loans[INPUTS])
    assert numbers["trees"]["required"] == proximum.n_trees_required(prox)
    audit = proximum.permanova(prox, "~ outcome + sex", loans, n_perm=9).table
    assert numbers["audit_tests"][0]["r2"] == pytest.approx(audit.loc["sex", "r2"])


def test_the_default_forest_takes_new_rows_and_is_not_blamed(loans, report):
    save_forest(loans, "m.joblib")
    later = loans.assign(region=loans["region"].replace("north", "west"), term=None)
    later.drop(columns="loan").to_csv("later.csv", index=False)
    numbers = report("loans.csv --target outcome --id loan --new later.csv --against m.joblib")
    strange = {one["column"]: one["n_rows"] for one in numbers["shift"]["out_of_range"]}
    assert strange == {"term": 150, "region": (loans["region"] == "north").sum()}
    assert any("region = south" in one["rule"] for one in numbers["segments"]["groups"])
    assert {one["topic"] for one in numbers["findings"] if one["review"]} == {"shift"}

    numbers = report("loans.csv --target outcome --id loan --new loans.csv --no-rows")
    assert numbers["shift"]["psi"] == 0
    assert all(one["known"] == one["new"] for one in numbers["shift"]["segments"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--new short.csv", "For short.csv, the model names the column 'term'"),
        ("--new worded.csv", "'term' is of the type number in loans.csv, but text"),
        ("--new worded.csv --out worded.csv", "never overwritten"),
        ("--baseline loans.csv", "--baseline needs --model"),
    ],
)
def test_new_rows_and_baselines_that_do_not_fit_are_refused(loans, run, options, words):
    loans.drop(columns="term").to_csv("short.csv", index=False)
    loans.assign(term="long").to_csv("worded.csv", index=False)
    status, _, err = run(f"report loans.csv --target outcome {options}")
    assert status
    assert words in err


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
    assert ("omitted" in numbers["performance"]) == (case != "few trees")
    assert (numbers["comparison"]["pvalue"] is None) == (case == "boosted")


def test_a_few_undefined_pairs_cost_a_few_rows(loans, report):
    save_forest(loans, "m.joblib", trees=50)
    assert 120 <= report("loans.csv --target outcome --model m.joblib")["target"]["n_rows"] < 150


def test_samples_are_stated(loans, report, monkeypatch):
    monkeypatch.setattr(analysis, "MAPPED_ROWS", 140)
    monkeypatch.setattr(significance, "OUT_OF_BAG_ROWS", 70)
    monkeypatch.setattr(significance, "AUDITED_ROWS", 80)
    monkeypatch.setattr(model_change, "COMPARED_ROWS", 100)
    save_forest(loans, "m.joblib")
    numbers = report("loans.csv --target outcome --audit sex --against m.joblib")
    assert (numbers["target"]["n_rows"], numbers["audit_tests"][0]["n_rows"]) == (70, 80)
    assert 90 <= numbers["comparison"]["n_rows"] <= 100
    rows = pd.DataFrame(numbers["rows"]).set_index("id")
    assert len(rows) == len(loans)
    assert numbers["map"]["n_rows"] == rows["x"].count() <= 140
    assert rows["x"][[row["id"] for row in numbers["labels"]["rows"]]].notna().all()


def test_a_long_run_announces_its_steps_on_stderr(loans, run, monkeypatch):
    monkeypatch.setattr("proximum.cli.study._LONG", len(loans))
    status, out, err = run("report loans.csv")
    assert (status, "..." in out) == (0, False)
    assert err.startswith("Fitting 100 trees to 150 rows...")
    assert "Finding segments..." in err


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
    if models:
        left_out = set(numbers["table"]["notes"][-1].split("'")[1::2])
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
    assert str(personal["income"][0]) in written()
    assert "north" not in written()


def test_no_rows_writes_no_id_and_no_value(loans, report):
    loans.loc[3, "region"] = "private island"
    loans.to_csv("loans.csv", index=False)
    numbers = report("loans.csv --target outcome --id loan --audit region --no-rows")
    assert "rows" not in numbers
    assert "private" not in written()
    assert not any(loan in written() for loan in loans["loan"])


def test_notes_quote_nothing_from_outside_the_columns_in_use(personal, report):
    table = personal.assign(branch="007")
    title = "Loans of a private client" + "," * (table.shape[1] - 1)
    Path("loans.csv").write_text(f"{title}\n{table.to_csv(index=False)}")
    save_forest(personal, "m.joblib")
    report("loans.csv --target outcome --model m.joblib")
    assert "private" not in written().lower()
    numbers = report("loans.csv --target outcome")
    assert "private" not in written().lower()
    assert "leading zeros: 'branch'" in " ".join(numbers["table"]["notes"])


def test_an_audit_of_the_training_outcome_is_no_finding_either_way(loans, report):
    save_forest(loans, "m.joblib", target="coin")
    numbers = report("loans.csv --audit coin --model m.joblib")
    assert "trained on it" in numbers["audit_tests"][0]["omitted"]
    assert not finding(numbers, "audit")[0]["review"]

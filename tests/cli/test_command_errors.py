"""Failures are one line, and harm no file."""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import joblib
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import proximum


def test_help_and_version_load_nothing_heavy():
    code = (
        "import sys; from proximum.cli import main\n"
        "for line in ('--help', 'report --help', 'embed -h', '--version'): main(line.split())\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"numpy", "pandas", "numba", "matplotlib", "sklearn", "duckdb", "xgboost", "lightgbm"}
    assert not heavy & set(done.stderr.split())
    assert "runs code when opened" in " ".join(done.stdout.split())
    assert f"proximum {proximum.__version__}" in done.stdout


@pytest.fixture
def files(loans):
    loans.head(0).to_csv("empty.csv", index=False)
    loans.assign(outcome="good").to_csv("constant.csv", index=False)
    loans[["loan", "outcome"]].to_csv("bare.csv", index=False)
    loans.assign(incomes="high").to_csv("worded.csv", index=False)
    X = loans[["income", "term"]].rename(columns={"income": "incomes"})
    joblib.dump(RandomForestClassifier(2).fit(X, loans["outcome"]), "other.joblib")
    joblib.dump(RandomForestClassifier(2).fit(X.to_numpy(), loans["outcome"]), "unnamed.joblib")
    joblib.dump({"model": None}, "dict.pkl")
    for name in ("junk.pkl", "junk.json", "junk.txt", "junk.rds"):
        Path(name).write_text("not a model")
    os.symlink("loans.csv", "soft.csv")
    os.link("loans.csv", "hard.csv")
    Path("report.html").write_text("earlier")


ERRORS = [
    ("report", "either a TABLE or --demo"),
    ("report loan.csv", "Did you mean 'loans.csv'?"),
    ("report loans.csv --targt outcome", "--target"),
    ("report loans.csv --target outcom", "Did you mean 'outcome'?"),
    ("report loans.csv --target sex --audit SEX", "both --target and --audit"),
    ("report loans.csv --target loan", "too many for classes"),
    ("report loans.csv --id region", "--id 'region' repeats"),
    ("report loans.csv --encoding klingon", "not an encoding"),
    ("report empty.csv", "no rows"),
    ("report constant.csv --target outcome", "the one value 'good'"),
    ("report bare.csv --target outcome", "No column is left"),
    ("report loans.csv --model other.joblib", "'incomes', which is not there. Did you mean 'inc"),
    ("report loans.csv --model unnamed.joblib", "takes 2 columns"),
    ("report worded.csv --model other.joblib", "not numbers here: 'incomes'"),
    ("report loans.csv --model -", "'-' does not exist"),
    ("report loans.csv --model dict.pkl", "not a tree model"),
    *(
        (f"report loans.csv --model junk.{end}", "is not a")
        for end in ("pkl", "json", "txt", "rds")
    ),
    ("report loans.csv --out loans.csv", "never overwritten"),
    ("report loans.csv --json soft.csv", "never overwritten"),
    ("embed loans.csv --out hard.csv", "never overwritten"),
    ("report loans.csv --against other.joblib --out other.joblib", "never overwritten"),
    ("report loans.csv --json ./report.html", "two outputs"),
    ("report empty.csv --json nowhere/numbers.json", "folder of nowhere"),
    ("neighbors loans.csv --out near.xlsx", ".csv or .parquet"),
]


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("line", "message"), ERRORS)
def test_an_error_is_one_line_and_changes_no_file(run, line, message):
    before = contents()
    status, out, err = run(line)
    assert status != 0
    assert (out, err[:7], err.count("\n")) == ("", "Error: ", 1)
    assert message in err
    assert contents() == before


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [(KeyboardInterrupt, 130, "Interrupted."), (RuntimeError("a\nb"), 1, "RuntimeError: a b")],
)
def test_a_late_failure_replaces_neither_output(run, monkeypatch, fault, status, said):
    write = Path.write_text

    def fail_on_json(path, text, *options, **named):
        if text.startswith("{"):
            raise fault
        return write(path, text, *options, **named)

    before = contents()
    monkeypatch.setattr(Path, "write_text", fail_on_json)
    outcome = run("report loans.csv --json numbers.json")
    assert (outcome.status, outcome.err.strip().removeprefix("Error: ")) == (status, said)
    assert contents() == before


def half_of(write):
    def damaged(loans, path):
        write(loans, path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    return damaged


def holding(content):
    return lambda loans, path: path.write_bytes(content)


def two_tables(loans, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.write("loans.csv")
        archive.write("loans.csv", "more.csv")


BAD_TABLES = {
    "cut.csv": (holding(b"a,b,c\n1,2,3\n4,5,6\n7,8"), "has 2 of 3 cells"),
    "cut.csv.gz": (half_of(pd.DataFrame.to_csv), "could not be read"),
    "cut.zip": (half_of(pd.DataFrame.to_csv), "could not be read"),
    "cut.parquet": (half_of(pd.DataFrame.to_parquet), "not a Parquet file"),
    "cut.xlsx": (half_of(pd.DataFrame.to_excel), "not a workbook"),
    "two.zip": (two_tables, "holds 'loans.csv', 'more.csv'"),
    "plain.gz": (holding(b"a,b\n1,2\n"), "could not be read"),
    "picture.csv": (holding(b"\x89PNG\r\n\x1a\n" + bytes(range(256))), "not utf-8 text"),
    "zeros.csv": (holding(bytes(5_000)), "not utf-8 text"),
    "wide letters.csv": (holding("a,b\n1,2\n".encode("utf-16-le")), "--encoding utf-16"),
    "page.csv": (holding(b"<html>\n<p>Not found</p>\n</html>\n"), "Error: "),
    "records.json": (lambda loans, path: loans.to_json(path, orient="records"), "Error: "),
    "delimiters.csv": (holding(b",,\n,,\n"), "no rows"),
    "huge.csv.gz": (holding(gzip.compress(b"a,b\n" + b"x,y\n" * 2_000_000, 1)), "too large"),
}


@pytest.mark.parametrize("name", BAD_TABLES)
def test_a_bad_table_gets_one_line_and_leaves_nothing(loans, error_of, monkeypatch, name):
    write, message = BAD_TABLES[name]
    write(loans, Path(name))
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    before = contents()
    assert message in error_of("--memory 50MB", name)
    assert contents() == before


def test_a_table_comes_from_standard_input_without_a_header(loans, study_of, monkeypatch):
    text = loans.to_csv(index=False, header=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    study = study_of("- --no-header --id V1 --target V8")
    assert list(study.ids) == list(loans["loan"])


def test_a_column_that_a_saved_model_does_not_need_stops_nothing(loans, study_of, error_of):
    X = loans[["income", "term"]]
    joblib.dump(RandomForestClassifier(2).fit(X, loans["outcome"]), "m.joblib")
    loans.assign(opened="01/02/2024").to_csv("loans.csv", index=False)
    assert "either way round" in error_of("loans.csv")
    study = study_of("loans.csv --model m.joblib --id loan")
    assert list(study.table) == ["loan", "income", "term"]
    assert study.left_out["opened"] == "not used by the model"


def test_a_saved_model_meets_a_long_file_as_it_was_fitted(loans, study_of):
    long = pd.concat([loans] * 8, ignore_index=True)
    long.loc[1_100, "region"] = "North"
    long.to_csv("long.csv", index=False)
    X = long[["income", "term", "region"]]
    labels = make_column_transformer((OneHotEncoder(), ["term", "region"]), remainder="passthrough")
    model = make_pipeline(labels, RandomForestClassifier(5)).fit(X, long["outcome"])
    joblib.dump(model, "m.joblib")
    study = study_of("long.csv --model m.joblib")
    assert study.forest.X.to_dict("list") == X.to_dict("list")
    assert study.table["region"][1_100] == "North"

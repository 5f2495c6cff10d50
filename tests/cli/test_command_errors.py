"""Failures are one line, and harm no file."""

import os
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from sklearn.ensemble import RandomForestClassifier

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

    def fail_on_json(path, text, *options):
        if text.startswith("{"):
            raise fault
        return write(path, text, *options)

    before = contents()
    monkeypatch.setattr(Path, "write_text", fail_on_json)
    outcome = run("report loans.csv --json numbers.json")
    assert (outcome.status, outcome.err.strip().removeprefix("Error: ")) == (status, said)
    assert contents() == before

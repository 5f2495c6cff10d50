"""What is too large is refused before the work, and a run that is stopped leaves nothing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from proximum.cli import parquet, read_table, workbooks
from proximum.cli.plain_file import PlainFile


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_table_beyond_the_budget_is_not_read(loans, error_of, study_of, monkeypatch, name):
    write = {"csv": loans.to_csv, "parquet": loans.to_parquet, "xlsx": loans.to_excel}
    write[name[2:]](name, index=False)
    with monkeypatch.context() as unread:
        unread.delattr(PlainFile, "columns")
        unread.delattr(parquet, "read_parquet")
        unread.delattr(workbooks, "read_sheet")
        error = error_of(f"{name} --memory 100kB")
    assert "100 kB allows 500. Use fewer rows or columns, or allow more with --memory" in error
    assert len(study_of(f"{name} --memory 100MB").table) == len(loans)


@pytest.mark.parametrize("option", ["--target", "--id", "--audit", "--ignore", "--text"])
def test_names_are_checked_on_the_first_lines(loans, error_of, monkeypatch, option):
    monkeypatch.setattr(read_table, "_HEAD", 500)
    with open("loans.csv", "ab") as file:
        file.write(b"a,b\n" * 10_000 + b"\xff")
    assert "Did you mean 'outcome'?" in error_of(f"loans.csv {option} outcom")
    assert "not utf-8" in error_of(f"loans.csv {option} outcome")


@pytest.mark.parametrize("head", range(60, 200, 17))
def test_first_lines_that_end_inside_a_cell_refuse_nothing(loans, study_of, monkeypatch, head):
    loans.assign(region='one,\n"two",\n' + loans["region"]).to_csv("loans.csv", index=False)
    monkeypatch.setattr(read_table, "_HEAD", head)
    assert len(study_of("loans.csv --target outcome").table) == len(loans)


def test_running_out_of_memory_is_put_in_words(loans, error_of, monkeypatch):
    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr(PlainFile, "columns", exhaust)
    assert error_of("loans.csv").startswith("Error: The memory ran out. Use fewer rows")


def test_a_forest_of_many_classes_fits_the_budget_or_is_not_grown(error_of, study_of, monkeypatch):
    rng = np.random.default_rng(0)
    classes = [f"c{number % 100}" for number in range(400)]
    pd.DataFrame({"x": rng.random(400), "y": classes}).to_csv("t.csv", index=False)
    model = study_of("t.csv --target y --memory 50MB").forest.model
    held = sum(tree.tree_.value.nbytes for tree in model.estimators_)
    assert 30e6 < held < 50e6

    grown, fit = [], RandomForestClassifier.fit

    def counting(forest, X, y):
        grown.append(forest.n_estimators)
        return fit(forest, X, y)

    monkeypatch.setattr(RandomForestClassifier, "fit", counting)
    assert "for 100 classes needs about" in error_of("t.csv --target y --memory 30MB")
    assert grown == [1]


# Runs the command, with a step that says when it has been reached and then never ends.
STALLED = """
import sys, threading
from proximum.cli import main, outputs, plain_file

def stall(*arguments):
    print("reached", flush=True)
    threading.Event().wait()

if sys.argv[1] == "reading":
    plain_file.PlainFile.columns = stall
else:
    outputs._WRITERS[".csv"] = stall
main(["neighbors", "loans.csv", "--target", "outcome", "--encoding", "cp1252"])  # needs a copy
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals that can be caught")
@pytest.mark.parametrize(
    ("step", "name"), [("reading", "SIGTERM"), ("reading", "SIGINT"), ("writing", "SIGHUP")]
)
def test_a_signal_leaves_no_copy_and_no_draft(loans, tmp_path, step, name):
    stop = signal.Signals[name]
    (scratch := tmp_path / "scratch").mkdir()
    before = set(Path().rglob("*"))
    heeding = f"import signal; signal.signal(signal.{name}, signal.SIG_DFL)"  # even under nohup
    with subprocess.Popen(
        [sys.executable, "-c", heeding + STALLED, step],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "reached\n"
            assert set(Path().rglob("*")) > before
            process.send_signal(stop)
            assert process.communicate(timeout=30) == ("", "Interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 128 + stop
    assert set(Path().rglob("*")) == before

"""A small table of loans, and a way to run the command in this process."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from proximum.cli import fitting, main, outputs


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """Saved as loans.csv in the working folder. Income follows `sex`; `coin` is noise."""
    rng, n = np.random.default_rng(0), 150
    sex = rng.choice(["f", "m"], n)
    frame = pd.DataFrame(
        {
            "loan": [f"L{number:03}" for number in range(n)],
            "income": (rng.normal(40, 6, n) + 15 * (sex == "m")).round(2),
            "debt ratio": rng.random(n).round(4),
            "region": rng.choice(["north", "south", "east"], n),
            "term": rng.choice([12, 36, 60], n),
            "sex": sex,
            "coin": rng.choice(["heads", "tails"], n),
        }
    )
    risky = frame["debt ratio"] + 0.3 * (frame["region"] == "south") + rng.normal(0, 0.1, n) > 0.6
    frame["outcome"] = np.where(risky, "bad", "good")
    monkeypatch.chdir(tmp_path)
    frame.to_csv("loans.csv", index=False)
    return frame


@pytest.fixture
def run(capfd, monkeypatch):
    """Runs the command, with a smaller forest for speed."""
    monkeypatch.setattr(fitting, "N_TREES", 100)

    def run(line, *more):
        capfd.readouterr()
        try:
            main([*line.split(), *more])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def report(run):
    """Runs `proximum report` and returns its JSON, which must be strict."""

    def report(line, *more):
        outcome = run(f"report --json numbers.json {line}", *more)
        assert (outcome.status, outcome.err) == (0, "")
        return json.loads(Path("numbers.json").read_text(), parse_constant=pytest.fail)

    return report


@pytest.fixture
def study_of(run, monkeypatch, tmp_path):
    """Runs `proximum neighbors`, which must succeed, and returns the study that it was about."""
    monkeypatch.chdir(tmp_path)
    studies, neighbors = [], outputs.neighbors

    def watched(study, k):
        studies.append(study)
        return neighbors(study, k)

    monkeypatch.setattr(outputs, "neighbors", watched)

    def study_of(line, *more):
        outcome = run(f"neighbors -k 1 {line}", *more)
        assert (outcome.status, outcome.err) == (0, "")
        return studies.pop()

    return study_of


@pytest.fixture
def error_of(run, monkeypatch, tmp_path):
    """Runs `proximum neighbors`, which must fail in one line without Python, and returns that."""
    monkeypatch.chdir(tmp_path)

    def error_of(line, *more):
        status, out, err = run(f"neighbors {line}", *more)
        assert (status, out, err[:7], err.count("\n")) == (1, "", "Error: ", 1)
        assert not re.search(r"\w\(|check_rows|pandas|NaN", err)
        return err

    return error_of

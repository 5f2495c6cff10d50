"""The code in the README and the manual runs, and their links lead somewhere.

tests/data/manual holds the code of the released manual, which must keep running. It is never
edited. Its one block that needs a cluster is left to the tests of Dask.
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from reference_cases import FOLDER
from sklearn.ensemble import RandomForestClassifier

from proximum.cli import main
from proximum.runtime.refusals import ValueRefusal

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
RELEASED = ROOT / "tests" / "data" / "manual"


def code_blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page",
    [page for page in (*PAGES, *sorted(RELEASED.glob("*.md"))) if code_blocks(page)],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "iris" / "a.rds", "forest.rds")
    shutil.copy(FOLDER / "iris" / "data.csv", "iris.csv")
    names = {"__name__": "__main__"}
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if page.parent == RELEASED:
        options |= doctest.IGNORE_EXCEPTION_DETAIL  # an error keeps its class, not its words
    runner = doctest.DocTestRunner(optionflags=options)
    for language, code in code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            # A traceback names the subclass, where the manual names the class to catch.
            refusal = f"{ValueRefusal.__module__}.{ValueRefusal.__name__}"
            code = code.replace("\nValueError: ", f"\n{refusal}: ")
            session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not runner.run(session, clear_globs=False).failed
            names = session.globs
    plt.close("all")


@pytest.mark.parametrize(
    "line", re.findall(r"^proximum .*", (RELEASED / "command-line.md").read_text("utf-8"), re.M)
)
def test_the_released_commands_run(line, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 2)).round(3), columns=["income", "debt"])
    default = np.where(X["debt"] > X["income"], "yes", "no")
    loans = X.assign(default=default, loan=X.index.map("L{}".format), sex=["f", "m"] * 40)
    loans.to_csv("loans.csv", index=False)
    for seed, file in enumerate(["old.joblib", "new.joblib"]):
        joblib.dump(RandomForestClassifier(60, random_state=seed).fit(X, default), file)
    _, *arguments = shlex.split(line)
    main(arguments)
    assert "Wrote " in capfd.readouterr().out


def test_links_lead_to_files():
    targets = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []


def test_the_first_look_writes_the_views(tmp_path):
    command = [sys.executable, ROOT / "examples" / "first_look.py", tmp_path]
    assert b"Summary" in subprocess.run(command, capture_output=True, check=True).stdout
    assert {path.stem for path in tmp_path.glob("*.png")} == {"heatmap", "map", "mds", "network"}

"""The code in the README and the manual runs, and their links lead somewhere."""

import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from reference_cases import FOLDER

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if code_blocks(p)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "iris" / "a.rds", "forest.rds")
    shutil.copy(FOLDER / "iris" / "data.csv", "iris.csv")
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for language, code in code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not runner.run(session, clear_globs=False).failed
            names = session.globs
    plt.close("all")


def test_links_lead_to_files():
    targets = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []


def test_the_first_look_writes_the_three_views(tmp_path):
    command = [sys.executable, ROOT / "examples" / "first_look.py", tmp_path]
    assert b"Summary" in subprocess.run(command, capture_output=True, check=True).stdout
    assert {path.stem for path in tmp_path.glob("*.png")} == {"heatmap", "mds", "network"}

import subprocess
import sys
from pathlib import Path

import pytest

import proximum


def test_importing_loads_nothing_heavy():
    code = "import sys, proximum; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    assert not {"numpy", "numba", "pandas", "matplotlib", "sklearn"} & {*loaded.stdout.split()}


@pytest.mark.parametrize("name", proximum.__all__)
def test_every_public_name_resolves_and_is_documented(name):
    reference = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
    assert getattr(proximum, name).__doc__
    assert f"`{name}" in reference


def test_other_names_do_not():
    with pytest.raises(AttributeError, match="attribute each"):
        _ = proximum.each

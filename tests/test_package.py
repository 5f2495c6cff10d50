import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from numpydoc.validate import validate

import proximum

# A summary may start on the first line, and needs no second paragraph.
OPTIONAL = {"GL01", "ES01"}
# Users receive these and never construct them, so the call that returns one has the parameters,
# the examples and the relatives.
RESULTS = {
    "Comparison",
    "Embedding",
    "MantelResult",
    "PermanovaResult",
    "PermdispResult",
    "ProtestResult",
    "Proximity",
    "Report",
    "Segments",
    "Shift",
    "Stability",
    "Summary",
    "TreesRequired",
}
OPTIONAL_FOR_RESULTS = {"PR01", "EX01", "SA01"}


def public_names():
    """Yield each public name, and each public method that proximum gives a public class."""
    for name in proximum.__all__:
        yield name
        if inspect.isclass(owner := getattr(proximum, name)):
            for method_name, method in inspect.getmembers(owner, inspect.isroutine):
                module = getattr(method, "__module__", None) or ""
                if module.startswith("proximum.") and not method_name.startswith("_"):
                    yield f"{name}.{method_name}"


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


@pytest.mark.parametrize("name", list(public_names()))
def test_the_docstring_passes_numpydoc(name):
    optional = OPTIONAL | OPTIONAL_FOR_RESULTS if name in RESULTS else OPTIONAL
    if name.startswith("Ensemble."):  # users write these and never call them: see docs/engines.md
        optional = optional | {"PR01", "RT01", "EX01", "SA01"}
    errors = validate(f"proximum.{name}")["errors"]
    assert [f"{code}: {message}" for code, message in errors if code not in optional] == []


def test_completion_offers_only_the_public_names_of_a_proximity():
    prox = proximum.from_leaves([[0, 0], [0, 1], [1, 1]])
    facts = {"engine", "index", "kind", "n_trees", "nbytes", "repair", "shape"}
    parts = {"block", "cross", "loc", "subset", "to_frame", "to_numpy", "to_sparse"}
    assert {name for name in dir(prox) if not name.startswith("_")} == facts | parts

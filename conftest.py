"""Shared by the tests and the docstring examples."""

import os

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _docstring_names(doctest_namespace):
    """Docstring examples start from the irises, `X` and `y`, and two forests fitted on them."""
    import numpy as np
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier

    import proximum

    X, y = load_iris(return_X_y=True, as_frame=True)
    model, other = (RandomForestClassifier(200, random_state=seed).fit(X, y) for seed in (0, 1))
    doctest_namespace.update(np=np, proximum=proximum, X=X, y=y, model=model, other=other)


@pytest.fixture(autouse=True)
def _examples_write_to_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

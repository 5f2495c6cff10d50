"""Shared by the tests and the docstring examples."""

import os

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or boosters spin while other workers run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _examples_write_to_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture
def take(monkeypatch):
    """Force calls onto the named routes through the leaves, and off the others of their sort."""
    from proximum import costs

    choose, wanted, taken = costs.choose, set(), set()

    def forced(route, is_cheaper):
        if route.endswith(("tree by tree", "row by row", "by search", "index of leaves")):
            is_cheaper = route in wanted
        if is_cheaper:
            taken.add(route)
        return choose(route, is_cheaper)

    def take(*routes):
        wanted.update(filter(None, routes))
        monkeypatch.setattr(costs, "choose", forced)

    yield take
    assert wanted <= taken

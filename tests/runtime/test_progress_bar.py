"""When the progress bar shows, and what."""

import io
import re
import sys
import time

import naive
import pytest

import proximum
from proximum import costs, runtime
from proximum.runtime import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(monkeypatch):
    """What some tasks write to a stream of this type."""

    def run(stream_type, *, patience=0, seconds=0.0, **settings):
        monkeypatch.setattr(progress, "PATIENCE", patience)
        monkeypatch.setattr(sys, "stderr", stream := stream_type())
        with proximum.config(n_jobs=1, **settings):
            list(runtime.each(time.sleep, (), [seconds] * 3, "Working"))
        return stream.getvalue()

    return run


@pytest.mark.parametrize("stream_type", [Terminal, Notebook])
def test_long_work_shows_the_time_left_and_then_clears_the_line(shown, stream_type):
    text = shown(stream_type, seconds=0.11)  # the bar redraws at most ten times a second
    assert re.search(r"Working: +\d+%.* \d\d:\d\d left", text)
    assert text.split("\r")[-2].isspace()


def test_silent_if_redirected_short_or_told_so(shown):
    assert shown(io.StringIO) == ""
    assert shown(Terminal, patience=3600) == ""
    assert shown(Terminal, progress=False) == ""


def test_it_can_be_asked_for_in_a_log(shown):
    assert "Working" in shown(io.StringIO, progress=True)


@pytest.fixture
def shares(monkeypatch):
    """The bars on which work is shown, and the shares."""
    seen = []
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress._Bar, "show", lambda bar, _, share: seen.append((bar, share)))
    with proximum.config(progress=True):
        yield seen


def one_pass():
    list(runtime.each(abs, (), [0, 0], "Working"))


def test_the_passes_of_a_call_fill_one_bar_in_turn(shares):
    with runtime.threads(None):
        with runtime.preparing():
            one_pass()
        with runtime.parts([1, 3]) as advance:
            one_pass()
            advance()
            runtime.in_parts(one_pass, [(), ()], [1, 2])
    bars, found = zip(*shares, strict=True)
    assert len(set(bars)) == 1
    assert found == pytest.approx([0, 0, 0.125, 0.25, 0.375, 0.5, 0.75, 1])


def test_unforeseen_work_promises_no_time_left(shares):
    with runtime.threads(None):
        one_pass()
        one_pass()
    with runtime.steps("Solving", expected=2) as step:
        for _ in range(3):
            step()
    assert [share for _, share in shares] == [0.5, 1, None, None, 0.5, None, None]


def test_the_three_passes_of_a_comparison_share_a_bar(shares, take):
    take("sums of squares tree by tree")
    a, b = (proximum.from_leaves(naive.random_forest(seed, 60, 40)[0]) for seed in (0, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "ENTRYWISE_START", 0)
        proximum.compare(a, b, n_perm=0)
    bars, found = zip(*[entry for entry in shares if entry[1]], strict=True)
    assert len(set(bars)) == 1
    assert len(found) >= 9
    assert list(found[:9]) == sorted(found[:9])
    assert found[8] < 1

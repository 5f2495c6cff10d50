"""When the progress bar shows, and what."""

import io
import re
import sys
import time

import pytest

import proximum
from proximum import runtime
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

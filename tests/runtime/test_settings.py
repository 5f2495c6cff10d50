"""`config` and the memory budget."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import proximum
from proximum import runtime
from proximum.runtime import memory, settings
from proximum.types import Kind


@pytest.fixture(autouse=True)
def _fresh_process_settings(monkeypatch):
    monkeypatch.setattr(settings, "_process", {})


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_call_holds_for_the_process_until_none_restores_the_default():
    default = runtime.n_threads()
    proximum.config(n_jobs=77, memory=5)
    proximum.config(memory=6)
    assert (elsewhere(runtime.n_threads), elsewhere(runtime.budget)) == (77, 6)
    proximum.config(n_jobs=None)
    assert (runtime.n_threads(), runtime.budget()) == (default, 6)


def test_a_block_holds_for_its_thread_and_is_undone_by_any_exit():
    proximum.config(memory=1)
    with proximum.config(memory=2):
        with pytest.raises(MemoryError), proximum.config(memory=3):
            runtime.require_memory(4, "This", "Do less")
        assert (runtime.budget(), elsewhere(runtime.budget)) == (2, 1)
        proximum.config(memory=4)
        assert runtime.budget() == 4
    assert runtime.budget() == 1


def test_blocks_in_several_threads_keep_apart():
    barrier, default = threading.Barrier(4, timeout=60), runtime.budget()

    def budget_inside(size):
        with proximum.config(memory=size):
            barrier.wait()
            seen = list(runtime.each(lambda _: runtime.budget(), (), range(3), ""))
            barrier.wait()
        return seen

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(budget_inside, [1, 2, 3, 4])) == [[k] * 3 for k in (1, 2, 3, 4)]
    assert runtime.budget() == default


def in_a_with_statement():
    with proximum.config(memory=5):
        return runtime.budget()


def on_an_exit_stack():
    with ExitStack() as stack:
        stack.enter_context(proximum.config(memory=5))
        return runtime.budget()


def made_earlier():
    small = proximum.config(memory=5)
    with proximum.config(n_jobs=1), small:
        return runtime.budget()


@pytest.mark.parametrize("block", [in_a_with_statement, on_an_exit_stack, made_earlier])
def test_a_block_reaches_no_other_thread_at_any_line(block):
    default, seen = runtime.budget(), set()

    def look_from_elsewhere(frame, event, argument):
        seen.add(elsewhere(runtime.budget))
        return look_from_elsewhere

    earlier = sys.gettrace()
    sys.settrace(look_from_elsewhere)
    try:
        inside = block()
    finally:
        sys.settrace(earlier)
    assert (inside, seen, runtime.budget()) == (5, {default}, default)


def test_a_config_made_earlier_keeps_the_block_in_which_it_is_entered():
    default = runtime.budget()
    small = proximum.config(memory=5)
    with proximum.config(n_jobs=77):
        with small:
            assert (runtime.n_threads(), runtime.budget()) == (77, 5)
        assert (runtime.n_threads(), runtime.budget()) == (77, default)


def test_a_config_does_not_bring_along_the_block_in_which_it_was_made():
    default = runtime.n_threads()
    with proximum.config(n_jobs=77):
        small = proximum.config(memory=5)
    with small:
        assert (runtime.n_threads(), runtime.budget()) == (default, 5)
    assert runtime.n_threads() == default


def test_one_config_may_be_open_twice_and_in_two_threads():
    default, small = runtime.budget(), proximum.config(memory=5)

    def inside_and_after():
        with small:
            inside = runtime.budget()
        return inside, runtime.budget()

    with small:
        assert elsewhere(inside_and_after) == (5, default)
        with proximum.config(memory=6):
            assert inside_and_after() == (5, 6)
        assert runtime.budget() == 5
    assert runtime.budget() == default


def test_a_call_whose_result_is_kept_as_in_a_notebook_still_sets_the_process():
    history = [proximum.config(memory=5)]
    assert (runtime.budget(), elsewhere(runtime.budget)) == (5, 5)
    proximum.config(memory=6)
    history.clear()
    assert (runtime.budget(), elsewhere(runtime.budget)) == (6, 6)


def test_choices_may_come_from_a_literal():
    assert runtime.check_choice("oob", "kind", Kind) == "oob"
    with pytest.raises(ValueError, match=r"`kind` must be one of 'inbag', 'oob', .* not 'inbga'"):
        runtime.check_choice("inbga", "kind", Kind)


@pytest.mark.parametrize(
    ("given", "n_bytes"), [(1e3, 1000), ("4 GB", 4 * 10**9), ("1.5MiB", 3 * 2**19), ("7", 7)]
)
def test_sizes(given, n_bytes):
    with proximum.config(memory=given):
        assert runtime.budget() == n_bytes


def test_negative_jobs_count_back_from_every_core(monkeypatch):
    monkeypatch.setattr(settings, "_n_cores", lambda: 8)
    for n_jobs, expected in [(None, 8), (-1, 8), (-2, 7), (-99, 1)]:
        with runtime.threads(n_jobs):
            assert runtime.n_threads() == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_jobs", value) for value in (0, 1.5, True)),
        *(("memory", value) for value in (0, -1, "lots", float("nan"), True)),
        ("progress", "yes"),
        ("client", "local"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(name, value):
    with pytest.raises((TypeError, ValueError), match=f"`{name}`"):
        proximum.config(**{"n_jobs": 77, name: value})
    assert settings.setting("n_jobs") is None


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (
            "0::/a/b",
            {"a/b/memory.max": "max", "a/memory.max": "300", "memory.max": "500"},
            [300, 500],
        ),
        ("0::/not/mounted", {"memory.max": "200\n"}, [200]),
        ("3:cpu:/a\n2:memory:/a", {"memory/a/memory.limit_in_bytes": "100"}, [100]),
        (None, {}, []),
    ],
)
def test_container_limits(groups, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.container_limits(tmp_path) == expected


def test_the_default_budget_is_half_of_the_tightest_limit(monkeypatch):
    monkeypatch.setattr(memory, "container_limits", lambda root: [2**63, 1000])
    monkeypatch.setattr(memory, "_usable", memory._usable.__wrapped__)
    assert runtime.budget() == 500


def test_sizes_are_shown_to_three_digits():
    shown = [*map(runtime.format_bytes, [0, 999, 999_600, 1.234e9, 8e12])]
    assert shown == ["0 B", "999 B", "1 MB", "1.23 GB", "8 TB"]

"""Tasks under threads, forks, Ctrl-C and a read-only install."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import naive
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import proximum
from proximum import runtime

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")
LEAVES, _ = naive.random_forest(0, 600, 20)


def heavy_calls(prox):
    with proximum.config(n_jobs=2):
        return np.c_[prox.to_numpy(), proximum.embedding(prox)]


def test_results_come_in_order_and_few_tasks_run_ahead():
    started, second_done = [], threading.Event()

    def task(item):
        started.append(item)
        assert item or second_done.wait(60)
        second_done.set()
        return item

    with proximum.config(n_jobs=2):
        results = runtime.each(task, (), range(100), "")
        assert next(results) == 0
        assert len(started) <= 5
        assert list(results) == list(range(1, 100))


def test_an_error_reaches_the_caller_and_stops_the_other_tasks():
    running, stopped = threading.Event(), threading.Event()

    def task(item):
        if item == 0:
            running.wait(60)
            raise KeyError("first")
        running.set()
        try:
            for _ in range(6000):
                runtime.checkpoint()
                time.sleep(0.01)
        except CancelledError:
            stopped.set()

    with proximum.config(n_jobs=2), pytest.raises(KeyError, match="first"):
        list(runtime.each(task, (), range(2), ""))
    assert stopped.wait(60)


def test_tasks_may_start_tasks():
    def outer(item):
        return sum(runtime.each(pow, (item,), range(3), ""))

    with proximum.config(n_jobs=2):
        assert list(runtime.each(outer, (), range(9), "")) == [1 + k + k * k for k in range(9)]


def test_several_user_threads_share_a_fresh_proximity_and_leave_blas_as_it_was():
    expected, prox = heavy_calls(proximum.from_leaves(LEAVES)), proximum.from_leaves(LEAVES)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(6) as pool:
        before = threadpool_info()
        for found in pool.map(heavy_calls, [prox] * 6, timeout=120):
            assert_array_equal(found, expected)
        assert threadpool_info() == before


@posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_started_after_the_pool(method):
    prox = proximum.from_leaves(LEAVES)
    expected = heavy_calls(prox)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(heavy_calls, (prox,)).get(120), expected)


INTERRUPTED = """
import os, signal, threading, numpy as np, proximum
from proximum import runtime

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
prox = proximum.from_leaves(np.random.default_rng(0).integers(9, size=(1000, 20)))
before = prox.to_numpy()
noise = np.random.default_rng(0).normal(size=(4000, 4000))


def interrupt(call):
    try:
        call()
    except KeyboardInterrupt:
        print("usable" if (prox.to_numpy() == before).all() else "changed", flush=True)


def announce(result):
    print("started", flush=True)
    return result


proximum.mantel_test(prox, prox, n_perm=99)  # compiles
for n_jobs in (1, 2):
    interrupt(lambda: proximum.mantel_test(announce(prox), prox, n_perm=10**7, n_jobs=n_jobs))
aside = runtime.interruptible
runtime.interruptible = lambda function: aside(lambda: announce(function)())
interrupt(lambda: proximum.make_psd(noise + noise.T))
print(sum(thread.daemon for thread in threading.enumerate()), flush=True)
os._exit(0)
"""


@posix
def test_ctrl_c_ends_a_long_call_and_leaves_the_library_usable():
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE) as child:
        watchdog = threading.Timer(240, child.kill)
        watchdog.start()
        try:
            for _ in range(3):
                assert child.stdout.readline() == b"started\n"
                time.sleep(0.5)
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == b"usable\n"
            # Ctrl-C was answered while the eigenvalues were still being computed.
            assert child.stdout.readline() == b"1\n"
        finally:
            watchdog.cancel()
            child.kill()


def test_kernels_run_uncached_where_no_folder_is_writable(tmp_path):
    # Files where the folders should be stop root as well, which permissions would not.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "installed.py").write_text(
        "from proximum.kernels.jit import kernel\n"
        "@kernel\n"
        "def double(x):\n"
        "    return 2 * x\n"
        "print(double(21), double.stats.cache_path)\n"
    )
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    env = os.environ | folders | {"NUMBA_DISABLE_JIT": "0"}
    done = subprocess.run([sys.executable, tmp_path / "installed.py"], env=env, capture_output=True)
    assert done.stdout.split() == [b"42", b"None"], done.stderr

"""Time and peak memory of a call."""

import ctypes
import gc
import math
import os
import platform
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib


class Measured(NamedTuple):
    seconds: float
    peak: float  # bytes above what the process held before; NaN off Linux
    answer: Any


def measure(call, patience=1.0):
    """The best of up to five runs in `patience` seconds."""
    best, peak, spent, answer = math.inf, 0.0, 0.0, None
    for _ in range(5):
        answer = None
        before = _reset_peak()
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        best, peak, spent = (
            min(best, seconds),
            max(_status("VmHWM") - before, peak),
            spent + seconds,
        )
        if spent > patience:
            break
    return Measured(best, peak, answer)


def run(command, *, cold=False):
    """The seconds, peak bytes and output of a new process; `cold` empties Numba's cache."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        env = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], env=env, stdout=output, cwd=folder)
        peak = math.nan
        while process.poll() is None:
            peak = max(_status("VmHWM", process.pid), peak, key=lambda x: 0 if math.isnan(x) else x)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Measured(seconds, peak, output.read())


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def size(n_bytes):
    return f"{n_bytes / 1e9:.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def machine():
    names = "numpy", "numba", "scikit-learn", "scikit-bio", "forestgeom"
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    return f"{joblib.cpu_count()} cores, Python {platform.python_version()}, {versions}"


def _reset_peak():
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again, unseen
        Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def _status(field, pid="self"):
    with suppress(OSError, TypeError):
        return 1024 * int(
            re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        )
    return math.nan

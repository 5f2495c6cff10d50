"""Settings, threads or cluster, progress and the memory budget."""

from proximum.runtime.arguments import check_choice, check_count, check_number
from proximum.runtime.cluster import Resident
from proximum.runtime.files import check_writable, replacing
from proximum.runtime.memory import budget, format_bytes, require_memory
from proximum.runtime.progress import steps, tracked
from proximum.runtime.settings import config, n_threads, threads
from proximum.runtime.tasks import (
    checkpoint,
    each,
    each_delayed,
    fill,
    interruptible,
    serial_blas,
    spans,
)

__all__ = [
    "Resident",
    "budget",
    "check_choice",
    "check_count",
    "check_number",
    "check_writable",
    "checkpoint",
    "config",
    "each",
    "each_delayed",
    "fill",
    "format_bytes",
    "interruptible",
    "n_threads",
    "replacing",
    "require_memory",
    "serial_blas",
    "spans",
    "steps",
    "threads",
    "tracked",
]

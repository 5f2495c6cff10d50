"""Settings, threads or cluster, progress and the memory budget."""

from proximum.runtime.arguments import check_choice, check_count, check_number
from proximum.runtime.blas import serial_blas
from proximum.runtime.files import check_writable, needing_room, replacing
from proximum.runtime.memory import budget, format_bytes, require_memory
from proximum.runtime.progress import in_parts, parts, preparing, steps, tracked
from proximum.runtime.settings import config, n_threads
from proximum.runtime.shipping import Resident
from proximum.runtime.tasks import (
    checkpoint,
    each,
    each_delayed,
    fill,
    fill_here,
    here,
    interruptible,
    spans,
    threads,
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
    "fill_here",
    "format_bytes",
    "here",
    "in_parts",
    "interruptible",
    "n_threads",
    "needing_room",
    "parts",
    "preparing",
    "replacing",
    "require_memory",
    "serial_blas",
    "spans",
    "steps",
    "threads",
    "tracked",
]

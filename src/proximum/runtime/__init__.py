"""Settings, threads or cluster, progress and the memory budget."""

from proximum.runtime.arguments import check_choice, check_count, check_number
from proximum.runtime.files import replacing
from proximum.runtime.memory import budget, format_bytes, require_memory
from proximum.runtime.settings import config, n_threads, threads
from proximum.runtime.tasks import Resident, each, fill, interruptible, serial_blas, spans

__all__ = [
    "Resident",
    "budget",
    "check_choice",
    "check_count",
    "check_number",
    "config",
    "each",
    "fill",
    "format_bytes",
    "interruptible",
    "n_threads",
    "replacing",
    "require_memory",
    "serial_blas",
    "spans",
    "threads",
]

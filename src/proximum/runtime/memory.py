"""The memory budget."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from proximum.runtime.refusals import MemoryRefusal
from proximum.runtime.settings import setting


def budget() -> int:
    """Return the bytes that one call may allocate."""
    return int(setting("memory") or _usable() // 2)


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    """Refuse `job` if it needs more than the budget."""
    if n_bytes > budget():
        raise MemoryRefusal(
            f"{job} needs {format_bytes(n_bytes)}, over the memory budget of "
            f"{format_bytes(budget())}.",
            f"{way_out}, or raise it with proximum.config(memory=...).",
        )


def format_bytes(n_bytes: float) -> str:
    """Return a size to three digits, in decimal units."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if n_bytes < 999.5 or unit == "PB":
            break
        n_bytes /= 1000
    return f"{n_bytes:.3g} {unit}"


@cache
def _usable() -> int:
    """Return the bytes that the machine, its container and the process's limit all allow."""
    import psutil

    limits = [psutil.virtual_memory().total, *container_limits(Path("/"))]
    if hasattr(psutil, "RLIMIT_AS"):
        soft_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        limits.append(soft_limit)
    return int(min(limit for limit in limits if limit > 0))


def container_limits(root: Path) -> list[int]:
    """Return the memory limits of this process's control groups and of those above them."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # version 2 has one tree for all controllers
                mount, name = "", "memory.max"
            elif "memory" in controllers.split(","):
                mount, name = "memory", "memory.limit_in_bytes"
            else:
                continue
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / name).read_text()))
    return limits

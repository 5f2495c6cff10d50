"""The memory budget."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from proximum.runtime.settings import setting


def budget() -> int:
    """Bytes that one call may allocate."""
    return int(setting("memory") or _usable() // 2)


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    """Refuse `job` if it needs more than the budget."""
    if n_bytes > budget():
        raise MemoryError(
            f"{job} needs {format_bytes(n_bytes)}, over the memory budget of "
            f"{format_bytes(budget())}. {way_out}, or raise it with proximum.config(memory=...)."
        )


def format_bytes(n_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if n_bytes < 999.5 or unit == "PB":
            break
        n_bytes /= 1000
    return f"{n_bytes:.3g} {unit}"


@cache
def _usable() -> int:
    import psutil

    limits = [psutil.virtual_memory().total, *container_limits(Path("/"))]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def container_limits(root: Path) -> list[int]:
    """The limits of this process's control groups and of those above them, versions 1 and 2."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / name).read_text()))
    return limits

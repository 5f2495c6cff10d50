"""`config`: the settings of the process, and of one thread inside a `with` block."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Real
from typing import Any

from proximum.runtime.arguments import check_count

Layer = dict[str, Any]

_UNCHANGED: Any = object()
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}

# Each call adds a layer, so that leaving a block removes that block's changes and no others,
# whatever other threads do meanwhile.
_process: dict[int, Layer] = {}
_blocks: ContextVar[tuple[Layer, ...]] = ContextVar("proximum_settings", default=())


class config:
    """Change settings for the process or, as a context manager, for one block of one thread.

    A setting that is left out stays as it is, and None restores its default.

    Parameters
    ----------
    n_jobs : int, optional
        Number of threads; -1 is every core, -2 all but one. It never changes a result.
        Default: every core that the process may use.
    memory : int or str, optional
        Bytes that one call may allocate, or a size such as ``"4 GB"``. Work that needs more is
        refused before it starts. Default: half of what the process may use.
    progress : bool, optional
        Whether work of over two seconds shows a progress bar. Default: in a terminal or notebook.
    client : distributed.Client, optional
        Run the tasks on this Dask cluster instead of on threads.

    Examples
    --------
    >>> with proximum.config(n_jobs=1, memory="100 MB"):
    ...     proximum.as_proximity(model, X).to_numpy().shape
    (150, 150)
    """

    def __init__(
        self,
        *,
        n_jobs: int | None = _UNCHANGED,
        memory: float | str | None = _UNCHANGED,
        progress: bool | None = _UNCHANGED,
        client: Any = _UNCHANGED,
    ) -> None:
        given = {"n_jobs": n_jobs, "memory": memory, "progress": progress, "client": client}
        self._layer = {
            name: None if value is None else _CHECKS[name](value)
            for name, value in given.items()
            if value is not _UNCHANGED
        }
        self._outer = _blocks.get()
        if self._outer:
            _blocks.set((*self._outer, self._layer))
        else:
            _process[id(self._layer)] = self._layer

    def __enter__(self) -> None:
        _process.pop(id(self._layer), None)
        _blocks.set((*self._outer, self._layer))

    def __exit__(self, *error: object) -> None:
        _blocks.set(self._outer)

    def __repr__(self) -> str:
        return f"config({', '.join(f'{name}={value!r}' for name, value in self._layer.items())})"


def setting(name: str) -> Any:
    """The value in force, or None for the default."""
    for layer in reversed([*list(_process.values()), *_blocks.get()]):
        if name in layer:
            return layer[name]
    return None


@contextmanager
def local(**layer: Any) -> Iterator[None]:
    """Change settings that are already checked, for this thread alone."""
    token = _blocks.set((*_blocks.get(), layer))
    try:
        yield
    finally:
        _blocks.reset(token)


def threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Honour the `n_jobs` argument of a public function."""
    return local() if n_jobs is None else local(n_jobs=_check_n_jobs(n_jobs))


def n_threads() -> int:
    return int(setting("n_jobs") or _n_cores())


@cache
def _n_cores() -> int:
    from joblib import cpu_count  # it knows affinity masks and container quotas

    return int(cpu_count())


def _check_n_jobs(value: Any) -> int:
    count = check_count(value, "n_jobs", least=-(2**31))
    if count == 0:
        raise ValueError("`n_jobs` cannot be 0. Give a number of threads, or -1 for every core.")
    return count if count > 0 else max(1, _n_cores() + 1 + count)


def _check_memory(value: Any) -> int:
    size = 0.0
    if isinstance(value, Real) and not isinstance(value, bool):
        size = float(value)
    elif parts := re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", str(value).strip().lower()):
        size = float(parts[1]) * _UNITS[parts[2]]
    if not size >= 1:
        raise ValueError(
            f"`memory` must be a number of bytes or a size like '4 GB', not {value!r}."
        )
    return int(min(size, 2**62))


def _check_progress(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"`progress` must be True, False or None, not {value!r}.")
    return value


def _check_client(value: Any) -> Any:
    if not (hasattr(value, "scatter") and hasattr(value, "submit")):
        raise TypeError(f"`client` must be a dask.distributed Client, not {type(value).__name__}.")
    return value


_CHECKS = {
    "n_jobs": _check_n_jobs,
    "memory": _check_memory,
    "progress": _check_progress,
    "client": _check_client,
}

"""`config`: the settings of the process, and of one thread inside a `with` block.

Python runs ``config(...)`` before it enters the result, so a new config cannot know whether it is
a plain call or opens a block. It therefore starts out private to its thread. It reaches the other
threads at the first sign of a plain call: the result is thrown away, or its own thread reads a
setting. Neither can happen between the call and the block in ``with config(...)``.
"""

import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

from proximum.runtime.arguments import check_count
from proximum.runtime.refusals import TypeRefusal, ValueRefusal

_UNCHANGED: Any = object()
_SIZE = r"(?P<number>\d+\.?\d*) *(?P<unit>[kmgt]i?|)b?"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(eq=False)
class _Layer:
    """The settings that one call or one block changes."""

    values: dict[str, Any]
    private_to: int | None = None  # the only thread that sees it
    withdrawn: bool = False  # the call turned out to open a block

    def share(self) -> None:
        """Let every thread see this layer."""
        self.private_to = None


# Later layers hide earlier ones, and those of a thread's blocks hide those of the process.
_process: dict[int, _Layer] = {}  # by id, so that one layer can leave without a lock
_blocks: ContextVar[tuple[_Layer, ...]] = ContextVar("proximum_settings", default=())


class config:
    """Change settings for the process or, as a context manager, for one block of one thread.

    A setting that is left out stays as it is, and None restores its default. A plain call inside
    a block lasts until the end of that block.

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

    Raises
    ------
    TypeError, ValueError
        If a setting is not of the kind described. Nothing is changed then.

    See Also
    --------
    proximity_stream : Work through a matrix that is larger than the memory budget.

    Notes
    -----
    A result that is kept, in a variable or in a notebook's history, may yet be entered. It holds
    for its own thread at once, and for the others from that thread's next computation. Entering
    it confines it to the block.

    Examples
    --------
    >>> import proximum
    >>> with proximum.config(n_jobs=1, memory="100 MB"):
    ...     proximum.from_leaves([[0, 0], [0, 1], [1, 1]]).to_numpy().shape
    (3, 3)
    """

    def __init__(
        self,
        *,
        n_jobs: int | None = _UNCHANGED,
        memory: float | str | None = _UNCHANGED,
        progress: bool | None = _UNCHANGED,
        client: object = _UNCHANGED,
    ) -> None:
        given = {"n_jobs": n_jobs, "memory": memory, "progress": progress, "client": client}
        values = {
            name: None if value is None else _CHECKS[name](value)
            for name, value in given.items()
            if value is not _UNCHANGED
        }
        self._as_block = _Layer(values)
        self._as_call = _Layer(values)
        if enclosing := _blocks.get():
            _blocks.set((*enclosing, self._as_call))
        else:
            self._as_call.private_to = threading.get_ident()
            _process[id(self._as_call)] = self._as_call
            weakref.finalize(self, self._as_call.share)

    def __enter__(self) -> None:
        self._as_call.withdrawn = True
        _process.pop(id(self._as_call), None)
        enclosing = [layer for layer in _blocks.get() if not layer.withdrawn]
        _blocks.set((*enclosing, self._as_block))

    def __exit__(self, *error: object) -> None:
        # The start of the block is looked up, not stored: one config may be open many times.
        layers = _blocks.get()
        starts = [at for at, layer in enumerate(layers) if layer is self._as_block]
        if starts:
            _blocks.set(layers[: starts[-1]])

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self._as_block.values.items()]
        return f"config({', '.join(given)})"


def setting(name: str) -> Any:
    """Return the value in force for this thread, or None for the default."""
    value = None
    for layer in [*_process.copy().values(), *_blocks.get()]:
        if layer.private_to == threading.get_ident():
            layer.share()
        if layer.private_to is None and not layer.withdrawn:
            value = layer.values.get(name, value)
    return value


@contextmanager
def local(**values: Any) -> Iterator[None]:
    """Change settings that are already checked, for this thread alone."""
    token = _blocks.set((*_blocks.get(), _Layer(values)))
    try:
        yield
    finally:
        _blocks.reset(token)


def with_n_jobs(n_jobs: int | None) -> AbstractContextManager[None]:
    """Return a block in which an `n_jobs` argument holds."""
    return local() if n_jobs is None else local(n_jobs=_check_n_jobs(n_jobs))


def n_threads() -> int:
    """Return the number of threads that a call may use."""
    return int(setting("n_jobs") or _n_cores())


@cache
def _n_cores() -> int:
    """Return the number of cores that this process may use."""
    from joblib import cpu_count  # it knows affinity masks and container quotas

    return int(cpu_count())


def _check_n_jobs(value: Any) -> int:
    """Return the number of threads that `value` asks for."""
    count = check_count(value, "n_jobs", least=-(2**31))
    if count == 0:
        raise ValueRefusal(
            "`n_jobs` cannot be 0.", "Give a number of threads, or -1 for every core."
        )
    return count if count > 0 else max(1, _n_cores() + 1 + count)


def _check_memory(value: Any) -> int:
    """Return the bytes that a number, or a size such as "4 GB", stands for."""
    size = 0.0
    if isinstance(value, Real) and not isinstance(value, bool):
        size = float(value)
    elif parts := re.fullmatch(_SIZE, str(value).strip().lower()):
        size = float(parts["number"]) * _UNITS[parts["unit"]]
    if not size >= 1:  # NaN too
        raise ValueRefusal(
            f"`memory` must be a number of bytes or a size like '4 GB', not {value!r}."
        )
    return int(min(size, 2**62))


def _check_progress(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeRefusal(f"`progress` must be True, False or None, not {value!r}.")
    return value


def _check_client(value: Any) -> Any:
    if not (hasattr(value, "scatter") and hasattr(value, "submit")):
        raise TypeRefusal(
            f"`client` must be a dask.distributed Client, not {type(value).__name__}."
        )
    return value


_CHECKS = {
    "n_jobs": _check_n_jobs,
    "memory": _check_memory,
    "progress": _check_progress,
    "client": _check_client,
}

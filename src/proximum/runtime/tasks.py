"""Run tasks on the thread pool or the cluster, with results in a fixed order.

A task is a module-level function that takes the shared arguments and then its own item. For Ctrl-C
to feel prompt it ends, or calls `checkpoint`, well within a second. Work that a task starts runs in
its own thread.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from proximum.runtime import cluster
from proximum.runtime.progress import one_bar, tracked
from proximum.runtime.settings import config, local, n_threads, setting, with_n_jobs

T = TypeVar("T")


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run the work of a public function: on its `n_jobs`, and under one progress bar."""
    with with_n_jobs(n_jobs), one_bar():
        yield


def spans(n: int, size: float) -> list[slice]:
    """Return the consecutive slices of `size` that cover range(n)."""
    step = max(1, int(size))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def each(
    task: Callable[..., T], shared: Sequence[Any], items: Sequence[Any], label: str
) -> Iterator[T]:
    """Yield ``task(*shared, item)`` for each item, in order."""
    if len(items) <= 1:
        return (task(*shared, item) for item in items)
    settings = _task_settings()
    call = partial(_under, settings, task, *shared)
    if (client := setting("client")) is not None:
        job = cluster.Job(client, call)
        results: Iterator[T] = _from_cluster(job.batches(items), job.width)
    elif n_threads() == 1:
        results = (call(item) for item in items)
    else:
        dropped = settings["dropped"] = threading.Event()
        futures = map(partial(_pool(n_threads()).submit, call), items)
        results = _in_order(futures, n_threads(), dropped.set)
    return tracked(results, len(items), label)


def each_delayed(
    task: Callable[..., T], shared: Sequence[Any], parts: Sequence[Any]
) -> Iterator[T]:
    """Yield as `each` does, for items that Dask has yet to compute. A cluster keeps them."""
    if (client := setting("client")) is None:
        return (task(*shared, part.compute()) for part in parts)
    job = cluster.Job(client, partial(_under, _task_settings(), task, *shared))
    return _from_cluster((cluster.DelayedTrip(job, [part]) for part in parts), job.width)


def checkpoint() -> None:
    """Stop a long task if nobody waits for the result any more, as after Ctrl-C."""
    if (dropped := setting("dropped")) is not None and dropped.is_set():
        raise CancelledError


def fill(
    task: Callable[..., None], shared: Sequence[Any], items: Sequence[Any], out: T, label: str
) -> T:
    """Return the array `out`, with each part written by ``task(*shared, item, out[item])``.

    Items are slices or tuples of slices. Threads write in place; workers send their part back.
    """
    if setting("client") is None or len(items) <= 1:
        return fill_here(task, shared, items, out, label)
    array: Any = out
    parts = [(item, array[item].shape, array.dtype) for item in items]
    for item, part in zip(items, each(partial(_apart, task), shared, parts, label), strict=True):
        array[item] = part
    return out


def fill_here(
    task: Callable[..., None], shared: Sequence[Any], items: Sequence[Any], out: T, label: str
) -> T:
    """Return `out` as `fill` does, but never through a cluster."""
    with here():
        for _ in each(partial(_in_place, task, out), shared, items, label):
            pass
    return out


def here() -> AbstractContextManager[None]:
    """Return a block whose tasks stay on this machine, for work that is not worth the trip."""
    return local(client=None)


def interruptible(function: Callable[[], T]) -> T:
    """Return ``function()``, run aside so that this thread still answers Ctrl-C.

    The call must release the GIL, as numpy.linalg does and scipy.linalg does not.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    """Return the one pool of that size, which all calls share."""
    return ThreadPoolExecutor(size, thread_name_prefix="proximum")


def _task_settings() -> dict[str, Any]:
    """Return the settings for a task, which do not follow it to its thread or worker unaided."""
    return {"memory": setting("memory"), "n_jobs": 1, "client": None, "progress": False}


def _from_cluster(trips: Iterable[cluster.Trip], width: int) -> Iterator[Any]:
    """Yield the results of the trips one by one, in order."""
    for results in _in_order(trips, width):
        yield from results


def _in_order(
    futures: Iterable[Any], width: int, on_end: Callable[[], None] = lambda: None
) -> Iterator[Any]:
    """Yield each future's result, with so few started ahead that results cannot pile up."""
    pending: deque[Any] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) > 2 * width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        on_end()
        for future in pending:
            future.cancel()


def _under(settings: dict[str, Any], task: Callable[..., T], *arguments: Any) -> T:
    """Return the result of a task that runs under `settings`."""
    with local(**settings):
        checkpoint()
        return task(*arguments)


def _in_place(task: Callable[..., None], out: Any, *arguments: Any) -> None:
    """Have a task write its item's part of `out`."""
    *shared, item = arguments
    task(*shared, item, out[item])


def _apart(task: Callable[..., None], *arguments: Any) -> Any:
    """Return the part that a task writes into an array of its own, for a worker to send back."""
    import numpy as np

    *shared, (item, shape, dtype) = arguments
    part = np.empty(shape, dtype)
    task(*shared, item, part)
    return part


def _forget_parent() -> None:
    """Drop the pools and the cluster: a forked child has neither threads nor connections."""
    _pool.cache_clear()
    if setting("client") is not None:
        config(client=None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)

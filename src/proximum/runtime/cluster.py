"""Hand tasks to a dask.distributed client, in batches that are worth the trip."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from proximum.runtime.parcels import Resident, Shipment, ship, ship_for_one_task, unpack

_BATCH_SECONDS = 0.25  # a trip costs about a hundredth of a second
_BATCH_BYTES = 2**26
_ATTEMPTS = 5


class Job:
    """Calls of one function on a cluster. Each `Trip` brings back a list of results."""

    def __init__(self, client: Any, function: Callable[[Any], Any]) -> None:
        self.client, self.call = client, _Call(function)
        self.width = max(1, sum(client.nthreads().values()))
        self.batch_size = 1  # until the first results tell what an item costs

    def batches(self, items: Sequence[Any]) -> Iterator["Trip"]:
        start = 0
        while start < len(items):
            fair_share = (len(items) - start) // self.width + 1
            stop = min(start + min(self.batch_size, fair_share), len(items))
            yield Trip(self, [items[k] for k in range(start, stop)])
            start = stop

    def learn(self, n_items: int, seconds: float, n_bytes: int) -> None:
        load = max(seconds / _BATCH_SECONDS, n_bytes / _BATCH_BYTES)
        self.batch_size = max(1, int(n_items / max(load, 1 / 16)))


class Trip:
    """One Dask task. If its inputs are lost with a worker, it sends them again."""

    def __init__(self, job: Job, items: Any) -> None:
        self.job, self.items, self.n_bytes = job, items, 0
        self.attempts_left = _ATTEMPTS
        self._start()

    def result(self) -> list[Any]:
        while True:
            try:
                results, seconds, n_bytes = self.future.result()
            except CancelledError:
                if not self.attempts_left:
                    raise
                self._start()
            else:
                self.job.learn(len(results), seconds, self.n_bytes + n_bytes)
                return list(results)

    def cancel(self) -> None:
        self.future.release()

    def _start(self) -> None:
        while True:
            self.attempts_left -= 1
            try:
                self.future = self._submit(self.job.client, ship(self.job.client, self.job.call))
                return
            except (CancelledError, OSError):
                if not self.attempts_left:
                    raise
                time.sleep(0.2)  # for the scheduler to notice the loss

    def _submit(self, client: Any, call: Shipment) -> Any:
        items, self.n_bytes = ship_for_one_task(client, self.items)
        return client.submit(_run_batch, call, items, pure=False)


class DelayedTrip(Trip):
    """A trip for a list of items that Dask has yet to compute, and that never come here."""

    def _submit(self, client: Any, call: Shipment) -> Any:
        return client.submit(_run, call, client.compute(self.items), pure=False)


class _Call(Resident):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _run_batch(call: Shipment, items: Shipment) -> tuple[list[Any], float, int]:
    return _run(call, unpack(items))


def _run(call: Shipment, items: list[Any]) -> tuple[list[Any], float, int]:
    from dask.sizeof import sizeof

    function, started = unpack(call).function, time.perf_counter()
    results = [function(item) for item in items]
    return results, time.perf_counter() - started, sizeof(results)

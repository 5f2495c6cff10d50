"""Hand tasks to a dask.distributed client, in batches that are worth the trip."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from proximum.runtime.shipping import Resident, Shipment, ship, ship_for_one_task, unpack

_BATCH_SECONDS = 0.25  # a trip costs about a hundredth of a second
_BATCH_BYTES = 2**26
_ATTEMPTS = 5


class _Outcome(NamedTuple):
    """What a worker sends back: the results of a batch, its time and the size of the results."""

    results: list[Any]
    seconds: float
    n_bytes: int


class Job:
    """Calls of one function on a cluster. Each `Trip` brings back a list of results."""

    def __init__(self, client: Any, function: Callable[[Any], Any]) -> None:
        self.client = client
        self.call = _Call(function)
        self.width = max(1, sum(client.nthreads().values()))
        self.batch_size = 1  # until the first results tell what an item costs

    def batches(self, items: Sequence[Any]) -> Iterator["Trip"]:
        """Yield a started trip for each batch of items, in order."""
        start = 0
        while start < len(items):
            fair_share = (len(items) - start) // self.width + 1
            stop = min(start + min(self.batch_size, fair_share), len(items))
            yield Trip(self, [items[k] for k in range(start, stop)])
            start = stop

    def learn(self, n_items: int, seconds: float, n_bytes: int) -> None:
        """Size the next batches by what the last one cost, growing at most sixteenfold."""
        load = max(seconds / _BATCH_SECONDS, n_bytes / _BATCH_BYTES)
        self.batch_size = max(1, int(n_items / max(load, 1 / 16)))


class Trip:
    """One Dask task. If its inputs are lost with a worker, it sends them again."""

    def __init__(self, job: Job, items: Any) -> None:
        self.job = job
        self.items = items
        self.n_bytes = 0
        self.attempts_left = _ATTEMPTS
        self._start()

    def result(self) -> list[Any]:
        """Return the results of the batch, once they are there."""
        while True:
            try:
                outcome: _Outcome = self.future.result()
            except CancelledError:
                if not self.attempts_left:
                    raise
                self._start()
            else:
                both_ways = self.n_bytes + outcome.n_bytes
                self.job.learn(len(outcome.results), outcome.seconds, both_ways)
                return outcome.results

    def cancel(self) -> None:
        self.future.release()

    def _start(self) -> None:
        """Send the batch, and again if a worker is lost on the way."""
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
        """Return the future of the batch's outcome."""
        items, self.n_bytes = ship_for_one_task(client, self.items)
        return client.submit(_run_batch, call, items, pure=False)


class DelayedTrip(Trip):
    """A trip for a list of items that Dask has yet to compute, and that never come here."""

    def _submit(self, client: Any, call: Shipment) -> Any:
        return client.submit(_run, call, client.compute(self.items), pure=False)


class _Call(Resident):
    """The function of a job with its shared arguments, so that these travel once."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _run_batch(call: Shipment, items: Shipment) -> _Outcome:
    """Return the outcome of items that were shipped. Runs on a worker."""
    return _run(call, unpack(items))


def _run(call: Shipment, items: list[Any]) -> _Outcome:
    """Return the outcome of calling the job's function on each item. Runs on a worker."""
    from dask.sizeof import sizeof

    function = unpack(call).function
    started = time.perf_counter()
    results = [function(item) for item in items]
    return _Outcome(results, seconds=time.perf_counter() - started, n_bytes=sizeof(results))

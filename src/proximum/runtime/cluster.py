"""Hand tasks to a dask.distributed client."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary


class Resident:
    """An immutable object that is sent to each worker once and stays there while it lives here."""


class _Parcel:
    """Keeps Dask from looking inside an argument for keys and tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


_sent: WeakKeyDictionary[Resident, dict[str, Any]] = WeakKeyDictionary()


def submitter(
    client: Any, task: Callable[..., Any], shared: Sequence[Any]
) -> tuple[Callable[[Any], Any], int]:
    """A function that submits the task for one item, and the number of threads in the cluster."""
    from distributed import Future

    remote = [_send(client, argument) for argument in shared]

    def submit(item: Any) -> Any:
        own = item if isinstance(item, Future) else _Parcel(item)
        return client.submit(_unpack_and_run, _Parcel(task), *remote, own, pure=False)

    return submit, max(1, sum(client.nthreads().values()))


def _send(client: Any, argument: Any) -> Any:
    known = _sent.setdefault(argument, {}) if isinstance(argument, Resident) else {}
    if client.id not in known or known[client.id].status != "finished":
        # Every worker gets a copy, so that the loss of one loses no input.
        known[client.id] = client.scatter(_Parcel(argument), broadcast=True, hash=False)
    return known[client.id]


def _unpack_and_run(task: _Parcel, *arguments: Any) -> Any:
    return task.content(*(a.content if isinstance(a, _Parcel) else a for a in arguments))

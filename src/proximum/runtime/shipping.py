"""Send objects to the workers of a Dask cluster, and what is large and lasting only once.

A shipment is a list: the parcel of an object, then the shipment of each `Resident` inside it. Dask
replaces the futures in such a list by their parcels before a task sees it.
"""

import io
import pickle
import weakref
from functools import cache
from typing import Any, NamedTuple

Shipment = list[Any]

_INLINE_BYTES = 2**18  # more would weigh on the scheduler, which keeps what a task is given


class Resident:
    """An immutable object that is sent to each worker once and stays there while it lives here."""


class _Parcel:
    """A pickle without the residents inside it. A worker opens it once."""

    content: Any

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.data,)


class _Sent(NamedTuple):
    """A resident that is on a cluster: the future of its parcel, and the residents inside it."""

    future: Any
    inside: list[Resident]


_sent: dict[tuple[int, str], _Sent] = {}  # by the ids of the resident and the client


def ship(client: Any, resident: Resident) -> Shipment:
    """Return the shipment of a resident, sent to every worker unless the cluster still holds it."""
    key = id(resident), client.id
    if key not in _sent:
        weakref.finalize(resident, _sent.pop, key, None).atexit = False
    if key not in _sent or _sent[key].future.status != "finished":
        parcel, inside = _pack(resident)
        _sent[key] = _Sent(client.scatter(parcel, broadcast=True, hash=False), inside)
    future, inside = _sent[key]
    return [future, *(ship(client, part) for part in inside)]


def ship_for_one_task(client: Any, content: Any) -> tuple[Shipment, int]:
    """Return the shipment of what a single task needs, and its bytes."""
    parcel, inside = _pack(content)
    first = parcel if len(parcel.data) < _INLINE_BYTES else client.scatter(parcel, hash=False)
    return [first, *(ship(client, part) for part in inside)], len(parcel.data)


def unpack(shipment: Shipment) -> Any:
    """Return the object that was shipped, with its residents in place."""
    parcel, *inside = shipment
    if not hasattr(parcel, "content"):  # if threads race, all get the first one's copy
        parcel.__dict__.setdefault("content", _Unpickler(parcel.data, inside).load())
    return parcel.content


class _Unpickler(pickle.Unpickler):
    """Reads a parcel, and takes each resident from its own shipment."""

    def __init__(self, data: bytes, inside: list[Shipment]) -> None:
        super().__init__(io.BytesIO(data))
        self.inside = inside

    def persistent_load(self, position: int) -> Any:
        return unpack(self.inside[position])


def _pack(content: Any) -> tuple[_Parcel, list[Resident]]:
    """Return the parcel of `content`, and the residents that were left out of it."""
    file = io.BytesIO()
    pickler = _pickler_class()(file)
    pickler.content, pickler.inside = content, []
    pickler.dump(content)
    return _Parcel(file.getvalue()), pickler.inside


@cache
def _pickler_class() -> Any:
    """Return a pickler that writes a number in place of each resident inside its content."""
    import cloudpickle  # comes with Dask, and knows the classes that a notebook defines

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> int | None:
            if part is self.content or not isinstance(part, Resident):
                return None
            self.inside.append(part)
            return len(self.inside) - 1

    return Pickler

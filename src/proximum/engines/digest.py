"""A digest of what objects hold, which unlike their pickle survives a round trip."""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

_IRRELEVANT = {"copy", "memory", "n_jobs", "verbose"}


def digest(*values: Any) -> str:
    """A digest of arrays, plain values, containers, functions and fitted transformers."""
    state = hashlib.sha256()
    for piece in _pieces(values, ()):
        data = piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
        state.update(b"%d:%b" % (len(data), data))
    return state.hexdigest()


def _pieces(value: Any, parents: tuple[int, ...]) -> Iterator[str | bytes]:
    """The texts and bytes that stand for a value. `parents` are the ids of its containers."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        yield value
    elif value is None or isinstance(value, str | Number | slice | np.dtype):
        yield str(value)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "buif":
        yield str(value.shape)
        yield value.astype("<f8").tobytes()
    elif id(value) not in parents:
        contents = _contents(value)
        yield str(len(contents))
        for part in contents:
            yield from _pieces(part, (*parents, id(value)))


def _contents(value: Any) -> list[Any]:
    """The simpler values that say what a container, a function or another object is."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value) and value.__name__ == "<lambda>":
        return [value.__code__.co_names, value.__code__.co_consts, value.__code__.co_code]
    if inspect.isroutine(value) or isinstance(value, type | np.ufunc):
        return [value.__name__]
    if hasattr(type(value), "tocsr"):
        matrix = value.tocsr().sorted_indices()
        return [matrix.indptr, matrix.indices, matrix.data]
    if hasattr(type(value), "__array__"):
        index = getattr(value, "index", None) if hasattr(value, "iloc") else None
        cells = np.asarray(value)
        return [index, cells if cells.dtype.kind in "buif" else cells.tolist()]
    if type(value).__module__.partition(".")[0] in sys.stdlib_module_names:
        # A date or a path says what it is. A logger would lead to the whole process.
        has_text = any("__str__" in vars(base) for base in type(value).__mro__[:-1])
        return [str(value) if has_text else type(value).__name__]
    return [type(value).__name__, _state(value)]


def _state(value: Any) -> dict[str, Any]:
    """The attributes of an object, less those that come and go with versions of scikit-learn."""
    defaults = {}
    if hasattr(value, "get_params"):
        defaults = {k: p.default for k, p in inspect.signature(type(value)).parameters.items()}
    is_sklearn = type(value).__module__.startswith("sklearn.")
    return {
        name: held
        for name, held in getattr(value, "__dict__", {}).items()
        if name not in _IRRELEVANT
        and not (is_sklearn and name.startswith("_"))
        and not (name in defaults and _is_default(held, defaults[name]))
    }


def _is_default(held: Any, default: Any) -> bool:
    """Whether a parameter still has its default value."""
    return type(held) is type(default) and digest(held) == digest(default)

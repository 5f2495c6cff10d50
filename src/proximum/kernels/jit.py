"""The one way in which kernels are compiled."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Inlining matters: a call passes every field of every array, and counts references to it.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Return `function` compiled on first use, without the GIL, and cached if that is possible."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return cast(F, _uncompiled(function))
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable
        return cast(F, numba.njit(**_OPTIONS)(function))


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` with the two liberties of compiled code that kernels take.

    They read the fields of a record as attributes, and divide by zero without a warning.
    """

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(_with_attributes, arguments), **named)

    return run


def _with_attributes(argument: Any) -> Any:
    """Return a structured array as a record array, and anything else as it is."""
    if isinstance(argument, np.ndarray) and argument.dtype.names:
        return argument.view(np.recarray)
    return argument

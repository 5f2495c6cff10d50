"""Keep BLAS from competing with the thread pool."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Guard:
    """Counts the callers inside `serial_blas`.

    BLAS has one thread count for the process, so the last caller to leave restores it.
    """

    def __init__(self) -> None:
        self.controller: Any = None
        self.limit: Any = None
        self.reset()

    def reset(self) -> None:
        """Forget the callers, whose threads a forked child does not have."""
        self.lock = threading.Lock()
        self.users = 0


_guard = _Guard()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, whose idle workers would otherwise spin against the pool."""
    with _guard.lock:
        if _guard.controller is None:
            from threadpoolctl import ThreadpoolController

            _guard.controller = ThreadpoolController()
        if _guard.users == 0:
            _guard.limit = _guard.controller.limit(limits=1, user_api="blas")
        _guard.users += 1
    try:
        yield
    finally:
        with _guard.lock:
            _guard.users -= 1
            if _guard.users == 0:
                _guard.limit.restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_guard.reset)

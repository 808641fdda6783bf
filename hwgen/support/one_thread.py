"""Keeps NumPy's matrix products on one thread, so that the same input gives the same bytes.

Threads split a sum in another way for each number of cores, which changes its last bits. Those
then decide scales, and the rounding of weights.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy  # noqa: F401  (only a library that is loaded can be found)
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # the search for them takes milliseconds
_lock, _limits = threading.Lock(), ExitStack()
_users = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so it stays until the last user has left."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()

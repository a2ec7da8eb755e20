"""The thread pool that passes run on.

Numba's ``parallel=True`` aborts under concurrent callers or after a fork, so kernels release the GIL and run here.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_requested: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The ``threads`` option, else ``OMP_NUM_THREADS`` (joblib and Dask set it in their workers), else all cores."""
    if requested := _requested.get():
        return requested
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _requested.set(count or _requested.get())
    try:
        yield
    finally:
        _requested.reset(token)


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``map`` on the pool. It runs only a little ahead of its reader, which bounds memory and lets Ctrl-C through."""
    threads = thread_count()
    if threads == 1:
        yield from map(function, items)
        return
    pool, errors = _pool(threads), np.geterr()

    def run(item: T) -> R:
        with np.errstate(**errors):
            return function(item)

    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _pool(threads: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, thread_name_prefix="gradfit")


class _SingleThreadedBlas:
    """Holds BLAS to one thread while any fit is inside: its idle threads spin, and starve ours."""

    def __init__(self) -> None:
        self._controller: Any = None
        self._limit: Any = None
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._controller is None:
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController()
            if not self._users:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=single_threaded_blas.reset)

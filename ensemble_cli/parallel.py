"""Threads for array work in the main process, within the cores that the run may use."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORE_LIMIT: ContextVar[int | None] = ContextVar("core_limit", default=None)


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this respects container quotas and `--jobs`."""
    from joblib import cpu_count

    return CORE_LIMIT.get() or cpu_count()


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    # Each thread is held to one core, so that nested calls do not multiply.
    pool = ThreadPoolExecutor(usable_cores(), initializer=CORE_LIMIT.set, initargs=(1,))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

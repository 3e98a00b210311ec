"""Threads for array work in the main process, within the cores that the run may use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from ensemble_cli.core.errors import InputError

CORE_LIMIT: ContextVar[int | None] = ContextVar("core_limit", default=None)


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this respects container quotas and `--jobs`."""
    return CORE_LIMIT.get() or _machine_cores()


@cache
def _machine_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def within_cores(jobs: int | None) -> Iterator[None]:
    if jobs == 0:
        raise InputError("--jobs is 0. Use 1 or more, or leave it out for all cores.")
    token = CORE_LIMIT.set(min(jobs, usable_cores()) if jobs and jobs > 0 else CORE_LIMIT.get())
    try:
        yield
    finally:
        CORE_LIMIT.reset(token)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    items = list(items)
    if len(items) == 1 or usable_cores() == 1:
        return [function(item) for item in items]
    with _threads() as pool:
        return list(pool.map(function, items))


def streamed[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `in_threads`, but only a few results ahead of the one in use."""
    if usable_cores() == 1:
        yield from map(function, items)
        return
    with _threads() as pool:
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * usable_cores():
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


@contextmanager
def beside[R](function: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Starts the call on another thread, if there is another core, and gives what awaits it."""
    with _threads() as pool:
        yield pool.submit(function).result if usable_cores() > 1 else function


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    # Each thread is held to one core, so that nested calls do not multiply.
    pool = ThreadPoolExecutor(usable_cores(), initializer=CORE_LIMIT.set, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""Libraries that take long to import, and loops that numba compiles, both put off until used."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


class Late:
    """Stands for a module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The machine code is cached on disk wherever numba can write."""

    @cache
    def build(function: Callable[..., Any]) -> Any:
        import numba

        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # the install and the home folder are both read-only
            return numba.njit(nogil=True, **options)(function)

    return lambda function: lambda *arguments: build(function)(*arguments)

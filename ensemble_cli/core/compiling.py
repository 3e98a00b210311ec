"""Compiles array loops with numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The machine code is cached on disk wherever numba can write."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # the install and the home folder are both read-only
            return numba.njit(nogil=True, **options)(function)

    return decorate

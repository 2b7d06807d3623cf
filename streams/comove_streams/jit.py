"""Compile kernels with numba."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def compile_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator that compiles without the GIL, with a disk cache where one is writable."""

    def decorate(function: F) -> F:
        try:
            return cast(F, njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:
            # numba found no writable cache directory.
            return cast(F, njit(nogil=True, **options)(function))

    return decorate

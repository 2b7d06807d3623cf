"""Compile kernels with numba.

Compilation delays the first run after an install, and most of it would be for the NumPy functions
that kernels call. A kernel therefore only loops over arrays that its caller allocates.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit

# Without its runtime, numba cannot allocate, and emits no reference counting.
_LOOP_OPTIONS = frozendict(_nrt=False, no_cfunc_wrapper=True)
# Sums may be reordered, which lets LLVM vectorize them. NaN semantics still apply.
VECTORIZED = frozendict(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
# numba's check for a negative index prevents vectorization, and an unsigned index has none.
to_unsigned = cast(Callable[[int], int], np.uint64)


def compile_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator that compiles without the GIL, with a disk cache where one is writable."""

    def decorate(function: F) -> F:
        try:
            return cast(F, njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:
            # numba found no writable cache directory.
            return cast(F, njit(nogil=True, **options)(function))

    return decorate


def compile_loop[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Like `compile_kernel`, for a function that neither allocates nor returns an array."""
    return compile_kernel(**_LOOP_OPTIONS, **options)


def compile_helper[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Like `compile_loop`, for a function that only kernels call. They inline and cache it."""
    options |= {**_LOOP_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Callable[[F], F], njit(**options))

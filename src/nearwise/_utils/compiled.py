"""Loops that Numba compiles, each beside a NumPy version for jobs too small to wait for it."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from nearwise._utils.types import Array

_lock = threading.Lock()


def jit(loop: Callable[..., Any], **options: Any) -> Any:
    """Numba's version of ``loop``, cached on disk where that can be written.

    Importing Numba takes half a second and compiling takes longer. So a module that uses this as a
    decorator is imported only by a job that is large enough.
    """
    import numba

    from nearwise._utils.numba_cache import SafeCache

    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled = numba.njit(**options)(loop)
    with suppress(RuntimeError):  # no folder for the cache can be written
        compiled._cache = SafeCache(loop)  # noqa: SLF001  (what cache=True does)
    return compiled


def inner(loop: Callable[..., Any]) -> Any:
    """As ``jit``, for a function that only compiled loops call. It is cached as part of them."""
    import numba

    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", forceinline=True, **options)(loop)


class Compiled:
    """As ``jit``, but Numba is imported only when the loop is first called."""

    def __init__(self, loop: Callable[..., Any], **options: Any) -> None:
        self.loop, self._options = loop, options
        self._compiled: Any = None
        self._seconds = 0.0

    @property
    def is_loaded(self) -> bool:
        return self._compiled is not None

    def is_due(self, seconds: float) -> bool:
        """Whether to use this for a job that takes NumPy so long, if the two give the same bits.

        It is due once such jobs add up to the time that loading it takes.
        """
        self._seconds += seconds
        is_imported = "numba" in sys.modules
        return self.is_loaded or self._seconds > (0.02 if is_imported else 0.3)

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            with _lock:
                self._compiled = self._compiled or jit(self.loop, **self._options)
        return self._compiled(*arguments)


@cache
def vector_bits() -> int:
    """The width of an x86 processor's vectors. 128 for any other, and 0 if Numba is turned off."""
    import numba
    from numba.core.codegen import get_host_cpu_features

    config: Any = numba.config
    if config.DISABLE_JIT:
        return 0
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return 512 if "+avx512bw" in features else 256 if "+avx2" in features else 128


def aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def frozen(array: Array, dtype: Any = None) -> Array:
    """A read-only view in C order. Numba compiles anew for each layout, and for read-only."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view

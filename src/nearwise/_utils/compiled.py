"""Loops that Numba compiles, each beside a NumPy version for jobs too small to wait for it."""

import threading
from collections.abc import Callable
from typing import Any

_lock = threading.Lock()


class Compiled:
    """A loop, compiled when it is first called and cached on disk where that can be written.

    Importing Numba takes half a second and compiling takes longer, so callers keep small jobs away.
    """

    def __init__(self, loop: Callable[..., Any], **options: Any) -> None:
        self.loop, self._options = loop, {"nogil": True, "error_model": "numpy", **options}
        self._compiled: Any = None

    @property
    def is_loaded(self) -> bool:
        return self._compiled is not None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            import numba

            with _lock:
                try:
                    self._compiled = numba.njit(cache=True, **self._options)(self.loop)
                except RuntimeError:  # no folder for the cache can be written
                    self._compiled = numba.njit(**self._options)(self.loop)
        return self._compiled(*arguments)

"""Keeping BLAS to one thread while ours run: its rounding changes with the number of threads."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import joblib


class Blas:
    """The limits of some BLAS libraries, as threadpoolctl's controllers give them.

    MKL's limit, and that of an OpenBLAS built on OpenMP, may hold for the thread that set it only,
    so each thread sets and restores its own. Any other is the whole process's, and is restored by
    the last thread to leave.
    """

    def __init__(self, libraries: Sequence[Any]) -> None:
        self._libraries = [library for library in libraries if has_threads(library)]
        self._lock = threading.Lock()
        self._is_shared: dict[Any, bool] = {}
        self._shared_counts: dict[Any, int] = {}  # to restore
        self._holders = 0
        self._allowed = 1

    def allowed(self) -> int:
        """How many threads the user's environment allows, whatever limit is held here."""
        with self._lock:
            return self._allowed if self._holders else self._threads()

    @contextmanager
    def limited(self) -> Iterator[None]:
        """One BLAS thread for the calling thread, until the block ends."""
        own_counts: dict[Any, int] = {}
        with self._lock:
            if not self._holders:
                self._allowed = self._threads()
            self._holders += 1
        try:
            with self._lock:
                self._limit(own_counts)
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    own_counts, self._shared_counts = own_counts | self._shared_counts, {}
                for library, count in own_counts.items():
                    _set_threads(library, count)

    def _limit(self, own_counts: dict[Any, int]) -> None:
        for library in self._libraries:
            if (count := library.num_threads) > 1:
                own_counts[library] = count
                if library not in self._is_shared:
                    with ThreadPoolExecutor(1) as other:
                        before = other.submit(library.get_num_threads).result()
                        _set_threads(library, 1)
                        after = other.submit(library.get_num_threads).result()
                    self._is_shared[library] = after != before
                _set_threads(library, 1)
                if self._is_shared[library]:
                    self._shared_counts.setdefault(library, own_counts.pop(library))

    def _threads(self) -> int:
        if self._libraries:
            return int(min(library.num_threads for library in self._libraries))
        # Apple's Accelerate can be neither asked nor limited.
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return int(asked) if asked.isdecimal() and int(asked) else int(joblib.cpu_count())


def has_threads(library: Any) -> bool:
    """Some packages bring a serial BLAS, whose one thread says nothing of what the user allows."""
    layer = getattr(library, "threading_layer", None)
    return bool(library.num_threads) and layer not in ("disabled", "sequential")


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8, OpenBLAS obeys only the first thread that set it, until that is
    # cleared.
    clear = getattr(library, "clear_controlling_thread", lambda force: None)
    clear(force=True)
    library.set_num_threads(count)
    clear(force=True)

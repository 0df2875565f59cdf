"""Keeping BLAS to one thread while ours run: its rounding changes with the number of threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before it can be limited)
from threadpoolctl import OpenBLASController, ThreadpoolController

# Some packages bring a serial BLAS, whose one thread says nothing of what the user allows.
_LIBRARIES = [
    library
    for library in ThreadpoolController().select(user_api="blas").lib_controllers
    if getattr(library, "threading_layer", None) not in ("disabled", "sequential")
]
_lock = threading.Lock()
_holders: set[int] = set()  # the threads that are within one_blas_thread
_allowed: dict[Any, int] = {}  # each library's threads before the first of them came
_per_thread: set[Any] = set()  # MKL and OpenMP may keep a limit for each calling thread


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """One BLAS thread until the block ends or, if the limit is shared, until the last one does."""
    if (thread := threading.get_ident()) in _holders:
        yield
        return
    with _lock:
        before = _counts()
        unlimited = [library for library, count in before.items() if count > 1]
        if _holders:
            _per_thread.update(unlimited)  # or else the other holders' limit would show here
        else:
            _allowed.clear()
            _allowed.update(before)
        _holders.add(thread)
        _set_counts(dict.fromkeys(unlimited, 1))
    try:
        yield
    finally:
        with _lock:
            _holders.remove(thread)
            shared = {} if _holders else _allowed
            _set_counts(shared | {own: before[own] for own in _per_thread & before.keys()})


def allowed_threads() -> int:
    """How many threads the user's environment allows, whatever limit is held here."""
    with _lock:
        if _LIBRARIES:
            return min((_allowed if _holders else _counts()).values())
    # Apple's Accelerate can be neither asked nor limited.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdecimal() and int(asked) else int(joblib.cpu_count())


def _counts() -> dict[Any, int]:
    return {library: library.num_threads or 1 for library in _LIBRARIES}


def _set_counts(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        OpenBLASController.clear_controlling_thread(force=True)  # it obeys one thread until then
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread(force=True)

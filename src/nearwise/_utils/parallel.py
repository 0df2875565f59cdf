"""Running tasks side by side, with a result that does not depend on how many run at once."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar, cast

import joblib
import numpy as np

from nearwise._utils import dask
from nearwise._utils.blas import allowed_threads, one_blas_thread
from nearwise._utils.blocks import slices
from nearwise._utils.messages import steps
from nearwise._utils.types import Table

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_ROWS_A_TASK = 2000
_SECONDS_FOR_PROCESSES = 1.5  # of all tasks: less is over before a worker has started
_SECONDS_FOR_THREADS = 0.02  # of one task: a shorter one mostly holds the lock


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``. None is as many as BLAS may use, so it honours OMP_NUM_THREADS."""
    if n_jobs is None:
        return allowed_threads()
    if isinstance(n_jobs, bool) or not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)


def run_tasks(
    function: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    prefer: str = "threads",
    *,
    count: int = 0,
) -> list[Result]:
    """``function(*task)`` for each task, in order: on threads, or on joblib's active backend.

    Tasks may leave the machine, so each must carry all that it needs and little else. Given their
    ``count``, the command shows their progress.
    """
    backend, workers = _engine(n_jobs)
    calls = (partial(_run, function, *task) for task in tasks)
    with one_blas_thread():
        if dask.is_dask(backend):
            return dask.run_calls(backend, calls)
        parallel = joblib.Parallel(
            workers,
            prefer=prefer,
            batch_size=1 if prefer == "threads" else "auto",
            return_as="generator" if count and backend is None else "list",
        )
        with steps(parallel(joblib.delayed(call)() for call in calls), count) as results:
            return list(results)


def run_light_tasks(
    function: Callable[..., Result],
    tasks: Iterator[tuple[Any, ...]],
    count: int,
    n_jobs: int | None,
) -> list[Result]:
    """As ``run_tasks``, for ``count`` like tasks of many small steps, timed by the first.

    Threads that make many short NumPy calls wait for the interpreter's lock, so two can be slower
    than one. Processes do not, but take a second to start: they are used only if ``n_jobs`` is
    given.
    """
    if _engine(n_jobs)[0] is not None:
        return run_tasks(function, tasks, n_jobs)
    start = time.perf_counter()
    first = _run(function, *next(tasks))
    seconds = time.perf_counter() - start
    if n_jobs and count > 2 and seconds * count > _SECONDS_FOR_PROCESSES:
        return [first, *run_tasks(function, tasks, n_jobs, "processes")]
    return [first, *run_tasks(function, tasks, n_jobs if seconds > _SECONDS_FOR_THREADS else 1)]


def map_rows(
    function: Callable[..., Result], X: Table, n_jobs: int | None, /, *beside: Any, **settings: Any
) -> Result:
    """``function(X, *beside, **settings)``, shared among joblib's active backend if X is large.

    Each of ``beside`` is None or has an entry for each row. The function gives an array with an
    entry for each row, or a tuple of such arrays. With no backend but threads it is called once,
    and is expected to use the threads itself.
    """
    n_rows = X.shape[0]
    backend, workers = (None, 1) if n_rows < 2 * _LEAST_ROWS_A_TASK else _engine(n_jobs)
    if backend is None:
        return function(X, *beside, **settings)
    step = max(_LEAST_ROWS_A_TASK, -(-n_rows // max(1, backend.effective_n_jobs(workers))))

    def cut(block: slice) -> tuple[Any, ...]:
        return tuple(
            part if part is None else getattr(part, "iloc", part)[block] for part in (X, *beside)
        )

    if dask.is_dask(backend):
        # The function is sent once, so tasks can be small, and a lost worker costs little.
        blocks = map(cut, slices(n_rows, min(step, 20_000)))
        calls = (partial(_run, methodcaller("__call__", *block, **settings)) for block in blocks)
        parts = dask.run_calls(backend, calls, shared=function)
    else:
        parts = run_tasks(partial(function, **settings), map(cut, slices(n_rows, step)), n_jobs)
    if isinstance(parts[0], tuple):
        return cast(Result, tuple(np.concatenate(part) for part in zip(*parts, strict=True)))
    return cast(Result, np.concatenate(parts))


def _engine(n_jobs: int | None) -> tuple[Any, int]:
    """joblib's active backend, or None if it is threads, and the number of jobs to ask of it."""
    backend, configured = joblib.parallel.get_active_backend(prefer="threads")
    threads = thread_count(n_jobs)
    if getattr(backend, "uses_threads", False):
        return None, threads
    return backend, n_jobs or configured or -1


def _run(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_blas_thread():
        return function(*arguments)


def run_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """``function(item)`` for each item, in order, on threads that share this process's memory."""
    items = list(items)
    workers = min(thread_count(n_jobs), len(items))
    with one_blas_thread():
        if workers <= 1:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(partial(_run, function), items))
        finally:
            pool.shutdown(cancel_futures=True)

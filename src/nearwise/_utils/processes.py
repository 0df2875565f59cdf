"""Sharing tasks with worker processes, for work of many small steps.

Threads that make many short NumPy calls spend their time waiting for the interpreter's lock: two
can be slower than one. Processes do not, but take a second to start, so this one works meanwhile.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import lru_cache
from typing import Any, TypeVar

import joblib
from joblib.externals import loky

from nearwise._utils.parallel import one_blas_thread, run_tasks, thread_count

Result = TypeVar("Result")

_SECONDS_FOR_PROCESSES = 1.5  # of all tasks: less is over before a worker has started
_SECONDS_FOR_THREADS = 0.02  # of one task: a shorter one mostly holds the lock
_QUEUE = 4  # tasks for each worker
_IDLE_SECONDS = 300  # after which a worker ends


def share_tasks(
    function: Callable[..., Result],
    tasks: Iterator[tuple[Any, ...]],
    count: int,
    n_jobs: int | None,
) -> list[Result]:
    """As ``run_tasks``, for ``count`` like tasks. The first one's time decides where the rest run.

    Processes start only if ``n_jobs`` was given, and never inside another library's worker. Once
    started, they serve every later call.
    """
    backend = joblib.parallel.get_active_backend(prefer="threads")[0]
    if not getattr(backend, "uses_threads", False) or thread_count(n_jobs) == 1:
        return run_tasks(function, tasks, n_jobs)
    may_start = n_jobs and not backend.nesting_level and not multiprocessing.parent_process()
    if may_start and _pool.cache_info().currsize:
        return _with_workers(function, tasks, count, thread_count(n_jobs) - 1)
    start = time.perf_counter()
    first = _run(function, *next(tasks))
    seconds = time.perf_counter() - start
    if may_start and count > 2 and seconds * count > _SECONDS_FOR_PROCESSES:
        return [first, *_with_workers(function, tasks, count - 1, thread_count(n_jobs) - 1)]
    return [first, *run_tasks(function, tasks, n_jobs if seconds > _SECONDS_FOR_THREADS else 1)]


def _with_workers(
    function: Callable[..., Result], tasks: Iterator[tuple[Any, ...]], count: int, n_workers: int
) -> list[Result]:
    """Before each task of its own, this process fills the queue of the workers that are ready."""
    results: list[Future[Result]] = []
    sent: list[Future[Result]] = []
    try:
        pool = _pool(n_workers)
        # Receiving the function makes a worker import it.
        starting = [pool.submit(callable, function) for _ in range(n_workers)]
        wait(starting, timeout=0.02)  # enough for workers that an earlier fit started
        for task in tasks:
            sent = [future for future in sent if not future.done()]
            ready = sum(future.done() for future in starting)
            # Queues shorten towards the end, or this process would be idle while tasks waited.
            depth = min(_QUEUE, (count - len(results)) // (n_workers + 1))
            if len(sent) < ready * max(depth, 1):
                results.append(pool.submit(_run, function, *task))
                sent.append(results[-1])
            else:
                results.append(Future())
                results[-1].set_result(_run(function, *task))
        return [future.result() for future in results]
    except loky.BrokenProcessPool:
        _pool.cache_clear()
        raise
    finally:
        for future in sent:
            future.cancel()


@lru_cache(maxsize=1)
def _pool(n_workers: int) -> loky.ProcessPoolExecutor:
    """Kept for the next fit. Ctrl-C is for this process to handle."""
    return loky.ProcessPoolExecutor(
        n_workers,
        timeout=_IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )


def _run(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_blas_thread():
        return function(*arguments)

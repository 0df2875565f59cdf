"""BLAS has one thread in every worker, and all of its own again afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController

from nearwise._utils import blas, parallel


class Library:
    """Four threads, with a limit that ``state`` holds for the process or for each thread."""

    def __init__(self, state):
        self.state = state

    def get_num_threads(self):
        return getattr(self.state, "count", 4)

    def set_num_threads(self, count):
        self.state.count = count

    num_threads = property(get_num_threads)


@pytest.fixture(params=["for the process", "for each thread", "installed"])
def counts(request, monkeypatch):
    """What the calling thread's BLAS may use."""
    installed = ThreadpoolController().select(user_api="blas")
    made = Library(threading.local() if "thread" in request.param else SimpleNamespace())
    libraries = blas._LIBRARIES if request.param == "installed" else [made]
    if not libraries:
        pytest.skip("threadpoolctl cannot limit this BLAS")
    monkeypatch.setattr(blas, "_LIBRARIES", libraries)
    with installed.limit(limits=4):
        yield lambda *_: {library.num_threads for library in libraries}


def test_every_worker_has_one_thread(counts):
    assert parallel.run_threads(counts, range(4), 2) == [{1}] * 4
    assert parallel.run_tasks(counts, [()] * 4, 2) == [{1}] * 4
    assert parallel.run_threads(lambda _: parallel.thread_count(None), range(2), 2) == [4, 4]
    assert counts() == {4}


def test_the_limit_ends_though_another_thread_leaves_last(counts):
    theirs = parallel.one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        before = other.submit(counts).result()
        with parallel.one_blas_thread():
            other.submit(theirs.__enter__).result()
        assert other.submit(counts).result() == {1}
        other.submit(theirs.__exit__, None, None, None).result()
        assert (counts(), other.submit(counts).result()) == ({4}, before)


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("5,2", 5), ("", 7), ("0", 7)])
def test_omp_num_threads_holds_where_blas_cannot_be_asked(monkeypatch, value, expected):
    monkeypatch.setattr(blas, "_LIBRARIES", [])
    monkeypatch.setattr("joblib.cpu_count", lambda: 7)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert parallel.thread_count(None) == expected

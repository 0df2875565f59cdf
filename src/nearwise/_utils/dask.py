"""A Dask cluster: connecting to its scheduler, and running tasks so that a worker may be lost."""

import asyncio
import logging
import operator
import pickle
import pkgutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import joblib

from nearwise._utils.messages import import_extra, listing, progress

CONNECT_SECONDS = 4
WORKER_SECONDS = 30  # workers that were started with the scheduler take a while to join it

_VERSION = "nearwise:__version__"
# For each backend, what the last shared function was made of, and its copy on the cluster.
_SENT: WeakKeyDictionary[Any, tuple[list[Any], Any]] = WeakKeyDictionary()


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Make the Dask scheduler at ``address`` joblib's backend. With no address, do nothing."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        log = logging.getLogger("distributed")  # it logs tracebacks of what it then raises
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL + 1)
        _check_scheduler(distributed, address)
        client = distributed.Client(address, set_as_default=False)
        stack.callback(client.close)
        _check_workers(client, address)
        stack.enter_context(joblib.parallel_config(backend="dask", client=client))
        yield


def _check_scheduler(distributed: Any, address: str) -> None:
    """Dask's own client waits for ever on a port that accepts it and then says nothing."""
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError:
        raise ValueError(
            f"{address!r} is not a scheduler's address, which looks like tcp://HOST:8786."
        ) from None
    settings = distributed.Security().get_connection_args("client")

    async def is_scheduler() -> bool:
        async with (
            asyncio.timeout(CONNECT_SECONDS),
            distributed.rpc(address, connection_args=settings) as server,
        ):
            return bool((await server.identity())["type"] == "Scheduler")

    with suppress(Exception):  # another kind of server's reply can fail in any way
        if asyncio.run(is_scheduler()):
            return
    raise ConnectionError(
        f"No Dask scheduler answered at {address} in {CONNECT_SECONDS} seconds. Check the "
        "address, and that `dask scheduler` is running there."
    )


def _check_workers(client: Any, address: str) -> None:
    if not client.nthreads():
        progress(f"Waiting for a worker to join {address}")
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise ConnectionError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from None
    ours = pkgutil.resolve_name(_VERSION)
    theirs = client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    if unlike := [worker for worker, version in theirs.items() if version != ours]:
        raise ValueError(f"Install nearwise {ours} on the Dask worker {listing(unlike)}.")
    progress(f"Using {len(theirs)} Dask worker(s) at {address}")


def is_dask(backend: Any) -> bool:
    """Whether this backend of joblib is Dask's."""
    return hasattr(backend, "client")


def run_calls(backend: Any, calls: Iterable[Callable[..., Any]], shared: Any = None) -> list[Any]:
    """Each call's result, in order. ``shared``, if given, is sent once and is each one's argument.

    The calls go straight to the backend's client. ``joblib.Parallel`` would scatter their arrays,
    which then die with the worker that holds them; the scheduler keeps these, and can run them
    again. It would also keep the work at home when the cluster has a single thread.
    """
    import dask
    import distributed

    given = () if shared is None else (shared,)
    # In a task of an outer search, the other workers are busy with its siblings.
    if _on_worker(distributed):
        return [call(*given) for call in calls]
    client = backend.client
    ahead = 2 * backend.effective_n_jobs(-1) + 2  # bounds the memory of tasks that wait
    results: list[Any] = []
    pending: deque[Any] = deque()

    def submit(call: Callable[..., Any], *arguments: Any) -> Any:
        key = f"nearwise-{uuid4().hex}"
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return client.submit(_Parcel(call), *arguments, key=key, **backend.submit_kwargs)

    try:
        sent = [_send(backend, value, submit) for value in given]
        for call in calls:
            pending.append(submit(call, *sent))
            if len(pending) > ahead:
                results.append(pending.popleft().result())
        results += client.gather(list(pending))
    except distributed.KilledWorker:
        raise ConnectionError(
            "One task ended every Dask worker that tried it. Give the workers more memory."
        ) from None
    except (CancelledError, distributed.client.ClosedClientError):
        raise ConnectionError("The Dask scheduler went away before the work was done.") from None
    finally:
        pending.clear()  # a future that nobody holds is cancelled
    return [result.content for result in results]


class _Parcel:
    """A call or a result that travels as one pickle, so that its arrays arrive aligned.

    Dask would leave them wherever they fell in its message. NumPy sums an unaligned array in
    another order, and training makes a different model of that rounding.
    """

    def __init__(self, content: Any) -> None:
        self.content = content

    def __call__(self, *arguments: "_Parcel") -> "_Parcel":
        return _Parcel(self.content(*(argument.content for argument in arguments)))

    def __reduce__(self) -> tuple[Any, ...]:
        from distributed.protocol.pickle import dumps

        return _opened, (dumps(self.content),)


def _opened(pickled: bytes) -> _Parcel:
    return _Parcel(pickle.loads(pickled))


def _send(backend: Any, value: Any, submit: Callable[..., Any]) -> Any:
    """A future of ``value``. A model's method is sent again only if the model has changed.

    A long file is predicted block by block, and the model can weigh far more than a block.
    """
    owner = getattr(value, "__self__", value)
    parts = [getattr(value, "__func__", None), owner, *vars(owner).values()]
    before, future = _SENT.get(backend, ([], None))
    unchanged = len(before) == len(parts) and all(map(operator.is_, before, parts))
    if not unchanged or future.status not in ("pending", "finished", "lost"):
        future = submit(partial(_same, value))
        _SENT[backend] = parts, future
    return future


def _on_worker(distributed: Any) -> bool:
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


def _same(value: Any) -> Any:
    return value

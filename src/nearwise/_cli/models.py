"""Opening and saving a model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import nearwise
from nearwise._cli.console import say
from nearwise._utils.messages import counted


@contextmanager
def without_gc() -> Iterator[None]:
    """For a command's first import of the libraries, such as that which loading a model makes.

    Their objects are no garbage, and searching them for some, now and at exit, would take a
    quarter of a short run.
    """
    gc.disable()
    try:
        import_module("nearwise._utils.blas")  # first, as it looks through each library yet loaded
        yield
        gc.freeze()
    finally:
        gc.enable()


def open_model(path: Path, jobs: int | None, needs: str, advice: str) -> Any:
    """A saved model that has the method ``needs``, set to use this run's threads."""
    with without_gc():
        model = nearwise.load(path)
    if type(model).__module__.startswith("nearwise.shifts"):
        raise ValueError(f"{path} is a model of chemical shifts. Use: nearwise shifts predict")
    if not hasattr(model, needs):
        raise ValueError(f"{path} holds a {type(model).__name__}, which {advice}")
    if hasattr(model, "n_jobs"):
        model.n_jobs = jobs
    return model


def save_with_rows(model: Any, path: Path, n_rows: int) -> None:
    """Save a model that holds its training rows, and say that it does."""
    nearwise.save(model, path)
    say(f"Wrote {path}. It holds {counted(n_rows, 'training row')}.")


def say_search(model: Any, *, even_exact: bool = False) -> None:
    """Which search is in use, and its recall."""
    if getattr(model, "search_", None) == "approximate":
        say(f"Search is approximate, with a measured recall of {model.search_recall_:.3f}.")
    elif even_exact:
        say("Search is exact (recall 1).")

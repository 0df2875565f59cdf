"""A fit's answers for the rows that it held out, for a caller who asks. No model keeps them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from nearwise._utils.types import Array


class OutOfFold(NamedTuple):
    rows: Array  # positions in the table
    answers: Array  # (n, n_outputs) predictions or probabilities


listener: ContextVar[list[OutOfFold] | None] = ContextVar("listener", default=None)


@contextmanager
def out_of_fold() -> Iterator[list[OutOfFold]]:
    """A list that gains an entry from each predictor that is fitted and calibrated meanwhile."""
    token = listener.set(heard := list[OutOfFold]())
    try:
        yield heard
    finally:
        listener.reset(token)

"""The rows that a member learns from, and the contract that every kind of member keeps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from nearwise._ensemble.losses import Link, Loss
from nearwise._ensemble.scaling import PiecewiseLinear
from nearwise._ensemble.settings import Settings
from nearwise._supervision.splits import N_FOLDS
from nearwise._utils.types import Array, Rng

_KEPT_CELLS = 2**23  # a larger table's ramps are worked out batch by batch


@dataclass
class TrainingSet:
    """Rows in random order, so that the first few are a sample."""

    scaled: Array  # (n_rows, n_columns), float32
    piecewise: PiecewiseLinear
    loss: Loss
    settings: Settings
    folds: Array  # each row's, or -1 if it is never held out
    groups: Array | None = None
    # With columns that were learned from the target: each row's fold in that cross-fitting. Rows
    # of different blocks hold traces of each other's targets.
    blocks: Array | None = None

    def __len__(self) -> int:
        return len(self.scaled)

    def take(self, rows: Array | slice) -> Self:
        held = {name: getattr(self, name) for name in ("scaled", "folds", "groups", "blocks")}
        parts = {name: part[rows] for name, part in held.items() if part is not None}
        return replace(self, loss=self.loss.take(rows), **parts)

    def head(self, count: int) -> Self:
        """The first rows, as a table of that size."""
        return replace(self.take(slice(count)), settings=Settings(min(count, len(self))))

    @property
    def columns(self) -> Array:
        """The column of each feature."""
        return self.piecewise.columns(self.scaled.shape[1])

    def features(self, rows: Array | slice = slice(None)) -> Array:
        """The scaled columns, then their ramps."""
        return self.piecewise.expand(self.scaled[rows]) if self._kept is None else self._kept[rows]

    def draw(self, size: int, rng: Rng) -> Array:
        """Distinct rows in random order, from as few blocks as will do."""
        if self.blocks is None:
            return rng.choice(len(self), min(size, len(self)), replace=False)
        pool = rng.choice(len(self), min(N_FOLDS * size, len(self)), replace=False)
        turn = rng.permutation(N_FOLDS)[self.blocks[pool]]
        return pool[np.argsort(turn, kind="stable")[:size]]

    @cached_property
    def _kept(self) -> Array | None:
        small = len(self) * len(self.columns) <= _KEPT_CELLS
        return self.piecewise.expand(self.scaled) if small else None


class Finished(NamedTuple):
    """A member's model, which has ``predict(features)``, and its outputs for the held-out rows."""

    model: Any
    link: Link | None
    outputs: Array


class Run(Protocol):
    """One member's training. Its stages are rounds, steps or levels of noise."""

    @property
    def losses(self) -> Array:
        """On the held-out rows, at each stage. All of a kind's members stop at one stage."""

    def finish(self, stage: int) -> Finished: ...


class Kind(NamedTuple):
    """A kind of member. ``learn`` takes all the rows, a mask of those to hold out, and a seed."""

    name: str
    learn: Callable[[TrainingSet, Array, int], Run]
    features: str = "derived"  # or "scaled": see ``Bag.view``
    is_metric: bool = False  # whether its model is kriging under a map that it learned
    suits: Callable[[Settings, Loss], bool] = lambda settings, loss: True

"""The rows that a member learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearwise._metrics.auto.members.features import PiecewiseLinear
from nearwise._supervision.cross_fitting import coded_targets
from nearwise._supervision.splits import N_FOLDS
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

_KEPT_CELLS = 2**23  # a larger table's ramps are worked out batch by batch


@dataclass
class TrainingSet:
    scaled: Array  # (n_rows, n_columns), float32, in random order
    piecewise: PiecewiseLinear
    targets: Array  # (n_rows, n_targets): numbers at unit variance in all, or a code for each class
    labels: Array | None
    weight: Array
    groups: Array | None
    n_outputs: int  # how many numbers it takes to predict the answers
    blocks: Array | None = None  # rows of different blocks hold traces of each other's targets

    @classmethod
    def of(cls, scaled: Array, ramps: PiecewiseLinear, known: Supervision, rng: Rng) -> Self:
        weight = np.ones(len(scaled)) if known.weight is None else known.weight
        weight = np.maximum(weight / weight.mean(), 1e-6).astype(np.float32)
        targets = coded_targets(known, rng)
        n_outputs = targets.shape[1] if known.labels is None else int(known.labels.max()) + 1
        return cls(scaled, ramps, targets, known.labels, weight, known.groups, n_outputs)

    def __len__(self) -> int:
        return len(self.scaled)

    def take(self, rows: Array | slice) -> Self:
        names = ("scaled", "targets", "labels", "weight", "groups", "blocks")
        held = {name: getattr(self, name) for name in names}
        return replace(self, **{k: part[rows] for k, part in held.items() if part is not None})

    @property
    def columns(self) -> Array:
        return self.piecewise.columns(self.scaled.shape[1])

    @property
    def answers(self) -> Array:
        """Class numbers, or else the targets."""
        return self.targets if self.labels is None else self.labels

    def features(self, rows: Array | slice) -> Array:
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

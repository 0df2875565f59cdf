"""Small neural networks that predict all of a residue's backbone shifts at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np

from nearwise._math.optimize import descend, falling
from nearwise._supervision.splits import deal_folds
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_MEMBERS = 6
_WIDTHS = (384,)
_EPOCHS, _BATCH, _RATE = 14, 128, 3e-3
_DROPOUT, _DECAY, _HUBER = 0.4, 0.5, 1.5
# Types and torsions are only centred. The other groups are standardised, to these sizes.
_AS_GIVEN = {"types": 2.0, "torsions": 1.0}
_SIZES = {"angles": 0.4, "setting": 0.6, "sites": 0.6, "partners": 0.6, "packing": 0.4}
_FARTHEST = 3.0

Layers = list[Array]  # each layer's weights, with its biases as the last row


@stored("shift-networks")
@dataclass(eq=False)
class Networks:
    """Each member saw all but one fold of the protein families."""

    centre: Annotated[Array, "centre: float[inputs]"]
    gain: Annotated[Array, "gain: float[inputs]"]
    members: Annotated[list[Layers], "members"]

    @classmethod
    def fit(
        cls,
        inputs: dict[str, Array],
        targets: Array,
        weight: Array,
        family: Array,
        rng: Rng,
        n_jobs: int | None,
    ) -> tuple[Self, Array]:
        """The networks, and each row's outputs from the member that did not see it.

        ``targets`` and ``weight`` are (n_rows, n_outputs). A target that is unknown has no weight.
        """
        gains = []
        for name, group in inputs.items():
            spread = group.std(axis=0)
            size = _AS_GIVEN.get(name) or _SIZES[name] / (spread + 0.3 * spread.mean() + 1e-6)
            gains.append(np.broadcast_to(size, spread.shape))
        centre = np.concatenate([group.mean(axis=0) for group in inputs.values()])
        self = cls(centre, np.concatenate(gains, dtype=np.float32), [])
        X, folds, seeds = (
            self._scaled(inputs),
            deal_folds(family, _MEMBERS, rng),
            draw_seeds(rng, _MEMBERS),
        )

        def member(fold: int) -> Layers:
            rows, own = np.flatnonzero(folds != fold), np.random.default_rng(seeds[fold])
            return [layer.astype(np.float16) for layer in _trained(X, targets, weight, rows, own)]

        self.members = run_threads(member, range(folds.max() + 1), n_jobs)
        held_out = np.empty(targets.shape)
        for fold, layers in enumerate(self._members):
            held_out[folds == fold] = _forward(layers, X[folds == fold])[0]
        return self, held_out

    def predict(self, inputs: dict[str, Array]) -> tuple[Array, Array]:
        """The members' mean outputs, and the first member's last hidden layer."""
        X = self._scaled(inputs)
        found = [_forward(layers, X) for layers in self._members]
        return np.mean([outputs for outputs, _ in found], axis=0), found[0][1]

    def effects(self, hidden: Array, output: int) -> Array:
        """What each unit of that hidden layer adds to one output."""
        return hidden * self._members[0][-1][:-1, output]

    @cached_property
    def _members(self) -> list[Layers]:
        return [[layer.astype(np.float32) for layer in layers] for layers in self.members]

    def _scaled(self, inputs: dict[str, Array]) -> Array:
        X = (np.hstack(list(inputs.values())) - self.centre) * self.gain
        return np.asarray(X.clip(-_FARTHEST, _FARTHEST, out=X))


def _gate(sums: Array) -> Array:
    """The logistic function of 1.7 x. Times x, it is the GELU."""
    return 0.5 + 0.5 * np.tanh(0.85 * sums)


def _forward(layers: Layers, X: Array) -> tuple[Array, Array]:
    for layer in layers[:-1]:
        sums = X @ layer[:-1] + layer[-1]
        X = sums * _gate(sums)
    return X @ layers[-1][:-1] + layers[-1][-1], X


def gradients(layers: Layers, X: Array, targets: Array, weight: Array, masks: Layers) -> Layers:
    """Of the rows' mean weighted Huber loss, with the hidden units multiplied by ``masks``."""
    seen, slopes = [X], []
    for layer, mask in zip(layers, masks, strict=False):
        sums = seen[-1] @ layer[:-1] + layer[-1]
        gate = _gate(sums)
        seen.append(sums * gate * mask)
        slopes.append((gate + 1.7 * sums * gate * (1 - gate)) * mask)
    error = seen[-1] @ layers[-1][:-1] + layers[-1][-1] - targets
    error, found = error.clip(-_HUBER, _HUBER) * weight / len(X), []
    for layer in reversed(layers):
        found.append(np.empty_like(layer))
        np.matmul(seen.pop().T, error, out=found[-1][:-1])
        found[-1][-1] = error.sum(axis=0)
        if slopes:
            error = (error @ layer[:-1].T) * slopes.pop()
    return found[::-1]


def _trained(X: Array, targets: Array, weight: Array, rows: Array, rng: Rng) -> Layers:
    layers = [
        np.vstack([rng.normal(0, before**-0.5, (before, after)), np.zeros(after)], dtype=np.float32)
        for before, after in pairwise([X.shape[1], *_WIDTHS, targets.shape[1]])
    ]
    layers[-1] *= 0.1
    order = np.concatenate([rng.permutation(rows) for _ in range(_EPOCHS)])
    batches = order[: len(order) // _BATCH * _BATCH].reshape(-1, _BATCH)
    schedule = falling(len(batches))
    # Stretches of one table of masks serve as well as fresh ones, which are slow to draw.
    masks = [(rng.random((4096, width)) > _DROPOUT) / np.float32(1 - _DROPOUT) for width in _WIDTHS]
    steps = zip(batches, schedule, rng.integers(4096 - _BATCH, size=len(batches)), strict=True)

    def step() -> Layers:
        batch, factor, at = next(steps)
        for layer in layers:
            layer[:-1] *= np.float32(1 - _RATE * _DECAY * factor)
        own = [mask[at : at + _BATCH] for mask in masks]
        return gradients(layers, X[batch], targets[batch], weight[batch], own)

    descend(step, layers, [_RATE] * len(layers), schedule)
    return layers

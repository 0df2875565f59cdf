"""Small neural networks that predict all of a residue's backbone shifts at once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

import numpy as np

from nearwise._math.optimize import descend, falling
from nearwise._supervision.splits import deal_folds
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_MEMBERS, _WIDTH = 6, 384
_EPOCHS, _BATCH, _RATE = 14, 128, 3e-3
_DROPOUT, _DECAY, _HUBER = 0.4, 0.5, 1.5
# Types and torsions are only centred. The other groups are standardised, to these sizes.
_AS_GIVEN = {"types": 2.0, "torsions": 1.0}
_SIZES = {"angles": 0.4, "setting": 0.6, "sites": 0.6, "partners": 0.6, "packing": 0.4}
_FARTHEST = 3.0

Layers = list[Array]  # the hidden layer's weights and the outputs', each with a last row of biases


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
        X, held_out = self._scaled(inputs), np.empty(targets.shape)
        folds, seeds = deal_folds(family, _MEMBERS, rng), draw_seeds(rng, _MEMBERS)

        def member(fold: int) -> Layers:
            rows, own = np.flatnonzero(folds != fold), np.random.default_rng(seeds[fold])
            layers = [layer.astype(np.float16) for layer in _trained(X, targets, weight, rows, own)]
            held_out[folds == fold] = _forward(layers, X[folds == fold])[0]
            return layers

        self.members = run_threads(member, range(folds.max() + 1), n_jobs)
        return self, held_out

    def predict(self, inputs: dict[str, Array]) -> tuple[Array, Array]:
        """The members' mean outputs, and the first member's hidden layer."""
        X = self._scaled(inputs)
        found = [_forward(layers, X) for layers in self.members]
        return np.mean([outputs for outputs, _ in found], axis=0), found[0][1]

    def effects(self, hidden: Array, output: int) -> Array:
        """What each unit of that hidden layer adds to one output."""
        return hidden * self.members[0][-1][:-1, output]

    def _scaled(self, inputs: dict[str, Array]) -> Array:
        X = (np.hstack(list(inputs.values())) - self.centre) * self.gain
        return np.asarray(X.clip(-_FARTHEST, _FARTHEST, out=X))


def _gate(sums: Array) -> Array:
    """The logistic function of 1.7 x. Times x, it is the GELU."""
    return 0.5 + 0.5 * np.tanh(0.85 * sums)


def _forward(layers: Layers, X: Array) -> tuple[Array, Array]:
    first, last = (layer.astype(X.dtype) for layer in layers)
    sums = X @ first[:-1] + first[-1]
    hidden = sums * _gate(sums)
    return hidden @ last[:-1] + last[-1], hidden


def gradients(layers: Layers, X: Array, targets: Array, weight: Array, mask: Array) -> Layers:
    """Of the rows' mean weighted Huber loss, with the hidden units multiplied by ``mask``."""
    first, last = layers
    sums = X @ first[:-1] + first[-1]
    gate = _gate(sums)
    hidden, slope = sums * gate * mask, (gate + 1.7 * sums * gate * (1 - gate)) * mask
    error = (hidden @ last[:-1] + last[-1] - targets).clip(-_HUBER, _HUBER) * weight / len(X)
    inner = (error @ last[:-1].T) * slope
    return [np.vstack([X.T @ inner, inner.sum(0)]), np.vstack([hidden.T @ error, error.sum(0)])]


def _trained(X: Array, targets: Array, weight: Array, rows: Array, rng: Rng) -> Layers:
    layers = [
        np.vstack([rng.normal(0, before**-0.5, (before, after)), np.zeros(after)], dtype=np.float32)
        for before, after in pairwise([X.shape[1], _WIDTH, targets.shape[1]])
    ]
    layers[-1] *= 0.1
    order = np.concatenate([rng.permutation(rows) for _ in range(_EPOCHS)])
    batches = order[: len(order) // _BATCH * _BATCH].reshape(-1, _BATCH)
    schedule = falling(len(batches))
    # Stretches of one table of masks serve as well as fresh ones, which are slow to draw.
    masks = (rng.random((4096, _WIDTH)) > _DROPOUT) / np.float32(1 - _DROPOUT)
    steps = zip(batches, schedule, rng.integers(4096 - _BATCH, size=len(batches)), strict=True)

    def step() -> Layers:
        batch, factor, at = next(steps)
        for layer in layers:
            layer[:-1] *= np.float32(1 - _RATE * _DECAY * factor)
        return gradients(layers, X[batch], targets[batch], weight[batch], masks[at : at + _BATCH])

    descend(step, layers, [_RATE] * len(layers), schedule)
    return layers

"""The member that is a network of two hidden layers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearwise._ensemble.training_set import Finished, TrainingSet
from nearwise._math.network import Layers, Network
from nearwise._math.optimize import descend
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array

MOST_OUTPUTS = 512
_WIDTHS = 128, 64
_RATE, _GATE_RATE, _DROPOUT = 7e-3, 0.04, 0.1
_STAGES = np.round(12 * 1.35 ** np.arange(22)).astype(int)  # the steps at which it is tried
_PATIENCE = 2
_TESTED_ROWS = 4000


class Stages(NamedTuple):
    """The network at each stage of its training."""

    networks: list[Network]
    losses: Array
    held: TrainingSet

    def finish(self, stage: int) -> Finished:
        network, held = self.networks[min(stage, len(self.networks) - 1)], self.held

        def predict(scaled: Array) -> Array:
            return network.predict(held.piecewise.expand(scaled))

        outputs = map_blocks(held.scaled, predict, held.loss.n_outputs, len(held.columns))
        return Finished(network, held.loss.link, outputs)


def train_network(rows: TrainingSet, is_held: Array, seed: int) -> Stages:
    """Adam with weight decay and dropout. What is tried is a running mean of the weights."""
    train, held, rng = rows.take(~is_held), rows.take(is_held), make_rng(seed)
    size, n_outputs = min(len(train), rows.settings.batch_size), rows.loss.n_outputs
    widths = [max(width, min(n_outputs, 256)) for width in _WIDTHS]
    layers = Layers(train.columns, [*widths, n_outputs], rng)
    tested = held.take(slice(_TESTED_ROWS))
    layers.biases[-1][:] = train.loss.start()
    mean, networks, losses = layers.flat.copy(), [], []
    kept = [(rng.random((1024, width)) > _DROPOUT) / np.float32(1 - _DROPOUT) for width in widths]

    def gradients() -> list[Array]:
        batch, starts = rng.integers(len(train), size=size), rng.integers(1024 - size, size=2)
        masks = [own[at : at + size] for own, at in zip(kept, starts, strict=True)]
        outputs = layers.forward(train.features(batch), masks)
        return [layers.backward(train.loss.take(batch).derivatives(outputs)[1])]

    def schedule() -> Iterator[float]:
        stages = _STAGES[rows.settings.most_steps >= _STAGES].tolist()
        for step in range(1, stages[-1] + 1):
            yield min(1.0, step / 10)
            if step % 4 == 0:
                for weight in layers.matrices:
                    weight *= 1 - 4 * _RATE * rows.settings.weight_decay
                mean[:] += min(1.0, 24 / step) * (layers.flat - mean)
            if step in stages:
                networks.append(layers.network(mean))
                losses.append(tested.loss.derivatives(networks[-1].predict(tested.features()))[0])
                if step > 50 and np.argmin(losses) < len(losses) - _PATIENCE:
                    return

    descend(gradients, [layers.flat], [layers.rates(_GATE_RATE, _RATE, _RATE)], schedule())
    return Stages(networks, np.array(losses), held)

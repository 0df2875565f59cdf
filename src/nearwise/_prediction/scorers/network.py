"""A perceptron of two hidden layers, with a gate on each column and its ramps."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from nearwise._math.optimize import descend
from nearwise._metrics.auto.members.features import PiecewiseLinear
from nearwise._metrics.auto.members.losses import output_loss
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._utils.checks import make_rng
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_WIDTHS = 128, 64
_RATE, _GATE_RATE, _DECAY, _DROPOUT = 6e-3, 0.02, 0.3, 0.15
_STAGES = np.round(12 * 1.35 ** np.arange(22)).astype(int)  # the steps at which it is tried
_MOST_STEPS = 1500, 5000  # for few rows, and for many
_PATIENCE = 2
_TESTED_ROWS = 4000


@stored("perceptron")
@dataclass(eq=False)
class Perceptron:
    piecewise: Annotated[PiecewiseLinear, "piecewise"]
    weights: Annotated[list[Array], "weights"]
    biases: Annotated[list[Array], "biases"]

    def predict(self, scaled: Array) -> Array:
        """Logits, or standardised targets: (n_rows, n_outputs)."""
        return self.of_features(self.piecewise.expand(scaled))

    def of_features(self, values: Array) -> Array:
        for at, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (np.maximum(values, 0, out=values) if at else values) @ weight
            values += bias
        return values


class Stages(NamedTuple):
    """The network at each stage of its training, and its loss on held-out rows."""

    networks: list[Perceptron]
    losses: Array

    def at(self, stage: int) -> Perceptron:
        return self.networks[min(stage, len(self.networks) - 1)]

    def outputs(self, X: Array, stage: int) -> Array:
        return self.at(stage).predict(X)


class Layers:
    """The network in training. The parameters are the log gates, the weights, and the biases."""

    def __init__(self, train: TrainingSet, rng: Rng) -> None:
        self._columns, n_columns = train.columns, train.scaled.shape[1]
        widths = [max(width, min(train.n_outputs, 256)) for width in _WIDTHS]
        sizes = len(self._columns), *widths, train.n_outputs
        weights = [rng.standard_normal(shape) / np.sqrt(shape[0]) for shape in pairwise(sizes)]
        weights[0] *= 0.4  # what it learns soon outweighs its random start
        weights[-1] *= 0.1
        biases = [np.zeros(size) for size in sizes[1:]]
        if train.labels is not None:
            biases[-1] = np.log(np.bincount(train.labels, train.weight, sizes[-1]) + 0.5)
        start = np.zeros(n_columns), *weights, *biases
        self.parameters = [part.astype(train.scaled.dtype) for part in start]

    def forward(self, features: Array, masks: list[Array]) -> Array:
        """``masks`` multiplies each hidden layer."""
        gates, first, *rest = self.parameters
        self._scale = np.exp(gates)[self._columns, None]
        self._inputs, self._slopes = [features], []
        sums = features @ (first * self._scale) + rest[2]
        for weight, bias, mask in zip(rest[:2], rest[3:], masks, strict=True):
            self._slopes.append(mask * (sums > 0))
            self._inputs.append(np.multiply(sums, self._slopes[-1], out=sums))
            sums = sums @ weight + bias
        return np.asarray(sums)

    def backward(self, gradient: Array) -> list[Array]:
        """The gradient in each parameter, given that in the last ``forward``'s outputs."""
        weights, onto_weights, onto_biases = self.parameters[1:4], [], []
        for at in 2, 1, 0:
            onto_weights.append(self._inputs[at].T @ gradient)
            onto_biases.append(gradient.sum(axis=0))
            if at:
                gradient = gradient @ weights[at].T
                gradient *= self._slopes[at - 1]
        onto_weights[-1] *= self._scale
        gates = np.bincount(self._columns, np.einsum("ij,ij->i", onto_weights[-1], weights[0]))
        return [gates, *onto_weights[::-1], *onto_biases[::-1]]

    def network(self, parameters: list[Array], piecewise: PiecewiseLinear) -> Perceptron:
        gates, first, *rest = (part.copy() for part in parameters)
        first *= np.exp(gates)[self._columns, None]
        return Perceptron(piecewise, [first, *rest[:2]], rest[2:])


def train_network(train: TrainingSet, held: TrainingSet, seed: int) -> Stages:
    """Adam with weight decay and dropout. What is tried is a running mean of the weights."""
    rng, size = make_rng(seed), min(len(train), 128 if len(train) < 8000 else 256)
    layers, held = Layers(train, rng), held.take(slice(_TESTED_ROWS))
    means, tested = [part.copy() for part in layers.parameters], held.features(slice(None))
    kept = (rng.random((4096, len(means[4]))) > _DROPOUT) / np.float32(1 - _DROPOUT)
    networks, losses = [], []

    def gradients() -> list[Array]:
        rows, starts = rng.integers(len(train), size=size), rng.integers(4096 - size, size=2)
        masks = [kept[at : at + size, : len(b)] for at, b in zip(starts, means[4:], strict=False)]
        outputs = layers.forward(train.features(rows), masks)
        return layers.backward(output_loss(outputs, train.answers[rows], train.weight[rows])[1])

    def schedule() -> Iterator[float]:
        last = _STAGES[np.clip(50 * len(train) // size, *_MOST_STEPS) >= _STAGES][-1]
        for step in range(1, last + 1):
            yield min(1.0, step / 10)
            if step % 4 == 0:
                for weight in layers.parameters[1:4]:
                    weight *= 1 - 4 * _RATE * _DECAY
                for mean, part in zip(means, layers.parameters, strict=True):
                    mean += min(1.0, 24 / step) * (part - mean)
            if step in _STAGES:
                networks.append(layers.network(means, train.piecewise))
                outputs = networks[-1].of_features(tested)
                losses.append(output_loss(outputs, held.answers, held.weight)[0])
                if step > 50 and np.argmin(losses) < len(losses) - _PATIENCE:
                    return

    descend(gradients, layers.parameters, [_GATE_RATE, *[_RATE] * 6], schedule())
    return Stages(networks, np.array(losses) * held.weight.sum())

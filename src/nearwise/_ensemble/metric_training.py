"""The members that are trained by minibatches. Each errs in its own way, so their average gains."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from nearwise._ensemble.losses import CrossEntropy
from nearwise._ensemble.training_set import TrainingSet
from nearwise._math.kriging import typical_distance
from nearwise._math.kriging_loss import kriging_loss
from nearwise._math.neighbor_losses import Batch, make_buffers, neighbor_loss
from nearwise._math.network import Layers, Network
from nearwise._math.optimize import descend, falling
from nearwise._utils.types import Array, Rng

Trainer = Callable[[TrainingSet, Rng], Network]

_WIDTH = 16
_ANCHORS, _CANDIDATES = 192, 512
_LAYER_RATE = 0.018


class WarpedARD:
    """Bends each column by its ramps and scales it. With ``mixing``, a linear map follows."""

    def __init__(self, source: Array, gates: Array, mixing: Array | None) -> None:
        self._own = (source[:, None] == np.arange(len(gates))).astype(gates.dtype)
        self._source = source
        self.parameters = [gates, np.zeros(1, gates.dtype), np.zeros(len(source), gates.dtype)]
        self.parameters += [] if mixing is None else [mixing]

    def forward(self, features: Array) -> Array:
        gates, gain, bends, *mixing = self.parameters
        self._ramps, self._scale = features[:, len(gates) :], np.exp(gates + gain)
        self._scaled = features[:, : len(gates)] + self._ramps @ (self._own * bends[:, None])
        self._scaled *= self._scale
        return self._scaled @ mixing[0] if mixing else self._scaled

    def backward(self, gradient: Array) -> list[Array]:
        """The gradient in each parameter, given that in the last ``forward``'s points."""
        onto_mixing = [self._scaled.T @ gradient for _ in self.parameters[3:]]
        gradient = gradient @ self.parameters[3].T if onto_mixing else gradient
        gates = np.einsum("ij,ij->j", gradient, self._scaled)
        bends = np.einsum("ij,ij->j", gradient.take(self._source, axis=1), self._ramps)
        return [gates, gates.sum(keepdims=True), bends * self._scale[self._source], *onto_mixing]

    def member(self) -> Network:
        gates, gain, bends, *mixing = self.parameters
        rows = np.vstack([np.eye(len(gates), dtype=gates.dtype), self._own * bends[:, None]])
        rows *= np.exp(gates + gain)
        return Network.of_matrix(rows @ mixing[0] if mixing else rows)


def columnwise(train: TrainingSet, rng: Rng) -> Network:
    """Bends and weighs each column on its own, for the least left-out error of kriging."""
    form = WarpedARD(train.piecewise.source, _gates(train, 0.5), None)
    rates = [0.1, 0.1, 0.03 if train.settings.is_small else 0.05]
    batches = _batches(train, form, train.settings.kriging_batch, rng)
    return _fit_kriging(train, form, rates, batches, train.settings.n_steps(60, 0.3), 0.5)


def matern_process(train: TrainingSet, rng: Rng) -> Network:
    """Bends each column, then mixes them, for the likelihood of a smooth Gaussian process."""
    form = WarpedARD(train.piecewise.source, _gates(train, 1.0), _axes(train, _WIDTH))
    rates, batches = [0.1, 0.1, 0.06, 0.02 * _narrowing(train)], _batches(train, form, 192, rng)
    return _fit_kriging(train, form, rates, batches, train.settings.n_steps(90, 0.3), 1.5)


def soft_neighbors(
    train: TrainingSet, rng: Rng, width: int = _WIDTH, n_hidden: int = 64
) -> Network:
    """A small network under which a row's soft neighbours share its target."""
    axes = _axes(train, width) * np.exp(_gates(train, 3.0))[:, None]
    linear = np.pad(axes, ((0, len(train.piecewise.source)), (0, width - axes.shape[1])))
    layers = Layers(train.columns, [n_hidden, width] if n_hidden else [], rng, linear)
    if n_hidden:
        layers.matrices[0] *= 2.5 * np.sqrt(len(train.columns) / train.scaled.shape[1])
        layers.matrices[0][train.scaled.shape[1] :] *= 0.5
        layers.biases[0][:] = 0.3 * rng.standard_normal(n_hidden)
    size, loss = min(_CANDIDATES, len(train)), train.loss
    buffers, is_even = make_buffers(size, min(size, _ANCHORS)), not np.ptp(loss.weight)
    targets = loss.labels if isinstance(loss, CrossEntropy) and not loss.is_ordered else loss.codes

    def gradients() -> list[Array]:
        rows = train.draw(size, rng)
        groups = None if train.groups is None else train.groups[rows]
        batch = Batch(targets[rows], None if is_even else loss.weight[rows], groups)
        points = layers.forward(train.features(rows))
        return [layers.backward(neighbor_loss(points, batch, buffers)[1])]

    rates = layers.rates(0.05, _LAYER_RATE * _narrowing(train), _LAYER_RATE)
    n_steps = train.settings.n_steps(100, 0.5)
    calm = min(1.0, (300 / n_steps) ** 0.5)  # a long run needs less haste
    descend(gradients, [layers.flat], [rates], calm * falling(n_steps))
    return layers.network()


def _fit_kriging(
    train: TrainingSet,
    form: WarpedARD,
    rates: list[float],
    batches: Iterator[Array],
    n_steps: int,
    nu: float,
) -> Network:
    log_noise = np.full(1, np.log(0.1), np.float32)

    def gradients() -> list[Array] | None:
        rows = next(batches)
        turns = None
        if train.groups is not None:  # no two rows of a group have the same turn
            turns = pd.Series(rows).groupby(train.groups[rows]).cumcount().to_numpy()
        if train.blocks is not None:
            turns = train.blocks[rows] + (0 if turns is None else (train.blocks.max() + 1) * turns)
        points = form.forward(train.features(rows))
        known = train.loss.codes[rows], train.loss.precision[rows], turns
        # Rounding can spoil a batch of far-flung, repeated rows. The next batch will do.
        with suppress(np.linalg.LinAlgError):
            _, gradient, onto_noise = kriging_loss(points, log_noise[0], *known, nu=nu)
            return [*form.backward(gradient), np.full_like(log_noise, onto_noise)]
        return None

    descend(gradients, [*form.parameters, log_noise], [*rates, 0.15], falling(n_steps))
    return form.member()


def _batches(train: TrainingSet, form: WarpedARD, size: int, rng: Rng) -> Iterator[Array]:
    """Random batches, which show the broad shape, in turn with compact ones, which show detail."""
    while len(train) < 2 * size:
        yield train.draw(size, rng)
    while True:
        pool = train.draw(16 * size, rng)
        points = form.forward(train.features(pool))
        lengths = np.einsum("ij,ij->i", points, points)
        for centre in points[:8]:
            yield train.draw(size, rng)
            yield pool[np.argpartition(lengths - 2 * (points @ centre), size)[:size]]


def _gates(train: TrainingSet, distance: float) -> Array:
    """Equal log scales that put rows this far apart."""
    scale = distance / typical_distance(train.scaled[:1000])
    return np.full(train.scaled.shape[1], np.log(scale), np.float32)


def _narrowing(train: TrainingSet) -> float:
    """Adam moves every weight alike, so a sum over many columns needs a lower rate."""
    return min(1.0, (32 / train.scaled.shape[1]) ** 0.5)


def _axes(train: TrainingSet, width: int) -> Array:
    """The columns themselves, or the leading principal axes of more than ``width``."""
    if train.scaled.shape[1] <= width:
        return np.eye(train.scaled.shape[1], dtype=np.float32)
    sample = train.scaled[:2000]
    return np.linalg.eigh(sample.T @ sample)[1][:, : -width - 1 : -1].copy()

"""The members that are trained by minibatches. Each errs in its own way, so their average gains."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from nearwise._math.kriging import typical_distance
from nearwise._math.optimize import descend, falling
from nearwise._metrics.auto.members.losses import kriging_loss, output_loss
from nearwise._metrics.auto.members.maps import MLP, Network, WarpedARD
from nearwise._metrics.auto.members.training_set import TrainingSet
from nearwise._metrics.linear.neighbor_losses import Batch, make_buffers, neighbor_loss
from nearwise._utils.types import Array, Rng

Trainer = Callable[[TrainingSet, Rng], Network]

_WIDTH = 16
_N_HIDDEN = 128
_ANCHORS, _CANDIDATES = 192, 512
_LAYER_RATE = 0.018


def columnwise(train: TrainingSet, rng: Rng) -> Network:
    """Bends and weighs each column on its own, for the least left-out error of kriging."""
    form = WarpedARD(train.piecewise.source, _gates(train, 0.5), None)
    batches = _batches(train, form, 256, rng)
    return _fit_kriging(train, form, [0.1, 0.1, 0.05], batches, _steps(train, 60, 0.3), 0.5)


def matern_process(train: TrainingSet, rng: Rng) -> Network:
    """Bends each column, then mixes them, for the likelihood of a smooth Gaussian process."""
    form = WarpedARD(train.piecewise.source, _gates(train, 1.0), _axes(train, _WIDTH))
    rates, batches = [0.1, 0.1, 0.06, 0.02 * _narrowing(train)], _batches(train, form, 192, rng)
    return _fit_kriging(train, form, rates, batches, _steps(train, 90, 0.3), 1.5)


def soft_neighbors(
    train: TrainingSet, rng: Rng, width: int = _WIDTH, n_hidden: int = 64
) -> Network:
    """A small network under which a row's soft neighbours share its target."""
    axes = _axes(train, width) * np.exp(_gates(train, 3.0))[:, None]
    linear = np.pad(axes, ((0, len(train.piecewise.source)), (0, width - axes.shape[1])))
    form = MLP(train.columns, np.zeros(len(axes), np.float32), linear, n_hidden, rng)
    size, even = min(_CANDIDATES, len(train)), not np.ptp(train.weight)
    buffers = make_buffers(size, min(size, _ANCHORS))

    def gradient(points: Array, rows: Array) -> Array:
        groups = None if train.groups is None else train.groups[rows]
        batch = Batch(train.answers[rows], None if even else train.weight[rows], groups)
        return neighbor_loss(points, batch, buffers)[1]

    return _fit_layers(train, form, gradient, size, _steps(train, 100, 0.5), 0.05, rng)


def predictive(train: TrainingSet, rng: Rng) -> Network:
    """A small network that predicts the target. Its outputs and hidden units are the map."""
    linear = np.zeros((len(train.columns), train.n_outputs))
    gates = np.zeros(train.scaled.shape[1], np.float32)
    form = MLP(train.columns, gates, linear, _N_HIDDEN, rng)

    def gradient(outputs: Array, rows: Array) -> Array:
        return output_loss(outputs, train.answers[rows], train.weight[rows])[1]

    size = 128 if len(train) < 10_000 else 256
    net = _fit_layers(train, form, gradient, size, _steps(train, 200, 0.7), 0.03, rng)
    sample, strength = train.features(slice(1000)), np.linalg.norm(net.outer, axis=1)
    strength *= 2.5 / typical_distance(net.hidden(sample) * strength)
    unit = 1 / typical_distance(net.apply(sample))
    outer = np.hstack([unit * net.outer, np.diag(strength)])
    return Network(np.pad(unit * net.linear, ((0, 0), (0, _N_HIDDEN))), net.inner, net.bias, outer)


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
        known = train.targets[rows], train.weight[rows], turns
        # Rounding can spoil a batch of far-flung, repeated rows. The next batch will do.
        with suppress(np.linalg.LinAlgError):
            _, gradient, onto_noise = kriging_loss(points, log_noise[0], *known, nu=nu)
            return [*form.backward(gradient), np.full_like(log_noise, onto_noise)]
        return None

    descend(gradients, [*form.parameters, log_noise], [*rates, 0.15], falling(n_steps))
    return form.member()


def _fit_layers(
    train: TrainingSet,
    form: MLP,
    gradient: Callable[[Array, Array], Array],
    size: int,
    n_steps: int,
    gate_rate: float,
    rng: Rng,
) -> Network:
    rates = [gate_rate, _LAYER_RATE * _narrowing(train), _LAYER_RATE, _LAYER_RATE]
    calm = min(1.0, (300 / n_steps) ** 0.5)  # a long run needs less haste

    def gradients() -> list[Array]:
        rows = train.draw(size, rng)
        return form.backward(gradient(form.forward(train.features(rows)), rows))

    descend(gradients, form.parameters, rates, calm * falling(n_steps))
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


def _steps(train: TrainingSet, usual: int, growth: float) -> int:
    """More rows repay more steps, and a handful are learned in a few."""
    factor = min(1.0, len(train) / 150) ** 0.8 * max(1.0, len(train) / 2400) ** growth
    return max(5, round(usual * factor))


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

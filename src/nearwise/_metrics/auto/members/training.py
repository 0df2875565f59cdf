"""The members that are trained by minibatches. Each errs in its own way, so their average gains."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from nearwise._math.kriging import typical_distance
from nearwise._math.optimize import Adam
from nearwise._metrics.auto.members.losses import kriging_loss, output_loss
from nearwise._metrics.auto.members.maps import Layered, Member, Warped
from nearwise._metrics.auto.members.training_set import Lesson
from nearwise._metrics.linear.neighbor_losses import Batch, make_buffers, neighbor_loss
from nearwise._utils.types import Array, Rng

Trainer = Callable[[Lesson, Rng], Member]

_WIDTH = 16
_N_HIDDEN = 128
_ANCHORS, _CANDIDATES = 192, 512
_LAYER_RATE = 0.018


def columnwise(lesson: Lesson, rng: Rng) -> Member:
    """Bends and weighs each column on its own, for the least left-out error of kriging."""
    form = Warped(lesson.ramps.source, _gates(lesson, 0.5), None)
    batches = _batches(lesson, form, 256, rng)
    return _fit_kriging(lesson, form, [0.1, 0.1, 0.05], batches, _steps(lesson, 60, 0.3), False)


def smooth(lesson: Lesson, rng: Rng) -> Member:
    """Bends each column, then mixes them, for the likelihood of a smooth Gaussian process."""
    form = Warped(lesson.ramps.source, _gates(lesson, 1.0), _axes(lesson, _WIDTH))
    rates, batches = [0.1, 0.1, 0.06, 0.02 * _narrowing(lesson)], _batches(lesson, form, 192, rng)
    return _fit_kriging(lesson, form, rates, batches, _steps(lesson, 90, 0.3), True)


def neighborly(lesson: Lesson, rng: Rng, width: int = _WIDTH, n_hidden: int = 64) -> Member:
    """A small network under which a row's soft neighbours share its target."""
    axes = _axes(lesson, width) * np.exp(_gates(lesson, 3.0))[:, None]
    linear = np.pad(axes, ((0, len(lesson.ramps.source)), (0, width - axes.shape[1])))
    form = Layered(lesson.columns, np.zeros(len(axes), np.float32), linear, n_hidden, rng)
    size, even = min(_CANDIDATES, len(lesson)), not np.ptp(lesson.weight)
    buffers = make_buffers(size, min(size, _ANCHORS))

    def slope(points: Array, rows: Array) -> Array:
        groups = None if lesson.groups is None else lesson.groups[rows]
        batch = Batch(lesson.answers[rows], None if even else lesson.weight[rows], groups)
        return neighbor_loss(points, batch, buffers)[1]

    return _fit_layers(lesson, form, slope, size, _steps(lesson, 100, 0.5), 0.05, rng)


def predictive(lesson: Lesson, rng: Rng) -> Member:
    """A small network that predicts the target. Its outputs and hidden units are the map."""
    linear = np.zeros((len(lesson.columns), lesson.n_outputs))
    gates = np.zeros(lesson.tamed.shape[1], np.float32)
    form = Layered(lesson.columns, gates, linear, _N_HIDDEN, rng)

    def slope(outputs: Array, rows: Array) -> Array:
        return output_loss(outputs, lesson.answers[rows], lesson.weight[rows])[1]

    size = 128 if len(lesson) < 10_000 else 256
    net = _fit_layers(lesson, form, slope, size, _steps(lesson, 200, 0.7), 0.03, rng)
    sample, strength = lesson.features(slice(1000)), np.linalg.norm(net.outer, axis=1)
    strength *= 2.5 / typical_distance(net.hidden(sample) * strength)
    unit = 1 / typical_distance(net.apply(sample))
    outer = np.hstack([unit * net.outer, np.diag(strength)])
    return Member(np.pad(unit * net.linear, ((0, 0), (0, _N_HIDDEN))), net.inner, net.bias, outer)


def _fit_kriging(
    lesson: Lesson,
    form: Warped,
    rates: list[float],
    batches: Iterator[Array],
    n_steps: int,
    is_smooth: bool,
) -> Member:
    log_noise = np.full(1, np.log(0.1), np.float32)
    adam = Adam([*form.parameters, log_noise], [*rates, 0.15])
    for share, rows in zip(_falling(n_steps), batches, strict=False):
        turns = None
        if lesson.groups is not None:  # no two rows of a group have the same turn
            turns = pd.Series(rows).groupby(lesson.groups[rows]).cumcount().to_numpy()
        points = form.forward(lesson.features(rows))
        known = lesson.targets[rows], lesson.weight[rows], turns
        # Rounding can spoil a batch of far-flung, repeated rows. The next batch will do.
        with suppress(np.linalg.LinAlgError):
            _, slope, onto_noise = kriging_loss(points, log_noise[0], *known, smooth=is_smooth)
            adam.step([*form.backward(slope), np.full_like(log_noise, onto_noise)], share)
    return form.member()


def _fit_layers(
    lesson: Lesson,
    form: Layered,
    slope: Callable[[Array, Array], Array],
    size: int,
    n_steps: int,
    gate_rate: float,
    rng: Rng,
) -> Member:
    rates = [gate_rate, _LAYER_RATE * _narrowing(lesson), _LAYER_RATE, _LAYER_RATE]
    adam = Adam(form.parameters, rates)
    calm = min(1.0, (300 / n_steps) ** 0.5)  # a long run needs less haste
    for share in _falling(n_steps):
        rows = lesson.draw(size, rng)
        adam.step(form.backward(slope(form.forward(lesson.features(rows)), rows)), calm * share)
    return form.member()


def _batches(lesson: Lesson, form: Warped, size: int, rng: Rng) -> Iterator[Array]:
    """Random batches, which show the broad shape, in turn with compact ones, which show detail."""
    while len(lesson) < 2 * size:
        yield lesson.draw(size, rng)
    while True:
        pool = lesson.draw(16 * size, rng)
        points = form.forward(lesson.features(pool))
        lengths = np.einsum("ij,ij->i", points, points)
        for centre in points[:8]:
            yield lesson.draw(size, rng)
            yield pool[np.argpartition(lengths - 2 * (points @ centre), size)[:size]]


def _falling(n_steps: int) -> Array:
    """Each step's share of the rate: all of it, then falling to nothing over the second half."""
    return np.minimum(1, 2 * np.arange(n_steps, 0, -1) / n_steps)


def _steps(lesson: Lesson, usual: int, growth: float) -> int:
    """More rows repay more steps, and a handful are learned in a few."""
    factor = min(1.0, len(lesson) / 150) ** 0.8 * max(1.0, len(lesson) / 2400) ** growth
    return max(5, round(usual * factor))


def _gates(lesson: Lesson, distance: float) -> Array:
    """Equal log scales that put rows this far apart."""
    scale = distance / typical_distance(lesson.tamed[:1000])
    return np.full(lesson.tamed.shape[1], np.log(scale), np.float32)


def _narrowing(lesson: Lesson) -> float:
    """Adam moves every weight alike, so a sum over many columns needs a lower rate."""
    return min(1.0, (32 / lesson.tamed.shape[1]) ** 0.5)


def _axes(lesson: Lesson, width: int) -> Array:
    """The columns themselves, or the leading principal axes of more than ``width``."""
    if lesson.tamed.shape[1] <= width:
        return np.eye(lesson.tamed.shape[1], dtype=np.float32)
    sample = lesson.tamed[:2000]
    return np.linalg.eigh(sample.T @ sample)[1][:, : -width - 1 : -1].copy()

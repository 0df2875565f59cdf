"""The member for a clean target that a few exact combinations of the columns decide.

Minibatches never resolve the faint differences between nearly collinear columns. A network of a few
tanh units, trained to convergence on whitened columns, does.
"""

import numpy as np
from scipy.optimize import minimize

from nearwise._ensemble.training_set import TrainingSet
from nearwise._math.kriging import typical_distance
from nearwise._math.network import Network
from nearwise._utils.types import Array, Rng

_N_UNITS = 3
_N_STARTS = 3
_CLEAN = 0.25  # more starts pay only if the first leaves less than this share of the loss
_DECAY = 0.02
_EDGE = 2.5  # past it, a unit has made up its mind
_MOST_AXES = 64
_MOST_CELLS = 2**16


def narrow(train: TrainingSet, rng: Rng) -> Network:
    """The map is the units' inputs, clipped where the units level off."""
    n_inputs = min(train.scaled.shape[1], _MOST_AXES)
    train = train.take(slice(max(500, _MOST_CELLS // (n_inputs + train.loss.n_outputs))))
    mean = train.scaled.mean(axis=0, dtype=float)
    centred = train.scaled - mean
    _, spreads, axes = np.linalg.svd(centred / np.sqrt(len(centred)), full_matrices=False)
    whitening = axes[:n_inputs].T / np.sqrt(spreads[:n_inputs] ** 2 + 1e-4)
    whitening /= np.sqrt((centred @ whitening).var(axis=0).sum()) or 1.0
    X = np.column_stack([centred @ whitening, np.ones(len(centred))])
    firsts, strengths = [], []
    for _ in range(_N_STARTS):
        start = 0.2 * rng.standard_normal(
            (X.shape[1] + train.loss.n_outputs) * _N_UNITS + train.loss.n_outputs
        )
        limits = {"maxiter": int(np.clip(len(X) // 3, 15, 200)), "ftol": 1e-6}
        found = minimize(narrow_loss, start, (X, train), "L-BFGS-B", jac=True, options=limits)
        first, second = _layers(found.x, X.shape[1])
        firsts.append(first)
        strengths.append(np.linalg.norm(second[1:], axis=1))
        if len(X) < 400 or found.fun > _CLEAN * narrow_loss(0 * start, X, train)[0]:
            break
    first, strength = np.hstack(firsts), np.concatenate(strengths)
    inner = np.pad(whitening @ first[:-1], ((0, len(train.piecewise.source)), (0, 0)))
    bias, sums = first[-1] - mean @ inner[: len(mean)], X @ first
    # A little of the unclipped inputs keeps apart the rows that lie past every edge.
    linear = inner * strength * (0.1 / typical_distance(sums * strength))
    outer = np.diag(strength) / typical_distance(np.clip(sums, -_EDGE, _EDGE) * strength)
    weights = [np.hstack([inner, inner]), np.vstack([outer, -outer])]
    biases = [np.append(bias + _EDGE, bias - _EDGE), np.zeros(len(outer))]
    layers = ([part.astype(np.float32) for part in own] for own in (weights, biases))
    return Network(linear.astype(np.float32), *layers)


def narrow_loss(weights: Array, X: Array, train: TrainingSet) -> tuple[float, Array]:
    """The network's penalised loss and its gradient. X's last column is all ones."""
    first, second = _layers(weights, X.shape[1])
    hidden = np.tanh(X @ first)
    loss, gradient, _ = train.loss.derivatives(hidden @ second[1:] + second[0])
    loss, gradient = (own / train.loss.weight.sum(dtype=float) for own in (loss, gradient))
    parts = (
        X.T @ (gradient @ second[1:].T * (1 - hidden**2)),
        gradient.sum(axis=0),
        hidden.T @ gradient,
    )
    pull = _DECAY / len(X) * weights
    loss += float(pull @ weights) / 2
    return loss, np.concatenate([part.ravel() for part in parts]) + pull


def _layers(weights: Array, n_inputs: int) -> tuple[Array, Array]:
    cut = n_inputs * _N_UNITS
    return weights[:cut].reshape(-1, _N_UNITS), weights[cut:].reshape(_N_UNITS + 1, -1)

"""The members for small, noisy tables: a sum of one curve or line for each column, by ridge."""

import numpy as np

from nearwise._ensemble.training_set import TrainingSet
from nearwise._math.kriging import typical_distance
from nearwise._math.network import Network
from nearwise._math.ridge import loo_ridge
from nearwise._utils.types import Array, Rng

_MOST_CELLS = 2**22


def additive(train: TrainingSet, rng: Rng) -> Network:
    """The map is the sum's prediction, beside the columns scaled by how much each adds to it."""
    train = train.take(slice(max(3000, _MOST_CELLS // len(train.columns))))
    features, columns = train.features(), train.columns
    scale = np.where(np.arange(len(columns)) < train.scaled.shape[1], 1, 0.7).astype(np.float32)
    coefficients = _ridge_on(train, features, scale)
    effects = _effects(features[:1000], coefficients, columns)
    coefficients = _ridge_on(train, features, scale * np.sqrt(effects + 0.02)[columns])
    return _beside_columns(train, coefficients, 2.0)


def trend(train: TrainingSet, rng: Rng) -> Network:
    """The same with straight lines. A little of the columns parts rows of equal prediction."""
    coefficients = loo_ridge(train.scaled, train.loss.codes, train.loss.weight, train.groups)
    return _beside_columns(
        train, np.pad(coefficients, ((0, len(train.piecewise.source)), (0, 0))), 0.1
    )


def _beside_columns(train: TrainingSet, coefficients: Array, distance: float) -> Network:
    """Rows are typically 1 apart in the prediction, and ``distance`` apart in the columns."""
    features = train.features(slice(1000))
    effects = np.sqrt(_effects(features, coefficients, train.columns) + 0.01)
    effects *= distance / typical_distance(train.scaled[:1000] * effects)
    scaled = np.eye(len(train.columns), len(effects)) * effects
    matrix = np.hstack([coefficients / typical_distance(features @ coefficients), scaled])
    return Network.of_matrix(matrix.astype(np.float32))


def _ridge_on(train: TrainingSet, features: Array, scale: Array) -> Array:
    return scale[:, None] * loo_ridge(
        features * scale, train.loss.codes, train.loss.weight, train.groups
    )


def _effects(features: Array, coefficients: Array, columns: Array) -> Array:
    """The spread of each column's curve, as a share of the largest."""
    features = features - features.mean(axis=0)
    together = (
        (features.T @ features) * (coefficients @ coefficients.T) * (columns[:, None] == columns)
    )
    spread = np.sqrt(np.maximum(np.bincount(columns, together.sum(axis=1)), 0))
    return (spread / (spread.max() or 1.0)).astype(np.float32)

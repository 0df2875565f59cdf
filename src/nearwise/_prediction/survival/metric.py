"""The metric that is learned from censored times."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from nearwise._columns.encoder import Encoded
from nearwise._ensemble.features import Features as Basis
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._metrics.maps import Map
from nearwise._prediction.survival.process import Landmarks, n_tried, spread
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_MOST_OUTPUTS = 128
_CURVES_SHARE = 0.3  # of the mean squared distance


@stored("hazard-map")
@dataclass(eq=False)
class HazardMap(Map):
    """The columns, each scaled by how much the hazard moves with it, beside their risk curves.

    The curves are those of an additive Cox model. The scales come from a kernel model, so they
    also find the columns that count only together.
    """

    basis: Annotated[Basis, "basis"]
    matrix: Annotated[Array, "matrix: float[_, _]"]

    @classmethod
    def learn(cls, table: Encoded, rows: Array, target: Durations, weight: Array, rng: Rng) -> Self:
        """From these rows, which have this target and these weights."""
        chosen = rng.permutation(len(rows))[: n_tried(len(rows))]
        X, known = table.training[rows[chosen]], target.take(chosen)
        basis = Basis.fit(X, known.known - known.known.mean(axis=0), table.encoder, False, rng)
        scaled = basis.scaled(X, np.float64)
        features, width = basis.piecewise.expand(scaled), basis.width
        sets = RiskSets.of(known.time, known.event, weight[chosen], known.entry)
        owners = np.append(table.encoder.source[basis.columns], np.full(len(basis.origin), -1))
        curves = _additive(features, owners, basis.piecewise.source, sets)[:, None]
        curves = curves * (basis.piecewise.columns(width)[:, None] == np.arange(width))
        effects = features @ curves
        relevance = effects.std(axis=0) + 0.4 * effects.std(axis=0).mean()
        for _ in range(2):
            relevance = _sensitivities(scaled, relevance, sets, float(effects.sum(axis=1).var()))
        scales = np.sqrt(relevance)
        scales *= np.sqrt(1 - _CURVES_SHARE) / spread(scaled * scales)
        curves *= np.sqrt(_CURVES_SHARE) / spread(effects)
        matrix = np.hstack([np.eye(len(curves), width) * scales, curves])
        if matrix.shape[1] > _MOST_OUTPUTS:
            axes = np.linalg.eigh(np.cov(features[:4000] @ matrix, rowvar=False))[1]
            matrix = matrix @ axes[:, -_MOST_OUTPUTS:]
        return cls(basis, matrix)

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        points = np.empty((encoded.shape[0], self.matrix.shape[1]))
        for block in row_blocks(encoded):
            scaled = self.basis.scaled(encoded[block], np.float64)
            points[block] = self.basis.piecewise.expand(scaled) @ self.matrix
        return points


def _additive(features: Array, owners: Array, bent: Array, sets: RiskSets) -> Array:
    """Cox's coefficients. Each column's line, and its bends, has a prior variance of its own.

    The variances follow MacKay's updates, drawn towards the mean of their kind.
    """
    lines = np.unique(owners, return_inverse=True)[1]
    group = np.append(lines, lines.max() + 1 + np.unique(bent, return_inverse=True)[1])
    kind = (np.arange(group.max() + 1) > lines.max()).astype(np.intp)
    variance = np.full(len(kind), min(0.03, 3 / len(group)))
    found: Any = None
    for _ in range(10 if len(group) < 500 else 3):
        found, precision, _ = fit_cox(features, sets, variance[group], found, 0.1)
        unsure = np.diag(np.linalg.inv(precision)) / variance[group]
        learned, squares = np.bincount(group, 1 - unsure), np.bincount(group, found**2)
        usual = (np.bincount(kind, squares) + 0.01) / (np.bincount(kind, learned) + 0.5)
        variance = (squares + usual[kind]) / (learned + 1)
    return fit_cox(features, sets, variance[group], found).coefficients


def _sensitivities(scaled: Array, relevance: Array, sets: RiskSets, variance: float) -> Array:
    """The root mean squared slope of a kernel model's log hazard, along each column."""
    scales = np.sqrt(relevance)
    scales *= 1.5 / spread(scaled * scales)
    points = scaled * scales
    landmarks = Landmarks.of(points, 1.0)
    found = fit_cox(landmarks.features(points), sets, max(0.5, 1.5 * variance)).coefficients
    points = points[:2000]
    pulls = np.exp(-cdist(points, landmarks.points)) * (landmarks.root @ found)
    slopes = (pulls @ landmarks.points - pulls.sum(axis=1, keepdims=True) * points) * scales
    return np.asarray(np.sqrt(np.square(slopes).mean(axis=0)) * scaled.std(axis=0) + 1e-12)

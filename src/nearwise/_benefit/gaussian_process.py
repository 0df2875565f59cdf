"""Kriging of noisy values through a few landmark rows, in time linear in the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nearwise._benefit.single_effects import log_evidence
from nearwise._utils.blocks import slices
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Rng

MAX_LANDMARKS = 128
_REACHES = (0.5, 1.5)  # of the kernel, in typical distances between rows
_RIDGES = np.geomspace(1e-5, 1.0, 21)  # as shares of the total weight


@register
@dataclass(frozen=True)
class Surface:
    """A weighted mean of the rows' values, in which near rows count most."""

    landmarks: Array  # (n_landmarks, n_outputs)
    reach: float
    centre: Array  # (n_landmarks,) the rows' mean kernel
    mean: float
    coefficients: Array  # (n_landmarks,)
    doubt: Array  # (n_landmarks, rank) a root of the coefficients' posterior covariance

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The value at each point, and the variance of its departure from the mean."""
        values, variances = np.empty((2, len(points)))
        for block in slices(len(points), 8192):
            near = _kernel(cdist(points[block], self.landmarks), self.reach) - self.centre
            values[block] = self.mean + near @ self.coefficients
            variances[block] = np.square(near @ self.doubt).sum(axis=1)
        return values, variances


def fit_surface(points: Array, y: Array, weight: Array, rng: Rng) -> Surface:
    """Krige y, whose noise has variance ∝ 1 / weight.

    The kernel's reach is the likelier of two, and the result is averaged over the ridge by its
    likelihood, so values that are only noise give a nearly flat surface.
    """
    chosen = rng.choice(len(y), min(MAX_LANDMARKS, len(y) // 4 + 1), replace=False)
    distances = cdist(points, points[chosen])
    typical = float(np.sqrt(np.mean(distances**2))) or 1.0
    share = weight / weight.sum()
    mean = float(share @ y)
    centred = y - mean
    total, ridges = float(weight @ centred**2), _RIDGES * weight.sum()

    def attempt(reach: float) -> tuple[float, Surface]:
        near = _kernel(distances, reach)
        values, vectors = np.linalg.eigh(near[chosen])
        kept = values > 1e-6 * values[-1]
        basis, centre = vectors[:, kept] / np.sqrt(values[kept]), share @ near
        rooted = (near - centre) * np.sqrt(weight)[:, None]
        values, vectors = np.linalg.eigh(basis.T @ (rooted.T @ rooted) @ basis)
        basis = basis @ vectors
        scores = (centred * np.sqrt(weight)) @ rooted @ basis
        fits = log_evidence(values, scores, total, len(y), ridges, None)
        odds = np.exp(fits - fits.max())
        gains = (1 / (np.maximum(values, 0)[:, None] + ridges)) @ (odds / odds.sum())
        noise = max(total - gains @ scores**2, 0.0) / len(y)
        coefficients, doubt = basis @ (gains * scores), basis * np.sqrt(noise * gains)
        surface = Surface(points[chosen], reach, centre, mean, coefficients, doubt)
        return fits.max() + np.log(odds.sum()), surface

    return max((attempt(reach * typical) for reach in _REACHES), key=lambda tried: tried[0])[1]


def _kernel(distances: Array, reach: float) -> Array:
    """Matérn's kernel of order 3/2: smooth, yet able to follow a step."""
    scaled = np.minimum(distances * (np.sqrt(3) / reach), 60)
    return np.asarray((1 + scaled) * np.exp(-scaled))

"""Kriging of noisy values through a few landmark rows, in time linear in the rows."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.spatial.distance import cdist

from nearwise._benefit.single_effects import log_evidence
from nearwise._math.kernels import matern
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

MAX_LANDMARKS = 128
_LENGTH_SCALES = (0.5, 1.5)  # of the kernel, in typical distances between rows
_RIDGES = np.geomspace(1e-5, 1.0, 21)  # as shares of the total weight


@stored("nystroem-process")
@dataclass(frozen=True)
class NystroemProcess:
    """A weighted mean of the rows' values, in which near rows count most."""

    landmarks: Annotated[Array, "landmarks: float[landmarks, _]"]
    length_scale: Annotated[float, "length_scale"]
    centre: Annotated[Array, "centre: float[landmarks]"]  # the rows' mean kernel
    mean: Annotated[float, "mean"]
    coefficients: Annotated[Array, "coefficients: float[landmarks]"]
    # A root of the coefficients' posterior covariance
    covariance_root: Annotated[Array, "covariance_root: float[landmarks, _]"]

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The value at each point, and the variance of its departure from the mean."""
        values, variances = np.empty((2, len(points)))
        for block in slices(len(points), 8192):
            near = _kernel(cdist(points[block], self.landmarks), self.length_scale) - self.centre
            values[block] = self.mean + near @ self.coefficients
            variances[block] = np.square(near @ self.covariance_root).sum(axis=1)
        return values, variances


def fit_process(
    points: Array, y: Array, weight: Array, rng: Rng, design_effect: float = 1.0
) -> NystroemProcess:
    """Krige y, whose noise has variance ∝ 1 / weight. ``design_effect`` rows count as one.

    The kernel's length scale is the likelier of two, and the result is averaged over the ridge by
    its likelihood, so values that are only noise give a nearly flat process.
    """
    chosen = rng.choice(len(y), min(MAX_LANDMARKS, len(y) // 4 + 1), replace=False)
    distances = cdist(points, points[chosen])
    typical = float(np.sqrt(np.mean(distances**2))) or 1.0
    share, n_rows = weight / weight.sum(), max(int(len(y) / design_effect), 1)
    mean = float(share @ y)
    centred = y - mean
    total, ridges = float(weight @ centred**2), _RIDGES * weight.sum()

    def attempt(length_scale: float) -> tuple[float, NystroemProcess]:
        near = _kernel(distances, length_scale)
        values, vectors = np.linalg.eigh(near[chosen])
        kept = values > 1e-6 * values[-1]
        basis, centre = vectors[:, kept] / np.sqrt(values[kept]), share @ near
        rooted = (near - centre) * np.sqrt(weight)[:, None]
        values, vectors = np.linalg.eigh(basis.T @ (rooted.T @ rooted) @ basis)
        basis = basis @ vectors
        scores = (centred * np.sqrt(weight)) @ rooted @ basis
        fits = log_evidence(values, scores, total, n_rows, ridges, None)
        odds = np.exp(fits - fits.max())
        gains = (1 / (np.maximum(values, 0)[:, None] + ridges)) @ (odds / odds.sum())
        noise = max(total - gains @ scores**2, 0.0) / n_rows
        coefficients, covariance_root = basis @ (gains * scores), basis * np.sqrt(noise * gains)
        process = NystroemProcess(
            points[chosen], length_scale, centre, mean, coefficients, covariance_root
        )
        return fits.max() + np.log(odds.sum()), process

    return max(
        (attempt(length_scale * typical) for length_scale in _LENGTH_SCALES),
        key=lambda tried: tried[0],
    )[1]


def _kernel(distances: Array, length_scale: float) -> Array:
    """Matérn's kernel of order 3/2: smooth, yet able to follow a step."""
    return matern(np.minimum(distances * (np.sqrt(3) / length_scale), 60), 1.5)

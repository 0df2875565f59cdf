"""Kriging through a few landmark rows, with its variance, in time linear in the rows."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.special import softmax

from nearwise._math.kernels import nystroem_map
from nearwise._math.kriging import kernel
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_LANDMARKS = 128
_LENGTH_SCALE = 0.75  # in root mean squared distances between rows
_RIDGES = np.geomspace(1e-5, 1.0, 21)  # as shares of the total weight


@stored("nystroem-process")
@dataclass(frozen=True)
class NystroemProcess:
    """A Gaussian process with Matérn's kernel of order 3/2: smooth, yet able to follow a step."""

    landmarks: Annotated[Array, "landmarks: float[landmarks, _]"]
    length_scale: Annotated[float, "length_scale"]
    centre: Annotated[Array, "centre: float[landmarks]"]  # the rows' mean kernel
    mean: Annotated[float, "mean"]
    coefficients: Annotated[Array, "coefficients: float[landmarks]"]
    # A root of the coefficients' posterior covariance
    covariance_root: Annotated[Array, "covariance_root: float[landmarks, _]"]

    @classmethod
    def fit(cls, points: Array, y: Array, weight: Array, design_effect: float = 1.0) -> Self:
        """The rows are in random order, and ``design_effect`` of them count as one.

        The fit is averaged over the ridge by its likelihood, so noise gives a nearly flat process.
        """
        landmarks = points[: min(_MOST_LANDMARKS, len(y) // 4 + 1)]
        length_scale = _LENGTH_SCALE * float(np.sqrt(2 * points.var(axis=0).sum())) or 1.0
        near = _matern(points, landmarks, length_scale)
        centre, mean = weight @ near / weight.sum(), float(weight @ y / weight.sum())
        whitening, root = nystroem_map(near[: len(landmarks)]), np.sqrt(weight)
        features, target = root[:, None] * (near - centre) @ whitening, root * (y - mean)
        values, vectors = np.linalg.eigh(features.T @ features)
        scores, total = target @ features @ vectors, float(target @ target)
        n_rows, ridges = max(int(len(y) / design_effect), 1), _RIDGES * weight.sum()
        odds = softmax(ridge_likelihoods(values, scores, total, n_rows, ridges, None))
        gains, axes = (1 / (values.clip(0)[:, None] + ridges)) @ odds, whitening @ vectors
        noise = max(total - gains @ scores**2, 0.0) / n_rows
        posterior = axes @ (gains * scores), axes * np.sqrt(noise * gains)
        return cls(landmarks, length_scale, centre, mean, *posterior)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The value at each point, and the variance of its departure from the mean."""
        values, variances = np.empty((2, len(points)))
        for block in slices(len(points), 8192):
            near = _matern(points[block], self.landmarks, self.length_scale) - self.centre
            values[block] = self.mean + near @ self.coefficients
            variances[block] = np.square(near @ self.covariance_root).sum(axis=1)
        return values, variances


def ridge_likelihoods(
    values: Array, scores: Array, total: float, n_rows: int, ridges: Array, noise: float | None
) -> Array:
    """A ridge regression's log marginal likelihood at each of ``ridges``, up to a constant.

    ``values`` are the Gram matrix's eigenvalues, ``scores`` the target's products with the
    matching features and ``total`` its sum of squares.
    """
    values = values.clip(0)[:, None]
    left = np.maximum(total - (scores[:, None] ** 2 / (values + ridges)).sum(axis=0), 1e-300)
    misfit = n_rows * np.log(left) if noise is None else left / noise
    return np.asarray(-0.5 * (misfit + np.log1p(values / ridges).sum(axis=0)))


def _matern(A: Array, B: Array, length_scale: float) -> Array:
    scale = np.sqrt(3) / length_scale
    return kernel(A.astype(float) * scale, B.astype(float) * scale, nu=1.5)

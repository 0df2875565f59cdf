"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, 2007)."""

from dataclasses import dataclass

import numpy as np

from nearwise._metrics.linear.inputs import pair_differences
from nearwise._metrics.linear.logdet import Loss, minimise_near_identity, pair_loss
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("ITML")
@dataclass(eq=False, repr=False, kw_only=True)
class ITML(RefinedMetric):
    """The metric nearest to plain distance that keeps similar rows close and others far.

    Similar pairs should be nearer than one bound and dissimilar pairs farther than another. Both
    the change of metric and each pair's shortfall are measured by the LogDet divergence.

    Parameters
    ----------
    regularization : float, default=0.001
        How strongly M is held to plain distance. Raise it if there are few pairs for the columns.
    quantiles : tuple[float, float], default=(0.1, 0.5)
        The two bounds, as quantiles of the pairs' plain distances.
    n_pairs : int, default=1000
        How many pairs of each kind to draw from a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=500
    tol : float, default=1e-3
        Stop when two steps lower the objective by less than this share.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import math
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> pairs = nw.Pairs([(0, 1), (2, 3), (1, 4)], [(0, 2), (1, 3), (4, 5)], n_rows=6)
    >>> metric = nw.ITML().fit(X, pairs=pairs)
    >>> points = metric.transform(X)
    >>> math.dist(points[0], points[1]) < math.dist(points[0], points[2])
    True
    """

    regularization: float = 0.001
    quantiles: tuple[float, float] = (0.1, 0.5)
    n_pairs: int = 1000
    max_iter: int = 500
    tol: float = 1e-3

    __nearwise_sample__ = "pairs"

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("regularization", self.regularization, strict=True)
        if not isinstance(self.quantiles, tuple | list) or len(self.quantiles) != 2:
            raise ValueError(f"quantiles must be two numbers, not {self.quantiles!r}.")
        check_number("quantiles[0]", self.quantiles[0], 0, 1)
        check_number("quantiles[1]", self.quantiles[1], self.quantiles[0], 1)
        near, far = pair_differences(Z, supervision, self.n_pairs, rng, "ITML")
        squares = np.concatenate([near.squares(), far.squares()])
        weight = np.concatenate([near.weight, -far.weight])
        low, high = _quantiles(squares, np.abs(weight), self.quantiles)
        bounds = np.where(weight > 0, low, high)
        loss = bound_loss(np.vstack([near.values, far.values]), weight, bounds)
        return minimise_near_identity(
            loss, Z.shape[1], self.regularization, self.max_iter, self.tol
        )


def bound_loss(differences: Array, weight: Array, bounds: Array) -> Loss:
    """Σ |weight| × D(ξ, bound), D being the LogDet divergence.

    A pair of positive weight needs uᵀMu ≤ ξ, and one of negative weight uᵀMu ≥ ξ. The best slack ξ
    is the bound for a pair that meets it and uᵀMu for one that does not. That leaves a smooth
    problem in M alone, in place of the paper's projections onto one pair at a time.
    """
    size = np.abs(weight)
    least, most = np.where(weight > 0, 1.0, 0.0), np.where(weight > 0, np.inf, 1.0)

    def penalty(squares: Array) -> tuple[float, Array]:
        ratio = np.minimum(np.maximum(squares / bounds, least), most)
        return size @ (ratio - 1 - np.log(ratio)), size * (1 - 1 / ratio) / bounds

    return pair_loss(differences, penalty)


def _quantiles(squares: Array, weight: Array, shares: tuple[float, float]) -> Array:
    """Weighted quantiles, leaving out pairs of equal rows: a bound of 0 could never be met."""
    order = np.argsort(squares)
    order = order[squares[order] > 1e-12 * (weight @ squares)]
    below = np.cumsum(weight[order])
    return squares[order[np.searchsorted(below, np.multiply(shares, below[-1] * (1 - 1e-9)))]]

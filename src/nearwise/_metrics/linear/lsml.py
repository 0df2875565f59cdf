"""Metric learning from comparisons by least squares (Liu, Guo, Zhang, Wang and Liu, 2012)."""

from dataclasses import dataclass

import numpy as np

from nearwise._metrics.linear.inputs import comparison_differences, comparison_rows, prior_strength
from nearwise._metrics.linear.logdet import Loss, minimise_near_identity, pair_loss
from nearwise._metrics.linear.refined import RefinedMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("LSML")
@dataclass(eq=False, repr=False, kw_only=True)
class LSML(RefinedMetric):
    """Learns from comparisons: a is nearer to b than c is to d.

    Minimises the mean of max(0, d(a, b) − d(c, d))² plus the LogDet divergence from plain
    distance. From pairs or a target, it compares similar pairs with dissimilar ones.

    Parameters
    ----------
    regularization : float, default=0.01
        How strongly M is held to plain distance. It is multiplied by columns ÷ rows.
    n_pairs : int, default=2000
        How many comparisons to draw from pairs or a target.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    max_iter : int, default=500
    tol : float, default=1e-4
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
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> triplets = nw.Comparisons([(0, 1, 2), (3, 2, 1), (4, 1, 5)], n_rows=6)
    >>> metric = nw.LSML().fit(X, comparisons=triplets)
    >>> first, second = metric.get_mahalanobis_matrix().diagonal()
    >>> bool(first > 10 * second)
    True
    """

    regularization: float = 0.01
    n_pairs: int = 2000
    max_iter: int = 500
    tol: float = 1e-4

    __nearwise_sample__ = "pairs"

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_number("regularization", self.regularization, strict=True)
        rows, weight = comparison_rows(Z, supervision, self.n_pairs, rng, "LSML")
        near, far = comparison_differences(Z, rows, weight)
        loss = residual_loss(near.values, far.values, far.weight)
        strength = prior_strength(self.regularization, near, far)
        return minimise_near_identity(loss, Z.shape[1], strength, self.max_iter, self.tol)


def residual_loss(near: Array, far: Array, weight: Array) -> Loss:
    """Σ weight × max(0, ‖near‖ − ‖far‖)², lengths being under M.

    ``near`` and ``far`` are differences of rows, each of shape (n_comparisons, n_columns).
    """

    def penalty(squares: Array) -> tuple[float, Array]:
        lengths = np.sqrt(squares).reshape(2, -1)
        excess = np.maximum(lengths[0] - lengths[1], 0)
        slopes = weight * excess / np.maximum(lengths, 1e-100)
        slopes[1] *= -1
        return weight @ excess**2, slopes.ravel()

    return pair_loss(np.vstack([near, far]), penalty)

"""Mahalanobis's own distance, which needs no supervision."""

from dataclasses import dataclass, field

import numpy as np

from nearwise._math.linalg import fix_signs
from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng


@stored("Covariance")
@dataclass(eq=False, repr=False, kw_only=True)
class Covariance(LinearMetric):
    """Whitens the columns: M is the inverse of their covariance.

    It is unsupervised. ``fit`` accepts y, pairs, comparisons and groups, so that it can stand in
    for any learner, and uses none of them. It does use ``sample_weight``.

    Parameters
    ----------
    ridge : float, default=0
        Added to the covariance of the standardised columns, as a share of its mean eigenvalue.
        Directions in which no rows differ are left out.
    n_components : int, optional
        Keep this many of the directions of most variance.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    random_state : int, Generator or RandomState, optional
        Used only to sample or reduce a very large table.

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> import nearwise as nw
    >>> X, y = load_iris(return_X_y=True)
    >>> points = nw.Covariance().fit_transform(X)
    >>> np.allclose(np.corrcoef(points.T), np.eye(4))
    True
    """

    ridge: float = 0.0
    target: str = field(default="auto", init=False)

    _is_supervised = False

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        weight = np.ones(len(Z)) if supervision.weight is None else supervision.weight
        if np.count_nonzero(weight) < 2:
            raise ValueError("Covariance needs two rows whose sample_weight is above zero.")
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(Z.T, aweights=weight)))
        kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][: self.n_components]
        spread = np.sqrt(variances[kept] + self.ridge * variances.mean())
        return Solution(fix_signs((axes[:, kept] / spread).T))

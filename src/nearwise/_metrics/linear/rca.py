"""Relevant components analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearwise._math.linalg import whitener
from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.inputs import class_rows
from nearwise._metrics.linear.scatters import within_scatter
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.pairs import unchecked_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_SHRINKAGE = 2.0
_LEVELS = 16  # pairs' weights are rounded down to at most this many values


@stored("RCA")
@dataclass(eq=False, repr=False, kw_only=True)
class RCA(LinearMetric):
    """Shrinks the directions in which rows known to be alike vary (Bar-Hillel and others, 2005).

    M is the inverse of the covariance within chunklets. A chunklet is a class of y, or a set of
    rows that similar pairs link, as ``Pairs.from_sets`` makes. Dissimilar pairs play no part. A
    pair of small weight joins two chunklets only by that much.

    Parameters
    ----------
    ridge : float, optional
        Added to that covariance, as a share of its mean eigenvalue. By default it is
        2 × columns ÷ (rows − chunklets): the less evidence, the nearer to plain distance.
    n_components : int, optional
        Keep this many of the strongest outputs.
    pca_components : int, optional
        Learn on this many principal components of the standardised columns.
    target : {"auto", "classes", "numbers"}, default="auto"
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_outputs, n_columns)

    Examples
    --------
    >>> import math
    >>> import nearwise as nw
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.5], [1.1, 4.0], [0.2, 2.0], [0.9, 3.0]]
    >>> chunklets = nw.Pairs.from_sets([[0, 1, 4], [2, 3, 5]], n_rows=6)
    >>> metric = nw.RCA(ridge=0.01).fit(X, pairs=chunklets)
    >>> points = metric.transform(X)
    >>> math.dist(points[0], points[1]) < math.dist(points[0], points[2])
    True
    """

    ridge: float | None = None

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        within, freedom, total = np.zeros((Z.shape[1],) * 2), 0.0, 0.0
        for share, links in _by_strength(supervision):
            chunklets = class_rows(Z, links, rng, "RCA", most=None)
            mass = share * chunklets.weight.sum()
            within += mass * within_scatter(*chunklets)
            freedom += share * (len(chunklets.labels) - (chunklets.labels.max() + 1))
            total += mass
        ridge = _SHRINKAGE * Z.shape[1] / freedom if self.ridge is None else self.ridge
        return Solution(whitener(within / total, ridge))


def _by_strength(supervision: Supervision) -> Iterator[tuple[float, Supervision]]:
    """The similar pairs of at least each weight, with that weight's step up from the one below.

    The steps sum to 1. Summed over them, a weak link between two chunklets counts as little as its
    weight, where one set of chunklets would merge the two outright.
    """
    pairs = supervision.pairs
    if pairs is None or not len(pairs.similar):
        yield 1.0, supervision
        return
    strength = pairs.similar_weight
    if supervision.weight is not None:
        strength = strength * (supervision.weight[pairs.similar] > 0).all(axis=1)
    levels = np.unique(strength[strength > 0]) if strength.any() else np.ones(1)
    levels = levels[np.linspace(0, len(levels) - 1, min(len(levels), _LEVELS)).round().astype(int)]
    for level, step in zip(levels, np.diff(levels, prepend=0), strict=True):
        links = unchecked_pairs(pairs.similar[strength >= level], None, pairs.n_rows)
        yield step / levels[-1], replace(supervision, pairs=links)

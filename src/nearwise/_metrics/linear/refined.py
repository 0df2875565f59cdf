"""What the learners that start from a plain distance, and stay near it, share."""

from collections.abc import Callable

import numpy as np

from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.checks import check_count, check_number
from nearwise._utils.types import Array, Rng

_GLANCE = 32  # this many rows rule out most columns as two-valued


class RefinedMetric(LinearMetric):
    """An iterative learner that starts from plain distance. A subclass gives ``_refine``.

    In plain distance a column has unit spread, unless it has only two values, which then lie 1
    apart. At unit spread a rare category would outweigh every other column.
    """

    max_iter: int
    tol: float

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        raise NotImplementedError

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        return from_plain_distance(Z, lambda plain: self._refine(plain, supervision, rng))


def from_plain_distance(Z: Array, solve: Callable[[Array], Solution]) -> Solution:
    """What ``solve`` learns once each two-valued column's values lie 1 apart, as a map of Z."""
    if not _two_valued(Z[:_GLANCE]).any():
        return solve(Z)
    spans = np.ptp(Z, axis=0)
    scale = 1 / np.where(_two_valued(Z) & (spans > 0), spans, 1.0)
    solution = solve(Z * scale)
    return solution._replace(components=solution.components * scale)


def _two_valued(Z: Array) -> Array:
    """Whether each column has at most two values."""
    return ((Z.min(axis=0) == Z) | (Z.max(axis=0) == Z)).all(axis=0)

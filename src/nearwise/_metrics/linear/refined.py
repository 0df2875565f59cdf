"""What the learners that start from a plain distance, and stay near it, share."""

import numpy as np

from nearwise._metrics.base import LinearMetric
from nearwise._metrics.linear.solution import Solution
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

_GLANCE = 32  # this many rows rule out most columns as two-valued


class RefinedMetric(LinearMetric):
    """A learner that starts from plain distance. A subclass gives ``_refine``.

    In plain distance a column has unit spread, unless it has only two values, which then lie 1
    apart. At unit spread a rare category would outweigh every other column.
    """

    def _refine(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        raise NotImplementedError

    def _learn(self, Z: Array, supervision: Supervision, rng: Rng) -> Solution:
        if not _two_valued(Z[:_GLANCE]).any():
            return self._refine(Z, supervision, rng)
        spans = np.ptp(Z, axis=0)
        scale = 1 / np.where(_two_valued(Z) & (spans > 0), spans, 1.0)
        solution = self._refine(Z * scale, supervision, rng)
        return solution._replace(components=solution.components * scale)


def _two_valued(Z: Array) -> Array:
    """Whether each column has at most two values."""
    return ((Z.min(axis=0) == Z) | (Z.max(axis=0) == Z)).all(axis=0)

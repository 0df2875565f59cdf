"""What the users of an expert's pairs share."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.user import MetricUser
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array, Matrix, Rng


class JudgedUser(MetricUser):
    """A user of a metric that is linear by default, and that maps only the rows it needs."""

    def _default_metric(self) -> Any:
        return AutoMetric(linear=True)

    def _fit_lenient_metric(self, encoded: Matrix, supervision: Supervision, rng: Rng) -> None:
        """Fit the metric, without the pairs if none is similar: alone, the rest teach nothing."""
        if supervision.pairs is not None and not len(supervision.pairs.similar):
            supervision = replace(supervision, pairs=None)
        self._fit_metric(encoded, supervision, rng)

    def _embed_rows(self, encoded: Matrix, rows: Array) -> Array:
        """The points of these rows, with no copy of many rows of a wide table."""
        points = np.empty((len(rows), self._n_features_out))
        for block in slices(len(rows), max(256, 2**22 // encoded.shape[1])):
            points[block] = self._embed(encoded[rows[block]])
        return points

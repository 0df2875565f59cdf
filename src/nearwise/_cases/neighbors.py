"""Similar cases, with or without a target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearwise._cases.estimator import CaseEstimator
from nearwise._cases.records import Records
from nearwise._supervision.splits import others
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import read_target
from nearwise._utils.schema import stored
from nearwise._utils.types import Matrix, Rng, Table


@stored("MetricNeighbors")
@dataclass(eq=False, repr=False, kw_only=True)
class MetricNeighbors(CaseEstimator):
    """Finds the most similar training rows under a learned metric.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``, which is
        standardised distance when ``fit`` gets no supervision.
    n_neighbors : int, optional
        How many cases ``kneighbors`` gives unless told otherwise. By default 5.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables. See ``search_``.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Examples
    --------
    >>> import nearwise as nw
    >>> finder = nw.MetricNeighbors().fit([[0.0], [1.0], [5.0]])
    >>> finder.kneighbors([[4.0]], 2, return_distance=False).tolist()
    [[2, 1]]
    """

    n_neighbors: int | None = None

    def _learn(
        self, X: Table, y: Any, encoded: Matrix, records: Records, rng: Rng, **given: Any
    ) -> None:
        n_rows, kind = records.n_rows, getattr(self.metric, "target", "auto")
        target = None if y is None else read_target(y, n_rows, kind)
        del given["dates"]  # they serve only to choose among the cases
        supervision = Supervision.read(n_rows, target, **given)
        table = self._supervise(X, encoded, supervision, rng)
        self._fit_metric(table, supervision, rng)
        positions, points = np.arange(n_rows), self._embed(table.rows)
        if grades := getattr(given["comparisons"], "grades", None):
            positions = others(n_rows, grades.only_queries())
            points, target = points[positions], target and target.take(positions)
        cases = self._new_store(table.rows, positions, points, given["groups"], rng, target=target)
        self._keep(replace(cases, records=records), rng)

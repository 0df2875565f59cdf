"""Predicting numbers from similar cases."""

from typing import Annotated, Any, cast

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from nearwise._prediction.intervals import Intervals
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.targets import Numbers, Target
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Seed, Table


@stored("MetricRegressor")
class MetricRegressor(RegressorMixin, Predictor):
    """Predicts one number, or several, as a weighted sum of training cases.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``.
    rule : "auto", "kriging" or "vote"
        "auto" is kriging, or the mean of the nearest cases (a vote) if ``n_neighbors`` is given.
    n_neighbors : int, optional
        How many cases vote. Unless given, it is chosen by leave-one-out: see ``n_neighbors_``.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables, if FAISS is installed. See ``search_``.
    categorical, ignore : lists of columns, optional
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    metric_ : the fitted learner
    """

    intervals_: Annotated[Intervals, "intervals"]

    _rules = ("auto", "kriging", "vote")

    def __init__(
        self,
        metric: Any = None,
        *,
        rule: str = "auto",
        n_neighbors: int | None = None,
        search: str = "auto",
        categorical: Any = None,
        ignore: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.rule = rule
        self.n_neighbors = n_neighbors
        self.search = search
        self.categorical = categorical
        self.ignore = ignore
        self.random_state = random_state
        self.n_jobs = n_jobs

    def predict(self, X: Table) -> Array:
        """Each row's prediction: (n_rows,), or (n_rows, n_targets) if y had columns."""
        return self._as_given(self._scores(X))

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Conformal intervals, low then high: (n_rows, 2), or (n_rows, n_targets, 2).

        They hold the target for a share ``coverage`` of rows drawn like the training rows, and are
        wider where the errors on similar held-out cases were larger.
        """
        check_number("coverage", coverage, 0, 1, strict=True)
        scores = self._scores(X)
        half_widths = self.intervals_.half_widths(self.transform(X), coverage, self.n_jobs)
        return self._as_given(np.stack([scores - half_widths, scores + half_widths], axis=-1))

    def _as_given(self, values: Array) -> Array:
        return values[:, 0] if cast(Numbers, self.cases_.target).is_flat else values

    def _read_target(self, y: Any, n_rows: int) -> Target:
        return Numbers.read(y, n_rows)

    def _calibrate(self, tested: Array, scores: Array) -> None:
        cases = self.cases_
        errors = np.abs(cases.outcomes.coded(tested) - scores)
        groups = tested if cases.case_groups is None else cases.case_groups[tested]
        points = cases.index.points[tested]
        self.intervals_ = Intervals.fit(
            points, errors, cases.sample_weight(tested), groups, self.n_jobs
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

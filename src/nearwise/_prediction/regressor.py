"""Predicting numbers from similar cases."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from nearwise._prediction.intervals import Intervals
from nearwise._prediction.predictor import Predictor
from nearwise._supervision.targets.reading import Target, read_target, target_array
from nearwise._utils.checks import check_number
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Seed, Table


@register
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
        reach = self.intervals_.half_widths(self.transform(X), coverage, self.n_jobs)
        return self._as_given(np.stack([scores - reach, scores + reach], axis=-1))

    def _as_given(self, values: Array) -> Array:
        return values[:, 0] if self.flat_target_ else values

    def _read_target(self, y: Any, n_rows: int) -> Target:
        self.flat_target_ = target_array(y).ndim == 1
        return read_target(y, n_rows, "numbers")

    def _read_more(self, y: Any, n_rows: int) -> Target:
        array, width = target_array(y), self._cases().n_targets
        if len(array) != n_rows or array.size != n_rows * width:
            raise ValueError(f"y must have {n_rows} rows of {width} number(s), not {array.shape}.")
        values = np.where(pd.isna(array), np.nan, array).astype(np.float64).reshape(n_rows, width)
        if np.isinf(values).any():
            raise ValueError("The target holds an infinity (inf). Correct it or leave it empty.")
        return Target(values=np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, values))

    def _outcomes(self, cases: Array) -> Array:
        values = self._cases().targets(cases)
        return values[..., 0] if values.shape[-1] == 1 else values

    def _calibrate(self, tested: Array, scores: Array) -> None:
        cases = self._cases()
        errors = np.abs(cases.targets(tested) - scores)
        groups = tested if cases.groups is None else cases.groups[tested]
        points = self.index_.points[tested]
        self.intervals_ = Intervals.fit(points, errors, cases.trust(tested), groups, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

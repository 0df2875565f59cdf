"""Predicting numbers from similar cases."""

from dataclasses import dataclass, field
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from nearwise._cases.cohort import means, summary_frame
from nearwise._cases.similar import Found
from nearwise._cases.store import CaseStore
from nearwise._cases.wording import mean_sentence
from nearwise._ensemble.losses import Affine
from nearwise._prediction.intervals import Intervals
from nearwise._prediction.pipeline import HeldOut
from nearwise._prediction.predictor import Predictor
from nearwise._prediction.tables import by_target, outcome_names
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Numbers, Target
from nearwise._utils.checks import check_number
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Table


@stored("MetricRegressor")
@dataclass(eq=False, repr=False, kw_only=True)
class MetricRegressor(RegressorMixin, Predictor):
    """Predicts one number, or several, and shows the cases that are like each row.

    The answer is an ensemble of kriging on the learned metric, boosted trees and a network. Its
    evidence is the row's ``cohort``.

    Parameters
    ----------
    metric : learner, optional
        Cloned and fitted, unless inside a ``FrozenEstimator``. By default ``AutoMetric``.
    rule : "auto", "kriging" or "vote"
        "auto" is the whole ensemble, or the mean of the nearest cases (a vote) if ``n_neighbors``
        is given. "kriging" alone is quicker, and less accurate on untidy tables.
    n_neighbors : int, optional
        How many cases vote. Unless given, it is chosen by leave-one-out: see ``n_neighbors_``.
    search : "auto", "exact" or "approximate"
        "auto" is approximate for large tables. See ``search_``.
    categorical, free_text, ignore : lists of column names or positions, optional
        Columns to read as categories, to read as free text, and to leave out.
    pretrained : str or path, optional
        A model of the hub, or a folder, that encodes the free text in place of n-grams.
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    metric_ : the fitted learner

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import nearwise as nw
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = nw.MetricRegressor(random_state=0).fit(X[:100], y[:100])
    >>> low, high = model.predict_interval(X[100:], coverage=0.9).T
    >>> bool(y[100:].between(low, high).mean() > 0.8)
    True
    """

    rule: str = "auto"
    n_neighbors: int | None = None

    intervals_: Annotated[Intervals, "intervals"] = field(init=False)
    calibrator_: Annotated[Affine, "calibrator?"] = field(init=False)  # only for another place

    _predicts = "numbers"
    _rules = ("auto", "kriging", "vote")

    def predict(self, X: Table) -> Array:
        """Each row's prediction.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_targets) if y had columns
        """
        return self._as_given(self._answers(X, self._calibrated))

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Conformal intervals.

        They hold the target for a share ``coverage`` of rows drawn like the training rows, and are
        wider where the errors on similar held-out cases were larger. They are as skewed as those
        errors, and never go below zero if no training target did.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, default=0.9

        Returns
        -------
        array of shape (n_rows, 2), or (n_rows, n_targets, 2) if y had columns
            Low, then high.
        """
        check_number("coverage", coverage, 0, 1, strict=True)
        encoded, gaps = self._read(X)

        def bounds(rows: Matrix, n_draws: int) -> Array:
            scores = self._calibrated(self._shared_scores(rows))
            draws = scores.reshape(-1, n_draws, scores.shape[1])
            return self.intervals_.bounds(self._embed(rows), draws, coverage, self.n_jobs)

        found = bounds(encoded, 1)
        for rows, completed in self._imputed(encoded, gaps):
            found[rows] = bounds(completed, len(completed) // len(rows))
        return self._as_given(found)

    def _as_given(self, values: Array) -> Array:
        return values[:, 0] if cast(Numbers, self.cases_.target).is_flat else values

    def _read_target(self, y: Any, n_rows: int) -> Target:
        return Numbers.read(y, n_rows)

    def _further_columns(self, X: Table, coverage: Any = None, **_: Any) -> dict[str, Array]:
        if coverage is None:
            return {}
        bounds = self.predict_interval(X, coverage)
        return by_target(self, "lower", bounds[..., 0]) | by_target(self, "upper", bounds[..., 1])

    def _summary(self, X: Table, found: Found, coverage: float, **_: Any) -> pd.DataFrame:
        values = cast(Numbers, self.cases_.target).as_given[found.cases]
        names, predicted = outcome_names(self, values.shape[2]), self._answers(X, self._calibrated)
        return summary_frame(found, names, means(values, found.cases >= 0, coverage), predicted)

    def _sentence(self, lines: list[Any], start: str) -> str:
        return " ".join(mean_sentence(own, start, own.outcome) for own in lines)

    def _calibrated(self, scores: Array) -> Array:
        return self.calibrator_(scores) if hasattr(self, "calibrator_") else scores

    def _calibrate(self, cases: CaseStore, held: HeldOut, known: Supervision, anew: bool) -> None:
        if anew:
            truth, weight = cases.outcomes.known[held.cases], cases.sample_weight(held.cases)
            self.calibrator_ = _fit_line(held.scores, truth, weight)
        scores = self._calibrated(held.scores)
        self.intervals_ = Intervals.fit(cases, held.cases, scores, known, self.n_jobs)

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        super()._forget(before, is_kept)
        gone = before.index.points[~is_kept], before.outcomes.known[~is_kept]
        self.intervals_ = self.intervals_.without(*gone)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _fit_line(scores: Array, truth: Array, weight: Array) -> Affine:
    """For numbers in another place: each target's least-squares line. It never turns the order."""
    middle, mean = (np.average(own, axis=0, weights=weight) for own in (scores, truth))
    spread = weight @ np.square(scores - middle)
    together = weight @ ((scores - middle) * (truth - mean))
    slope = np.maximum(together / np.maximum(spread, 1e-300), 0)
    return Affine(mean - slope * middle, slope)

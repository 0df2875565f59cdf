"""Kriging under the metric, averaged with kriging under the scores of trees and of a network.

A scorer is one more map of the rows. Under a linear kernel, kriging on it is ridge regression of
the cases' outcomes on their scores, so its answer too is a weighted sum of cases. A case's score
comes from a fold that did not see it, as a query's does.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._metrics.auto.members.weights import best_weights
from nearwise._prediction.calibration import fit_link, link_loss
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._prediction.rules.kriging import Kriging
from nearwise._prediction.scorers.panel import Panel
from nearwise._prediction.scorers.training import Scored
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_RIDGE = 0.1  # in cases
_PULL = 25.0  # towards equal weights, in cases
_LEAST_KRIGING = 0.2  # so that the heaviest cases are near ones


@stored("scored-view")
@dataclass(eq=False)
class ScoredView:
    """Cases under one kind of scorer. Of a very large table, only some."""

    rows: Annotated[Array, "rows: int[scored]"]
    points: Annotated[Array, "points: float[scored, width]"]
    centre: Annotated[Array, "centre: float[width]"]
    means: Annotated[Array, "means: float[targets]"]
    slopes: Annotated[Array, "slopes: float[width, targets]"]

    @classmethod
    def fit(cls, cases: CaseStore, rows: Array, points: Array) -> Self:
        points, targets = points.astype(np.float32), cases.outcomes.coded(rows)
        centre, loads = _loads(points, cases.sample_weight(rows))
        means = np.average(targets, axis=0, weights=cases.sample_weight(rows))
        return cls(rows, points, centre, means, loads @ (targets - means))

    def scores(self, points: Array) -> Array:
        return np.asarray(self.means + (points - self.centre) @ self.slopes)

    def weights(self, cases: CaseStore, points: Array) -> Array:
        """(n_queries, n_scored). They sum to 0, so the baseline is ``means``."""
        loads = _loads(self.points, cases.sample_weight(self.rows))[1]
        return np.asarray((points - self.centre) @ loads)


def _loads(points: Array, weight: Array) -> tuple[Array, Array]:
    """The points' mean, and the matrix that takes the cases' outcomes to the slopes."""
    centre = np.average(points.astype(np.float64), axis=0, weights=weight)
    weighted = (points - centre).T * weight
    gram = weighted @ (points - centre)
    gram[np.diag_indices_from(gram)] += _RIDGE * gram.diagonal().mean() / len(points) + 1e-9
    return centre, np.linalg.solve(gram, weighted)


@stored("blend")
@dataclass(eq=False)
class Blend(Rule):
    kriging: Annotated[Kriging, "kriging"]
    panel: Annotated[Panel, "panel"]
    views: Annotated[list[ScoredView], "views"]
    shares: Annotated[Array, "shares: float[_]"]  # kriging's, then each view's

    @classmethod
    def fit(
        cls, cases: CaseStore, kriging: Kriging, tested: Array, kriged: Array, scored: Scored
    ) -> tuple[Rule, Array, Array]:
        """The rule, and its scores of held-out cases, given kriging's of the cases ``tested``."""
        rows = np.searchsorted(cases.positions, scored.rows)
        views = [ScoredView.fit(cases, rows, points) for points in scored.scores]
        both, first, second = np.intersect1d(tested, rows, return_indices=True)
        tried = np.array([kriged[first], *(own.scores(own.points[second]) for own in views)])
        if len(both) < 50:
            return kriging, tested, kriged
        shares = _shares(cases, both, tried)
        if not len(kept := np.flatnonzero(shares[1:])):
            return kriging, tested, kriged
        panel = replace(scored.panel, scorers=[scored.panel.scorers[at] for at in kept])
        rule = cls(kriging, panel, [views[at] for at in kept], shares[shares > 0])
        return rule, both, np.tensordot(shares, tried, 1)

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        scores = self.shares[0] * self.kriging.scores(cases, queries)
        for share, view, points in self._scored(queries):
            scores += share * view.scores(points)
        return np.asarray(scores)

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        near, baseline = self.kriging.weights(cases, queries)
        weights, baseline = self.shares[0] * near.toarray(), self.shares[0] * baseline
        for share, view, points in self._scored(queries):
            weights[:, view.rows] += share * view.weights(cases, points)
            baseline += share * view.means
        return sparse.csr_array(weights), baseline

    def extended(self, cases: CaseStore, added: Queries) -> Rule:
        new = np.arange(len(cases) - added.encoded.shape[0], len(cases))
        views = [
            ScoredView.fit(cases, np.append(view.rows, new), np.vstack([view.points, points]))
            for _, view, points in self._scored(added)
        ]
        return replace(self, kriging=self.kriging.extended(cases, added), views=views)

    def reduced(self, cases: CaseStore, is_kept: Array, n_jobs: int | None) -> Rule:
        kriging, stays = self.kriging.reduced(cases, is_kept, n_jobs), is_kept[self.views[0].rows]
        if stays.sum() < 50:  # too few to say what a score means
            return kriging
        rows = (is_kept.cumsum() - 1)[self.views[0].rows[stays]]
        views = [ScoredView.fit(cases, rows, view.points[stays]) for view in self.views]
        return replace(self, kriging=kriging, views=views)

    def _scored(self, queries: Queries) -> list[tuple[float, ScoredView, Array]]:
        points = self.panel.scores(queries.encoded, queries.n_jobs)
        return list(zip(self.shares[1:].tolist(), self.views, points, strict=True))


def _shares(cases: CaseStore, rows: Array, tried: Array) -> Array:
    """By the errors of ``tried``, the scores (n_parts, n_rows, n_targets) of held-out cases."""
    targets = cases.outcomes.coded(rows)
    errors = (tried - targets) * np.sqrt(cases.sample_weight(rows))[:, None]
    if cases.outcomes.labels is None:
        errors /= targets.std(axis=0) + 1e-300
    shares = best_weights(errors.reshape(len(tried), -1), len(rows), len(tried), _PULL)
    if shares[0] < _LEAST_KRIGING:
        shares = np.append(_LEAST_KRIGING, shares[1:] * (1 - _LEAST_KRIGING) / shares[1:].sum())
    if cases.outcomes.labels is None or targets.shape[1] == 2 or shares[0] == 1:
        return shares
    return _by_log_loss(cases, rows, tried, shares)


def _by_log_loss(cases: CaseStore, rows: Array, tried: Array, shares: Array) -> Array:
    """Kriging's scores of many classes are blunt until calibrated, so squared error wrongs it."""
    outcomes = cases.outcomes
    known = outcomes.known[rows], outcomes.mean(cases.weight), cases.sample_weight(rows)
    mixes = [shares + more * (np.eye(len(shares))[0] - shares) for more in (0, 0.3, 0.55, 0.75, 1)]
    blends = (np.tensordot(mix, tried, 1) for mix in mixes)
    losses = [link_loss(fit_link(scores, *known), scores, *known)[0] for scores in blends]
    return np.asarray(mixes[np.argmin(losses)])

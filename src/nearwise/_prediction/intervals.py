"""Conformal intervals, as wide and as skewed as the errors on similar held-out cases."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._math.robust import capped_weights
from nearwise._search.exact import ExactSearch
from nearwise._supervision.splits import spans_of
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import slices
from nearwise._utils.messages import warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_CASES = 5000
_CASES_A_TAIL = 3  # with fewer beyond each end, the two ends are taken as alike
_CASES_A_BAND, _MOST_BANDS = 300, 8
_CASES_A_SPAN, _MOST_SPANS = 50, 3
_LEVELS = (np.arange(64) + 0.5) / 64


@stored("intervals")
@dataclass
class Intervals:
    """Held-out cases and their errors. A ratio is an error over that of its neighbours."""

    points: Annotated[Array, "points: matrix[n, _]"]
    errors: Annotated[Array, "errors: float[n, targets]"]  # absolute
    weight: Annotated[Array, "weight: float[n]"]
    ratios: Annotated[Array, "ratios: float[n, targets]"]  # signed, unless there are no scores
    scores: Annotated[Array | None, "scores: float[n, targets]"]
    floor: Annotated[Array | None, "floor: float[targets]"]  # 0 for a target that is never below it
    spans: Annotated[Array | None, "spans?: int[n]"] = None  # of time, if the cases were later ones
    n_near: Annotated[int, "n_near"] = 25
    prior: Annotated[float, "prior"] = 10.0  # the overall mean error counts as so many neighbours

    @classmethod
    def fit(
        cls, cases: CaseStore, tested: Array, scores: Array, known: Supervision, n_jobs: int | None
    ) -> Self:
        """From the held-out ``scores`` of the ``tested`` cases.

        A few heavy cases would leave the coverage to chance, so their weights are capped. With
        dates, a case's neighbours come from other spans of time, as a new row's will.
        """
        truth, weight = cases.outcomes.known, cases.sample_weight(tested)
        rows = np.flatnonzero(weight > 1e-2 * np.quantile(weight, 0.95)) if len(weight) else tested
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_CASES]
        tested, scores, weight = tested[rows], scores[rows], weight[rows]
        points, errors = cases.index.points[tested].astype(np.float32), truth[tested] - scores
        floor = np.where(truth.min(axis=0) >= 0, 0, -np.inf)
        intervals = cls(points, np.abs(errors), weight, errors, scores, floor)
        if not len(rows):
            return intervals
        units = tested if known.units is None else known.units[tested]
        if known.dates is not None:
            n_spans = int(np.clip(len(rows) // _CASES_A_SPAN, 1, _MOST_SPANS))
            intervals.spans = spans_of(known.dates[tested], n_spans)
            units = intervals.spans if intervals.spans.any() else units
        intervals.weight = capped_weights(weight, min(0.8 * len(rows), 1000))
        intervals.ratios = errors / intervals.typical(points, n_jobs, (units, units))
        return intervals

    def without(self, points: Array, truth: Array) -> Self:
        """Less the held-out cases that lie at these points and have these targets."""
        kept, rounding = np.ones(len(self.points), bool), 1e-4 * np.abs(points).max()
        for point, own in zip(points, truth, strict=True):
            near = np.flatnonzero(kept & (np.abs(self.points[:, 0] - point[0]) <= rounding))
            near = near[np.abs(self.points[near] - point).max(axis=1) <= rounding]
            if self.scores is not None:  # only one goes, and its twins stay
                errors = np.abs(own - self.scores[near])
                near = near[np.isclose(errors, self.errors[near], atol=0).all(axis=1)][:1]
            kept[near] = False
        by_case = "points", "errors", "weight", "ratios", "scores", "spans"
        held = {name: getattr(self, name) for name in by_case}
        return replace(self, **{name: own[kept] for name, own in held.items() if own is not None})

    def bounds(self, points: Array, draws: Array, coverage: float, n_jobs: int | None) -> Array:
        """(n_rows, n_targets, 2); infinite where too few cases were held out to promise coverage.

        ``draws`` is (n_rows, n_draws, n_targets): each row's score under each filling of its gaps.
        """
        count, (n_rows, n_draws, n_targets) = len(self.errors), draws.shape
        if coverage * (count + 1) > count + 1e-9:
            warn(
                f"{count} held-out case(s) are too few for {100 * coverage:g}% intervals, so they "
                "are unbounded. Ask for less coverage, or fit on more rows."
            )
            return np.tile([-np.inf, np.inf], (n_rows, n_targets, 1))
        blocks = slices(len(points), 2**16)
        typical = np.concatenate([self.typical(points[block], n_jobs) for block in blocks])
        typical, bounds = typical.reshape(draws.shape), np.empty((n_rows, n_targets, 2))
        for at in range(n_targets):
            scores, scale = draws[..., at, None], typical[..., at, None]
            ends = scores + scale * self._ends(draws[..., at], at, coverage)
            bounds[:, at] = ends.mean(axis=1)
            if n_draws > 1:  # it must also hold the pooled distribution
                spread = scores + scale * self._quantiles(slice(None), at, _LEVELS)
                low, high = np.quantile(spread, [(1 - coverage) / 2, (1 + coverage) / 2], (1, 2))
                bounds[:, at, 0] = np.minimum(bounds[:, at, 0], low)
                bounds[:, at, 1] = np.maximum(bounds[:, at, 1], high)
        return bounds if self.floor is None else np.maximum(bounds, self.floor[:, None])

    def typical(
        self, points: Array, n_jobs: int | None, groups: tuple[Array, Array] | None = None
    ) -> Array:
        """The usual error near each point: (n_points, n_targets)."""
        k = min(self.n_near, len(self.points))
        found = self._search.nearest(points, k, groups=groups, n_jobs=n_jobs)[1]
        real = (found >= 0)[..., None]
        total = (self.errors[found] * real).sum(axis=1) + self.prior * self.errors.mean(axis=0)
        return np.maximum(total / (real.sum(axis=1) + self.prior), 1e-300)

    @cached_property
    def _search(self) -> ExactSearch:
        return ExactSearch(self.points)

    def _ends(self, scores: Array, at: int, coverage: float) -> Array:
        """The ratios at the two ends of an interval around each score: (..., 2)."""
        count, tail = len(self.errors), (1 - coverage) / 2
        if self.scores is None or self.spans is not None or tail * count < _CASES_A_TAIL:
            # The next span of time may drift either way, and as far as the worst one did.
            spans = np.zeros(count) if self.spans is None else self.spans
            half = max(self._half_width(spans == span, at, coverage) for span in np.unique(spans))
            return np.array([-half, half])
        # Errors are skewed near a floor and even far from it, so each band of scores has its own.
        n_bands = int(np.clip(min(count // _CASES_A_BAND, tail * count // 10), 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(self.scores[:, at], kind="stable"), n_bands)
        middles, ends = [], []
        for rows in bands:
            outer = max(tail - 0.5 / len(rows), 0)
            ends.append(self._quantiles(rows, at, np.array([outer, 1 - outer])))
            middles.append(np.median(self.scores[rows, at]))
        low, high = (np.interp(scores, middles, side) for side in np.transpose(ends))
        return np.stack([np.minimum(low, 0), np.maximum(high, 0)], axis=-1)  # it holds the score

    def _half_width(self, among: Array, at: int, coverage: float) -> float:
        sizes, weight = np.abs(self.ratios[among, at]), self.weight[among]
        level = min(1.0, coverage * (len(sizes) + 1) / len(sizes))
        return float(np.quantile(sizes, level, weights=weight, method="inverted_cdf"))

    def _quantiles(self, rows: Array | slice, at: int, levels: Array) -> Array:
        ratios, weight = self.ratios[rows, at], self.weight[rows]
        return np.quantile(ratios, levels, weights=weight, method="inverted_cdf")

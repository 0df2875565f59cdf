"""A row's log hazard as a weighted sum of the cases' excess events."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._ensemble.features import Features as Basis
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._prediction.survival.leaves import Leaves
from nearwise._prediction.survival.process import (
    FEW_LANDMARKS,
    Landmarks,
    likeliest_kernel,
    n_tried,
)
from nearwise._supervision.targets import Durations
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_N_SPANS, _LEAST_EVENTS = 4, 30  # in each span
_SPAN_VARIANCES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])
_MOST_CELLS = 2**25


class Queries(NamedTuple):
    encoded: Matrix
    map: Any
    n_jobs: int | None

    def points(self) -> Array:
        return self.map.embed(self.encoded, self.n_jobs)


@stored("hazards")
@dataclass(frozen=True, eq=False)
class Hazards:
    """The score is the log of a row's hazard over an average case's.

    It is that of Cox's model with a kernel, blended with a forest's if there is one. Hazards need
    not stay in proportion, so each span of time has a correction to the score. Within a span,
    the baseline is Breslow's.
    """

    landmarks: Annotated[Landmarks, "landmarks"]
    leaves: Annotated[Leaves | None, "leaves"]
    variance: Annotated[float, "variance"]
    evidence: Annotated[float, "evidence"]  # that one case is worth: less where they repeat
    # Of the similarities to the landmarks: for the score, then for each span's.
    coefficients: Annotated[Array, "coefficients: float[_, _]"]
    centre: Annotated[float, "centre"]
    times: Annotated[Array, "times: float[times]"]  # of the events
    cumulative: Annotated[Array, "cumulative: float[_, times]"]  # each span's part of the baseline

    @classmethod
    def fit(
        cls, cases: CaseStore, basis: Basis | None, evidence: float, rng: Rng, n_jobs: int | None
    ) -> tuple[CaseStore, Self]:
        """The cases with their excess events, and the rule. With a ``basis``, it has a forest."""
        order = rng.permutation(len(cases))[: n_tried(len(cases))]
        points, target = cases.index.points[order], cast(Durations, cases.target).take(order)
        sets = target.risk_sets(evidence * cases.sample_weight(order))[0]
        length, variance = likeliest_kernel(points, sets)
        landmarks, leaves = Landmarks.of(points, length, _n_landmarks(cases)), None
        if basis is not None and target.event.any():
            rows = cases.rows[cases.positions[order]]
            leaves = Leaves.grow(basis, rows, target, sets.weight, rng, n_jobs)
        return cls.solve(cases, landmarks, leaves, variance, evidence)

    @classmethod
    def solve(
        cls,
        cases: CaseStore,
        landmarks: Landmarks,
        leaves: Leaves | None,
        variance: float,
        evidence: float,
        start: Array | None = None,
    ) -> tuple[CaseStore, Self]:
        """As ``fit``, under these kernels."""
        target, features = cast(Durations, cases.target), landmarks.features(cases.index.points)
        target.check_order()
        sets = _risk_sets(cases, evidence)
        found = fit_cox(features, sets, variance, start, 1e-10).coefficients
        scores = features @ found
        centre, expected = float(np.average(scores, weights=sets.weight)), sets.expected(scores)
        excess = sets.event - expected * (1 - (scores - centre))
        span = _spans(sets)
        by_span = found[:, None] + _corrections(features, sets, scores, span)
        fitted = features @ by_span - centre
        if leaves is not None:
            leaves = leaves.filled(cases, sets.weight * excess, sets.weight * expected)
            fitted += (
                leaves.share
                * (leaves.scores(cases.rows[cases.positions]) - scores + centre)[:, None]
            )
        steps = [sets.hazards(own) * (span == at) for at, own in enumerate(fitted.T)]
        has_events = sets.n_events > 0
        rule = cls(
            landmarks,
            leaves,
            variance,
            evidence,
            landmarks.root @ np.column_stack([found, by_span]),
            centre,
            sets.times[has_events],
            np.cumsum(steps, axis=1)[:, has_events],
        )
        return replace(cases, target=replace(target, known=excess[:, None])), rule

    def again(self, cases: CaseStore, gone: Array | None = None) -> tuple[CaseStore, Self]:
        """For other cases, under the same kernel. ``gone`` holds the points of those removed."""
        points = self.landmarks.points
        if gone is not None:
            removed = {point.tobytes() for point in gone.astype(np.float64)}
            points = points[[point.tobytes() not in removed for point in points]]
        if (lacking := min(FEW_LANDMARKS, len(cases)) - len(points)) > 0:
            held = {point.tobytes() for point in points}
            spare = cases.index.points[:: -max(1, len(cases) // (2 * FEW_LANDMARKS))].astype(
                np.float64
            )
            spare = spare[[point.tobytes() not in held for point in spare]]
            points = np.vstack([points, spare[:lacking]])
        landmarks = replace(self.landmarks, points=points)
        start = (self._by_kernel(points)[:, 0] + self.centre) @ landmarks.root
        return self.solve(cases, landmarks, self.leaves, self.variance, self.evidence, start)

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        return self._every_score(queries)[:, :1]

    def cumulative_hazard(self, queries: Queries, times: Array) -> Array:
        """By each time: (n_queries, n_times)."""
        passed = np.searchsorted(self.times, times, "right")
        baseline = np.where(passed > 0, self.cumulative[:, passed - 1], 0)
        return np.asarray(np.exp(self._every_score(queries)[:, 1:]) @ baseline)

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        """A weight is about how far one more event of that case would raise the score."""
        sets, features = (
            _risk_sets(cases, self.evidence),
            self.landmarks.features(cases.index.points),
        )
        mass = sets.weight * sets.expected(self._by_kernel(cases.index.points)[:, 0])
        precision = (features.T * mass) @ features + np.eye(features.shape[1]) / self.variance
        own = np.linalg.solve(precision, self.landmarks.features(queries.points()).T)
        weights = (features @ own).T
        baseline = self.centre * (weights @ mass - 1)
        if self.leaves is not None:
            weights += self.leaves.share * (
                self.leaves.weights(cases, queries.encoded, mass) - weights
            )
            baseline *= 1 - self.leaves.share
        return sparse.csr_array(weights * sets.weight), baseline[:, None]

    def _every_score(self, queries: Queries) -> Array:
        """The score, then each span's: (n_queries, 1 + n_spans)."""
        scores = self._by_kernel(queries.points())
        if self.leaves is None:
            return scores
        return scores + self.leaves.share * (
            self.leaves.scores(queries.encoded)[:, None] - scores[:, :1]
        )

    def _by_kernel(self, points: Array) -> Array:
        parts = (self.landmarks.similarities(points[block]) for block in slices(len(points), 4096))
        return np.concatenate([part @ self.coefficients for part in parts]) - self.centre


def _n_landmarks(cases: CaseStore) -> int:
    count = np.clip(len(cases) // 10, FEW_LANDMARKS, 2 * FEW_LANDMARKS)
    return int(max(64, min(count, _MOST_CELLS // len(cases))))


def _risk_sets(cases: CaseStore, evidence: float) -> RiskSets:
    target = cast(Durations, cases.target)
    return target.risk_sets(evidence * cases.sample_weight(np.arange(len(cases))))[0]


def _spans(sets: RiskSets) -> Array:
    """The span of each time. Spans have about as many events each."""
    count = int(np.clip(sets.event.sum() // _LEAST_EVENTS, 1, _N_SPANS))
    before = (sets.n_events.cumsum() - sets.n_events / 2) / sets.n_events.sum()
    return np.unique(np.minimum((before * count).astype(np.intp), count - 1), return_inverse=True)[
        1
    ]


def _corrections(features: Array, sets: RiskSets, scores: Array, span: Array) -> Array:
    """For each span, a Newton step from the scores, under the prior variance of most evidence."""
    if not span.any():
        return np.zeros((features.shape[1], 1))
    systems, evidence = [], np.zeros(len(_SPAN_VARIANCES))
    for at in range(span.max() + 1):
        own = replace(sets, event=sets.event * (span[sets.place] == at))
        values, axes = np.linalg.eigh(own.information(features, scores))
        gradient = (own.weight * (own.event - own.expected(scores))) @ features @ axes
        damping = 1 + _SPAN_VARIANCES[:, None] * np.maximum(values, 0)
        steps = _SPAN_VARIANCES[:, None] * gradient / damping
        evidence += (steps @ gradient - np.log(damping).sum(axis=1)) / 2
        systems.append(steps @ axes.T)
    return np.column_stack([steps[evidence.argmax()] for steps in systems])

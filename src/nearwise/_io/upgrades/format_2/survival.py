"""Format 2's parts for times to an event.

Its log hazard was Cox's model with a kernel, blended with a forest's. That cannot be translated
into today's members, so it lives here, and is only solved again when cases come and go.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, cast

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from nearwise._ensemble.losses import Loss
from nearwise._io.model_tree import Part
from nearwise._io.upgrades.format_2.predictors import predictor_fields
from nearwise._math import kriging
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._prediction.survival.hazards import by_spans
from nearwise._prediction.survival.loss import CoxLoss
from nearwise._utils.blocks import dense, slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_FEW_LANDMARKS = 256
_SPAN_VARIANCES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])[:, None]


@stored("format-2-hazards")
@dataclass(frozen=True, eq=False)
class KernelHazards:
    """A ``Scorer`` whose scores are the log hazard, and then that in each span of time."""

    map: Annotated[Any, "map"]
    rows: Annotated[Matrix, "rows: matrix[_, _]"]  # of the cases
    landmarks: Annotated[Array, "landmarks: float[landmarks, _]"]
    length: Annotated[float, "length"]
    variance: Annotated[float, "variance"]
    evidence: Annotated[float, "evidence"]  # that one case is worth
    coefficients: Annotated[Array, "coefficients: float[landmarks, _]"]
    centre: Annotated[float, "centre"]
    features: Annotated[Any, "features"]  # the forest's; None if there is no forest
    forest: Annotated[Any, "forest"]
    share: Annotated[float, "share"]  # of the forest

    def scores(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        scores = np.vstack([own @ self.coefficients for own in self.similarities(encoded)])
        scores -= self.centre
        if self.forest is not None:
            by_forest = np.concatenate([own @ self.forest.value for own in self._leaves(encoded)])
            scores += self.share * (by_forest[:, None] - scores[:, :1])
        return scores

    def extended(self, encoded: Matrix, loss: Loss, n_jobs: int | None) -> Self:
        if sparse.issparse(self.rows):
            rows = sparse.vstack([self.rows, sparse.csr_array(encoded)], format="csr")
        else:
            rows = np.vstack([self.rows, dense(encoded, encoded.dtype)])
        return self._of_cases(rows, self.landmarks, cast(CoxLoss, loss))

    def reduced(self, is_kept: Array, loss: Loss, n_jobs: int | None) -> Self:
        stays = self._apart(self.landmarks, self.map.embed(self.rows)[~is_kept])
        return self._of_cases(self.rows[is_kept], self.landmarks[stays], cast(CoxLoss, loss))

    def _of_cases(self, rows: Matrix, landmarks: Array, loss: CoxLoss) -> Self:
        if (lacking := min(_FEW_LANDMARKS, len(loss.time)) - len(landmarks)) > 0:
            spare = self.map.embed(rows)[:: -max(1, len(loss.time) // (2 * _FEW_LANDMARKS))]
            landmarks = np.vstack([landmarks, spare[self._apart(spare, landmarks)][:lacking]])
        model = replace(self, rows=rows, landmarks=landmarks)
        gram = model.kernel(landmarks) + 1e-6 * np.eye(len(landmarks))  # they may coincide
        root = np.linalg.inv(np.linalg.cholesky(gram)).T
        features = np.vstack([own @ root for own in model.similarities(rows)])
        sets = RiskSets.of(
            loss.time, loss.events[:, 0] > 0, self.evidence * loss.sample_weight, loss.entry
        )
        found = fit_cox(features, sets, self.variance, tolerance=1e-8).coefficients
        scores = features @ found
        spans = by_spans(sets, self.coefficients.shape[1] - 1)
        by_span = found[:, None] + _corrections(features, spans, scores)
        centre = float(np.average(scores, weights=sets.weight))
        model = replace(model, coefficients=root @ np.column_stack([found, by_span]), centre=centre)
        if self.forest is None:
            return model
        # A leaf's value is its cases' excess events over their expected ones, and one more.
        expected = sets.weight * sets.expected(scores)
        excess = sets.weight * sets.event - expected * (1 - scores + centre)
        sums = sparse.vstack(list(self._leaves(rows))).T @ np.column_stack([excess, expected])
        values = sums[:, 0] / (sums[:, 1] + 1) / len(self.forest.root)
        values = np.where(self.forest.child == 0, values, self.forest.value)
        return replace(model, forest=replace(self.forest, value=values))

    def _apart(self, points: Array, others: Array) -> Array:
        """Which points are none of the others."""
        return np.asarray(KDTree(others).query(points)[0] > 1e-5 * self.length)

    def kernel(self, points: Array) -> Array:
        scaled = points.astype(np.float64) / self.length
        return kriging.kernel(scaled, self.landmarks / self.length, nu=1.5)

    def similarities(self, encoded: Matrix) -> Iterator[Array]:
        return (self.kernel(self.map.embed(encoded[at])) for at in slices(encoded.shape[0], 4096))

    def _leaves(self, encoded: Matrix) -> Iterator[Matrix]:
        """A 1 for each row's leaf in each tree, in blocks of rows."""
        forest, n_trees = self.forest, len(self.forest.root)
        for block in slices(encoded.shape[0], 4096):
            X = self.features.scaled(encoded[block], np.float32)
            nodes, row = np.tile(forest.root, len(X)), np.arange(len(X)).repeat(n_trees)
            while (steps := forest.child[nodes].clip(0)).any():
                nodes += steps + (steps > 0) * (X[row, forest.feature[nodes]] > forest.value[nodes])
            yield sparse.csr_array((np.ones(len(row)), (row, nodes)), (len(X), len(forest.child)))


def _corrections(features: Array, spans: list[RiskSets], scores: Array) -> Array:
    """For each span, a Newton step from the scores, under the prior variance of most evidence."""
    systems, evidence = [], np.zeros(len(_SPAN_VARIANCES))
    for own in spans:
        values, axes = np.linalg.eigh(own.information(features, scores))
        gradient = (own.weight * (own.event - own.expected(scores))) @ features @ axes
        damping = 1 + _SPAN_VARIANCES * np.maximum(values, 0)
        steps = _SPAN_VARIANCES * gradient / damping
        evidence += (steps @ gradient - np.log(damping).sum(axis=1)) / 2
        systems.append(steps @ axes.T)
    best = evidence.argmax() if len(spans) > 1 else 0
    return np.column_stack([steps[best] for steps in systems])


def _durations(old: Part) -> Part:
    """There was one cause, and everyone was followed from the start."""
    time, event = old.fields["time"], old.fields.pop("event")
    known = np.full((len(time), 1), np.nan)
    if len(rows := np.flatnonzero(~np.isnan(time))):
        known[rows, 0] = event[rows] - RiskSets.of(time[rows], event[rows]).expected(0.0 * rows)
    old.fields |= {
        "known": known,
        "cause": event.astype(np.int64),
        "entry": np.zeros(len(event)),
        "statuses": Part("statuses", {"causes": [1], "censored": [0]}),
        "has_entry": False,
    }
    return old


def _map(old: Part) -> Part:
    network = Part("network", {"linear": old.fields["matrix"], "weights": [], "biases": []})
    plain = {"judged": None, "plain": None, "projection": np.eye(old.fields["matrix"].shape[1])}
    return Part("joined-map", {"features": [old.fields["basis"]], "networks": [network], **plain})


def _estimator(old: Part) -> Part:
    rule, store = old.fields["rule"].fields, old.fields["cases"].fields
    leaves = rule["leaves"].fields if rule["leaves"] else {"share": 0.0}
    scorer = {key: rule[key] for key in ("variance", "evidence", "coefficients", "centre")} | {
        "map": old.fields["map"],
        "rows": store["rows"][store["positions"]],
        "landmarks": rule["landmarks"].fields["points"],
        "length": rule["landmarks"].fields["length"],
        "features": leaves.get("basis"),
        "forest": leaves.get("forest"),
        "share": leaves["share"],
    }
    steps, each = np.diff(rule["cumulative"], prepend=0), np.eye(len(rule["cumulative"]) + 1)
    hazard = {"centre": 0 * each[0], "slopes": each[0], "by_span": each[:, 1:]}
    hazard |= {"times": rule["times"], "span": steps.argmax(axis=0), "baseline": steps.sum(axis=0)}
    new = {
        "rule": None,
        "ensemble": Part("format-2-hazards", scorer),
        "hazards": [Part("cause-hazard", hazard)],
        "is_recalibrated": False,
    }
    return replace(old, fields=old.fields | predictor_fields(old) | new)


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "durations-target": _durations,
    "hazard-map": _map,
    "MetricSurvival": _estimator,
}

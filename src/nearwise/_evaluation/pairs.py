"""How well a metric learned from pairs tells other pairs apart."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from nearwise._cases.neighbors import MetricNeighbors
from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.inputs import as_table
from nearwise._evaluation.scorer import LEARNED, PLAIN
from nearwise._evaluation.trial import take_rows
from nearwise._math import measures
from nearwise._math.measures import Score
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.auto.plain import PlainDistance
from nearwise._supervision.held_out_pairs import held_out_distances
from nearwise._supervision.pairs import Pairs, answers
from nearwise._supervision.supervision import Supervision, read_groups
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress, quietly
from nearwise._utils.types import Array, Seed, Table

FEWEST_TESTED = 5  # of each kind


class PairScore(NamedTuple):
    """The chance that a similar pair is nearer than a dissimilar one (AUC).

    Its standard errors allow for pairs that share a row.
    """

    scores: dict[str, Score]  # by method; none if too few to tell
    gain: Score = Score(0.0, 0.0)  # over plain distance, on the same pairs
    n_tested: int = 0
    n_pairs: int = 0
    is_standardised: bool = True  # whether plain distance is; that of vectors keeps their unit

    def __str__(self) -> str:
        if not self.scores:
            return (
                f"Too few pairs for a cross-validated AUC: it takes {FEWEST_TESTED} similar and "
                f"{FEWEST_TESTED} dissimilar ones whose rows can be held out."
            )
        ours, plain = (f"{value:.3f} +/- {error:.3f}" for value, error in self.scores.values())
        gain, error = self.gain
        return (
            f"Cross-validated AUC {ours} (plain {'standardised ' * self.is_standardised}distance "
            f"{plain}, guessing 0.500), with {self.n_tested:,} of {self.n_pairs:,} pairs tested.\n"
            f"The gain over plain distance is {gain:+z.3f} +/- {error:.3f}, with one standard "
            "error."
        ) + " Plain distance does better." * (gain < -max(error, 0.005))


def score_pairs(
    model: Any, X: Table, pairs: Pairs, y: Any = None, groups: Any = None, random_state: Seed = None
) -> PairScore:
    """Cross-validate an estimator with ``fit(X, pairs=)`` and ``transform``, or its metric.

    No row of a tested pair, nor its group or a copy of it, is among the rows on which that metric
    is learned.
    """
    ends, same, weight = answers(pairs)
    if min(same.sum(), (~same).sum()) < FEWEST_TESTED:
        return PairScore({})
    metric, table, codes = _metric_alone(model), as_table(X)[0], read_groups(groups, pairs.n_rows)
    by_row = {"y": None if y is None else np.asarray(y), "groups": codes, "pairs": pairs}

    def embed(train: Array, rows: Array) -> Array:
        given = {name: part[train] for name, part in by_row.items() if part is not None}
        fitted = clone(metric).fit(take_rows(table, train), **given)
        return np.asarray(fitted.transform(take_rows(table, rows)))

    progress("Cross-validating the pairs")
    with quietly():
        encoder = Encoder.fit(table, **column_options(metric))
        encoded = encoder.transform(table)
        units = Supervision(pairs.n_rows, groups=codes).with_copies(encoded).units
        distances = held_out_distances(pairs, embed, units, make_rng(random_state))
    tested = ~np.isnan(distances)
    ends, same, weight = ends[tested], same[tested], weight[tested]
    draws = np.sort(ends if units is None else units[ends])
    if min(len(np.unique(draws[kind], axis=0)) for kind in (same, ~same)) < FEWEST_TESTED:
        return PairScore({})
    plain = PlainDistance.of(encoded, encoder.source)
    ours = measures.auc(same, -distances[tested], weight)
    theirs = measures.auc(same, -plain.squares(encoded, ends), weight)
    found = ours, theirs, measures.difference(ours, theirs)
    first, second, gain = (Score(own.value, paired_error(own.influence, draws)) for own in found)
    scores = {LEARNED: first, PLAIN: second}
    return PairScore(scores, gain, len(ends), len(tested), not plain.shared.any())


def paired_error(influence: Array, ends: Array) -> float:
    """A standard error from each pair's influence, where pairs that share a row may be alike.

    ``ends`` (n_pairs, 2) is sorted along its rows. This is the dyadic cluster-robust estimate, or
    that for distinct pairs as independent draws if it is larger.
    """
    distinct, which = np.unique(ends, axis=0, return_inverse=True)
    by_pair = np.bincount(which.ravel(), influence)
    first, second = distinct.T
    by_row = np.bincount(np.append(first, second), np.append(by_pair, by_pair * (first != second)))
    shared = by_row @ by_row - by_pair @ (by_pair * (first != second))
    return float(np.sqrt(max(shared, by_pair @ by_pair) * len(by_pair) / max(len(by_pair) - 1, 1)))


def _metric_alone(model: Any) -> Any:
    """The model's metric alone, so that each fold need not be clustered or calibrated too."""
    if not hasattr(model, "metric") or hasattr(model, "kneighbors"):
        return model
    metric = AutoMetric(linear=True) if model.metric is None else model.metric
    settings = {"random_state": model.random_state, "n_jobs": model.n_jobs}
    return MetricNeighbors(metric, **column_options(model), **settings)

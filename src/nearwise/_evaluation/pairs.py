"""How well a metric learned from pairs tells other pairs apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from nearwise._cases.neighbors import MetricNeighbors
from nearwise._columns.encoder import Encoder, column_options
from nearwise._columns.inputs import as_table
from nearwise._evaluation.trial import take_rows
from nearwise._math import measures
from nearwise._math.linalg import column_moments, reciprocal
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._supervision.held_out_pairs import held_out_distances
from nearwise._supervision.pairs import Pairs, answers
from nearwise._supervision.supervision import read_groups
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import progress, quietly
from nearwise._utils.types import Array, Seed, Table

FEWEST_TESTED = 5  # of each kind


@dataclass(frozen=True)
class PairScore:
    """The chance that a similar pair is nearer than a dissimilar one; None if too few to tell."""

    auc: float | None
    plain_auc: float | None  # under standardised distance, on the same pairs
    n_tested: int
    n_pairs: int
    error: float = 0.0  # one standard error of auc, taking the pairs as independent
    plain_error: float = 0.0

    def __str__(self) -> str:
        if self.auc is None:
            return (
                f"Too few pairs for a cross-validated AUC: it takes {FEWEST_TESTED} similar and "
                f"{FEWEST_TESTED} dissimilar ones whose rows can be held out."
            )
        return (
            f"Cross-validated AUC {self.auc:.3f} (plain standardised distance {self.plain_auc:.3f},"
            f" guessing 0.500), with {self.n_tested:,} of {self.n_pairs:,} pairs tested."
        )


def score_pairs(
    metric: Any,
    X: Table,
    pairs: Pairs,
    *,
    y: Any = None,
    groups: Any = None,
    random_state: Seed = None,
) -> PairScore:
    """Cross-validate an estimator with ``fit(X, pairs=)`` and ``transform``.

    No row of a tested pair, nor its group, is among the rows on which that metric is learned.
    """
    ends, same, weight = answers(pairs)
    if min(same.sum(), (~same).sum()) < FEWEST_TESTED:
        return PairScore(None, None, 0, len(ends))
    table, codes = as_table(X)[0], read_groups(groups, pairs.n_rows)
    by_row = {"y": None if y is None else np.asarray(y), "groups": codes, "pairs": pairs}

    def embed(train: Array, rows: Array) -> Array:
        given = {name: part[train] for name, part in by_row.items() if part is not None}
        fitted = clone(metric).fit(take_rows(table, train), **given)
        return np.asarray(fitted.transform(take_rows(table, rows)))

    progress("Cross-validating the pairs")
    with quietly():
        distances = held_out_distances(pairs, embed, codes, make_rng(random_state))
        tested = ~np.isnan(distances)
        ends, same, weight = ends[tested], same[tested], weight[tested]
        if min(same.sum(), (~same).sum()) < FEWEST_TESTED:
            return PairScore(None, None, 0, len(tested))
        learned, plain = (
            measures.auc(same, -values, weight).score(np.arange(len(ends)))
            for values in (distances[tested], _plain_distances(metric, table, ends))
        )
    return PairScore(learned.value, plain.value, len(ends), len(tested), learned.error, plain.error)


def metric_alone(model: Any) -> Any:
    """The model's metric alone, so that each fold need not be clustered or calibrated too."""
    if not hasattr(model, "metric") or hasattr(model, "kneighbors"):
        return model
    metric = AutoMetric(linear=True) if model.metric is None else model.metric
    settings = {"random_state": model.random_state, "n_jobs": model.n_jobs}
    return MetricNeighbors(metric, **column_options(model), **settings)


def _plain_distances(metric: Any, table: Table, ends: Array) -> Array:
    encoded = Encoder.fit(table, **column_options(metric)).transform(table)
    scale = reciprocal(column_moments(encoded)[1])
    parts = (ends[block] for block in slices(len(ends), 2**20 // len(scale)))
    gaps = (dense(encoded[part[:, 0]] - encoded[part[:, 1]]) * scale for part in parts)
    return np.concatenate([np.linalg.norm(gap, axis=1) for gap in gaps])

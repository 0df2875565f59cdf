"""Learning the scorer from judged pairs, and testing it on pairs that it did not see."""

from functools import partial

import numpy as np

from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.scorer import Examples, Scorer, along, rivals_by_score
from nearwise._supervision.pairs import Pairs, linked_sets, unchecked_pairs
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import warn
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Rng

MOST_LEARNED = 20_000  # judged pairs
FEWEST_TESTED = 5  # of each kind
_N_STAND_INS = 300


def learn(table: Prepared, pairs: Pairs, rng: Rng) -> tuple[Scorer, Array, Array]:
    """The scorer and, if they can be tested, the judged pairs' held-out log odds and answers.

    A pair is tested by a scorer that saw no answer about the entity of its first record.
    """
    told = table.examples(_thinned(pairs, rng))
    n_records = table.records.n_records
    judged = np.zeros(n_records, dtype=bool)
    judged[told.ends] = True
    near = table.candidates[judged[table.candidates].any(axis=1)]
    near_features = table.features(near)
    fit = partial(Scorer.fit, near=near, near_features=near_features, records=table.records)
    fit = partial(fit, sided=bool(table.sources), seed=draw_seeds(rng, 1)[0])
    if len(told.ends) and told.same.all():
        told = _with_stand_ins(told, table, rng)
    elif min(told.same.sum(), (~told.same).sum()) >= FEWEST_TESTED:
        entity = linked_sets(told.ends[told.same], n_records)[told.ends[:, 0]]
        folds = deal_folds(entity, N_FOLDS, rng, told.same.astype(np.intp))
        log_odds = np.empty(len(folds))

        def without(fold: int) -> Scorer:
            kept, tested = told.take(folds != fold), told.take(folds == fold)
            scorer = fit(kept)
            rivals = rivals_by_score(
                near, along(scorer.first, near_features), kept.ends, kept.same, n_records
            )
            log_odds[folds == fold] = scorer.log_odds(
                table.records, tested.ends, tested.features, rivals.of(tested.ends)
            )
            return scorer

        return run_threads(without, range(-1, N_FOLDS), table.n_jobs)[0], log_odds, told.same
    return fit(told), np.empty(0), np.empty(0, dtype=bool)


def _thinned(pairs: Pairs, rng: Rng) -> Pairs:
    n_similar = len(pairs.similar)
    kept = rng.permutation(n_similar + len(pairs.dissimilar)) < MOST_LEARNED
    weights = pairs.similar_weight * kept[:n_similar], pairs.dissimilar_weight * kept[n_similar:]
    return unchecked_pairs(pairs.similar, pairs.dissimilar, pairs.n_rows, *weights)


def _with_stand_ins(told: Examples, table: Prepared, rng: Rng) -> Examples:
    """Matches alone would teach that everything matches."""
    warn(
        "No pair is judged different, so those that the first guess rejects stand in. Judge some "
        "suggested pairs, to show what a near miss is like."
    )
    entity = linked_sets(told.ends, table.records.n_records)
    rejected = (table.guessed < -2) & np.not_equal(*entity[table.candidates].T)
    ends = rng.permutation(table.candidates[rejected])[: max(_N_STAND_INS, 3 * len(told.ends))]
    weight = np.full(len(ends), min(1, 3 * len(told.ends) / _N_STAND_INS))
    more = ends, table.features(ends), np.zeros(len(ends), dtype=bool), weight
    return Examples(*map(np.concatenate, zip(told, more, strict=True)))

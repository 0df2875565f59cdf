"""Learning the scorer from judged pairs, and testing it on pairs that it did not see."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from nearwise._matching.records.candidates import Candidates
from nearwise._matching.records.cells import over_pairs
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import (
    HOPELESS,
    Examples,
    PairScorer,
    along,
    fit_line,
    rivals_by_score,
)
from nearwise._supervision.pairs import Pairs, answers, linked_sets
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Rng

MOST_LEARNED = 20_000  # judged pairs
_FEWEST_TESTED = 5  # of each kind
_MOST_TESTED = 1000  # of more, one fold is test enough
_N_ANCHORS, _ANCHOR_WEIGHT = 150, 0.1  # in each band of probability, and beside an answer's
_MARGIN, _CUT, _SLOPE = 0.7, 0.7, 14.0  # from two titles' cosine and its lead to log odds
_TRUSTS = (1.0, 0.5, 0.0)


def learn(table: Candidates, pairs: Pairs, rng: Rng) -> Candidates:
    """A pair is tested by a scorer that saw no answer about the entity of its first row."""
    model, (ends, same, weight) = table.model, answers(pairs)
    if not len(ends) and not model.links_titles:
        return table
    ends, weight = model.in_order(ends), weight / (weight.mean() if len(ends) else 1)
    kept = rng.permutation(len(ends)) < MOST_LEARNED
    judged = Examples(ends[kept], model.features(ends[kept]), same[kept], weight[kept])
    anchors = _anchors(table)
    nearby = np.flatnonzero(np.isin(table.ends, np.append(judged.ends, anchors.ends)).any(axis=1))
    near, seed = _as_guessed(table, nearby, table.log_odds), draw_seeds(rng, 1)[0]
    trust, tested = float(not model.links_titles), None

    def fit(judged: Examples) -> PairScorer:
        return PairScorer.fit(judged, anchors, trust, near, model.tokens, model.sided, seed)

    if np.bincount(judged.same, minlength=2).min() >= _FEWEST_TESTED:
        entity = linked_sets(judged.ends[judged.same], pairs.n_rows)[judged.ends[:, 0]]
        folds = deal_folds(entity, N_FOLDS, rng, judged.same.astype(np.intp))
        trust, held_out = trust and _best_trust(judged, anchors, folds), np.empty(len(folds))

        def without(fold: int) -> None:
            own, scorer = judged.take(folds == fold), fit(judged.take(folds != fold))
            held_out[folds == fold] = scorer.log_odds(model.tokens, own.ends, own.features)

        n_folds = N_FOLDS if len(folds) <= _MOST_TESTED else 1
        run_threads(without, range(n_folds), model.n_jobs)
        tested = judged._replace(features=held_out).take(folds < n_folds)
    scorer = fit(judged)
    scores = model.over(lambda _, own: along(scorer.first, own), table.ends, table.log_odds)
    model = copy(model)  # with all that it has cached
    model.scorer = replace(scorer, rivals=rivals_by_score(table.ends, scores, judged, pairs.n_rows))
    open_ = scores > HOPELESS
    scores[open_] = model.log_odds(table.ends[open_], table.log_odds[open_])
    return Candidates(model, table.ends, scores, tested)


def _anchors(table: Candidates) -> Examples:
    """Candidates with the probabilities that they have before any answer, half of them likely."""
    log_odds, tokens, rng = table.log_odds, table.model.tokens, make_rng(0)
    if table.model.links_titles:
        shared, less, more = over_pairs(partial(tokens.overlap, "grams"), table.ends, 1)
        cosine = np.nan_to_num(shared / np.sqrt(less * more))
        rivals = Rivals.among(table.ends, cosine, tokens.n_rows, 0).of(table.ends)
        log_odds = _SLOPE * (cosine + _MARGIN * (2 * cosine - rivals.sum(axis=1)) - _CUT)
    bands = np.digitize(log_odds, [-6, -2, 2])
    chosen = [rng.permutation(np.flatnonzero(bands == own))[:_N_ANCHORS] for own in range(4)]
    return _as_guessed(table, np.concatenate(chosen), log_odds)


def _as_guessed(table: Candidates, chosen: Array, log_odds: Array) -> Examples:
    """Some candidates, with these log odds in the place of answers."""
    ends = table.ends[chosen]
    features = table.model.features(ends, table.log_odds[chosen])
    return Examples(ends, features, expit(log_odds[chosen]), np.full(len(ends), _ANCHOR_WEIGHT))


def _best_trust(judged: Examples, anchors: Examples, folds: Array) -> float:
    """The most trust in the guess that foretells held-out answers nearly as well as any."""
    losses = np.empty((len(_TRUSTS), len(folds)))
    for at, trust in enumerate(_TRUSTS):
        for fold in range(N_FOLDS):
            own = judged.take(folds == fold)
            log_odds = along(fit_line(judged.take(folds != fold), anchors, trust), own.features)
            loss = np.logaddexp(0, log_odds) - own.same * log_odds
            losses[at, folds == fold] = own.weight * loss
    excess = losses - losses[losses.sum(axis=1).argmin()]
    return _TRUSTS[int((excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(folds))).argmax())]

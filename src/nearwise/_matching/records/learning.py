"""Learning the scorer from judged pairs, and testing it on pairs that it did not see."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearwise._matching.records.comparisons import Overlap
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.prepared import Prepared
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import Examples, PairScorer, along, fit_line, rivals_by_score
from nearwise._supervision.pairs import Pairs, answers, linked_sets
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._utils.checks import draw_seeds, make_rng
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Rng

MOST_LEARNED = 20_000  # judged pairs
FEWEST_TESTED = 5  # of each kind
_MOST_TESTED = 1000  # of more, one fold is test enough
_N_ANCHORS, _ANCHORS_WORTH = 600, 60  # and the number of answers that they count for
_MARGIN, _CUT, _SLOPE = 0.7, 0.7, 14.0  # from two titles' cosine and its lead to log odds
_TRUSTS = (1.0, 0.5, 0.0)


class Learned(NamedTuple):
    """What the answers come to."""

    model: RecordModel
    scores: Array  # the candidates' log odds
    tested: Examples | None  # judged pairs, with their held-out log odds for features


def learn(table: Prepared, pairs: Pairs, rng: Rng) -> Learned:
    """A pair is tested by a scorer that saw no answer about the entity of its first row."""
    model, n_rows = table.model, pairs.n_rows
    if not len(answers(pairs)[0]) and not links_titles(model):
        return Learned(model, table.guessed, None)
    told, anchors = examples(model, pairs, rng), anchors_of(table)
    is_near = np.isin(table.candidates, np.append(told.ends, anchors.ends)).any(axis=1)
    ends, guessed = table.candidates[is_near], table.guessed[is_near]
    near = Examples(ends, model.features(ends, guessed), guessed, guessed)
    fit = partial(
        PairScorer.fit, anchors=anchors, near=near, tokens=model.tokens, sided=model.sided
    )
    fit = partial(fit, seed=draw_seeds(rng, 1)[0])
    trust, tested = float(not links_titles(model)), None
    if min(told.same.sum(), (~told.same).sum()) >= FEWEST_TESTED:
        entity = linked_sets(told.ends[told.same], n_rows)[told.ends[:, 0]]
        folds = deal_folds(entity, N_FOLDS, rng, told.same.astype(np.intp))
        trust = trust and _best_trust(told, anchors, folds)
        held_out = np.empty(len(folds))

        def without(fold: int) -> None:
            kept, own = told.take(folds != fold), told.take(folds == fold)
            scorer = fit(kept, trust=trust)
            rivals = rivals_by_score(
                ends, along(scorer.first, near.features), kept.ends, kept.same, n_rows
            )
            held_out[folds == fold] = scorer.log_odds(model.tokens, rivals, own.ends, own.features)

        n_folds = N_FOLDS if len(folds) <= _MOST_TESTED else 1
        run_threads(without, range(n_folds), model.n_jobs)
        tested = told._replace(features=held_out).take(folds < n_folds)
    scorer = fit(told, trust=trust)
    return Learned(
        *model.with_scorer(scorer, table.candidates, table.guessed, told.ends, told.same),
        tested,
    )


def examples(model: RecordModel, pairs: Pairs, rng: Rng) -> Examples:
    """The judged pairs, or a sample of very many, with their features."""
    ends, same, weight = answers(pairs)
    kept = rng.permutation(len(ends)) < MOST_LEARNED
    ends, weight = model.in_order(ends[kept]), weight[kept]
    return Examples(
        ends, model.features(ends), same[kept], weight / (weight.mean() if len(ends) else 1)
    )


def anchors_of(table: Prepared) -> Examples:
    """Candidates with the probabilities that they have before any answer, half of them likely."""
    model, ends, log_odds, rng = table.model, table.candidates, table.guessed, make_rng(0)
    if links_titles(model):
        cosine = np.nan_to_num(
            Overlap.of(model.tokens, model.tokens.joined["grams"], *ends.T).cosine
        )
        rivals = Rivals.among(ends, cosine, len(model.source), 0).of(ends)
        standing = cosine + _MARGIN * (2 * cosine - rivals.sum(axis=1))
        log_odds = _SLOPE * (standing - _CUT)
    bands = np.digitize(log_odds, [-6, -2, 2])
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(bands == own))[: _N_ANCHORS // 4] for own in range(4)]
    )
    weight = np.full(len(chosen), _ANCHORS_WORTH / _N_ANCHORS)
    return Examples(
        ends[chosen],
        model.features(ends[chosen], table.guessed[chosen]),
        expit(log_odds[chosen]),
        weight,
    )


def links_titles(model: RecordModel) -> bool:
    """Catalogues are full of near variants, so what counts there is to stand out from rivals."""
    return model.sided and model.guess.weights.meanings.has_titles


def _best_trust(told: Examples, anchors: Examples, folds: Array) -> float:
    """The most trust in the guess that foretells held-out answers nearly as well as any."""
    losses = np.empty((len(_TRUSTS), len(folds)))
    for at, trust in enumerate(_TRUSTS):
        for fold in range(N_FOLDS):
            own = told.take(folds == fold)
            log_odds = along(fit_line(told.take(folds != fold), anchors, trust), own.features)
            losses[at, folds == fold] = own.weight * (
                np.logaddexp(0, log_odds) - own.same * log_odds
            )
    excess = losses - losses[losses.sum(axis=1).argmin()]
    return _TRUSTS[int((excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(folds))).argmax())]

"""From a pair's features to the log odds of a match, learned from the answers.

A logistic regression corrects the first guess, and may only count agreement for a match. A
second one also sees how the first scored each record's best rival. With many answers, a weight
for each word corrects it, and boosted trees join it.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import expit

from nearwise._ensemble.boosting import boost
from nearwise._ensemble.losses import CrossEntropy
from nearwise._ensemble.settings import Settings
from nearwise._ensemble.training_set import TrainingSet
from nearwise._matching.records.lexicon import Lexicon
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.tokens import Tokens
from nearwise._math.logistic import fit_logistic
from nearwise._math.trees import Forest
from nearwise._supervision.pairs import pair_keys
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

GUESS_UNIT = 4.0  # the first feature is the guess's log odds over this
HOPELESS = -8.0  # log odds below which a pair is not scored a second time
_JUDGED = 5.0  # the least log odds, for or against, of a rival that was judged
_VARIANCE, _INTERCEPT_VARIANCE = 5.0, 100.0  # of the weights, a priori
_FEWEST_FOR_TREES, _FEWEST_OF_A_KIND = 200, 15
_N_SURE = 1000
_LEAST_ANCHORED = 15  # answers, by which an untrusted guess counts no more than a trusted one


class Examples(NamedTuple):
    """Pairs of rows to learn from."""

    ends: Array  # (n_pairs, 2)
    features: Array  # (n_pairs, n_features)
    same: Array
    weight: Array

    def take(self, chosen: Array) -> "Examples":
        return Examples(*(part[chosen] for part in self))


def fit_line(judged: Examples, anchors: Examples, trust: float) -> Array:
    """Weights, none of them negative, and then the intercept: (n_features + 1,).

    The first feature is the guess, and ``anchors`` are pairs as the guess would judge them. At a
    ``trust`` of 1 answers move the line only a little from those, and at 0 they have it free.
    """
    features = np.vstack([judged.features, anchors.features])
    same = np.append(judged.same, anchors.same)
    anchored = trust + _LEAST_ANCHORED / (1 + len(judged.same))
    weight = np.append(judged.weight, anchors.weight * anchored)
    centre = np.append(0, np.average(features[:, 1:], axis=0, weights=weight))
    design = np.column_stack([features - centre, np.ones(len(features))])
    means, lowest = np.zeros((2, design.shape[1]))
    variances = np.full(design.shape[1], _VARIANCE)
    means[0], variances[-1], lowest[-1] = max(0.5, GUESS_UNIT * trust), _INTERCEPT_VARIANCE, -np.inf
    variances *= 0.01**trust
    line = fit_logistic(design, same, weight, means=means, variances=variances, lowest=lowest)
    line[-1] -= line[:-1] @ centre
    return line


def along(line: Array, features: Array) -> Array:
    """The log odds under a line. Each row is summed alone, so it does not depend on the others."""
    return np.asarray(np.einsum("ij,j->i", features, line[:-1].astype(np.float32)) + line[-1])


def rivals_by_score(ends: Array, scores: Array, judged: Examples, n_rows: int) -> Rivals:
    """Each row's rivals by the first line, but as they were judged where they were."""
    keys = pair_keys(ends, n_rows), pair_keys(judged.ends, n_rows)
    _, at, answer = np.intersect1d(*keys, return_indices=True)
    said, scores = np.where(judged.same[answer], 1, -1), scores.copy()
    scores[at] = said * np.maximum(said * scores[at], _JUDGED)
    return Rivals.among(ends, scores, n_rows, HOPELESS)


@stored("pair scorer")
@dataclass(frozen=True)
class PairScorer:
    """The two lines, and any trees and weights of words."""

    first: Annotated[Array, "first: float[_]"]
    second: Annotated[Array, "second: float[_]"]
    rivals: Annotated[Rivals, "rivals"]  # by the first line
    sided: Annotated[bool, "sided"]  # whether a pair's ends are of two sources, in order
    trees: Annotated[Forest | None, "trees"] = None
    lexicon: Annotated[Lexicon | None, "lexicon"] = None

    @classmethod
    def fit(
        cls,
        judged: Examples,
        anchors: Examples,
        trust: float,
        near: Examples,
        tokens: Tokens,
        sided: bool,
        seed: int,
    ) -> Self:
        """``near`` holds every candidate of the rows of the answers and anchors."""
        first = fit_line(judged, anchors, trust)
        rivals = rivals_by_score(near.ends, along(first, near.features), judged, tokens.n_rows)
        judged, anchors, near = (
            own._replace(features=_with_rivals(own.features, first, rivals.of(own.ends), sided))
            for own in (judged, anchors, near)
        )
        second, counts = fit_line(judged, anchors, trust), np.bincount(judged.same, minlength=2)
        if counts.sum() < _FEWEST_FOR_TREES or counts.min() < _FEWEST_OF_A_KIND:
            return cls(first, second, rivals, sided)
        # Suggested pairs are mostly close calls. The trees must also see what a clear case is like.
        log_odds = along(second, near.features)
        clear = np.flatnonzero((np.abs(log_odds) > 4) & (log_odds > HOPELESS))
        clear = np.random.default_rng(seed).permutation(clear)[:_N_SURE]
        forest = _boosted(
            np.vstack([judged.features, near.features[clear]]),
            np.append(judged.same, log_odds[clear] > 0).astype(np.intp),
            np.append(judged.weight, np.full(len(clear), 0.05)),
            seed,
        )
        fitted = along(second, judged.features)
        lexicon = Lexicon.fit(tokens, judged.ends, fitted, judged.same, judged.weight)
        return cls(first, second, rivals, sided, forest, lexicon)

    def log_odds(self, tokens: Tokens, ends: Array, features: Array) -> Array:
        """(n_pairs,)."""
        log_odds = along(self.first, features)
        open_ = log_odds > HOPELESS
        ends, features = ends[open_], features[open_]
        features = _with_rivals(features, self.first, self.rivals.of(ends), self.sided)
        second = along(self.second, features)
        if self.lexicon is not None and self.trees is not None:
            second += self.lexicon.log_odds(tokens, ends)
            second = (second + self.trees.predict(features)[:, 0]) / 2
        log_odds[open_] = second
        return np.asarray(log_odds)


def _boosted(features: Array, same: Array, weight: Array, seed: int) -> Forest:
    """The mean of three sets of trees, each stopped by a fifth of the pairs."""
    folds = deal_folds(np.arange(len(same)), N_FOLDS, np.random.default_rng(seed), same)
    loss = CrossEntropy(weight, same[:, None], same, 2, False)
    settings = Settings(int(weight.sum()))
    rows = TrainingSet(features, cast(Any, None), loss, settings, folds)  # trees need no ramps
    runs = [boost(rows, folds == fold, seed + fold) for fold in range(3)]
    return Forest.mean_of([run.finish(int(run.losses.argmin())).model for run in runs])


def _with_rivals(features: Array, first: Array, rivals: Array, sided: bool) -> Array:
    """And for each end: how unlikely its best rival is, and how far the pair leads it."""
    rivals = rivals if sided else np.sort(rivals, axis=1)
    lead = along(first, features)[:, None] - rivals
    near, far = np.clip(lead, -5, 5), np.clip(lead.max(axis=1), -8, 8)
    measures = [1 - 2 * expit(rivals), np.tanh(lead) / 2, near / 4, near.min(axis=1) / 4, far / 4]
    return np.column_stack([features, *measures]).astype(np.float32)

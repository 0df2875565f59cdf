"""From a pair's features to the log odds of a match, learned from the answers.

A logistic regression starts from the first guess, and may only count agreement for a match. A
second one also sees how the first scored each record's best rival. With many answers, a weight
for each word corrects it, and extra trees join it.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from nearwise._matching.records.lexicon import Lexicon
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.survey import GUESS_UNIT
from nearwise._matching.records.table import Records
from nearwise._math.trees import Forest
from nearwise._supervision.pairs import pair_keys
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

HOPELESS = -8.0  # log odds below which a pair is not scored a second time
_JUDGED = 5.0  # the least log odds, for or against, of a rival that was judged
_VARIANCE, _GUESS_VARIANCE, _INTERCEPT_VARIANCE = 3.0, 1.0, 100.0  # of the weights, a priori
_FEWEST_FOR_TREES, _FEWEST_OF_A_KIND = 200, 15
_N_SURE = 1000


class Examples(NamedTuple):
    """Pairs of records to learn from."""

    ends: Array  # (n_pairs, 2)
    features: Array  # (n_pairs, n_features)
    same: Array
    weight: Array

    def take(self, chosen: Array) -> "Examples":
        return Examples(*(part[chosen] for part in self))


def fit_line(features: Array, same: Array, weight: Array) -> Array:
    """Weights, none of them negative, and then the intercept: (n_features + 1,).

    The first feature is the guess. Alone it is taken at its word, and less so as answers come.
    """
    width, n_answers = features.shape[1], weight.sum()
    start = np.zeros(width + 1)
    start[0] = 1 + (GUESS_UNIT - 1) * np.exp(-n_answers / 25)
    if not n_answers:
        return start
    centre = np.append(0, np.average(features[:, 1:], axis=0, weights=weight))
    design = np.column_stack([features - centre, np.ones(len(features))])
    variances = np.full(width + 1, _VARIANCE)
    variances[0], variances[-1] = _GUESS_VARIANCE, min(_INTERCEPT_VARIANCE, 1 + n_answers)
    line = bounded_logistic(design, same, weight, start, variances)
    line[-1] -= line[:-1] @ centre
    return line


def bounded_logistic(
    design: Array, same: Array, weight: Array, means: Array, variances: Array
) -> Array:
    """The likeliest weights under a normal prior, all but the last held at 0 or above.

    Each of Newton's steps is a non-negative least-squares problem.
    """

    def loss(line: Array) -> float:
        log_odds = design @ line
        fit = weight @ (np.logaddexp(0, log_odds) - same * log_odds)
        return float(fit + np.square(line - means) @ (0.5 / variances))

    line, lowest = means.copy(), np.append(np.zeros(len(means) - 1), -1e3)
    now = loss(line)
    for _ in range(50):
        chance = expit(design @ line)
        gradient = (weight * (chance - same)) @ design + (line - means) / variances
        hessian = (design.T * (weight * chance * (1 - chance))) @ design + np.diag(1 / variances)
        root = cholesky(hessian)
        aim = root @ (line - lowest) - solve_triangular(root, gradient, trans="T")
        step = lowest + nnls(root, aim, maxiter=30 * len(line))[0] - line
        while (then := loss(line + step)) > now and np.abs(step).max() > 1e-9:
            step /= 2
        line, gain, now = line + step, now - then, then
        if gain < 1e-6 * (1 + now):
            break
    return line


def along(line: Array, features: Array) -> Array:
    """The log odds under a line. Each row is summed alone, so it does not depend on the others."""
    return np.asarray(np.einsum("ij,j->i", features, line[:-1].astype(np.float32)) + line[-1])


def rivals_by_score(
    candidates: Array, scores: Array, judged: Array, same: Array, n_records: int
) -> Rivals:
    """Each record's rivals by the first line, but as they were judged where they were."""
    answers = np.where(same, 1, -1)
    order = np.argsort(keys := pair_keys(judged, n_records))
    own = pair_keys(candidates, n_records)
    known = np.flatnonzero(np.isin(own, keys))
    said = answers[order[np.searchsorted(keys[order], own[known])]]
    scores = scores.copy()
    scores[known] = said * np.maximum(said * scores[known], _JUDGED)
    return Rivals.among(candidates, scores, n_records, HOPELESS)


@stored("pair scorer")
@dataclass(frozen=True)
class Scorer:
    """The two lines, and any trees and weights of words."""

    first: Annotated[Array, "first: float[_]"]
    second: Annotated[Array, "second: float[_]"]
    trees: Annotated[Forest | None, "trees"]
    lexicon: Annotated[Lexicon | None, "lexicon"]
    sided: Annotated[bool, "sided"]  # whether a pair's ends are of two sources, in order

    @classmethod
    def fit(
        cls,
        told: Examples,
        near: Array,
        near_features: Array,
        records: Records,
        sided: bool,
        seed: int,
    ) -> Self:
        """``near`` holds every candidate of the judged records, and ``near_features`` theirs."""
        first, n_records = fit_line(*told[1:]), records.n_records
        rivals = rivals_by_score(near, along(first, near_features), told.ends, told.same, n_records)
        features = _with_rivals(told.features, first, rivals.of(told.ends), sided)
        second = fit_line(features, told.same, told.weight)
        n_same = int(told.same.sum())
        if (
            len(features) < _FEWEST_FOR_TREES
            or min(n_same, len(features) - n_same) < _FEWEST_OF_A_KIND
        ):
            return cls(first, second, None, None, sided)
        from sklearn.ensemble import ExtraTreesClassifier

        # Suggested pairs are all close calls. The trees must also see what a clear case is like.
        others = _with_rivals(near_features, first, rivals.of(near), sided)
        log_odds = along(second, others)
        clear = np.flatnonzero((np.abs(log_odds) > 4) & (log_odds > HOPELESS))
        clear = np.random.default_rng(seed).permutation(clear)[:_N_SURE]
        forest = ExtraTreesClassifier(100, max_features=0.3, random_state=seed).fit(
            np.vstack([features, others[clear]]),
            np.append(told.same, log_odds[clear] > 0),
            np.append(told.weight, np.full(len(clear), 0.05)),
        )
        fitted = along(second, features)
        lexicon = Lexicon.fit(records, told.ends, fitted, told.same, told.weight, sided)
        return cls(first, second, Forest.from_sklearn(forest), lexicon, sided)

    def lines(self, features: Array) -> Array:
        """The first line's log odds, and the second's before any rival counts: (n_pairs, 2)."""
        second = np.append(self.second[: features.shape[1]], self.second[-1])
        return np.column_stack([along(self.first, features), along(second, features)])

    def second_line(self, first: Array, second: Array, rivals: Array) -> Array:
        """The second line's log odds, from what ``lines`` gave and the rivals' scores."""
        rivalry = _rivalry(first, rivals, self.sided)
        return second + along(np.append(self.second[-1 - rivalry.shape[1] : -1], 0), rivalry)

    def log_odds(self, records: Records, ends: Array, features: Array, rivals: Array) -> Array:
        """(n_pairs,), given the first line's score of each end's best rival, (n_pairs, 2)."""
        log_odds, second = self.lines(features).T
        open_ = log_odds > HOPELESS
        second = self.second_line(log_odds[open_], second[open_], rivals[open_])
        if self.lexicon is not None:
            second = second + self.lexicon.log_odds(records, ends[open_])
        if self.trees is not None:
            features = _with_rivals(features[open_], self.first, rivals[open_], self.sided)
            votes = self.trees.predict(features)[:, 0].clip(0, 1)
            # Trees cannot tell sure from very sure, so the line's own odds set how far they go.
            least = expit(-np.clip(np.abs(second), 4, 30))
            second = (second + logit(least + (1 - 2 * least) * votes)) / 2
        log_odds[open_] = second
        return np.asarray(log_odds)


def _rivalry(first: Array, rivals: Array, sided: bool) -> Array:
    """For each end: how unlikely its best rival is, and how far the pair leads it."""
    rivals = rivals if sided else np.sort(rivals, axis=1)
    lead = first[:, None] - rivals
    near, far = np.clip(lead, -5, 5), np.clip(lead.max(axis=1), -8, 8)
    measures = [1 - 2 * expit(rivals), np.tanh(lead) / 2, near / 4, near.min(axis=1) / 4, far / 4]
    return np.column_stack(measures).astype(np.float32)


def _with_rivals(features: Array, first: Array, rivals: Array, sided: bool) -> Array:
    return np.column_stack([features, _rivalry(along(first, features), rivals, sided)])

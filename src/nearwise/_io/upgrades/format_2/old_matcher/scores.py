"""The first guess, by how far a pair stands out, and the scorer that answers made of it."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import expit, logit, softmax

from nearwise._io.upgrades.format_2.old_matcher.comparisons import (
    Glance,
    compare,
    glance,
    measure_edges,
)
from nearwise._io.upgrades.format_2.old_matcher.table import Records
from nearwise._matching.records.rivals import Rivals
from nearwise._matching.records.scorer import along
from nearwise._math.trees import Forest
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

HOPELESS = -8.0  # log odds below which a pair is not scored a second time
_SLOPE = 14.0 / 4  # the first feature, for the whole way from the background to a copy
_LEVELS = (0.3, 0.69, 0.999)  # of agreement: none, some, nearly all, all; a gap is a fifth
_BACKGROUND_RANK = 6


@stored("format-2-record-survey")
@dataclass(frozen=True)
class Survey:
    """What the candidates showed of each record's surroundings, and the classes of lookalikes."""

    weights: Annotated[Array, "weights: float[fields]"]
    background: Annotated[Array, "background: float[_]"]  # the likeness of a sixth best candidate
    rivals: Annotated[Rivals | None, "rivals"]  # by cosine, between two tables
    log_shares: Annotated[Array, "log_shares: float[classes]"]
    log_levels: Annotated[Array, "log_levels: float[classes, fields, 5]"]
    costs: Annotated[Array, "costs: float[classes]"]
    cut: Annotated[float, "cut"]

    def extended(self, records: Records, old: Array, candidates: Array) -> Self:
        """For a table of these ``old`` records and then new ones, whose candidates are given."""
        likeness, cosine = self._likeness(records, candidates, glance(records, candidates))
        usual, rivals = _background(candidates, likeness, records.n_records), self.rivals
        usual[: len(old)] = self.background[old]
        if rivals is not None:
            rivals = Rivals.among(candidates, cosine, records.n_records, 0).after(rivals, old)
        return replace(self, background=usual, rivals=rivals)

    def features(self, records: Records, ends: Array) -> Array:
        """The guess, and then every measure of agreement: (n_pairs, n_features)."""
        seen, floor = glance(records, ends), self.background[ends].mean(axis=1)
        likeness, cosine = self._likeness(records, ends, seen)
        score = (likeness - floor) / (1.02 - floor) - self.cut
        if self.rivals is not None:
            score += np.clip(2 * cosine - self.rivals.of(ends).sum(axis=1), -1, 1) * 0.7
        levels = np.where(np.isnan(seen.agreement), 4, np.digitize(seen.agreement, _LEVELS))
        logs = (self.log_levels[:, at, own] for at, own in enumerate(levels))
        score -= self.costs @ softmax(sum(logs, self.log_shares[:, None]), axis=0)
        return np.column_stack([np.float32(_SLOPE * score), compare(records, ends, seen)])

    def _likeness(self, records: Records, ends: Array, seen: Glance) -> tuple[Array, Array]:
        """The mean of the fields' agreement and of the whole records' cosine, and that cosine."""
        known, weights = ~np.isnan(seen.agreement), self.weights.astype(np.float32)[:, None]
        agreement = np.where(known, (seen.agreement + seen.spelling) / 2, 0)
        by_field = (weights * agreement).sum(axis=0) / ((weights * known).sum(axis=0) + 0.1)
        cosine = np.nan_to_num(seen.trigrams.cosine)
        # Two records that say only "John" are alike, and that shows little.
        substance = np.minimum(records.joined["whole"].totals[ends].min(axis=1) / records.rarest, 1)
        return (by_field + cosine) / 2 * np.sqrt(substance), cosine


@stored("format-2-record-lexicon")
@dataclass(frozen=True)
class Lexicon:
    """The log odds that a word adds if only a pair's first end has it, only its second, or both."""

    keys: Annotated[Array, "keys: array[words]"]
    weights: Annotated[Array, "weights: float[3, words]"]
    intercept: Annotated[float, "intercept"]

    def log_odds(self, records: Records, ends: Array) -> Any:
        places, words = records.positions_of(self.keys), records.joined["words"].members
        first, second = (words[rows][:, places[places >= 0]].astype(np.float64) for rows in ends.T)
        both = first.multiply(second)
        each = zip((first - both, second - both, both), self.weights[:, places >= 0], strict=True)
        return self.intercept + sum(pattern @ own for pattern, own in each)


@stored("format-2-record-scorer")
@dataclass(frozen=True)
class Scorer:
    """Two lines, the second of which also sees the rivals, and any extra trees and lexicon."""

    first: Annotated[Array, "first: float[_]"]
    second: Annotated[Array, "second: float[_]"]
    trees: Annotated[Forest | None, "trees"]
    lexicon: Annotated[Lexicon | None, "lexicon"]
    sided: Annotated[bool, "sided"]  # whether a pair's ends are of two sources, in order

    def log_odds(self, records: Records, ends: Array, features: Array, rivals: Array) -> Array:
        """(n_pairs,), given the first line's score of each end's best rival, (n_pairs, 2)."""
        log_odds = along(self.first, features)
        open_ = log_odds > HOPELESS
        rivals = rivals[open_] if self.sided else np.sort(rivals[open_], axis=1)
        lead = log_odds[open_, None] - rivals
        near, far = np.clip(lead, -5, 5) / 4, np.clip(lead.max(axis=1), -8, 8) / 4
        rivalry = [1 - 2 * expit(rivals), np.tanh(lead) / 2, near, near.min(axis=1), far]
        features = np.column_stack([features[open_], *rivalry]).astype(np.float32)
        second = along(self.second, features)
        if self.lexicon is not None:
            second = second + self.lexicon.log_odds(records, ends[open_])
        if self.trees is not None:
            votes = self.trees.predict(features)[:, 0].clip(0, 1)
            # Trees cannot tell sure from very sure, so the line's own odds set how far they go.
            least = expit(-np.clip(np.abs(second), 4, 30))
            second = (second + logit(least + (1 - 2 * least) * votes)) / 2
        log_odds[open_] = second
        return np.asarray(log_odds)

    def evidence(self, records: Records, features: Array, weights: Array) -> Array:
        """What each field adds to the first line's log odds: (n_pairs, n_fields).

        The measures of the whole record are shared among the fields, by their rarity and agreement.
        """
        measures, line, starts = features[:, 1:], self.first[1:-1], measure_edges(records)[:-1]
        whole = (self.first[0] * _SLOPE + line[: starts[0]].sum()) * weights / weights.sum()
        return np.add.reduceat(measures * line, starts, axis=1) + whole * measures[:, starts]


def _background(ends: Array, likeness: Array, n_records: int) -> Array:
    """How like each record its sixth best candidate is, which is seldom a match: (n_records,)."""
    ranked = np.sort(np.concatenate([2.0 * own + 1 - np.clip(likeness, 0, 1) for own in ends.T]))
    sizes = np.bincount(ends.ravel(), minlength=n_records)
    enough = np.flatnonzero(sizes >= _BACKGROUND_RANK)
    sixth = (sizes.cumsum() - sizes)[enough] + _BACKGROUND_RANK - 1
    found = np.zeros(n_records, np.float32)
    found[enough] = 2.0 * enough + 1 - ranked[sixth]
    return found
